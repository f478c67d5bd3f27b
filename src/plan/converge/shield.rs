//! Keeps Argo CD from deleting data.
//!
//! Where Argo CD tracks by label, it takes an object with our `instance` label and no owner for one
//! of its own that has left Git. Every child that holds data is such an object.
//!
//! The options are added beside the user's, and are in no record, so they are never drift.

use serde_json::{Value, json};

use super::Action;
use crate::objects::{Object, Verb, names};
use crate::plan::model::{Child, Intent, Observed};

/// Each annotation, and an option that its list needs.
const OPTIONS: [(&str, &str); 3] = [
    (names::ARGO_SYNC_OPTIONS, "Prune=false"),
    (names::ARGO_SYNC_OPTIONS, "Delete=false"),
    (names::ARGO_COMPARE_OPTIONS, "IgnoreExtraneous"),
];

/// Shields the data that exists, whoever made it and whether or not the spec still calls for it.
/// These are writes of their own, so that the server's refusal of a resize does not prevent them.
pub fn shield_existing_data(observed: &Observed) -> Intent {
    let is_our_data = |it: &&Object| it.holds_data() && observed.is_ours(it);
    let mut intent = Intent::default();
    for live in observed.all_known().filter(is_our_data) {
        let mut shielded = live.json.clone();
        add_options(&mut shielded);
        if shielded != live.json && !live.is_deleting() {
            intent.children.push(Child::Edit {
                target: live.to_ref(),
                patch: json!({"metadata": {"annotations": shielded["metadata"]["annotations"]}}),
                reason: "keep Argo CD from deleting its data",
            });
        }
    }
    intent
}

/// Shields the data that an action writes, and the claims that a new workload will make.
pub fn add_to(action: &mut Action) {
    let Some(object) = &mut action.after else {
        return;
    };
    if object.holds_data() {
        add_options(&mut object.json);
    }
    let pods = object.kind.row().pods;
    if action.verb == Verb::Create
        && let Some(pointer) = pods.and_then(|pods| pods.claim_templates)
        && let Some(Value::Array(templates)) = object.json.pointer_mut(pointer)
    {
        templates.iter_mut().for_each(add_options);
    }
}

/// An option that the user has given a value, such as `Prune=confirm`, keeps it.
fn add_options(object: &mut Value) {
    for (annotation, option) in OPTIONS {
        let place = &mut object["metadata"]["annotations"][annotation];
        let list = place.as_str().unwrap_or_default().trim();
        if list.is_empty() {
            *place = option.into();
        } else if !list.split(',').any(|it| name_of(it) == name_of(option)) {
            *place = format!("{list},{option}").into();
        }
    }
}

fn name_of(option: &str) -> &str {
    let option = option.trim();
    option.split_once('=').map_or(option, |(name, _)| name)
}
