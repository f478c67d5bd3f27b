//! The phases of a version whose migration is due: rehearse, stop, back up, migrate.
//!
//! The Job always has the same name, so the server itself allows only one. One that has started is
//! replaced only once it has ended, and a new one waits for any pod that a deleted one left behind.

use serde_json::Value;

use super::phase::{Means, Phase, Step};
use super::standing::Standing;
use super::version::Version;
use super::{backups, migration_job, rehearsing};
use crate::api::{MigrationResult, Reason};
use crate::objects::{Claim, Object, PodState, names};
use crate::plan::backup::{self, Jobs, backup_spec, outcome};
use crate::plan::database;
use crate::plan::job::{Job, State, once};
use crate::plan::model::{Desired, Problem, Wait, hash};
use crate::plan::spec::{Backups, Place};
use crate::plan::volumes;

/// No migration is unfinished here.
pub fn phase<'a>(now: &Standing<'a>, means: &Means, version: &Version) -> Phase<'a> {
    let (app, observed) = (now.app, now.observed);
    if let Some(failure) = failure(now, version) {
        return Phase::Stalled(failure);
    }
    if let Some(phase) = rehearsing::phase(now, means, || obstacle(now, means)) {
        return phase;
    }
    let wanted_backup = backup_job(now, means, version);
    let backup = now
        .backup_job
        .clone()
        .filter(|job| is_fresh(now, job, wanted_backup.as_ref()));
    if let Some(phase) = backup.as_ref().and_then(|job| with_backup(now, job)) {
        return phase;
    }
    let template = match obstacle(now, means) {
        Ok(template) => template,
        Err(wait) => return Phase::Waiting(wait),
    };
    // The app stops last, so that it waits for nothing else while it is down.
    if app.spec.stops_first()
        && let Some(running) = now.what_still_runs()
    {
        return Phase::Stopping(running);
    }
    if let Some(job) = wanted_backup.filter(|_| backup.is_none()) {
        // The sidecar of an earlier attempt would keep the dump from its lock.
        return match now.job.clone().filter(|job| job.lingering_pod().is_some()) {
            Some(earlier) => Phase::Cancelling(vec![earlier]),
            None => Phase::BackingUp(Step::Start(Box::new(job))),
        };
    }
    let spec = app.spec.migrate.as_ref().expect("there is a version");
    let dumps = means.jobs.filter(|_| app.backups.is_some());
    let job = migration_job::build(observed, spec, version, template, dumps);
    Phase::Migrating(Step::Start(Box::new(means.leading_to_the_next(job))))
}

/// The migration of this very release, while it has not ended.
pub fn following<'a>(now: &Standing<'a>, job: &Job<'a>) -> Phase<'a> {
    let waits_for_lock = |pod: &Object| PodState::of(pod).is_starting(names::LOCK_CONTAINER);
    if job.state == State::NotStarted && job.pods().iter().any(waits_for_lock) {
        let dump = backup::running_dump(now.observed).map(Wait::Dump);
        return Phase::Waiting(dump.unwrap_or(Wait::Lock(job.to_ref())));
    }
    giving_up(now, job).unwrap_or_else(|| Phase::Migrating(Step::Follow(job.clone())))
}

/// An app that was stopped for a Job must not stay down for one that cannot start.
fn giving_up<'a>(now: &Standing<'a>, job: &Job<'a>) -> Option<Phase<'a>> {
    if !now.app.spec.stops_first() || !now.has_a_version_to_return_to() {
        return None;
    }
    let cause = job.stuck_cause(now.observed)?;
    Some(Phase::GivingUp {
        job: job.clone(),
        cause,
    })
}

/// A failure stands until a person deletes its Job or changes the version.
fn failure(now: &Standing, version: &Version) -> Option<Problem> {
    let release = now.history.newest();
    if let Some(refusal) = &release.record.refusal {
        return Some(failed(format!(
            "{}; to retry, change the spec",
            refusal.message
        )));
    }
    let attempt = release.record.attempt.as_ref()?;
    if release.migration != Some(MigrationResult::Failed) || !version.is(Some(&attempt.version)) {
        return None;
    }
    match &now.job {
        Some(
            job @ Job {
                state: State::Failed(ending),
                ..
            },
        ) => {
            let message = migration_job::failure_message(job, ending, attempt);
            Some(failed(message).resting_on(&job.to_ref(), Some(job.object)))
        }
        _ => attempt.expires.as_ref().map(|_| {
            failed(
                "the migration failed, and the cluster has since deleted its Job with its log; \
                    to retry, change spec.migrate or spec.template, for instance migrate.timeout"
                    .into(),
            )
        }),
    }
}

fn failed(message: String) -> Problem {
    Problem::migration(Reason::MigrationFailed, message)
}

/// None once the backup has succeeded.
fn with_backup<'a>(now: &Standing<'a>, job: &Job<'a>) -> Option<Phase<'a>> {
    match &job.state {
        State::Succeeded => None,
        State::Failed(ending) => {
            let (cause, retry) = (outcome::explain(job, ending), job.how_to_retry());
            let problem = failed(format!(
                "the backup before the migration failed: {cause}; {retry}"
            ));
            Some(Phase::Stalled(
                problem.resting_on(&job.to_ref(), Some(job.object)),
            ))
        }
        State::NotStarted | State::Running => {
            giving_up(now, job).or_else(|| Some(Phase::BackingUp(Step::Follow(job.clone()))))
        }
    }
}

/// Each attempt at a migration gets a backup of its own, taken as the spec now asks for it.
fn is_fresh(now: &Standing, job: &Job, wanted: Option<&Desired>) -> bool {
    let has_other_settings = wanted
        .is_some_and(|it| it.body.annotation(names::ATTEMPT) != job.annotation(names::ATTEMPT));
    let verification = job.annotation(names::VERIFICATION);
    let would_verify_otherwise = verification.is_some_and(|it| it != backup::verification(now.app));
    !now.has_used_backup(job) && !has_other_settings && !would_verify_otherwise
}

/// None also for data that has only just come from a backup.
fn backup_job(now: &Standing, means: &Means, version: &Version) -> Option<Desired> {
    let (backups, jobs): (&Backups, &Jobs) = now.app.backup_first().zip(means.jobs)?;
    let release = now.history.newest();
    if release.is_just_restored() {
        return None;
    }
    let settings = jobs.backup(backups);
    let first_of = backups::first_of(now.app.object, now.history.releases());
    let mut template = jobs.backup_before_migration(backups, release.number, first_of);
    let is_bound = |claim| {
        now.observed
            .known(claim)
            .is_some_and(|it| Claim::of(&it.json).is_bound())
    };
    if matches!(&backups.place, Place::Claim(claim) if !is_bound(claim)) {
        jobs.bind_beside(&mut template, &volumes::to_back_up(now.app, now.observed));
    }
    // One that was taken while the app ran lacks its last writes.
    let attempt = match now.app.spec.stops_first() {
        true => hash("", &(&settings, "stopped")),
        false => hash("", &settings),
    };
    let verification = backup::verification(now.app);
    let notes = [
        (names::VERSION, &*version.id),
        (names::ATTEMPT, &*attempt),
        (names::VERIFICATION, &*verification),
    ];
    let job = once(
        names::migration_backup(now.app.name),
        backup_spec(),
        template,
        &notes,
    );
    Some(means.leading_to_the_next(job))
}

/// The app's template, or else what has to happen before the release may go on.
fn obstacle<'m>(now: &Standing, means: &Means<'m>) -> Result<&'m Value, Wait> {
    let (app, observed) = (now.app, now.observed);
    let mut job_names = vec![names::migration(app.name)];
    job_names.extend(
        app.backup_first()
            .map(|_| names::migration_backup(app.name)),
    );
    if let Some(taken) = job_names
        .into_iter()
        .find(|it| observed.ownership(it).is_blocked())
    {
        return Err(Wait::JobName(taken));
    }
    let template = means.template.ok_or(Wait::Settings)?;
    if let Some(wait) = means.wait_for_servers() {
        return Err(wait);
    }
    if let Some(time) = database::time_for_password(observed) {
        return Err(Wait::Password(time));
    }
    if app.backups.is_some() && means.jobs.is_none()
        || app
            .backup_first()
            .is_some_and(|it| !backup::can_store(observed, it))
    {
        return Err(Wait::Settings);
    }
    if let Some(pod) = now.leftover_migration_pod() {
        return Err(Wait::LeftoverPod(pod));
    }
    match backup::running_dump(observed) {
        Some(dump) => Err(Wait::Dump(dump)),
        None => Ok(template),
    }
}
