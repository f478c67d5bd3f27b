//! Writes what a release's Jobs have done into its history, while they are there to be asked.

use std::time::Duration;

use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::SignedDuration;

use super::data;
use crate::api::{JobRefusal, MigrationAttempt, MigrationResult, Release};
use crate::objects::{JobState, names};
use crate::plan::backup::outcome::Report;
use crate::plan::job::{Ending, Job, State};
use crate::plan::model::Observed;
use crate::plan::spec::App;

/// How often a migration whose pod was taken away before it started is tried again by itself.
const MOST_FALSE_STARTS: u32 = 5;
/// A running reconciler sees the end of a Job well within this time.
const LONGEST_BLINK: Duration = Duration::from_secs(60);

/// The release keeps the last backup from before its migration first ran. Later ones may hold what
/// a failed attempt has damaged.
pub fn note_backup(observed: &Observed, release: &mut Release, job: &Job) {
    let uid = Some(job.object.uid().to_owned());
    if job.state != State::Succeeded
        || release.record.migration_ran
        || release.record.backup_job == uid
    {
        return;
    }
    (release.backup, release.backup_time) = match data::report(observed, job) {
        Some(Report::Stored { name, time, .. }) => (Some(name), Some(Time(time))),
        Some(_) => (None, None),
        // The pod is gone. The migration begins after this, so it serves `restore.before` too.
        None => (None, job.object.status::<JobStatus>().completion_time),
    };
    release.record.backup_job = uid;
}

/// `backup` is the Job that backed up for this one.
pub fn note_migration(observed: &Observed, release: &mut Release, job: &Job, backup: Option<&Job>) {
    let earlier = release.record.attempt.take();
    let was_watched = earlier
        .as_ref()
        .is_some_and(|it| it.job == job.object.uid());
    let mut attempt = match earlier {
        Some(same) if was_watched => same,
        earlier => MigrationAttempt {
            job: job.object.uid().into(),
            version: job.annotation(names::VERSION).unwrap_or_default().into(),
            backup_job: backup.map(|it| it.object.uid().into()),
            false_starts: earlier.map_or(0, |it| it.false_starts),
            ..MigrationAttempt::default()
        },
    };
    if !attempt.ended {
        let has_run = job
            .has_run()
            .unwrap_or_else(|| may_have_run_unseen(observed, job, was_watched));
        attempt.started |= has_run;
        release.record.migration_ran |= has_run;
        note_end(release, &mut attempt, job);
    }
    attempt.expires = expiry(job);
    release.record.attempt = Some(attempt);
}

/// For a Job whose pod is gone. If we have been watching all along, we would have seen it start.
fn may_have_run_unseen(observed: &Observed, job: &Job, was_watched: bool) -> bool {
    let JobState::Failed(failure) = JobState::of(job.object) else {
        return false;
    };
    !was_watched || failure.time.is_none() || observed.age(failure.time) > LONGEST_BLINK
}

fn note_end(release: &mut Release, attempt: &mut MigrationAttempt, job: &Job) {
    attempt.ended = !job.is_unfinished();
    if let State::Failed(Ending::Exit { code, .. }) = job.state {
        attempt.exit_code = job.lingering_pod().map(|_| code);
    }
    release.migration = match &job.state {
        State::NotStarted | State::Running => return,
        State::Succeeded => Some(MigrationResult::Succeeded),
        State::Failed(ending) if is_a_false_start(attempt, job, ending) => {
            attempt.false_starts += 1;
            None
        }
        State::Failed(_) => Some(MigrationResult::Failed),
    };
    if release.migration.is_some() {
        attempt.false_starts = 0;
    }
}

fn is_a_false_start(attempt: &MigrationAttempt, job: &Job, ending: &Ending) -> bool {
    let lost_its_pod = match ending {
        Ending::Evicted => true,
        Ending::TimedOut | Ending::GaveUp(_) => false,
        Ending::Exit { container, .. } => container == job.main_container() && !job.has_log(),
        Ending::Other(_) => !job.has_log(),
    };
    lost_its_pod && !attempt.started && attempt.false_starts < MOST_FALSE_STARTS
}

/// When the cluster will delete a failed Job, if a webhook has shortened the life that we gave it.
fn expiry(job: &Job) -> Option<Time> {
    let JobState::Failed(failure) = JobState::of(job.object) else {
        return None;
    };
    let seconds = job.object.at("/spec/ttlSecondsAfterFinished").as_i64();
    let life = SignedDuration::from_secs(seconds.filter(|it| *it < i32::MAX.into())?);
    failure.time?.checked_add(life).ok().map(Time)
}

/// A failed Job that has gone before its time was deleted by a person, who wants another try.
pub fn note_absence(observed: &Observed, release: &mut Release) {
    if let Some(attempt) = &mut release.record.attempt {
        attempt.expires.take_if(|time| observed.inputs.now < time.0);
    }
}

pub fn note_refusal(app: &App, observed: &Observed, release: &mut Release) {
    let generation = app.object.generation();
    release
        .record
        .refusal
        .take_if(|refusal| refusal.generation != generation);
    if !app.spec.stops_first() {
        return;
    }
    for job in [
        names::migration_backup(app.name),
        names::migration(app.name),
    ] {
        if let Some(failure) = observed.failure(&job).filter(|it| it.refused) {
            let message = format!("{job} cannot be made: {}", failure.message);
            release.record.refusal = Some(JobRefusal {
                generation,
                message,
            });
        }
    }
}
