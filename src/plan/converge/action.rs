//! One write, as a value.

use std::fmt;

use super::drift::Expectation;
use crate::api::Record;
use crate::objects::{Object, Ref, Verb};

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
        Self {
            verb,
            target,
            reason: reason.into(),
            before,
            after,
            undoes_drift: false,
            expected: None,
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
