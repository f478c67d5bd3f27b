//! What it takes to make one child as desired.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::Action;
use super::drift::{Cause, Expectation};
use crate::api::{Reason, Record};
use crate::objects::{Kind, Object, Ref, Rewrite, names};
use crate::plan::model::{Contest, Desired, Observed, Ownership, Problem};

pub enum Step {
    InPlace(Record),
    /// One action, or a delete and a create for a kind that is replaced.
    Write(Vec<Action>),
    Blocked(Problem),
}

pub fn decide(observed: &Observed, desired: Desired) -> Step {
    let target = &desired.target.clone();
    let expected = expectation(observed, desired);
    let create = |reason: &str| Action::create(owned(observed, expected.object.clone()), reason);
    let mut actions = match observed.ownership(target) {
        Ownership::Blocked(problem) => return Step::Blocked(problem),
        Ownership::Absent => {
            let was_there = observed.record(target).is_some();
            let is_gone = observed.known(target).is_none();
            let reason = if was_there && is_gone {
                "it was deleted"
            } else {
                "new"
            };
            vec![create(reason)]
        }
        Ownership::Takeable { live, reason } if live.kind.row().rewrite == Rewrite::Replace => {
            vec![Action::delete(live, reason), create(reason)]
        }
        Ownership::Takeable { live, reason } => {
            let correction = expected.correct(live, &expected.record(live));
            let after = correction.map_or_else(|| live.clone(), |correction| correction.object);
            vec![Action::update(live, owned(observed, after), reason)]
        }
        Ownership::Ours(live) => {
            let record = expected.record(live);
            let correction = expected.correct(live, &record);
            let Some(correction) = correction.filter(|it| it.object != *live) else {
                return Step::InPlace(record);
            };
            let undoes_drift = correction.cause == Cause::Drifted;
            if undoes_drift && let Some(contest) = observed.inputs.contested.get(target) {
                return Step::Blocked(contested(target, contest));
            }
            let reason = explain(observed, correction.cause);
            match live.kind.row().rewrite {
                Rewrite::InPlace => vec![Action {
                    undoes_drift,
                    ..Action::update(live, correction.object, reason)
                }],
                Rewrite::Replace => vec![Action::delete(live, reason), create(reason)],
            }
        }
    };
    if let Some(last) = actions.last_mut() {
        last.expected = Some(expected);
    }
    Step::Write(actions)
}

/// What it takes to have a new object as desired, whatever is there.
pub fn replace(observed: &Observed, desired: Desired) -> Step {
    let Some(live) = observed.ownership(&desired.target).live() else {
        return decide(observed, desired);
    };
    const REASON: &str = "it is to run again";
    let expected = expectation(observed, desired);
    let mut create = Action::create(owned(observed, expected.object.clone()), REASON);
    create.expected = Some(expected);
    Step::Write(vec![
        Action::delete(live, "the next run needs its name"),
        create,
    ])
}

pub fn expectation(observed: &Observed, desired: Desired) -> Expectation {
    let previous = observed.record(&desired.target).cloned();
    let hash_key = desired.hash_key.clone();
    Expectation::new(labelled(observed, desired), &hash_key, previous)
}

/// The child with its name, its namespace, the spec's `commonMetadata` and our labels.
pub fn labelled(observed: &Observed, mut desired: Desired) -> Object {
    if let Some(application) = observed.application() {
        desired = desired.with_metadata(application.at("/spec/commonMetadata"));
    }
    let mut child = desired.body;
    let metadata = &mut child.json["metadata"];
    metadata["name"] = desired.target.name.as_str().into();
    metadata["namespace"] = observed.namespace().into();
    metadata["labels"][names::MANAGED_BY] = names::PROGRAM.into();
    metadata["labels"][names::INSTANCE] = observed.name.into();
    child
}

/// The child with the Application as its owner, unless it holds data.
pub fn owned(observed: &Observed, mut child: Object) -> Object {
    if child.holds_data() {
        return child;
    }
    let uid = observed.application().map(Object::uid).unwrap_or_default();
    let owner = OwnerReference {
        api_version: names::API_VERSION.into(),
        kind: Kind::Application.to_string(),
        name: observed.name.into(),
        uid: uid.into(),
        controller: Some(true),
        // Nobody takes the finalizer off a Database while its Cluster is hibernated.
        block_owner_deletion: Some(child.kind != Kind::Database),
    };
    child.json["metadata"]["ownerReferences"] = json!([owner]);
    child
}

fn contested(child: &Ref, Contest { field, manager }: &Contest) -> Problem {
    let writer = match manager {
        Some(manager) => format!("the field manager \"{manager}\""),
        None => "another writer".into(),
    };
    let message = format!(
        "{writer} keeps changing {field} of {child}, so we undo it less and less often; \
         stop it from writing there, or make the spec agree with it (docs/gitops.md)"
    );
    Problem::sync(Reason::Contested, message)
}

fn explain(observed: &Observed, cause: Cause) -> &'static str {
    let generation = observed.application().map(Object::generation);
    let is_new_spec = generation != observed.status.observed_generation;
    match cause {
        Cause::Wanted if is_new_spec => "the spec changed",
        Cause::Wanted => "its inputs changed",
        Cause::Drifted => "someone else changed it",
        Cause::Unrecorded => "its last write is not on record",
    }
}
