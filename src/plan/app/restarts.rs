//! Rolls a Deployment when something that its pods have read changes: with `restartOnChange`, a Secret
//! or a ConfigMap of the user's, and always the certificate of the database's authority.
//!
//! The note goes on the Deployment's template alone, and so is no part of a version or of a Job.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::objects::{Kind, Object, Ref, names, remove};
use crate::plan::model::{Child, Intent, Observed, hash, pod};
use crate::plan::spec::App;

pub struct Ours<'a> {
    pub hash_key: &'a str,
    /// What the services call for. They roll the pods themselves, at the moment that suits each.
    pub objects: BTreeSet<&'a Ref>,
}

/// Adds the hash to each Deployment in the intent that is given a template.
pub fn stamp(app: &App, observed: &Observed, ours: &Ours, intent: &mut Intent) {
    if !app.spec.restarts_on_change() {
        return;
    }
    for child in &mut intent.children {
        if let Child::Apply(desired) = child
            && let Some(template) = desired.body.pod_template_mut()
            && let Some(content) = content(observed, ours, &desired.target, template)
        {
            template["metadata"]["annotations"][names::REFERENCED] = content.into();
        }
    }
}

/// A driver may read the certificate only once. This is an edit, as `kubectl rollout restart` makes
/// one, since pods that a stalled release keeps as they are need it too.
pub fn for_the_authority(observed: &Observed, expiry: &str, workloads: &Intent) -> Intent {
    let has_it = |live: &Object| {
        live.pod_template()["metadata"]["annotations"][names::AUTHORITY_EXPIRY] == expiry
    };
    let deployments: BTreeSet<&Ref> = workloads
        .kept()
        .filter(|it| it.kind == Kind::Deployment)
        .collect();
    let outdated = deployments
        .into_iter()
        .filter(|target| match observed.own(target) {
            Some(live) => !has_it(live),
            None => observed.known(target).is_none(),
        });
    Intent::of(outdated.map(|target| Child::Edit {
        target: target.clone(),
        patch: json!({"spec": {"template": {"metadata": {"annotations": {names::AUTHORITY_EXPIRY: expiry}}}}}),
        reason: "the database's authority has a new certificate",
    }))
}

/// None for a template that names nothing of the user's.
fn content(observed: &Observed, ours: &Ours, workload: &Ref, template: &Value) -> Option<String> {
    let mut template = template.clone();
    // No running container has any use for these.
    remove(&mut template, "/spec/imagePullSecrets");
    let mut named = pod::names_in(&template);
    named.retain(|it| names::is_valid(&it.name) && !ours.objects.contains(it));
    if named.is_empty() {
        return None;
    }
    // A tool may replace an object by deleting it first, and new pods could not start without it.
    let is_missing = |it: &Ref| observed.read(it).is_none();
    let needed = pod::required_names_in(&template);
    if named.intersection(&needed).any(is_missing) {
        let annotations = &observed.own(workload)?.pod_template()["metadata"]["annotations"];
        return annotations[names::REFERENCED].as_str().map(String::from);
    }
    let content_of = |object: &Object| {
        hash(
            ours.hash_key,
            &[object.at("/data"), object.at("/binaryData")],
        )
    };
    let contents = Vec::from_iter(named.iter().map(|it| observed.read(it).map(content_of)));
    Some(hash(ours.hash_key, &contents))
}
