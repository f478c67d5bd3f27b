//! The status, as a value. It is written only if it differs from the stored one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};

use super::claims;
use super::release::{Standing, Summary};
use super::{app, backup, database, valkey};
use crate::api::{
    ApplicationStatus, ConditionType, DatabaseStatus, Ledger, Notice, Reason, Record,
};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Observed, Problem};
use crate::plan::spec::App;

/// What planning the children adds to the status.
pub struct Findings {
    pub records: BTreeMap<String, Record>,
    pub former_children: BTreeSet<Ref>,
    pub last_fetch: Option<MicroTime>,
    pub notices: Vec<Notice>,
    pub history: Summary,
    pub ledger: Ledger,
    pub claims: claims::Record,
}

pub struct StatusPlan {
    pub status: ApplicationStatus,
    /// When to look at pods that are not ready again.
    pub look_again: Option<Duration>,
}

/// Which servers the app has.
#[derive(Clone, Copy)]
struct Servers {
    database: bool,
    valkey: bool,
}

impl Servers {
    /// For a spec that is invalid, the stored status tells.
    fn of(app: Option<&App>, observed: &Observed) -> Self {
        match app {
            Some(app) => Self {
                database: app.database.is_some(),
                valkey: app.spec.valkey().is_some(),
            },
            None => Self {
                database: observed.status.database.is_some(),
                valkey: observed
                    .status
                    .condition(ConditionType::ValkeyReady)
                    .is_some(),
            },
        }
    }
}

/// The status of an Application whose children were planned.
pub fn planned(
    app: &App,
    observed: &Observed,
    problems: &[Problem],
    standing: &Standing,
    findings: Findings,
) -> StatusPlan {
    let mut plan = current(
        app.object,
        Servers::of(Some(app), observed),
        observed,
        problems,
    );
    if app.backups.is_some() {
        add_backups(&mut plan, app.object, observed);
    }
    let status = &mut plan.status;
    if let Some(database) = &mut status.database {
        database.migration_backup = findings.history.migration_backup;
        database.restore = standing.data.result.clone();
    }
    status.children = findings.records;
    status.former_children = findings
        .former_children
        .iter()
        .map(Ref::to_string)
        .collect();
    status.last_fetch_time = findings.last_fetch;
    status.migrated_version = standing.migrated.version.clone();
    status.migrated_images = standing.migrated.images.clone();
    status.releases = findings.history.releases;
    status.serving = findings.history.serving;
    status.notices = findings.notices;
    status.ledger = findings.ledger;
    status.claims = findings.claims.used;
    status.mistaken_claims = findings.claims.mistaken;
    let is_left_behind = Problem::shown_in(ConditionType::SchemaMatches, problems).is_some();
    let optional = [
        (
            ConditionType::ExternalSecretReady,
            app.external_secret.is_some(),
        ),
        (ConditionType::Migrated, app.spec.migrate.is_some()),
        (
            ConditionType::SchemaMatches,
            app.spec.migrate.is_some() || is_left_behind,
        ),
    ];
    for (type_, applies) in optional {
        if applies {
            let cause = Problem::shown_in(type_, problems);
            let condition = condition(app.object, observed, type_, cause);
            status.conditions.push(condition);
        }
    }
    plan
}

/// The status of an Application whose children were not looked at, because it is suspended, in
/// conflict or invalid. What only planning can tell stays as it was.
pub fn carried_over(
    application: &Object,
    app: Option<&App>,
    observed: &Observed,
    problems: &[Problem],
) -> StatusPlan {
    let problems = [problems, doubt_about_the_data(observed).as_slice()].concat();
    let mut plan = current(application, Servers::of(app, observed), observed, &problems);
    for type_ in [
        ConditionType::ExternalSecretReady,
        ConditionType::Migrated,
        ConditionType::SchemaMatches,
    ] {
        let stored = observed.status.condition(type_);
        plan.status.conditions.extend(stored.cloned());
    }
    // The CronJob runs on.
    if observed
        .status
        .condition(ConditionType::BackupReady)
        .is_some()
    {
        add_backups(&mut plan, application, observed);
    }
    plan
}

/// A server that is ready says nothing of the data in it.
fn doubt_about_the_data(observed: &Observed) -> Option<Problem> {
    let stored = observed.status.condition(ConditionType::DatabaseReady)?;
    let reason = stored.reason.parse().ok()?;
    let is_about_the_data = matches!(
        reason,
        Reason::DataLost | Reason::Restoring | Reason::RestoreFailed
    );
    is_about_the_data.then(|| Problem::database(reason, &stored.message))
}

/// `BackupReady` has no part in `Ready`: an app whose backup failed still serves.
fn add_backups(plan: &mut StatusPlan, application: &Object, observed: &Observed) {
    let Some(database) = &mut plan.status.database else {
        return;
    };
    let history = backup::history(observed);
    database.last_backup_time = history.last_backup.map(Time);
    let cause = history.problem.as_ref();
    let mut condition = condition(application, observed, ConditionType::BackupReady, cause);
    if cause.is_none() {
        condition.message = history.remarks;
    }
    plan.status.conditions.push(condition);
    plan.look_again = plan.look_again.into_iter().chain(history.look_again).min();
}

/// The stored status, with the counts and the conditions that the workloads give now.
fn current(
    application: &Object,
    servers: Servers,
    observed: &Observed,
    problems: &[Problem],
) -> StatusPlan {
    let app = app::state(observed);
    let database = servers.database.then(|| database::state(observed));
    let valkey = servers.valkey.then(|| valkey::readiness(observed));

    let database_readiness = database.as_ref().map(|database| &database.readiness);
    let waits = database_readiness
        .into_iter()
        .chain(&valkey)
        .chain(&app.readiness);
    let look_again = waits.clone().filter_map(|it| it.look_again).min();
    let mut problems = problems.to_vec();
    problems.extend(waits.filter_map(|it| it.problem.clone()));
    problems.extend(app::route::rejection(observed));

    let ready_cause = problems
        .iter()
        .filter(|it| it.affects_ready())
        .min_by_key(|problem| problem.impact);
    let sync_cause = Problem::shown_in(ConditionType::Synced, &problems);
    let database_cause = Problem::shown_in(ConditionType::DatabaseReady, &problems);
    let mut causes = vec![
        (ConditionType::Ready, ready_cause),
        (ConditionType::Synced, sync_cause),
    ];
    if servers.database {
        causes.push((ConditionType::DatabaseReady, database_cause));
    }
    let mut conditions: Vec<Condition> = causes
        .into_iter()
        .map(|(type_, cause)| condition(application, observed, type_, cause))
        .collect();
    if let (Some(database), None, Some(condition)) =
        (&database, database_cause, conditions.last_mut())
    {
        condition.message.clone_from(&database.description);
    }

    if servers.valkey {
        let cause = Problem::shown_in(ConditionType::ValkeyReady, &problems);
        conditions.push(condition(
            application,
            observed,
            ConditionType::ValkeyReady,
            cause,
        ));
    }

    conditions.extend(stalled(application, observed, &problems));

    let stored = observed.status.database.clone().unwrap_or_default();
    let status = ApplicationStatus {
        observed_generation: Some(application.generation()),
        replicas: Some(app.rollout.existing),
        ready_replicas: Some(app.rollout.ready),
        available_replicas: Some(app.rollout.available),
        updated_replicas: Some(app.rollout.updated),
        unavailable_replicas: Some(app.rollout.unavailable),
        selector: Some(format!("{}={}", names::APP_POD, observed.name)),
        urls: app::route::urls(observed),
        database: database.map(|database| DatabaseStatus {
            migration_backup: stored.migration_backup,
            restore: stored.restore,
            ..database.counts
        }),
        blocked_by: problems
            .iter()
            .filter_map(|it| it.blocker.as_deref().cloned())
            .collect(),
        conditions,
        ..observed.status.clone()
    };
    StatusPlan { status, look_again }
}

/// Flux, and any other tool that follows kstatus, stops waiting when it sees this.
fn stalled(application: &Object, observed: &Observed, problems: &[Problem]) -> Option<Condition> {
    let stalling = problems.iter().filter(|it| it.affects_ready() && it.stalls);
    let cause = stalling.min_by_key(|problem| problem.impact)?;
    Some(Condition {
        reason: cause.reason.to_string(),
        message: cause.message.clone(),
        ..condition(application, observed, ConditionType::Stalled, None)
    })
}

/// A condition with no cause is true, and its reason is its type.
fn condition(
    application: &Object,
    observed: &Observed,
    type_: ConditionType,
    cause: Option<&Problem>,
) -> Condition {
    let (status, reason, message) = match cause {
        Some(cause) => ("False", cause.reason.to_string(), cause.message.clone()),
        None => ("True", type_.to_string(), String::new()),
    };
    let last_transition_time = match observed.status.condition(type_) {
        Some(previous) if previous.status == status => previous.last_transition_time.clone(),
        _ => Time(observed.inputs.now),
    };
    Condition {
        type_: type_.to_string(),
        status: status.into(),
        reason,
        message,
        observed_generation: Some(application.generation()),
        last_transition_time,
    }
}
