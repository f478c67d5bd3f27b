//! How backups stand, by the Jobs that Kubernetes has kept and by what the status remembers.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::outcome::{self, Report};
use crate::api::{ConditionType, Reason};
use crate::objects::{JobState, Kind, Object, names};
use crate::plan::diagnosis;
use crate::plan::model::{Observed, Problem, Search};

/// A new pod often waits this long for its volume or its image.
const PATIENCE: SignedDuration = SignedDuration::from_mins(2);

pub struct History {
    pub last_backup: Option<Timestamp>,
    /// For `BackupReady`.
    pub problem: Option<Problem>,
    pub look_again: Option<Duration>,
}

pub fn history(observed: &Observed) -> History {
    let is_backup = |job: &&Object| {
        job.kind == Kind::Job
            && job.role() == Some(names::BACKUP_ROLE)
            && job.family() == Some(observed.name)
            && !job.is_deleting()
    };
    let mut jobs: Vec<&Object> = observed.all_known().filter(is_backup).collect();
    jobs.sort_by_key(|job| job.created());

    let database = observed.status.database.as_ref();
    let remembered = database.and_then(|it| Some(it.last_backup_time.as_ref()?.0));
    let mut history = History {
        last_backup: remembered,
        problem: remembered_problem(observed, remembered),
        look_again: None,
    };
    // What began before the last good backup is no news, so a healthy app costs no read of pods.
    for job in jobs.into_iter().filter(|job| job.created() >= remembered) {
        history.take(observed, job);
    }
    history
}

/// A failure stands until a backup succeeds, even when its Job is gone.
fn remembered_problem(observed: &Observed, last_backup: Option<Timestamp>) -> Option<Problem> {
    match observed.status.condition(ConditionType::BackupReady) {
        Some(stored) if stored.reason == Reason::BackupFailed.to_string() => {
            Some(Problem::backup(Reason::BackupFailed, &stored.message))
        }
        _ if last_backup.is_some() => None,
        _ => {
            let (namespace, name) = (observed.namespace(), observed.name);
            let message = format!("`app-reconciler backup -n {namespace} {name}` takes one now");
            Some(Problem::backup(Reason::NoBackupYet, message))
        }
    }
}

impl History {
    /// Jobs come oldest first, so the latest one that has something to say decides.
    fn take(&mut self, observed: &Observed, job: &Object) {
        let pods = || observed.search(Search::Pods(outcome::selector(job)));
        match JobState::of(job) {
            JobState::Succeeded => match outcome::report(pods()) {
                Some(Report::Stored { time, .. }) if Some(time) > self.last_backup => {
                    self.last_backup = Some(time);
                    self.problem = None;
                }
                Some(Report::NoTables) => {
                    let message = "the database has no tables, so it is not backed up";
                    self.problem = Some(Problem::backup(Reason::NoBackupYet, message));
                }
                _ => {}
            },
            JobState::Failed(failure) => {
                let cause = outcome::explain(job, &failure, pods);
                let message = format!("the last backup failed: {cause}");
                self.problem = Some(Problem::backup(Reason::BackupFailed, message));
            }
            JobState::Running => self.take_running(observed, job),
        }
    }

    fn take_running(&mut self, observed: &Observed, job: &Object) {
        let diagnosis = diagnosis::diagnose_job(observed, job, outcome::selector(job));
        self.look_again = diagnosis.look_again.or(self.look_again);
        let age = job
            .created()
            .map(|it| observed.inputs.now.duration_since(it));
        if let Some(cause) = diagnosis.cause.filter(|_| age >= Some(PATIENCE)) {
            let (namespace, name) = (job.namespace(), job.name());
            let message = format!(
                "the backup cannot run: {}; if the fix is in the spec, also run \
                 `kubectl delete job -n {namespace} {name}`",
                cause.text
            );
            self.problem = Some(Problem::backup(Reason::BackupFailed, message));
        }
    }
}
