//! A claim of the user's own that only one node can mount.
//!
//! A rule in the Deployments would restart their pods, so only the Jobs are sent to the app's node.

use serde_json::{Value, json};

use crate::objects::{Claim, Ref, Rollout, names};
use crate::plan::model::{Observed, pod};

/// For a Job that starts now. It has nobody to follow if the app has no pod.
pub fn follow_the_app(observed: &Observed, template: &mut Value) {
    let deployment = observed.own(&names::deployment(observed.name));
    let is_up = deployment
        .map(Rollout::of)
        .is_some_and(|it| it.available > 0 && it.wanted > 0);
    if is_up
        && shares_such_a_claim(
            observed,
            template,
            deployment.map_or(&Value::Null, |it| it.pod_template()),
        )
    {
        pod::add_affinity(
            template,
            pod::REQUIRED,
            pod::on_the_node_of(names::APP_POD, observed.name),
        );
    }
}

/// For a CronJob, whose runs have to start also while the app has no pod.
pub fn prefer_the_app(observed: &Observed, template: &mut Value, app_template: &Value) {
    if shares_such_a_claim(observed, template, app_template) {
        let rule = json!({"weight": 100, "podAffinityTerm": pod::on_the_node_of(names::APP_POD, observed.name)});
        pod::add_affinity(template, pod::PREFERRED, rule);
    }
}

fn shares_such_a_claim(observed: &Observed, template: &Value, app_template: &Value) -> bool {
    let is_placed = !template["metadata"]["labels"][names::VOLUMES_OF].is_null();
    let is_the_apps = |claim: &Ref| {
        names::is_valid(&claim.name) && pod::claims(app_template).any(|it| it == *claim)
    };
    let needs_one_node = |claim: Ref| {
        observed
            .read(&claim)
            .is_some_and(|it| !Claim::of(&it.json).is_shared())
    };
    !is_placed
        && pod::claims(template)
            .filter(is_the_apps)
            .any(needs_one_node)
}
