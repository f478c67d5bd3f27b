//! A Deployment for each worker.

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

use super::PODS;
use crate::api::Worker;
use crate::objects::{Kind, Object, Rollout, names, set};
use crate::plan::app::command::Command;
use crate::plan::diagnosis::progress::{self, Readiness};
use crate::plan::model::{Child, Desired, Impact, Intent, Observed, pod};
use crate::plan::pause;
use crate::plan::spec::App;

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
        let existing = existing(observed).map(|live| Child::Keep(live.to_ref()));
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
        name: format!("worker-{}", worker.name),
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
    let template = template.map(|template| command.template(observed, template));
    let mut desired = Desired::workload(target, &deployment, template);
    // An app that must not run two versions at once has the same need in its workers.
    set(
        &mut desired.body.json["spec"],
        "strategy",
        json!(app.spec.strategy),
    );
    desired
}

/// The workers' Deployments, also those that have left the spec.
pub fn existing<'a>(observed: &'a Observed) -> impl Iterator<Item = &'a Object> {
    observed.all_known().filter(|object| {
        object.kind == Kind::Deployment
            && object.to_ref() != names::deployment(observed.name)
            && observed.owns(object)
            && !object.is_deleting()
    })
}

/// How each worker stands. Its trouble is never the worst, since the app still serves.
pub fn readiness(observed: &Observed) -> Vec<Readiness> {
    let of_worker = |deployment: &Object| {
        let role = deployment.role().unwrap_or_default();
        let selector = pod::role_selector(observed.name, role);
        let lag = progress::lag(observed, Some(deployment), selector, &PODS);
        let mut readiness = super::readiness(&Rollout::of(deployment), lag.as_ref());
        if let Some(problem) = &mut readiness.problem {
            problem.message = format!("{role}: {}", problem.message);
            problem.impact = problem.impact.max(Impact::PodFails);
        }
        readiness
    };
    existing(observed).map(of_worker).collect()
}
