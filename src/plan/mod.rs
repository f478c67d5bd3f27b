//! What to do about one Application, as a pure function of what is wanted and what is there.
//! There is no I/O, clock or randomness here: those arrive in [`Inputs`].
//!
//! Each feature is a function from the spec and what is observed to an [`Intent`], and to whatever
//! it gives to later features. Only `converge` turns intents into actions.

mod app;
mod authority;
mod backup;
mod claims;
mod converge;
mod database;
mod diagnosis;
mod external_secret;
mod files;
mod generated;
pub mod job;
mod keys;
mod lifecycle;
mod model;
mod parts;
pub mod rehearsal;
mod release;
mod resize;
mod services;
pub mod session;
mod spec;
mod status;
#[cfg(test)]
mod tests;
mod valkey;
mod volumes;

use std::collections::BTreeSet;
use std::time::Duration;

pub use backup::outcome;
pub use converge::{Action, Effect};
pub use diagnosis::is_refused_by_the_kubelet;
pub use model::{
    Contest, Failure, Fetch, FetchReason, Fetched, Flags, Inputs, Keys, Problem, Request, Search,
    Source, Unavailable, View, WriteId, pod,
};
pub use release::rollback;
pub use spec::{App, check_metadata};

use crate::api::{ApplicationStatus, NoticeReason, Reason};
use crate::objects::{Object, Ref};
use crate::plan::model::{Intent, Observed};
use app::former_children;
use app::restarts::{self, Ours};
use converge::{converge, converge_and_prune};
use database::{Orders, Provider, Wanted, ledger};
use model::go_controller;
use release::{Means, Phase, Standing};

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
    Rollout,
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
        Some(application) if view.has_old_crd => {
            let mut plan = only_report(application, None, &observed, vec![old_crd()]);
            plan.expires = Some(Duration::from_secs(5));
            plan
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

/// The status for a sync that could not be planned.
pub fn interrupted(view: &View, inputs: &Inputs, problem: Problem) -> Option<Plan> {
    let application = view.application.as_ref().filter(|it| !it.is_deleting())?;
    let observed = Observed::new(view, inputs);
    Some(only_report(application, None, &observed, vec![problem]))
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
    plan_children(&app, provider, observed)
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
    Plan {
        actions: finalizer.actions,
        ..only_report(application, app, observed, problems)
    }
}

fn only_report(
    application: &Object,
    app: Option<&App>,
    observed: &Observed,
    problems: Vec<Problem>,
) -> Plan {
    let status = status::carried_over(application, app, observed, &problems);
    Plan {
        status: Some(status.status),
        expires: status.look_again,
        problems,
        ..Plan::default()
    }
}

pub fn old_crd() -> Problem {
    let message = "the installed CRD is that of an earlier release, so nothing is changed; run \
                   `app-reconciler crd | kubectl apply -f -`, and in a cluster apply this release's \
                   manifests or chart, which have the Role too (docs/installing.md)";
    Problem::sync(Reason::OutdatedCrd, message)
}

/// The spec, then what is wanted, then the services, then the phase, then all that follows from it.
fn plan_children(app: &App, provider: Provider, observed: &Observed) -> Plan {
    let wanted = Wanted::resolve(app, observed, provider);
    let keys = keys::plan(app, observed, provider.has_connection());
    let hash_key = keys.keys.hash_key();
    let standing = Standing::of(app, observed, &wanted, hash_key);

    let secret = external_secret::plan(app, observed, &keys.keys);
    let services = services::plan(app, observed, &keys.keys, &standing);
    let mut bindings = Vec::from_iter([&secret.binding].into_iter().chain(&services.bindings));
    let references = database::release_references(app, observed);
    let (ledger, ledger_once_serving) = standing.ledgers();
    let orders = Orders {
        holds: &standing.holds(!bindings.iter().any(|it| it.is_blocked())),
        ledger: &ledger,
        ledger_once_serving: &ledger_once_serving,
    };
    let database = database::plan(app, observed, &wanted, &keys.keys, &orders);
    let mut ledger = if database.serves() {
        ledger_once_serving
    } else {
        ledger
    };

    let so_far = [
        &references,
        &keys.intent,
        &database.intent,
        &secret.intent,
        &services.intent,
    ];
    let objects = so_far.iter().flat_map(|it| it.kept()).collect();
    let departed = former_children::find(app, observed, &objects);
    bindings.insert(0, &database.binding);
    let template = app::template::configured(app, hash_key, &bindings, &departed.all);
    let tools = database.tools.as_ref().filter(|_| standing.needs_jobs());
    let jobs = tools.and_then(|tools| backup::Jobs::of(app, observed, tools));
    let means = Means {
        database: &database.binding,
        services: &services.bindings,
        template: template.as_ref(),
        jobs: jobs.as_ref(),
    };

    let phase = release::phase(&standing, &means);
    let pods = release::pods(&phase, &standing, &means);
    let mut workloads = app::plan(app, observed, pods, &Ours { hash_key, objects });
    if let Some(expiry) = database::renewed_authority(app, observed, &mut ledger) {
        let restarts = restarts::for_the_authority(observed, &expiry, &workloads.intent);
        workloads.intent.append(restarts);
    }
    let logins = release::logins::plan(&standing, &means, pods, &workloads.intent, &mut ledger);
    let history = standing.summary(&phase, workloads.has_template);
    let scripts = standing.needs_jobs().then(|| {
        backup::scripts(
            app,
            &standing.facts(&history),
            &ledger,
            rehearsal::scripts(app),
        )
    });
    let backups = backup::plan(app, observed, means.jobs, standing.is_serving_lost_data());

    // The order of the intents is the order of the writes. A namesake's leftovers make room first,
    // and configuration comes before the workloads that use it. The backups let go of a lost claim
    // before that is made again. Pruning is last.
    let intents = [
        standing.checkpoint(&ledger, &history),
        lifecycle::shield_data_and_delete_leftovers(observed),
        lifecycle::finalizer(app.object),
        references,
        keys.intent,
        database.intent,
        secret.intent,
        scripts.unwrap_or_default(),
        backups,
        services.intent,
        release::act(&phase, &standing),
        workloads.intent,
        logins,
        services.records,
        ledger::write_copies(observed, &wanted, &ledger),
    ];
    let converged = converge_and_prune(observed, intents);

    let findings = status::Findings {
        records: converged.records,
        notices: [app.idle_fields(), converged.notices].concat(),
        former_children: departed.to_remember,
        last_fetch: secret.last_fetch,
        history,
        ledger,
        claims: services.claims,
    };
    let status = status::planned(app, observed, &converged.problems, &standing, findings);
    let reasons_to_return = [secret.next_refresh, converged.look_again, status.look_again];
    Plan {
        awaits: awaits(app, &phase, &standing, &converged.problems, &status.status),
        status: Some(status.status),
        actions: converged.actions,
        problems: converged.problems,
        fetch: secret.fetch,
        expires: reasons_to_return.into_iter().flatten().min(),
        ..Plan::default()
    }
}

fn awaits(
    app: &App,
    phase: &Phase,
    standing: &Standing,
    problems: &[Problem],
    status: &ApplicationStatus,
) -> Option<Awaited> {
    let password_waits = problems
        .iter()
        .any(|it| it.reason == Reason::PasswordWaiting);
    let is_kept = status
        .notices
        .iter()
        .any(|it| it.reason.parse() == Ok(NoticeReason::StillInUse));
    if matches!(phase, Phase::Stalled(_)) {
        None
    } else if standing.awaits_data() {
        app.restore.as_ref().map(|_| Awaited::Restore)
    } else if standing.migrated.is_due {
        Some(Awaited::Migration)
    } else {
        (password_waits || is_kept || !matches!(phase, Phase::Rolling)).then_some(Awaited::Rollout)
    }
}
