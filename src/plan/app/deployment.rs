//! The app's Deployment.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::{Value, json};

use super::pause;
use crate::objects::{Object, names, set};
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::spec::App;

/// With no `template`, a Deployment is not created, and an existing one keeps its pods and still
/// scales.
pub fn plan(app: &App, observed: &Observed, mut template: Option<Value>, pause: bool) -> Intent {
    let target = names::deployment(app.name);
    let live = observed.ownership(&target).live();
    if live.is_none() && template.is_none() {
        return Intent::of([Child::Hold(target)]);
    }

    let selector = selector(app, live);
    if let Some(template) = &mut template {
        let selected = selector.match_labels.clone().unwrap_or_default();
        for (key, value) in super::pod_labels(app).into_iter().chain(selected) {
            template["metadata"]["labels"][key] = value.into();
        }
    }
    let deployment = Deployment {
        spec: DeploymentSpec {
            replicas: app.spec.replicas,
            min_ready_seconds: app.spec.min_ready_seconds,
            revision_history_limit: app.spec.revision_history_limit,
            progress_deadline_seconds: app.spec.progress_deadline_seconds,
            selector,
            ..DeploymentSpec::default()
        },
        ..Deployment::default()
    };
    let mut desired = Desired::workload(target, &deployment, template);
    let spec = &mut desired.body.json["spec"];
    let strategy = app.spec.strategy.clone();
    let strategy = strategy.or_else(|| super::spread::default_strategy(app, observed));
    set(spec, "strategy", json!(strategy));
    Intent::of([Child::Apply(pause::deployment(observed, desired, pause))])
}

/// A selector is immutable, and an adopted Deployment came with its own.
fn selector(app: &App, live: Option<&Object>) -> LabelSelector {
    let stored = live.and_then(|live| LabelSelector::deserialize(live.at("/spec/selector")).ok());
    stored.unwrap_or_else(|| LabelSelector {
        match_labels: Some(super::pod_labels(app)),
        ..LabelSelector::default()
    })
}
