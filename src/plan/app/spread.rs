//! An app whose pods must each have a node of their own, by a required anti-affinity.
//!
//! That rule is meant for the app's own pods. Once they fill the nodes, it would leave none for a
//! migration, a worker or a scheduled job, nor for the first pod of a rollout.

use serde_json::{Value, json};

use crate::api::Reason;
use crate::objects::{entries, items, names, remove, set};
use crate::plan::model::{Observed, Problem};
use crate::plan::spec::App;

const REQUIRED: &str =
    "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";

/// Lets a `pod` that was derived from the app's template share a node with the app.
///
/// The scheduler applies the rule both ways. So the pod loses its own copy of the rule, and also
/// the label by which the pods that serve would keep it away.
pub fn beside_the_app(observed: &Observed, mut pod: Value, app_template: &Value) -> Value {
    let own_rules = rules_against_itself(observed, app_template);
    if let Some(Value::Array(rules)) = pod.pointer_mut(REQUIRED) {
        rules.retain(|rule| !own_rules.contains(&rule));
        if rules.is_empty() {
            remove(&mut pod, REQUIRED);
        }
    }

    // A Job runs beside the version that serves, whose rules may be others.
    let serving = observed.own(&names::deployment(observed.name));
    let serving_rules = serving.map(|live| rules_against_itself(observed, live.pod_template()));
    for rule in own_rules.iter().chain(serving_rules.iter().flatten()) {
        let labels = &mut pod["metadata"]["labels"];
        if let Some(key) = key_that_selects(&rule["labelSelector"], labels) {
            set(labels, key, Value::Null);
        }
    }
    pod
}

/// The strategy for an app that gives none. Kubernetes' own would wait for a spare node, since a
/// quarter of two or three pods rounds down to none.
pub fn default_strategy(app: &App, observed: &Observed) -> Option<Value> {
    let needs_room = matches!(app.spec.replicas, Some(2 | 3))
        && !rules_against_itself(observed, app.template()).is_empty();
    needs_room.then(|| json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}}))
}

/// For an app whose volumes keep its pods on one node, where a rollout's second pod would wait for ever.
pub fn contradiction(app: &App, observed: &Observed) -> Option<Problem> {
    let strategy = app.spec.strategy.as_ref();
    let has_one_pod = app.spec.replicas.is_some_and(|it| it <= 1)
        && strategy.is_some_and(|it| it["type"] == "Recreate");
    let message = "spec.template.spec.affinity.podAntiAffinity keeps the app's pods apart, and a ReadWriteOnce \
                   volume needs them on one node; remove that rule, or use a volume with accessMode: ReadWriteMany";
    let is_spread = !has_one_pod && !rules_against_itself(observed, app.template()).is_empty();
    is_spread.then(|| Problem::sync(Reason::InvalidSpec, message))
}

fn rules_against_itself<'a>(observed: &Observed, template: &'a Value) -> Vec<&'a Value> {
    let Some(rules) = template.pointer(REQUIRED) else {
        return Vec::new();
    };
    let mut labels = template["metadata"]["labels"].clone();
    labels[names::APP_POD] = observed.name.into();
    let selects_it = |rule: &&Value| key_that_selects(&rule["labelSelector"], &labels).is_some();
    items(rules).iter().filter(selects_it).collect()
}

/// If the selector matches the labels, a key without which it would not.
fn key_that_selects<'a>(selector: &'a Value, labels: &Value) -> Option<&'a str> {
    let mut needed = None;
    for (key, value) in entries(&selector["matchLabels"]) {
        if labels[key] != *value {
            return None;
        }
        needed = needed.or(Some(key.as_str()));
    }
    for expression in items(&selector["matchExpressions"]) {
        let key = expression["key"].as_str()?;
        let is_listed = items(&expression["values"]).contains(&labels[key]);
        let exists = !labels[key].is_null();
        match expression["operator"].as_str()? {
            "In" if is_listed => needed = needed.or(Some(key)),
            "Exists" if exists => needed = needed.or(Some(key)),
            "NotIn" if !is_listed => {}
            "DoesNotExist" if !exists => {}
            _ => return None,
        }
    }
    needed
}
