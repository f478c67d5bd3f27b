//! `spec.workers`, `spec.cronJobs` and `spec.migrate`, checked. The CRD has most of these rules
//! too, but `render` asks no server.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::api::{ApplicationSpec, Migrate, ScheduledJob, given};
use crate::objects::names;

const LONGEST_NAME: usize = 40;
/// Kubernetes adds 11 characters to a CronJob's name for its Jobs, whose names have at most 63.
const LONGEST_CRON_JOB: usize = 52;
const LONGEST_JOB: usize = 63;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const NEEDS_A_COMMAND: &str = "give a command or args, or the job would run the app itself";

pub fn check(app: &str, spec: &ApplicationSpec) -> Result<(), String> {
    check_names("workers", spec.workers().iter().map(|it| &it.name))?;
    for (index, worker) in spec.workers().iter().enumerate() {
        if worker.replicas.is_some_and(i32::is_negative) {
            return Err(format!("spec.workers[{index}].replicas cannot be negative"));
        }
    }
    check_names("cronJobs", spec.cron_jobs().iter().map(|it| &it.name))?;
    for (index, job) in spec.cron_jobs().iter().enumerate() {
        check_cron_job(app, job).map_err(|cause| format!("spec.cronJobs[{index}]{cause}"))?;
    }
    if let Some(migrate) = &spec.migrate {
        if names::migration(app).name.len() > LONGEST_JOB {
            return Err("metadata.name is too long for migrate: use at most 55 characters".into());
        }
        if is_empty(&migrate.command) && is_empty(&migrate.args) {
            return Err(format!("spec.migrate: {NEEDS_A_COMMAND}"));
        }
        migration_timeout(migrate)?;
        check_rehearsal(app, spec, migrate)?;
    }
    Ok(())
}

fn check_rehearsal(app: &str, spec: &ApplicationSpec, migrate: &Migrate) -> Result<(), String> {
    const MOST_SECRETS: usize = 100;
    if !spec.rehearses() {
        return Ok(());
    }
    if names::rehearsal(app).name.len() > LONGEST_JOB {
        return Err(
            "metadata.name is too long for migrate.rehearse: use at most 54 characters".into(),
        );
    }
    if spec
        .database
        .as_ref()
        .is_none_or(|it| it.enable != Some(true))
    {
        return Err("spec.migrate.rehearse needs a database to copy; set spec.database.enable, with provider: External for one that someone else runs".into());
    }
    let secrets = migrate.rehearsal_secrets.as_deref().unwrap_or_default();
    if secrets.len() > MOST_SECRETS {
        return Err(format!(
            "spec.migrate.rehearsalSecrets: give at most {MOST_SECRETS} Secrets"
        ));
    }
    if let Some(index) = secrets.iter().position(|it| !names::is_valid(it)) {
        return Err(format!(
            "spec.migrate.rehearsalSecrets[{index}]: give the name of a Secret, and not that of its key"
        ));
    }
    Ok(())
}

pub fn migration_timeout(migrate: &Migrate) -> Result<Duration, String> {
    let timeout = timeout(&migrate.timeout).map_err(|cause| format!("spec.migrate{cause}"))?;
    Ok(timeout.unwrap_or(DEFAULT_TIMEOUT))
}

pub fn run_timeout(job: &ScheduledJob) -> Option<Duration> {
    timeout(&job.timeout).expect("the spec was checked")
}

/// The error continues the path of the field's parent.
fn timeout(text: &Option<String>) -> Result<Option<Duration>, &'static str> {
    const SECONDS: std::ops::RangeInclusive<u64> = 1..=30 * 86_400;
    match given(text).map(humantime::parse_duration) {
        None => Ok(None),
        Some(Ok(timeout)) if SECONDS.contains(&timeout.as_secs()) => Ok(Some(timeout)),
        Some(_) => Err(".timeout must be a time from 1s to 30 days, such as 10m"),
    }
}

pub fn check_names<'a>(list: &str, all: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    for (index, name) in all.enumerate() {
        let field = format!("spec.{list}[{index}].name");
        if !names::is_valid(name) || name.contains('.') || name.len() > LONGEST_NAME {
            return Err(format!(
                "{field}: use up to {LONGEST_NAME} lower-case letters, digits and '-'"
            ));
        }
        if !seen.insert(name) {
            return Err(format!(
                "{field}: {name} is repeated; give each its own name"
            ));
        }
    }
    Ok(())
}

/// The error continues the path of the job's entry.
fn check_cron_job(app: &str, job: &ScheduledJob) -> Result<(), String> {
    let name = names::cron_job(app, &job.name).name;
    if name.len() > LONGEST_CRON_JOB {
        return Err(format!(
            ".name: {name} is longer than the {LONGEST_CRON_JOB} characters that a CronJob's name \
             may have; shorten it"
        ));
    }
    if is_empty(&job.command) && is_empty(&job.args) {
        return Err(format!(": {NEEDS_A_COMMAND}"));
    }
    if job.retries.is_some_and(i32::is_negative) {
        return Err(".retries cannot be negative".into());
    }
    timeout(&job.timeout)?;
    check_schedule(&job.schedule)
}

/// The error continues the path of the schedule's parent.
pub fn check_schedule(schedule: &str) -> Result<(), String> {
    if schedule.contains("TZ=") {
        return Err(".schedule: put the time zone into timeZone".into());
    }
    // The server judges each of the five.
    if !schedule.starts_with('@') && schedule.split_whitespace().count() != 5 {
        return Err(".schedule: give the minute, hour, day, month and weekday, \
             such as \"0 6 * * *\", or a word such as @daily"
            .into());
    }
    Ok(())
}

fn is_empty(words: &Option<Vec<String>>) -> bool {
    words.as_ref().is_none_or(Vec::is_empty)
}
