//! The phases of a database whose data is in doubt.
//!
//! One Job looks for tables, and for the backup. If it finds only that, a second one restores it.
//! With no `restore` in
//! the spec, the second one waits for someone to load the tables.

use serde_json::Value;

use super::data::{self, Doubt, last_job};
use super::keys::{self, BackupKeys};
use super::phase::{Means, Phase, Step};
use super::standing::Standing;
use crate::api::Reason;
use crate::objects::{Ref, names};
use crate::plan::backup::outcome::{self, Report};
use crate::plan::backup::{Jobs, OwnBackups, Source, restore_spec};
use crate::plan::database::Loss;
use crate::plan::job::{Ending, Job, State, once};
use crate::plan::model::{Desired, Problem, Wait, hash, pod, tag};
use crate::plan::spec::Place;

pub fn phase<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let (app, observed) = (now.app, now.observed);
    let check = Job::find(observed, &names::restore_check(app.name));
    let last = Job::find(observed, &last_job(app));
    let Some(job) = last.clone().or(check.clone()) else {
        return start(now, means, |jobs| {
            Phase::Checking(first_step(now, means, jobs))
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
    match &now.data.keys {
        BackupKeys::Settled => {}
        BackupKeys::Arriving(_) => return Phase::Checking(Step::Follow(job)),
        BackupKeys::Outdated => return start_over(),
        BackupKeys::Refused(problem) => return Phase::Stalled(problem.clone()),
    }
    let is_the_watch = last.is_some() && app.restore.is_none();
    let is_too_early = app.restore.is_some() && now.data.doubt == Some(Doubt::WhileServing);
    match &job.state {
        // The app would have been stopped if this Job's finding held.
        State::Succeeded if is_too_early => start_over(),
        State::Succeeded if data::report(observed, &job) == Some(Report::NoTables) => {
            fill(now, means)
        }
        // Its pod is gone, and with it what it found.
        State::Succeeded => start_over(),
        State::Failed(_) if is_the_watch => start_over(),
        State::Failed(ending) => Phase::Stalled(failure(now, &job, ending)),
        _ if is_the_watch => Phase::AwaitingTables(Step::Follow(job)),
        _ if last.is_some() => Phase::Restoring(Step::Follow(job)),
        _ => Phase::Checking(Step::Follow(job)),
    }
}

fn first_step<'a>(now: &Standing, means: &Means, jobs: &Jobs) -> Step<'a> {
    let target = names::restore_check(now.app.name);
    if now.app.restore.is_some() {
        // With no place to look in, it succeeds only if there are tables.
        let source = source(now).unwrap_or_default();
        return step(now, means, jobs, target, jobs.check_and_find(&source));
    }
    if means.stand_in().is_some() && now.data.loss == Some(Loss::Moved) {
        let template = jobs.check_both(|it| means.lead_to_the_next(it));
        return Step::Start(Box::new(job(now, jobs, target, template)));
    }
    step(now, means, jobs, target, jobs.check())
}

fn failure(now: &Standing, job: &Job, ending: &Ending) -> Problem {
    let (reason, what) = match (&now.app.restore, now.data.loss) {
        (Some(_), _) => match source(now) {
            Ok(_) => (Reason::RestoreFailed, "the restore"),
            Err(no_claim) => return no_claim,
        },
        (None, Some(Loss::Moved)) => (
            Reason::ChangeRefused,
            "the app does not move, since the look at the secret's new database",
        ),
        (None, _) => (Reason::DataLost, "the look for the lost database's tables"),
    };
    let mut message = format!(
        "{what} failed: {}; {}",
        outcome::explain(job, ending),
        job.how_to_retry()
    );
    if now.app.has_external_database() {
        message +=
            "; an edit to the database's secret retries too, as for a mistyped address or password";
    }
    if now.app.restore.is_some() {
        message += how_to_give_up(now);
    }
    Problem::database(reason, message).resting_on(&job.to_ref(), Some(job.object))
}

/// Removing only `restore` would start the app on an empty database.
fn how_to_give_up(now: &Standing) -> &'static str {
    let last_used = now.wanted.ledger.databases.first();
    let has_used_another =
        last_used.is_some_and(|it| Some(&it.name) != now.wanted.name.as_deref().map(tag).as_ref());
    match now.data.loss {
        Some(Loss::Emptied | Loss::Suspected | Loss::Replaced) => {
            "; to start with an empty database, remove restore and set a new dbname"
        }
        _ if has_used_another || now.wanted.name_in_force != now.wanted.name => {
            "; to stay with the data that the app has had, undo both restore and the change of the database"
        }
        _ => "; to start with an empty database, remove restore",
    }
}

/// For a database that has no tables.
fn fill<'a>(now: &Standing<'a>, means: &Means) -> Phase<'a> {
    let target = last_job(now.app);
    if now.app.restore.is_none() {
        return start(now, means, |jobs| {
            Phase::AwaitingTables(step(now, means, jobs, target, jobs.watch()))
        });
    }
    match source(now) {
        Ok(source) => start(now, means, |jobs| {
            Phase::Restoring(step(now, means, jobs, target, jobs.restore(&source)))
        }),
        Err(no_claim) => Phase::Stalled(no_claim),
    }
}

/// An error if the claim that it needs does not exist.
fn source<'a>(now: &Standing<'a>) -> Result<Source<'a>, Problem> {
    let own = own_backups(now);
    let Some(claim) = missing_claim(now) else {
        return Ok(Source {
            own,
            origin: now.app.restore.as_ref(),
        });
    };
    // What first filled a database may be long gone by the time that it is recovered.
    if own.as_ref().is_some_and(|own| own.since.is_some()) {
        return Ok(Source { own, origin: None });
    }
    let otherwise = how_to_give_up(now);
    let message = format!(
        "there is no {claim} to restore from; give the backups' place in restore{otherwise}"
    );
    Err(Problem::database(Reason::RestoreFailed, message).resting_on(claim, None))
}

pub(super) fn missing_claim<'a>(now: &Standing<'a>) -> Option<&'a Ref> {
    match &now.app.restore.as_ref()?.place {
        Place::Claim(claim) if now.observed.read(claim).is_none() => Some(claim),
        Place::Claim(_) | Place::Remote { .. } => None,
    }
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

fn step<'a>(now: &Standing, means: &Means, jobs: &Jobs, target: Ref, template: Value) -> Step<'a> {
    let job = job(now, jobs, target, template);
    Step::Start(Box::new(means.leading_to_the_next(job)))
}

fn job(now: &Standing, jobs: &Jobs, target: Ref, template: Value) -> Desired {
    let (version, attempt) = (data::job_version(now.wanted), attempt(now, jobs));
    let sought = data::sought(now.app);
    let has_keys = !now.app.spec.generated_secrets().is_empty();
    let keys = has_keys.then(|| keys::as_they_are(now.observed, now.hash_key));
    let mut notes = vec![
        (names::VERSION, &*version),
        (names::ATTEMPT, &*attempt),
        (names::SOUGHT, &*sought),
    ];
    notes.extend(keys.as_deref().map(|it| (names::KEYS, it)));
    once(target, restore_spec(), template, &notes)
}

/// A hash of what a person may change in order to make a restore work.
fn attempt(now: &Standing, jobs: &Jobs) -> String {
    let pods = match now.app.restore.as_ref() {
        origin @ Some(_) => jobs.restore(&Source { own: None, origin }),
        None => jobs.check(),
    };
    let spec = now.app.database.as_ref();
    let settings = spec.map(|it| (&it.extensions, it.superuser, &it.parameters, it.size()));
    let mut attempt = hash("", &(pods, settings));
    if missing_claim(now).is_some() {
        attempt = hash("", &(attempt, "no claim"));
    }
    if !now.app.spec.generated_secrets().is_empty() {
        attempt = hash("", &(attempt, data::sought(now.app)));
    }
    if let Some(login) = jobs.login() {
        attempt = hash("", &(attempt, login));
    }
    attempt
}
