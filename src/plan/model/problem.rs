//! Why a condition is false.

use crate::api::{Blocker, ConditionType, LONGEST_MESSAGE, Reason};
use crate::objects::{Object, Ref};
use crate::text::shorten;

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The condition that this makes false. Any but `BackupReady` and `SchemaMatches` also makes `Ready` false.
    pub condition: ConditionType,
    pub reason: Reason,
    /// For people only: nothing is decided by it. It names the cause and the fix.
    pub message: String,
    pub impact: Impact,
    /// Whether waiting cannot end it.
    pub stalls: bool,
    /// The object that a person would make or delete in order to end it.
    pub blocker: Option<Box<Blocker>>,
}

/// What a problem means for the app. `Ready` shows the problem with the earliest of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impact {
    /// It comes before the app's own trouble, which it may be the cause of.
    DatabaseDown,
    /// None of the app's pods serves.
    AppDown,
    /// The spec, or a part of it, is not carried out.
    NotSynced,
    /// Something that the spec asks for is refused, or cannot be had.
    Failure,
    /// Some pod fails while others serve.
    PodFails,
    /// Nothing is known to be wrong.
    Wait,
    /// The pods have an external secret, though not a fresh one.
    StaleSecret,
}

impl Problem {
    /// A write that the spec calls for is not made.
    pub fn sync(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::Synced, reason, message)
    }

    pub fn database(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::DatabaseReady, reason, message)
    }

    pub fn valkey(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::ValkeyReady, reason, message)
    }

    pub fn backup(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::BackupReady, reason, message)
    }

    pub fn external_secret(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::ExternalSecretReady, reason, message)
    }

    pub fn migration(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::Migrated, reason, message)
    }

    /// The app's own pods are not as they should be.
    pub fn rollout(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(ConditionType::Ready, reason, message)
    }

    pub fn schema(message: String) -> Self {
        Self::new(
            ConditionType::SchemaMatches,
            Reason::NewerMigrationRan,
            message,
        )
    }

    /// It holds for as long as `live` is what has the name `target`.
    pub fn resting_on(self, target: &Ref, live: Option<&Object>) -> Self {
        let blocker = Blocker {
            reason: self.reason.to_string(),
            object: target.to_string(),
            uid: live.map_or("", Object::uid).into(),
        };
        Self {
            blocker: Some(Box::new(blocker)),
            ..self
        }
    }

    /// A condition shows the first of its problems, but nothing may hide a loss of keys or data.
    pub fn shown_in(condition: ConditionType, problems: &[Self]) -> Option<&Self> {
        let its_own = problems.iter().filter(|it| it.condition == condition);
        its_own.min_by_key(|it| (it.reason != Reason::KeyLost, it.reason != Reason::DataLost))
    }

    pub fn affects_ready(&self) -> bool {
        !matches!(
            self.condition,
            ConditionType::BackupReady | ConditionType::SchemaMatches
        )
    }

    /// Whether it is worth a warning event.
    pub fn is_warning(&self) -> bool {
        self.reason.is_failure() || self.reason == Reason::NewerMigrationRan
    }

    /// For a reason that does not tell by itself.
    pub fn stalling(self, stalls: bool) -> Self {
        Self { stalls, ..self }
    }

    pub fn with_impact(self, impact: Impact) -> Self {
        Self { impact, ..self }
    }

    fn new(condition: ConditionType, reason: Reason, message: impl Into<String>) -> Self {
        let impact = if condition == ConditionType::Synced {
            Impact::NotSynced
        } else if reason.is_failure() {
            Impact::Failure
        } else {
            Impact::Wait
        };
        Self {
            condition,
            reason,
            message: shorten(&message.into(), LONGEST_MESSAGE),
            impact,
            stalls: reason.is_stalling(),
            blocker: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Notice, NoticeReason};

    #[test]
    fn no_message_is_too_long_for_a_status() {
        let long = "x".repeat(1 << 20);
        assert_eq!(
            Problem::sync(Reason::Conflict, &long).message.len(),
            8 << 10
        );
        assert_eq!(
            Notice::new(NoticeReason::Kept, &long).message.len(),
            8 << 10
        );
    }
}
