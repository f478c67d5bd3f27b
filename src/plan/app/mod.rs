//! The app itself: its migration, its workloads, and what stands in front of them.

mod command;
mod cron_jobs;
mod deployment;
mod disruption_budget;
mod former_children;
mod migration;
pub mod route;
pub mod service;
mod template;
mod workers;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use migration::Gate;

use super::backup::Jobs;
use super::backup::restore::{RestorePlan, Stage};
use super::database::{DatabasePlan, Provider};
use super::diagnosis::progress::{self, Lag, Pods, Readiness};
use super::external_secret::Mount;
use super::pause;
use crate::api::{MigrationBackup, Reason};
use crate::objects::{Kind, Object, Ref, Rollout, names};
use crate::plan::model::{Child, Dependency, Impact, Intent, Keys, Observed, Problem};
use crate::plan::spec::App;

const PODS: Pods = Pods {
    noun: "pods",
    good_state: "available",
    good: |rollout| rollout.available,
    known_causes: &[],
};

/// What the other features give to the app's pods.
pub struct Configuration<'a> {
    pub keys: &'a Dependency<Keys>,
    pub provider: &'a Provider<'a>,
    pub database: &'a DatabasePlan,
    pub restore: &'a RestorePlan,
    pub jobs: Option<&'a Jobs<'a>>,
    pub mount: &'a Dependency<Mount>,
    /// The objects that those features call for or refer to.
    pub in_spec: BTreeSet<Ref>,
}

pub struct AppPlan {
    pub intents: Vec<Intent>,
    /// For the status: former children that the template's `envFrom` still names.
    pub former_children: BTreeSet<Ref>,
    /// For the status: the last version whose migration succeeded.
    pub migrated: Option<String>,
    pub migration_backup: Option<MigrationBackup>,
    pub gate: Gate,
    pub look_again: Option<Duration>,
}

pub fn plan(app: &App, observed: &Observed, configuration: &Configuration) -> AppPlan {
    let departed = former_children::find(app, observed, &configuration.in_spec);
    let configured = template::configured(app, configuration, &departed.all);
    let migration = migration::plan(app, observed, configuration, configured.as_ref());
    let stage = configuration.restore.stage;
    let may_start = migration.gate == Gate::Open && stage == Stage::Settled;
    // With no template, each workload keeps the pods that it has.
    let template = configured.filter(|_| may_start);
    let live = observed.own(&names::deployment(app.name));
    // After a restore, the version that was stopped must not come back before the wanted one.
    let pause = stage.stops_the_app() || template.is_none() && live.is_some_and(pause::is_paused);
    // Until the new version may start, the Service has to lead to the ports of the old one.
    let served = match live {
        Some(live) if !may_start => live.pod_template(),
        _ => app.template(),
    };
    let service = service::plan(app, observed, served);
    AppPlan {
        intents: vec![
            migration.intent,
            deployment::plan(app, observed, template.clone(), pause),
            workers::plan(app, observed, template.as_ref(), pause),
            cron_jobs::plan(app, observed, template.as_ref(), pause),
            service.intent,
            route::plan(app, observed, service.http_port),
            disruption_budget::plan(app),
        ],
        former_children: departed.to_remember,
        migrated: migration.migrated,
        migration_backup: migration.backup,
        gate: migration.gate,
        look_again: migration.look_again,
    }
}

/// Whether the app or a worker has ready pods that are meant to stay. `replicas: 0` says that none
/// is.
pub fn is_serving(app: &App, observed: &Observed) -> bool {
    let deployment = observed.own(&names::deployment(app.name));
    let scaled_to = deployment.map(|live| Rollout::of(live).wanted);
    if app.spec.replicas.map(i64::from).or(scaled_to) == Some(0) {
        return false;
    }
    let mut deployments = deployment.into_iter().chain(workers::existing(observed));
    deployments.any(|live| Rollout::of(live).ready > 0)
}

impl AppPlan {
    /// Whether a migration runs, or some Deployment is to roll, is rolling or is kept from rolling.
    pub fn is_between_versions(&self, observed: &Observed) -> bool {
        if migration::is_running(observed) {
            return true;
        }
        let is_rolling = |live: &Object| !Rollout::of(live).is_up_to_date();
        let mut children = self.intents.iter().flat_map(|intent| &intent.children);
        children.any(|child| match child {
            Child::Apply(desired) if desired.target.kind == Kind::Deployment => {
                desired.body.pod_template().is_null()
                    || observed.will_change_pods(desired)
                    || observed.own(&desired.target).is_some_and(is_rolling)
            }
            _ => false,
        })
    }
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
