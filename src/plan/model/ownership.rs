//! The one place that decides whose an object is.

use super::{Observed, Problem, Unavailable, go_controller};
use crate::api::Reason;
use crate::objects::{Listing, Object, Ref, names};

/// What stands where a child should be.
pub enum Ownership<'a> {
    Absent,
    Ours(&'a Object),
    /// It has no owner, and is ours to take.
    Takeable {
        live: &'a Object,
        reason: &'static str,
    },
    /// It is not to be written, nor given to a pod.
    Blocked(Problem),
}

impl<'a> Ownership<'a> {
    /// The object, if it is ours or about to be.
    pub fn live(&self) -> Option<&'a Object> {
        match self {
            Ownership::Ours(live) | Ownership::Takeable { live, .. } => Some(live),
            Ownership::Absent | Ownership::Blocked(_) => None,
        }
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self, Ownership::Blocked(_))
    }
}

impl<'a> Observed<'a> {
    /// [`Self::read`], with an error in place of None for an object that we may not read.
    pub fn find(&self, target: &Ref) -> Result<Option<&'a Object>, Problem> {
        match (self.read(target), self.unavailable(target.kind)) {
            (None, Some(cause @ Unavailable::Forbidden(_))) => Err(unavailable(target, cause)),
            (found, _) => Ok(found),
        }
    }

    /// Whether an object is ours, is there for us to take back, or is a pod or a Job of such a one.
    pub fn is_of_the_family(&self, object: &Object) -> bool {
        if self.is_ours(object) || self.is_labelled_orphan(object) {
            return true;
        }
        let controller = object.controller().and_then(|it| it["uid"].as_str());
        let Some(parent) = controller.or(object.label(names::JOB_UID)) else {
            return false;
        };
        let is_a_parent = |it: &&Object| it.kind.is_workload() && it.uid() == parent;
        let mut parents = self.all_known().chain(self.all_found()).filter(is_a_parent);
        parents.any(|parent| parent.family() == Some(self.name) || self.is_of_the_family(parent))
    }

    pub fn ownership(&self, target: &Ref) -> Ownership<'a> {
        let Some(live) = self.read(target) else {
            return match self.unavailable(target.kind) {
                Some(cause) => Ownership::Blocked(unavailable(target, cause)),
                None => Ownership::Absent,
            };
        };
        let conflict = |obstacle: String| {
            let problem = Problem::sync(Reason::Conflict, format!("{target} {obstacle}"));
            Ownership::Blocked(
                problem
                    .resting_on(target, Some(live))
                    .stalling(!live.is_deleting()),
            )
        };
        if live.is_deleting() {
            let finalizers = live.finalizers().join(", ");
            return conflict(format!(
                "is being deleted, and waits for its finalizers ({finalizers})"
            ));
        }
        if self.is_ours(live) {
            return Ownership::Ours(live);
        }
        if self.is_labelled_orphan(live) {
            let reason = "it has our labels and no owner";
            return Ownership::Takeable { live, reason };
        }
        if let Some(owner) = live.controller().or(live.owners().first()) {
            let kind = owner["kind"].as_str().unwrap_or_default();
            let name = owner["name"].as_str().unwrap_or_default();
            return conflict(format!(
                "belongs to {kind} {name}; use another name, or delete it"
            ));
        }
        match go_controller::may_adopt(self, live) {
            Ok(()) => Ownership::Takeable {
                live,
                reason: "adopted from the Go controller",
            },
            Err(obstacle) => conflict(obstacle),
        }
    }

    /// A child that holds data has no owner, so its labels are what make it ours.
    pub fn is_ours(&self, object: &Object) -> bool {
        if object.holds_data() {
            object.family() == Some(self.name)
        } else {
            self.owns(object)
        }
    }
}

fn unavailable(target: &Ref, cause: &Unavailable) -> Problem {
    let kind = target.kind;
    match cause {
        Unavailable::Forbidden(message) => Problem::sync(
            Reason::ApplyFailed,
            format!("cannot read {target}: {message}"),
        ),
        Unavailable::NotServed => {
            let mut message = format!(
                "the cluster does not serve {kind} in {}",
                kind.api_version()
            );
            if let Listing::WhenUsed { if_missing } = kind.row().listing {
                message += &format!("; {if_missing}");
            }
            Problem::sync(Reason::MissingKind, message)
        }
    }
}
