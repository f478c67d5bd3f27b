//! The app itself: its workloads, and what stands in front of them.

pub mod command;
mod cron_jobs;
mod deployment;
mod disruption_budget;
pub mod former_children;
pub mod own_claims;
pub mod pause;
pub mod restarts;
pub mod route;
pub mod service;
pub mod spread;
pub mod template;
mod workers;

use std::collections::BTreeMap;

use serde_json::Value;

use super::diagnosis::progress::{self, Lag, Readiness};
use crate::api::Reason;
use crate::objects::{Object, Role, Rollout, names};
use crate::plan::model::{Child, Impact, Intent, Observed, Problem};
use crate::plan::spec::App;

const PODS: progress::Pods = progress::Pods {
    noun: "pods",
    good_state: "available",
    good: |rollout| rollout.available,
    known_causes: &[],
};

/// What becomes of the pods of the app, its workers and its CronJobs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pods<'a> {
    /// They get this template.
    Run(&'a Value),
    /// They keep their templates. If they are stopped, they stay so.
    KeepAsTheyAre,
    /// They keep their templates, and start again if they are stopped.
    Resume,
    /// No new run of a CronJob starts, and the rest is kept as it is.
    Drain,
    Stop,
}

pub struct AppPlan {
    pub intent: Intent,
    /// The app's Deployment runs the template of [`Pods::Run`], or is rolling it out.
    pub has_template: bool,
}

pub fn plan(app: &App, observed: &Observed, pods: Pods, ours: &restarts::Ours) -> AppPlan {
    let live = observed.own(&names::deployment(app.name));
    let is_stopped = live.is_some_and(pause::is_paused);
    let (template, pause) = match pods {
        Pods::Run(template) => (Some(template), false),
        Pods::Resume => (None, false),
        Pods::KeepAsTheyAre | Pods::Drain => (None, is_stopped),
        Pods::Stop => (None, true),
    };
    // Until the new version may start, the Service has to lead to the ports of the old one.
    let served = match live {
        Some(live) if template.is_none() => live.pod_template(),
        _ => app.template(),
    };
    let service = service::plan(app, observed, served);

    let mut intent = deployment::plan(app, observed, template.cloned(), pause);
    restarts::stamp(app, observed, ours, &mut intent);
    let has_template = template.is_some() && !is_stopped && has_its_pods(observed, &intent);
    let mut workers = workers::plan(app, observed, template, pause);
    restarts::stamp(app, observed, ours, &mut workers);
    intent.append(workers);
    intent.append(cron_jobs::plan(
        app,
        observed,
        template,
        pause || pods == Pods::Drain,
    ));
    intent.append(service.intent);
    intent.append(route::plan(app, observed, service.http_port));
    intent.append(disruption_budget::plan(app));
    AppPlan {
        intent,
        has_template,
    }
}

/// Whether every workload in the intent has the pod template that it is to have.
pub fn has_its_pods(observed: &Observed, intent: &Intent) -> bool {
    intent.children.iter().all(|child| match child {
        Child::Apply(desired) if desired.target.kind.is_workload() => {
            observed.has_these_pods(desired)
        }
        _ => true,
    })
}

/// The Deployments of the app and of its workers.
pub fn deployments<'a>(observed: &Observed<'a>) -> impl Iterator<Item = &'a Object> {
    let app = observed.own(&names::deployment(observed.name));
    app.into_iter().chain(observed.with_role(Role::Worker))
}

/// Whether the user has said that none of the app's pods is to stay.
pub fn is_scaled_to_zero(app: &App, observed: &Observed) -> bool {
    let deployment = observed.own(&names::deployment(app.name));
    let scaled_to = deployment
        .filter(|live| !pause::is_paused(live))
        .map(|live| Rollout::of(live).wanted);
    app.spec.replicas.map(i64::from).or(scaled_to) == Some(0)
}

/// The labels that select the app's pods, and no others.
fn pod_labels(app: &App) -> BTreeMap<String, String> {
    [(names::APP_POD.into(), app.name.into())].into()
}

/// How the app's pods stand.
pub struct AppState {
    pub rollout: Rollout,
    /// The app's own, then each worker's.
    pub readiness: Vec<Readiness>,
}

pub fn state(observed: &Observed) -> AppState {
    let deployment = observed.own(&names::deployment(observed.name));
    let rollout = deployment.map(Rollout::of).unwrap_or_default();
    let selector = format!("{}={}", names::APP_POD, observed.name);
    let lag = progress::lag(observed, deployment, selector, &PODS);
    let mut readiness = vec![readiness(&rollout, lag.as_ref())];
    readiness.extend(workers::readiness(observed));
    AppState { rollout, readiness }
}

fn readiness(rollout: &Rollout, lag: Option<&Lag>) -> Readiness {
    let problem = match (rollout.missed_deadline(), lag) {
        (None, None) => return Readiness::default(),
        (None, Some(lag)) => Problem::rollout(Reason::Progressing, lag.message()),
        (Some(message), lag) => {
            let message = lag.map_or(message.into(), |lag| lag.explaining(message));
            Problem::rollout(Reason::ProgressDeadlineExceeded, message)
        }
    };
    let impact = match lag.and_then(|lag| lag.cause.as_ref()) {
        None => Impact::Wait,
        Some(_) if rollout.available == 0 => Impact::AppDown,
        Some(_) => Impact::PodFails,
    };
    Readiness {
        problem: Some(problem.with_impact(impact)),
        look_again: lag.and_then(|lag| lag.look_again),
    }
}
