//! The ConfigMap or Secret that the database's spec only names. It is read, and never written.

use serde_json::{Value, json};

use crate::objects::{Object, names};
use crate::plan::model::{Child, Intent, Observed};
use crate::plan::spec::App;

/// Shields every reference from pruning. A child that the spec now only names becomes the user's.
pub fn release_references(app: &App, observed: &Observed) -> Intent {
    let mut intent = Intent::default();
    for target in app.references() {
        intent.children.push(Child::Keep(target.clone()));
        // A recorded child that lost its label is in no list.
        let live = match observed.record(target) {
            Some(_) => observed.read(target),
            None => observed.known(target),
        };
        if let Some(live) = live
            && (observed.owns(live) || observed.is_labelled_orphan(live))
        {
            intent.children.push(release(live));
        }
    }
    intent
}

fn release(child: &Object) -> Child {
    let owners = child.owners().iter();
    let others: Vec<&Value> = owners.filter(|owner| owner["controller"] != true).collect();
    let metadata = json!({
        "ownerReferences": (!others.is_empty()).then_some(others),
        "labels": {names::MANAGED_BY: null, names::INSTANCE: null},
        "annotations": {names::OWN_LABELS: null, names::OWN_ANNOTATIONS: null},
    });
    Child::Edit {
        target: child.to_ref(),
        patch: json!({"metadata": metadata}),
        reason: "it is now a reference, and yours",
    }
}
