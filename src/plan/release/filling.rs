//! The phases of a database whose data is in doubt.
//!
//! One Job looks for tables. If it finds none, a second one restores a backup. With no `restore` in
//! the spec, the second one waits for someone to load the tables.

use serde_json::Value;

use super::data::{self, last_job};
use super::phase::{Means, Phase, Step};
use super::standing::Standing;
use crate::api::Reason;
use crate::objects::{Ref, names};
use crate::plan::backup::outcome::{self, Report};
use crate::plan::backup::{Jobs, OwnBackups, restore_spec};
use crate::plan::job::{Job, State, once};
use crate::plan::model::{Problem, Wait, hash, pod, tag};
use crate::plan::spec::{Origin, Place};

pub fn phase<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let (app, observed) = (now.app, now.observed);
    let check = Job::find(observed, &names::restore_check(app.name));
    let last = Job::find(observed, &last_job(app));
    let Some(job) = last.clone().or(check.clone()) else {
        return start(now, means, |jobs| {
            Phase::Checking(step(
                now,
                jobs,
                names::restore_check(app.name),
                jobs.check(),
            ))
        });
    };

    // The check goes too, since its finding must not outlive a restore that was tried.
    let start_over = || Phase::Cancelling(check.iter().chain(&last).cloned().collect());
    // An edit wins over a Job that is still at work, whose transaction then rolls back.
    let is_edited = means
        .jobs
        .is_some_and(|jobs| job.annotation(names::ATTEMPT) != Some(&attempt(now, jobs)));
    if is_edited || job.annotation(names::VERSION) != Some(&data::job_version(now.wanted)) {
        return start_over();
    }
    let is_the_watch = last.is_some() && app.restore.is_none();
    match &job.state {
        State::Succeeded if data::report(observed, &job) == Some(Report::NoTables) => {
            fill(now, means)
        }
        // Its pod is gone, and with it what it found.
        State::Succeeded => start_over(),
        State::Failed(_) if is_the_watch => start_over(),
        State::Failed(ending) => {
            let what = if app.restore.is_some() {
                "the restore"
            } else {
                "the look for the lost database's tables"
            };
            let reason = if app.restore.is_some() {
                Reason::RestoreFailed
            } else {
                Reason::DataLost
            };
            let message = format!(
                "{what} failed: {}; {}",
                outcome::explain(&job, ending),
                job.how_to_retry()
            );
            Phase::Stalled(
                Problem::database(reason, message).resting_on(&job.to_ref(), Some(job.object)),
            )
        }
        _ if is_the_watch => Phase::AwaitingTables(Step::Follow(job)),
        _ if last.is_some() => Phase::Restoring(Step::Follow(job)),
        _ => Phase::Checking(Step::Follow(job)),
    }
}

/// For a database that has no tables.
fn fill<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let app = now.app;
    let Some(origin) = &app.restore else {
        return start(now, means, |jobs| {
            Phase::AwaitingTables(step(now, jobs, last_job(app), jobs.watch()))
        });
    };
    let own = own_backups(now);
    let mut origin = Some(origin);
    if let Some(Origin {
        place: Place::Claim(claim),
        ..
    }) = origin
        && now.observed.read(claim).is_none()
    {
        // What first filled a database may be long gone by the time that it is recovered.
        if own.as_ref().is_none_or(|own| own.since.is_none()) {
            let and = match now.data.loss {
                Some(_) => " and set a new dbname",
                None => "",
            };
            let message = format!(
                "there is no {claim} to restore from; give the backups' place in restore, \
                 or remove restore{and} to start with an empty database"
            );
            return Phase::Stalled(
                Problem::database(Reason::RestoreFailed, message).resting_on(claim, None),
            );
        }
        origin = None;
    }
    start(now, means, |jobs| {
        Phase::Restoring(step(
            now,
            jobs,
            last_job(app),
            jobs.restore(own.as_ref(), origin),
        ))
    })
}

/// None if `restore` itself asks for the newest, or if it was edited after the loss.
fn own_backups<'a>(now: &Standing<'a>) -> Option<OwnBackups<'a>> {
    let first_fill = now.app.first_fill()?;
    let name = now.wanted.name.as_deref()?;
    let used = now.wanted.use_of(name);
    if used.is_some_and(|used| used.restore.as_ref() != Some(&first_fill)) {
        return None;
    }
    // The backups since then are another database's, if the app has used one after this.
    let was_the_last = used.filter(|used| now.wanted.ledger.databases.first() == Some(used));
    Some(OwnBackups {
        place: &now.app.backups.as_ref()?.place,
        mark: format!("{}-{first_fill}", tag(name)),
        since: was_the_last.and_then(|used| Some(used.since.as_ref()?.0)),
    })
}

fn start<'a>(
    now: &Standing<'a>,
    means: &Means,
    phase: impl FnOnce(&Jobs) -> Phase<'a>,
) -> Phase<'a> {
    if let Some(wait) = means.wait_for_database() {
        return Phase::Waiting(wait);
    }
    let Some(jobs) = means.jobs else {
        return Phase::Waiting(Wait::Settings);
    };
    // A deleted Job's pod may yet commit.
    let restores = pod::role_selector(now.app.name, names::RESTORE_ROLE);
    match pod::unfinished(now.observed, restores).next() {
        Some(pod) => Phase::Waiting(Wait::LeftoverPod(pod.to_ref())),
        None => phase(jobs),
    }
}

fn step<'a>(now: &Standing, jobs: &Jobs, target: Ref, template: Value) -> Step<'a> {
    let (version, attempt) = (data::job_version(now.wanted), attempt(now, jobs));
    let notes = [(names::VERSION, &*version), (names::ATTEMPT, &*attempt)];
    Step::Start(Box::new(once(target, restore_spec(), template, &notes)))
}

/// A hash of what a person may change in order to make a restore work.
fn attempt(now: &Standing, jobs: &Jobs) -> String {
    let pods = match &now.app.restore {
        Some(origin) => jobs.restore(None, Some(origin)),
        None => jobs.check(),
    };
    let spec = now.app.database.as_ref();
    let settings = spec.map(|it| (&it.extensions, it.superuser, &it.parameters, it.size()));
    hash("", &(pods, settings))
}
