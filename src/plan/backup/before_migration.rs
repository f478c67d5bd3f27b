//! The backup that `migrate.backupFirst` takes for each version.

use std::time::Duration;

use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::outcome::{self, Report};
use super::{Jobs, job};
use crate::api::MigrationBackup;
use crate::objects::{JobState, Object, names};
use crate::plan::diagnosis;
use crate::plan::model::{Child, Desired, Observed, Search, hash, pod};
use crate::plan::spec::Backups;

/// What to do about a version that has no backup yet.
pub enum Step {
    /// No Job can be made now.
    Wait,
    Start(Box<Desired>),
    Running {
        /// Why its pod does not run.
        cause: Option<String>,
        look_again: Option<Duration>,
    },
    /// With the cause, and how to retry.
    Failed(String),
}

pub struct BeforeMigration<'a> {
    pub observed: &'a Observed<'a>,
    pub backups: &'a Backups,
    pub jobs: Option<&'a Jobs<'a>>,
    pub version: &'a str,
}

impl BeforeMigration<'_> {
    /// For the status. Its version is this one once the backup has succeeded.
    pub fn record(&self) -> Option<MigrationBackup> {
        let database = self.observed.status.database.as_ref();
        let stored = database.and_then(|database| database.migration_backup.clone());
        if self.is_done(stored.as_ref()) {
            return stored;
        }
        match self.job() {
            Some(job) if JobState::of(job) == JobState::Succeeded => Some(MigrationBackup {
                time: self.time_of(job),
                version: Some(self.version.into()),
            }),
            // Should that version come back, its backup will be out of date.
            _ => Some(MigrationBackup {
                time: Some(stored?.time?),
                version: None,
            }),
        }
    }

    pub fn is_done(&self, record: Option<&MigrationBackup>) -> bool {
        record.is_some_and(|record| record.version.as_deref() == Some(self.version))
    }

    /// Keeps this version's Job, and lets any other be pruned.
    pub fn keep(&self) -> Option<Child> {
        self.job().map(|job| Child::Keep(job.to_ref()))
    }

    pub fn next_step(&self) -> Step {
        let Some(wanted) = self.wanted() else {
            return Step::Wait;
        };
        let attempt = wanted.body.annotation(names::ATTEMPT);
        let Some(job) = self
            .job()
            .filter(|job| job.annotation(names::ATTEMPT) == attempt)
        else {
            return Step::Start(Box::new(wanted));
        };
        let selector = outcome::selector(job);
        if let JobState::Failed(failure) = JobState::of(job) {
            let pods = || self.observed.search(Search::Pods(selector));
            let cause = outcome::explain(job, &failure, pods);
            return Step::Failed(format!("{cause}; {}", pod::how_to_retry(job)));
        }
        let diagnosis = diagnosis::diagnose_job(self.observed, job, selector);
        Step::Running {
            cause: diagnosis.cause.map(|cause| cause.text),
            look_again: diagnosis.look_again,
        }
    }

    fn wanted(&self) -> Option<Desired> {
        let jobs = self
            .jobs
            .filter(|_| super::can_store(self.observed, self.backups))?;
        let template = jobs.backup(self.backups);
        let attempt = hash("", &template);
        let target = names::migration_backup(self.observed.name);
        let spec = job::backup_spec();
        Some(job::once(target, spec, template, self.version, &attempt))
    }

    /// The Job, if it is for this version.
    fn job(&self) -> Option<&Object> {
        let target = names::migration_backup(self.observed.name);
        let live = self.observed.ownership(&target).live();
        live.filter(|job| job.annotation(names::VERSION) == Some(self.version))
    }

    fn time_of(&self, job: &Object) -> Option<Time> {
        let pods = self
            .observed
            .search(Search::PodsToActOn(outcome::selector(job)));
        match outcome::report(pods) {
            Some(Report::Stored { time, .. }) => Some(Time(time)),
            Some(_) => None,
            // The pod is gone. The migration begins after this, so it serves `restore.before` too.
            None => job.status::<JobStatus>().completion_time,
        }
    }
}
