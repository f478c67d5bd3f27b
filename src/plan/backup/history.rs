//! How backups stand, by the Jobs that Kubernetes has kept and by what the status remembers.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::outcome::{self, Report};
use crate::api::{ConditionType, Reason};
use crate::objects::{JobState, Kind, Object, Role, names};
use crate::plan::job::{self, Job, State};
use crate::plan::model::{Observed, Problem, Search};

pub struct History {
    pub last_backup: Option<Timestamp>,
    /// For `BackupReady`.
    pub problem: Option<Problem>,
    /// What that says while it is true.
    pub remarks: String,
    pub look_again: Option<Duration>,
}

/// Every backup's Job, whoever made it, oldest first.
pub(super) fn jobs<'a>(observed: &Observed<'a>) -> Vec<&'a Object> {
    let is_backup = |job: &&Object| {
        job.kind == Kind::Job
            && job.has_role(Role::Backup)
            && job.family() == Some(observed.name)
            && !job.is_deleting()
    };
    let mut jobs: Vec<&Object> = observed.all_known().filter(is_backup).collect();
    jobs.sort_by_key(|job| job.created());
    jobs
}

pub fn history(observed: &Observed) -> History {
    let database = observed.status.database.as_ref();
    let remembered = database.and_then(|it| Some(it.last_backup_time.as_ref()?.0));
    let mut history = History {
        last_backup: remembered,
        problem: remembered_problem(observed, remembered),
        remarks: remembered_remarks(observed),
        look_again: None,
    };
    // What began before the last good backup is no news, so a healthy app costs no read of pods.
    for job in jobs(observed)
        .into_iter()
        .filter(|job| job.created() >= remembered)
    {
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
        _ => Some(no_backup_yet(observed)),
    }
}

/// It does not say that a Job found no tables, since a migration may have made some a moment later.
fn no_backup_yet(observed: &Observed) -> Problem {
    let (namespace, name) = (observed.namespace(), observed.name);
    let message = format!("`app-reconciler backup -n {namespace} {name}` takes one now");
    Problem::backup(Reason::NoBackupYet, message)
}

fn remembered_remarks(observed: &Observed) -> String {
    let stored = observed.status.condition(ConditionType::BackupReady);
    let stored = stored.filter(|it| it.status == "True");
    stored.map(|it| it.message.clone()).unwrap_or_default()
}

impl History {
    /// Jobs come oldest first, so the latest one that has something to say decides.
    fn take(&mut self, observed: &Observed, job: &Object) {
        let pods = match JobState::of(job) {
            // This very plan may delete it, if only a sidecar keeps it running.
            JobState::Running => job::pods_of(observed, job),
            // These pods decide no write, so a failure to list them must not end a sync.
            _ => observed.search(Search::Pods(job::selector(job))),
        };
        let job = Job::with_pods(job, pods);
        match &job.state {
            State::Succeeded => {
                self.take_report(observed, outcome::report(pods));
                if let Some(cause) = job.annotation(names::WITHOUT_FILES) {
                    let message = format!(
                        "the last backup has the dump and not the files, since that pod could not start: {cause}; if the claim of the backups is on another node than the volumes, use backup.remote"
                    );
                    self.problem = Some(Problem::backup(Reason::BackupFailed, message));
                }
            }
            State::Failed(ending) => {
                // The dump counts even if the files then failed.
                self.take_report(observed, outcome::report(pods));
                let cause = outcome::explain(&job, ending);
                let message = format!("the last backup failed: {cause}");
                self.problem = Some(Problem::backup(Reason::BackupFailed, message));
            }
            State::NotStarted | State::Running => self.take_unfinished(observed, &job),
        }
    }

    fn take_report(&mut self, observed: &Observed, report: Option<Report>) {
        match report {
            Some(Report::Stored { time, remarks, .. }) if Some(time) > self.last_backup => {
                self.last_backup = Some(time);
                self.problem = None;
                self.remarks = remarks.text().unwrap_or_default();
            }
            Some(Report::NoTables) => self.problem = Some(no_backup_yet(observed)),
            _ => {}
        }
    }

    fn take_unfinished(&mut self, observed: &Observed, job: &Job) {
        let diagnosis = job.diagnose(observed);
        self.look_again = diagnosis.look_again.or(self.look_again);
        if let Some(cause) = diagnosis.cause.filter(|_| job.has_had_its_time(observed)) {
            let message = format!("the backup cannot run: {}", cause.text);
            self.problem = Some(Problem::backup(Reason::BackupFailed, message));
        }
    }
}
