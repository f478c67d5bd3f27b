//! Changing a claim's size. A volume never shrinks, but a request that the driver has not met can
//! be lowered to any size above what the volume has.

use std::cmp::Ordering;

use serde_json::json;

use crate::api::Reason;
use crate::objects::quantity::millis;
use crate::objects::{Claim, Object};
use crate::plan::model::{Child, Intent, Observed, Problem};

/// A size that the server would not let a claim ask for.
pub struct TooSmall {
    pub message: String,
    /// What the other claims should have meanwhile.
    pub present_size: String,
}

/// Here and below, `field` is where the spec gives the size.
pub fn check(claim: &Claim, size: &str, field: &str) -> Result<(), TooSmall> {
    let requested = claim.requested_size();
    if millis(size) >= millis(requested) {
        return Ok(());
    }
    match capacity_below_request(claim) {
        Some(capacity) if millis(size) > millis(capacity) => Ok(()),
        Some(capacity) => Err(TooSmall {
            message: format!(
                "a request for {requested} can be lowered only to more than the volume has; \
                 set {field} above {capacity}"
            ),
            present_size: capacity.into(),
        }),
        None => Err(TooSmall {
            message: format!(
                "a volume cannot shrink to {size}; set {field} to {requested} or more"
            ),
            present_size: requested.into(),
        }),
    }
}

/// Why a claim cannot have the class `wanted`, if it cannot.
pub fn check_class(claim: &Claim, wanted: Option<&str>, field: &str) -> Option<String> {
    let class = wanted.filter(|_| wanted != claim.storage_class())?;
    let fix = match claim.storage_class() {
        Some(present) => format!("set {field} to {present}"),
        None => format!("remove {field}"),
    };
    Some(format!(
        "a volume cannot move to storage class {class}; {fix}"
    ))
}

/// Has the claim ask for `size` if it can, and otherwise reports how its last resize failed.
pub fn plan(observed: &Observed, object: &Object, size: &str, field: &str) -> Intent {
    let claim = Claim::of(&object.json);
    // The server resizes only bound claims. This one is planned again when it binds.
    if object.is_deleting() || !claim.is_bound() {
        return Intent::default();
    }
    let (change, reason) = match millis(size).cmp(&millis(claim.requested_size())) {
        Ordering::Greater => ("grow", "its size in the spec grew"),
        Ordering::Less if check(&claim, size, field).is_ok() => {
            ("go back", "its size in the spec was lowered")
        }
        Ordering::Less | Ordering::Equal => {
            return only_report(driver_failure(object, &claim, field));
        }
    };
    let target = object.to_ref();
    if let Some(failure) = observed
        .edit_failure(&target, reason)
        .filter(|failure| failure.refused)
    {
        let message = format!("{target} cannot {change} to {size}: {}", failure.message);
        return only_report(Some(refusal(message)));
    }
    Intent::of([Child::Edit {
        target,
        patch: json!({"spec": {"resources": {"requests": {"storage": size}}}}),
        reason,
    }])
}

/// What the volume has, if a resize is unfinished.
fn capacity_below_request(claim: &Claim) -> Option<&str> {
    let capacity = claim.capacity()?;
    (millis(capacity) < millis(claim.requested_size())).then_some(capacity)
}

fn driver_failure(object: &Object, claim: &Claim, field: &str) -> Option<Problem> {
    let error = claim.resize_error()?;
    let capacity = match claim.capacity() {
        // An error can outlive its resize, and means nothing once the volume is large enough.
        Some(_) => capacity_below_request(claim)?,
        None => "what the volume has",
    };
    Some(refusal(format!(
        "{} cannot grow to {}: {error}; fix that, or lower {field} to a size above {capacity}",
        object.to_ref(),
        claim.requested_size()
    )))
}

fn only_report(problem: Option<Problem>) -> Intent {
    Intent::default().with_problems(problem)
}

pub fn refusal(message: String) -> Problem {
    Problem::database(Reason::ChangeRefused, message)
}
