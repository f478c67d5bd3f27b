//! One write, as a value.

use std::fmt;

use super::Effect;
use super::drift::Expectation;
use crate::api::Record;
use crate::objects::{Kind, Object, Ref, Verb};
use crate::plan::model::WriteId;

#[derive(Clone, Debug)]
pub struct Action {
    pub verb: Verb,
    pub target: Ref,
    pub reason: String,
    /// The object as it was seen. None for a create.
    pub before: Option<Object>,
    /// The object to send. None for a delete.
    pub after: Option<Object>,
    /// Whether it only undoes what someone else did to a child.
    pub undoes_drift: bool,
    pub effect: Option<Effect>,
    /// Whether what the plan's status remembers has to be stored before this write.
    pub needs_status: bool,
    /// The reason of the edit that this is.
    pub(super) edit: Option<&'static str>,
    /// Set for a write that the status keeps a record of.
    pub(super) expected: Option<Expectation>,
}

impl Action {
    pub(super) fn create(after: Object, reason: &str) -> Self {
        Self::new(Verb::Create, after.to_ref(), None, Some(after), reason)
    }

    pub(super) fn update(before: &Object, after: Object, reason: &str) -> Self {
        Self::new(
            Verb::Update,
            before.to_ref(),
            Some(before.clone()),
            Some(after),
            reason,
        )
    }

    pub(super) fn delete(before: &Object, reason: &str) -> Self {
        Self::new(
            Verb::Delete,
            before.to_ref(),
            Some(before.clone()),
            None,
            reason,
        )
    }

    fn new(
        verb: Verb,
        target: Ref,
        before: Option<Object>,
        after: Option<Object>,
        reason: &str,
    ) -> Self {
        let effect = match (&before, &after) {
            (Some(before), Some(after)) => Effect::of_updating(before, after),
            (Some(before), None) => Effect::of_deleting(before),
            (None, after) => after.as_ref().and_then(Effect::of_creating),
        };
        Self {
            effect,
            // A Job may be the only trace of what it did, and belongs to a release.
            needs_status: target.kind == Kind::Job,
            edit: None,
            verb,
            target,
            reason: reason.into(),
            before,
            after,
            undoes_drift: false,
            expected: None,
        }
    }

    pub fn id(&self) -> WriteId {
        WriteId {
            target: self.target.clone(),
            edit: self.edit,
        }
    }

    /// What to remember of this write, given what the server made of it.
    pub fn record(&self, stored: &Object) -> Option<Record> {
        Some(self.expected.as_ref()?.record(stored))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ({})", self.verb, self.target, self.reason)
    }
}
