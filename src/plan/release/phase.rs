//! Where an app is in its release, and what that means for its pods.

use serde_json::Value;

use super::data::Doubt;
use super::standing::Standing;
use super::{files, filling, migrating};
use crate::api::ReleaseState;
use crate::objects::Ref;
use crate::plan::app::{Pods, pause};
use crate::plan::backup::Jobs;
use crate::plan::job::{Job, State};
use crate::plan::model::{Binding, Child, Dependency, Desired, Problem, StandIn, Wait, pod};

pub enum Phase<'a> {
    Waiting(Wait),
    /// These Jobs are for something that is no longer wanted.
    Cancelling(Vec<Job<'a>>),
    /// With what still runs.
    Stopping(Ref),
    /// A Job looks whether the database has tables.
    Checking(Step<'a>),
    Restoring(Step<'a>),
    RestoringFiles(Step<'a>),
    /// That has ended, and these notes on the claims say so.
    NotingFiles(Vec<Child>),
    /// The data is lost, and the spec names none to restore.
    AwaitingTables(Step<'a>),
    /// With the stand-ins that a new Job needs.
    Rehearsing(Step<'a>, Vec<Desired>),
    BackingUp(Step<'a>),
    Migrating(Step<'a>),
    /// The app is stopped for a Job that cannot start.
    GivingUp {
        job: Job<'a>,
        cause: String,
    },
    /// The pods may have the spec's template. They may well have had it for months.
    Rolling,
    /// Nothing goes on until a person acts.
    Stalled(Problem),
}

/// The Job of a phase.
pub enum Step<'a> {
    Start(Box<Desired>),
    Follow(Job<'a>),
}

/// What the services have given to the release.
pub struct Means<'a> {
    pub database: &'a Dependency<Binding>,
    pub services: &'a [Dependency<Binding>],
    /// The app's pod template with every binding. None while one cannot be had.
    pub template: Option<&'a Value>,
    pub jobs: Option<&'a Jobs<'a>>,
}

/// The first rule that applies decides. A migration that has started comes before all else, since
/// nothing may interrupt it. The data comes before the version, since that has to be migrated on it.
pub fn phase<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let is_ready_to_roll = !now.awaits_data() && !now.migrated.is_due && !now.must_stop;

    if let Some(job) = now.unfinished_migration() {
        let is_wanted = now.is_the_due_migration(job) && !now.must_stop;
        let a_server_changes = means.wait_for_servers().is_some();
        if job.state == State::NotStarted && (!is_wanted || a_server_changes) {
            return Phase::Cancelling(vec![job.clone()]);
        }
        if is_wanted {
            return migrating::following(now, job);
        }
        // A version that needs no migration may go ahead, unless the app was stopped for this one.
        if !is_ready_to_roll || now.is_stopped() {
            return Phase::Waiting(Wait::EarlierMigration(job.to_ref()));
        }
    }
    if let Some(running) = now.in_the_way.clone() {
        return Phase::Stopping(running);
    }
    if now.data.doubt.is_some() {
        return filling::phase(now, means);
    }
    if !now.unfilled.is_empty() {
        return files::phase(now, means);
    }
    match (&now.version, means.template) {
        (Some(version), _) if now.migrated.is_due => migrating::phase(now, means, version),
        (_, None) => Phase::Waiting(Wait::Settings),
        (_, Some(_)) => Phase::Rolling,
    }
}

pub fn pods<'m>(phase: &Phase, now: &Standing, means: &Means<'m>) -> Pods<'m> {
    let stops_first = now.app.spec.stops_first();
    match (phase, means.template) {
        (Phase::Rolling, Some(template)) => Pods::Run(template),
        // The old version can go on serving its own data for as long as that wait lasts.
        (Phase::Waiting(Wait::EarlierMigration(_)), _) if !now.is_serving_lost_data() => {
            Pods::KeepAsTheyAre
        }
        _ if now.must_stop => Pods::Stop,
        // A long run of a CronJob must not lengthen the downtime.
        (Phase::Stopping(_), _) if pause::unfinished_run(now.observed).is_some() => Pods::Drain,
        (Phase::Stopping(_) | Phase::BackingUp(_) | Phase::Migrating(_), _) if stops_first => {
            Pods::Stop
        }
        _ if may_resume(phase, now) => Pods::Resume,
        _ => Pods::KeepAsTheyAre,
    }
}

/// Whether the version that was stopped may come back in place of the wanted one.
fn may_resume(phase: &Phase, now: &Standing) -> bool {
    if !now.is_stopped()
        || !now.has_a_version_to_return_to()
        || now.data.doubt == Some(Doubt::WithoutPods)
    {
        return false;
    }
    if now.app.spec.stops_first() && now.migrated.is_due {
        let has_touched_the_schema = now.history.has_migrated_past_the_pods();
        if has_touched_the_schema || !matches!(phase, Phase::Stalled(_)) {
            return false;
        }
    }
    now.unfinished_migration().is_none() && now.leftover_migration_pod().is_none()
}

impl Phase<'_> {
    /// How far the newest release is. None where only its rollout can tell.
    pub fn state(&self) -> Option<ReleaseState> {
        Some(match self {
            Phase::Waiting(_) | Phase::Cancelling(_) | Phase::AwaitingTables(_) => {
                ReleaseState::Waiting
            }
            Phase::Stopping(_) => ReleaseState::Stopping,
            Phase::Checking(_)
            | Phase::Restoring(_)
            | Phase::RestoringFiles(_)
            | Phase::NotingFiles(_) => ReleaseState::Restoring,
            Phase::Rehearsing(..) => ReleaseState::Rehearsing,
            Phase::BackingUp(_) => ReleaseState::BackingUp,
            Phase::Migrating(_) => ReleaseState::Migrating,
            Phase::GivingUp { .. } | Phase::Stalled(_) => ReleaseState::Failed,
            Phase::Rolling => return None,
        })
    }
}

impl Means<'_> {
    pub(super) fn wait_for_database(&self) -> Option<Wait> {
        match self.database {
            Dependency::Unused => None,
            Dependency::Ready(binding) => binding.wait.clone(),
            Dependency::Blocked => Some(Wait::Settings),
        }
    }

    /// For the first of them that is to serve, and does not yet with the settings that pods would get.
    pub(super) fn wait_for_servers(&self) -> Option<Wait> {
        let mut bindings = [self.database].into_iter().chain(self.services);
        bindings.find_map(|it| it.ready()?.wait.clone())
    }

    /// Leads a Job to the database that the app is moving to, by whatever way its pod names the
    /// connection.
    pub(super) fn leading_to_the_next(&self, mut job: Desired) -> Desired {
        if let Some(template) = job.body.pod_template_mut() {
            self.lead_to_the_next(template);
        }
        job
    }

    pub(super) fn lead_to_the_next(&self, template: &mut Value) {
        if let Some(StandIn { present, next }) = self.stand_in() {
            pod::rename(template, present, next);
        }
    }

    pub(super) fn stand_in(&self) -> Option<&StandIn> {
        self.database.ready()?.stand_in.as_ref()
    }
}
