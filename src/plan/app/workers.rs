//! A Deployment for each worker.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::{PODS, pause, spread};
use crate::api::Worker;
use crate::objects::{Object, Role, Rollout, names, set};
use crate::plan::app::command::Command;
use crate::plan::converge::revision::{self, Revision};
use crate::plan::diagnosis::progress::{self, Readiness};
use crate::plan::model::shape::shape;
use crate::plan::model::{Child, Desired, Impact, Intent, Observed, pod};
use crate::plan::spec::App;

/// The pods no longer need nodes that the app leaves free.
const BESIDE_THE_APP: Revision = Revision(2);

/// With no `template`, the workers that exist keep their pods and still scale. None is created, and
/// none is pruned, since it may be giving way to one of another name, unless all
/// are to `pause`.
pub fn plan(app: &App, observed: &Observed, template: Option<&Value>, pause: bool) -> Intent {
    let mut intent = Intent::default();
    for (index, worker) in app.spec.workers().iter().enumerate() {
        let target = names::worker(app.name, &worker.name);
        if template.is_none() && observed.ownership(&target).live().is_none() {
            intent.children.push(Child::Hold(target));
            continue;
        }
        let deployment = deployment(app, observed, worker, template);
        let deployment = pause::deployment(observed, deployment, pause);
        let hint = format!("check spec.workers[{index}] and spec.template");
        intent
            .children
            .push(Child::Apply(deployment.with_hint(hint)));
    }
    if template.is_none() && !pause {
        let existing = observed
            .with_role(Role::Worker)
            .map(|live| Child::Keep(live.to_ref()));
        intent.children.extend(existing);
    }
    intent
}

fn deployment(
    app: &App,
    observed: &Observed,
    worker: &Worker,
    template: Option<&Value>,
) -> Desired {
    let command = Command {
        name: format!("{}{}", names::WORKER_ROLE_PREFIX, worker.name),
        command: &worker.command,
        args: &worker.args,
        resources: &worker.resources,
    };
    let deployment = Deployment {
        spec: DeploymentSpec {
            replicas: worker.replicas,
            selector: LabelSelector {
                match_labels: Some(pod::role_labels(app.name, &command.name)),
                ..LabelSelector::default()
            },
            ..DeploymentSpec::default()
        },
        ..Deployment::default()
    };
    let target = names::worker(app.name, &worker.name);
    // An app that must not run two versions at once has the same need in its workers.
    let strategy = worker.strategy.as_ref().or(app.spec.strategy.as_ref());
    let with_pods = |pods: Option<Value>| {
        let pods = pods.map(|pods| shape(pods, worker.template.as_deref()));
        let mut desired = Desired::workload(target.clone(), &deployment, pods);
        set(&mut desired.body.json["spec"], "strategy", json!(strategy));
        desired
    };
    let Some(template) = template else {
        return with_pods(None);
    };
    let pods = command.template(observed, template);
    let beside_the_app = spread::beside_the_app(observed, pods.clone(), template);
    if beside_the_app == pods {
        return with_pods(Some(pods));
    }
    revision::choose(observed, Revision::FIRST..=BESIDE_THE_APP, |revision| {
        let chosen = if revision >= BESIDE_THE_APP {
            &beside_the_app
        } else {
            &pods
        };
        with_pods(Some(chosen.clone()))
    })
}

/// How each worker stands. Its trouble is never the worst, since the app still serves.
pub fn readiness(observed: &Observed) -> Vec<Readiness> {
    let of_worker = |deployment: &Object| {
        let role = deployment.role_label().unwrap_or_default();
        let selector = pod::role_selector(observed.name, role);
        let lag = progress::lag(observed, Some(deployment), selector, &PODS);
        let mut readiness = super::readiness(&Rollout::of(deployment), lag.as_ref());
        if let Some(problem) = &mut readiness.problem {
            problem.message = format!("{role}: {}", problem.message);
            problem.impact = problem.impact.max(Impact::PodFails);
        }
        readiness
    };
    observed.with_role(Role::Worker).map(of_worker).collect()
}
