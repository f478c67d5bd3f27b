//! What to do about one Application, as a pure function of what is wanted and what is there.
//! There is no I/O, clock or randomness here: those arrive in [`Inputs`].
//!
//! Each feature is a function from the spec and what is observed to an [`Intent`], and to whatever
//! it gives to later features. Only `converge` turns intents into actions.

mod app;
mod authority;
mod backup;
mod converge;
mod database;
mod diagnosis;
mod external_secret;
mod keys;
mod lifecycle;
mod model;
mod parts;
mod pause;
mod resize;
mod spec;
mod status;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Duration;

pub use backup::outcome;
pub use converge::Action;
pub use model::{
    Contest, Failure, Fetch, FetchReason, Fetched, Flags, Inputs, Keys, Problem, Request, Search,
    Source, Unavailable, View,
};
pub use spec::App;

use crate::api::{ApplicationStatus, Reason};
use crate::objects::{Object, Ref};
use backup::Jobs;
use backup::restore::{self, RestorePlan, Stage};
use converge::{converge, converge_and_prune};
use database::{NewSettings, Provider};
use model::{Intent, Observed, go_controller};

#[derive(Debug, Default)]
pub struct Plan {
    /// In a safe order: stopping after any of them leaves nothing broken.
    pub actions: Vec<Action>,
    pub problems: Vec<Problem>,
    /// The status of the cluster as it is, before `actions`. None for an Application that is going
    /// away.
    pub status: Option<ApplicationStatus>,
    pub fetch: Fetch,
    /// What has to succeed before more actions follow.
    pub awaits: Option<Awaited>,
    /// The objects that the plan rests on. Any that the view lacks were taken to be absent.
    pub reads: BTreeSet<Ref>,
    pub searches: BTreeSet<Search>,
    /// Whether the plan rests on the view having every child that holds data.
    pub lists_data: bool,
    /// When the passing of time alone changes the plan.
    pub expires: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Awaited {
    /// And the migration after it, if there is one.
    Restore,
    Migration,
}

impl Plan {
    pub fn has_failure(&self) -> bool {
        self.problems
            .iter()
            .any(|problem| problem.reason.is_failure())
    }
}

pub fn plan(view: &View, inputs: &Inputs) -> Plan {
    let observed = Observed::new(view, inputs);
    let plan = match &view.application {
        None => plan_deletion(
            &observed,
            lifecycle::shield_data_and_delete_leftovers(&observed),
        ),
        Some(application) if application.is_deleting() => {
            plan_deletion(&observed, lifecycle::finalize(application, &observed))
        }
        Some(application) => plan_application(application, &observed),
    };
    let reads = observed.into_reads();
    Plan {
        reads: reads.objects,
        searches: reads.searches,
        lists_data: reads.data,
        ..plan
    }
}

fn plan_deletion(observed: &Observed, intent: Intent) -> Plan {
    let converged = converge(observed, [intent]);
    Plan {
        actions: converged.actions,
        problems: converged.problems,
        ..Plan::default()
    }
}

fn plan_application(application: &Object, observed: &Observed) -> Plan {
    let app = match App::read(application) {
        Ok(app) => app,
        Err(message) => {
            let invalid = Problem::sync(Reason::InvalidSpec, message);
            return plan_no_writes(application, None, observed, vec![invalid]);
        }
    };
    if app.is_suspended() {
        let message = "spec.suspend is true, so no child is written";
        let suspended = Problem::sync(Reason::Suspended, message);
        return plan_no_writes(application, Some(&app), observed, vec![suspended]);
    }
    let provider = Provider::of(&app, observed);
    if let Err(conflict) = go_controller::check_takeover(observed, provider.legacy()) {
        let problems = provider.notice().into_iter().chain([conflict]).collect();
        return plan_no_writes(application, Some(&app), observed, problems);
    }
    if let Err(refusal) = provider.check_change(observed) {
        return plan_no_writes(application, Some(&app), observed, refusal);
    }
    plan_children(&app, &provider, observed)
}

/// Leaves every child as it is, and reports. The finalizer still follows the deletion policy.
fn plan_no_writes(
    application: &Object,
    app: Option<&App>,
    observed: &Observed,
    problems: Vec<Problem>,
) -> Plan {
    let finalizer = converge(observed, [lifecycle::finalizer(application)]);
    let problems = [finalizer.problems, problems].concat();
    let status = status::carried_over(application, app, observed, &problems);
    Plan {
        status: Some(status.status),
        expires: status.look_again,
        actions: finalizer.actions,
        problems,
        ..Plan::default()
    }
}

fn plan_children(app: &App, provider: &Provider, observed: &Observed) -> Plan {
    let keys = keys::plan(app, observed, provider);
    let secret = external_secret::plan(app, observed, &keys.keys);
    let references = database::release_references(app, observed);
    let plan_with = |new_settings: NewSettings| {
        let mut database = database::plan(app, observed, provider, &keys.keys, new_settings);
        let jobs = Jobs::of(app, observed, &database);
        let restore = restore::plan(app, observed, provider, &database, jobs.as_ref());
        // No pod of the app may find a database before its rows do.
        if restore.stage == Stage::Stopping {
            database = database::plan(app, observed, provider, &keys.keys, NewSettings::Hold);
        }
        let jobs = Jobs::of(app, observed, &database);
        let backups = backup::plan(app, observed, jobs.as_ref());
        let configuring = [&references, &keys.intent, &database.intent, &secret.intent];
        let configuration = app::Configuration {
            keys: &keys.keys,
            provider,
            database: &database,
            restore: &restore,
            jobs: jobs.as_ref(),
            mount: &secret.mount,
            in_spec: configuring
                .into_iter()
                .flat_map(Intent::kept)
                .cloned()
                .collect(),
        };
        let workloads = app::plan(app, observed, &configuration);
        DatabaseAndClients {
            database,
            backups,
            restore,
            workloads,
        }
    };

    // A new password locks out the pods that have the old one. So it waits until its own roll is
    // all that stands between them and their replacements.
    let mut chosen = plan_with(NewSettings::Apply);
    if chosen.database.changes_password && app::is_serving(app, observed) {
        let kept = plan_with(NewSettings::KeepInForce);
        if kept.workloads.is_between_versions(observed) {
            chosen = kept;
        }
    }
    let awaits = chosen.awaits();
    let DatabaseAndClients {
        database,
        backups,
        restore,
        workloads,
    } = chosen;

    // The order of the intents is the order of the writes. A namesake's leftovers make room first,
    // and configuration comes before the workloads that use it. Pruning is last.
    let mut intents = vec![
        lifecycle::shield_data_and_delete_leftovers(observed),
        lifecycle::finalizer(app.object),
        references,
        keys.intent,
        database.intent,
        secret.intent,
        backups,
        restore.intent,
    ];
    intents.extend(workloads.intents);
    let converged = converge_and_prune(observed, intents);

    let findings = status::Findings {
        records: converged.records,
        former_children: workloads.former_children,
        last_fetch: secret.last_fetch,
        migrated: workloads.migrated,
        migration_backup: workloads.migration_backup,
        restore: restore.result,
    };
    let status = status::planned(app, observed, &converged.problems, findings);
    let reasons_to_return = [
        secret.next_refresh,
        restore.look_again,
        workloads.look_again,
        status.look_again,
    ];
    Plan {
        status: Some(status.status),
        actions: converged.actions,
        problems: converged.problems,
        fetch: secret.fetch,
        awaits,
        expires: reasons_to_return.into_iter().flatten().min(),
        ..Plan::default()
    }
}

/// All that depends on which of the database's settings are in force.
struct DatabaseAndClients {
    database: database::DatabasePlan,
    backups: Intent,
    restore: RestorePlan,
    workloads: app::AppPlan,
}

impl DatabaseAndClients {
    fn awaits(&self) -> Option<Awaited> {
        let mut problems = self.restore.intent.problems.iter();
        if problems.any(|problem| problem.reason.is_failure()) {
            None
        } else if self.restore.stage != Stage::Settled {
            Some(Awaited::Restore)
        } else {
            (self.workloads.gate == app::Gate::Pending).then_some(Awaited::Migration)
        }
    }
}
