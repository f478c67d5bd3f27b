//! What follows from a phase: the writes to its Jobs, and the conditions that explain it.

use std::time::Duration;

use super::data::Doubt;
use super::history::Summary;
use super::phase::{Phase, Step};
use super::standing::Standing;
use super::{files, rehearsing, schema, version};
use crate::api::{ConditionType, Ledger, Notice, NoticeReason, Reason, Release, ReleaseState};
use crate::objects::{Kind, names};
use crate::plan::database::Loss;
use crate::plan::job::{Job, State};
use crate::plan::model::{Child, Desired, Impact, Intent, Problem, Wait};

pub fn act(phase: &Phase, now: &Standing) -> Intent {
    let mut intent = Intent::of(now.data.intent.children.clone());
    intent.notices.clone_from(&now.data.intent.notices);
    intent.append(files::marks(phase, now));
    intent.children.extend(writes(phase));
    intent.children.extend(standing_jobs(phase, now));
    intent.children.extend(rehearsing::standing(phase, now));

    let report = report(phase, now);
    intent.look_again = report.look_again;
    intent.problems.extend(data_lost(phase, now));
    intent.problems.extend(report.problem);
    if now.migrated.is_due
        && !intent
            .problems
            .iter()
            .any(|it| it.condition == ConditionType::Migrated)
    {
        let wait = Wait::Data.explain(now.observed.namespace());
        intent.problems.push(Problem::migration(
            Reason::Waiting,
            format!("the migration waits {wait}"),
        ));
    }
    intent
        .problems
        .extend(schema::problem(now.app, now.history.releases()));
    let notices = [
        version::moving_tag(now.app),
        downtime(phase, now),
        replaced(now),
        idle_restore(now),
        queue_stays(now),
    ];
    intent.notices.extend(notices.into_iter().flatten());
    intent
}

fn writes(phase: &Phase) -> Vec<Child> {
    const REASON: &str = "the release no longer waits for it";
    match phase {
        Phase::Cancelling(jobs) => {
            let cancel = |job: &Job| {
                job.delete_waiting_pods(REASON)
                    .into_iter()
                    .chain([job.delete(REASON)])
            };
            jobs.iter().flat_map(cancel).collect()
        }
        Phase::GivingUp { job, cause } => job.give_up(cause),
        Phase::NotingFiles(notes) => notes.clone(),
        Phase::Rehearsing(Step::Start(job), stand_ins) => {
            let stand_ins = stand_ins.iter().cloned().map(Child::Apply);
            stand_ins.chain([Child::Run(Desired::clone(job))]).collect()
        }
        Phase::Rehearsing(step, _)
        | Phase::Checking(step)
        | Phase::Restoring(step)
        | Phase::RestoringFiles(step)
        | Phase::AwaitingTables(step)
        | Phase::BackingUp(step)
        | Phase::Migrating(step) => match step {
            Step::Start(job) => vec![Child::Run(Desired::clone(job))],
            Step::Follow(_) => Vec::new(),
        },
        Phase::Waiting(_) | Phase::Stopping(_) | Phase::Rolling | Phase::Stalled(_) => Vec::new(),
    }
}

/// The Jobs that stay whatever the phase. A failed one keeps its log until its name is needed.
fn standing_jobs(phase: &Phase, now: &Standing) -> Vec<Child> {
    let mut children = Vec::new();
    let has_more_to_tell = now
        .job
        .as_ref()
        .is_some_and(|job| job.state != State::Succeeded);
    let is_replaced = matches!(
        phase,
        Phase::Migrating(Step::Start(_)) | Phase::Cancelling(_)
    );
    if now.version.is_some() || has_more_to_tell {
        children.extend(
            now.job
                .as_ref()
                .and_then(Job::end_sidecars)
                .filter(|_| !is_replaced),
        );
        children.push(Child::Hold(names::migration(now.app.name)));
    }
    if let Some(backup) = &now.backup_job {
        let is_replaced = matches!(phase, Phase::BackingUp(Step::Start(_)));
        children.extend(
            backup
                .end_sidecars()
                .filter(|_| now.has_used_backup(backup) && !is_replaced),
        );
        children.push(Child::Hold(backup.to_ref()));
    }
    if let Phase::Waiting(Wait::JobName(taken)) = phase {
        children.push(Child::Hold(taken.clone()));
    }
    children
}

#[derive(Default)]
struct Report {
    problem: Option<Problem>,
    look_again: Option<Duration>,
}

fn report(phase: &Phase, now: &Standing) -> Report {
    const LOOKING: &str =
        "a Job looks whether the database has tables, and no backup is restored if it has";
    let of_the_data = |message| about_the_data(now, message);
    let of_the_migration = |message| Some(Problem::migration(Reason::Running, message));
    match phase {
        Phase::Waiting(wait) => waiting(now, wait),
        Phase::Stopping(running) => waiting(now, &Wait::Pods(running.clone())),
        Phase::Cancelling(jobs) => waiting(now, &Wait::Cancelled(jobs[0].to_ref())),
        Phase::GivingUp { job, .. } => waiting(now, &Wait::Cancelled(job.to_ref())),
        Phase::Checking(step) if now.app.restore.is_some() => {
            working(now, step, LOOKING, of_the_data)
        }
        Phase::Checking(step) => working(
            now,
            step,
            "a Job looks whether the database has tables",
            of_the_data,
        ),
        Phase::Restoring(step) => working(now, step, "the restore is running", of_the_data),
        Phase::RestoringFiles(step) => {
            working(now, step, "the files are being restored", of_the_data)
        }
        Phase::NotingFiles(_) => Report {
            problem: of_the_data("the restore of the files is ending".into()),
            look_again: None,
        },
        Phase::AwaitingTables(step) => working(now, step, "a Job waits for tables", of_the_data),
        Phase::Rehearsing(step, _) => working(
            now,
            step,
            "the migration is rehearsed on a copy of the database first",
            |message| Some(Problem::migration(Reason::Waiting, message)),
        ),
        Phase::BackingUp(step) => {
            let wait = Wait::Backup(names::migration_backup(now.app.name));
            let doing = format!(
                "the migration waits {}",
                wait.explain(now.observed.namespace())
            );
            working(now, step, &doing, |message| {
                Some(Problem::migration(Reason::Waiting, message))
            })
        }
        Phase::Migrating(Step::Start(_)) => Report {
            problem: Some(Problem::migration(
                Reason::Waiting,
                "the migration is about to run",
            )),
            look_again: None,
        },
        Phase::Migrating(step @ Step::Follow(job)) if job.state == State::NotStarted => working(
            now,
            step,
            "the migration has not started yet, so an edit takes its place at once",
            of_the_migration,
        ),
        Phase::Migrating(step) => working(now, step, "the migration is running", of_the_migration),
        Phase::Rolling => Report::default(),
        Phase::Stalled(problem) => Report {
            problem: Some(problem.clone()),
            look_again: None,
        },
    }
}

fn waiting(now: &Standing, wait: &Wait) -> Report {
    let for_what = wait.explain(now.observed.namespace());
    let problem = if now.awaits_data() || now.must_stop {
        let who = if now.app.restore.is_some() {
            "the restore"
        } else {
            "the look at the database"
        };
        about_the_data(now, format!("{who} waits {for_what}"))
    } else if now.migrated.is_due {
        Some(Problem::migration(
            Reason::Waiting,
            format!("the migration waits {for_what}"),
        ))
    } else if matches!(wait, Wait::EarlierMigration(_)) {
        Some(Problem::rollout(
            Reason::Waiting,
            format!("the app waits {for_what}"),
        ))
    } else {
        None
    };
    // An unfinished migration has to be watched, whatever else is waited for.
    let watching = now
        .unfinished_migration()
        .and_then(|job| job.diagnose(now.observed).look_again);
    Report {
        problem,
        look_again: wait.look_again().into_iter().chain(watching).min(),
    }
}

/// The cause comes first, since a narrow column shows only the beginning.
fn working(
    now: &Standing,
    step: &Step,
    doing: &str,
    problem: impl Fn(String) -> Option<Problem>,
) -> Report {
    let diagnosis = match step {
        Step::Start(_) => Default::default(),
        Step::Follow(job) => job.diagnose(now.observed),
    };
    let problem = match diagnosis.cause {
        Some(cause) => {
            problem(format!("{} ({doing})", cause.text)).map(|it| it.with_impact(Impact::PodFails))
        }
        None => problem(doing.into()),
    };
    Report {
        problem,
        look_again: diagnosis.look_again,
    }
}

/// None for a database that is stopped, since that is all there is to say of it.
fn about_the_data(now: &Standing, message: String) -> Option<Problem> {
    now.app
        .database
        .as_ref()
        .filter(|spec| spec.instances() > 0)?;
    let reason = if now.app.restore.is_some() {
        Reason::Restoring
    } else {
        Reason::Waiting
    };
    Some(Problem::database(reason, message))
}

/// Only once the loss is certain, and nothing in the spec mends it.
fn data_lost(phase: &Phase, now: &Standing) -> Option<Problem> {
    let is_certain =
        now.data.loss == Some(Loss::Emptied) || matches!(phase, Phase::AwaitingTables(_));
    if !is_certain || now.app.restore.is_some() {
        return None;
    }
    if now.data.loss == Some(Loss::Moved) {
        let message = "the database that the secret now names has no tables, and the app has used another, so \
                       it does not start on this one; put the secret back, or add restore: {} to \
                       spec.database.spec for the newest backup, or load the tables yourself, or create any \
                       one table to start empty (docs/external-database.md)";
        return Some(Problem::database(Reason::DataLost, message));
    }
    let has_standby = now
        .app
        .database
        .as_ref()
        .is_some_and(|spec| spec.instances() > 1 && !spec.is_cloud_native_pg());
    let standby = if has_standby {
        "; a standby may still have the rows"
    } else {
        ""
    };
    let message = format!(
        "the database that the app has used has come back empty in {}, so the app, its jobs and the \
         backups wait{standby}; add restore: {{}} to spec.database.spec for the newest backup, or load \
         the tables yourself, or set a new dbname to start empty (docs/restoring.md)",
        now.wanted.holder.target
    );
    Some(Problem::database(Reason::DataLost, message).with_impact(Impact::DatabaseDown))
}

/// For a loss that the spec mends, or that may turn out to be none.
fn replaced(now: &Standing) -> Option<Notice> {
    let holder = &now.wanted.holder.target;
    let what = match now.data.loss? {
        Loss::Emptied if now.app.restore.is_none() => return None,
        Loss::Emptied => format!("the data in {holder} is gone"),
        Loss::Suspected => format!("{holder} has lost a database, and this one may be gone too"),
        Loss::Moved => "the secret names another host or database than the app has used".into(),
        Loss::Replaced => format!("{holder} is not the one that the app has used"),
    };
    let then = match now.app.restore {
        Some(_) => {
            "a backup is restored unless the database has tables, and what was written since that backup is lost"
        }
        None => "the app starts on it only if it has tables",
    };
    Some(Notice::new(
        NoticeReason::DataReplaced,
        format!("{what}; {then}"),
    ))
}

fn downtime(phase: &Phase, now: &Standing) -> Option<Notice> {
    let has_pods = now.observed.own(&names::deployment(now.app.name)).is_some();
    let is_ahead = now.migrated.is_due
        && !matches!(phase, Phase::Stalled(_))
        && now.data.doubt != Some(Doubt::WithoutPods);
    let message = "migrate.stopFirst is true, so the app, its workers and its CronJobs are down from \
                   before the backup until the migration has succeeded";
    (now.app.spec.stops_first() && has_pods && is_ahead)
        .then(|| Notice::new(NoticeReason::Downtime, message))
}

fn queue_stays(now: &Standing) -> Option<Notice> {
    let has_a_queue = now
        .observed
        .own(&names::valkey(now.app.name, Kind::StatefulSet))
        .is_some();
    let has_served = now.history.last_rolled().is_some();
    let message = "a restore leaves Valkey as it is, so queued jobs stay, and may be about rows that the backup lacks";
    (has_a_queue && has_served && now.app.restore.is_some() && now.data.doubt.is_some())
        .then(|| Notice::new(NoticeReason::Kept, message))
}

/// For a `restore` that names data which the database was not filled from.
fn idle_restore(now: &Standing) -> Option<Notice> {
    let first_fill = now.app.first_fill().filter(|_| now.data.doubt.is_none())?;
    let used = now.wanted.use_of(now.wanted.name.as_deref()?);
    let is_edited =
        !now.data.is_refilled && used.is_some_and(|it| it.filled_by.as_ref() != Some(&first_fill));
    let fix = match now.app.has_external_database() {
        true => "name an empty database in the secret",
        false => "set a new dbname",
    };
    let message = format!(
        "spec.database.spec.restore has no effect, because this database was filled before; \
                   to get that backup, also {fix}"
    );
    (now.data.backup.is_none() || is_edited).then(|| Notice::new(NoticeReason::NoEffect, message))
}

impl Standing<'_> {
    /// `has_template` says that the Deployment has the spec's template.
    pub fn summary(&self, phase: &Phase, has_template: bool) -> Summary {
        let record = &self.history.newest().record;
        // A release that serves is not set back by a wait that only keeps its pods as they are.
        let is_undisturbed =
            record.served && !self.migrated.is_due && !self.must_stop && !self.is_stopped();
        let state = phase.state().filter(|_| !is_undisturbed);
        let is_lost = self.data.loss.is_some() && self.app.restore.is_none();
        let state = state.map(|state| {
            if is_lost && state == ReleaseState::Restoring {
                ReleaseState::Waiting
            } else {
                state
            }
        });
        self.history
            .close(self.observed, state, has_template, self.job.as_ref())
    }

    /// What has to be stored before anything is changed, since the change would erase its source.
    pub fn checkpoint(&self, ledger: &Ledger, summary: &Summary) -> Intent {
        let stored = &self.observed.status;
        // The backups' scripts are told these times, which a later plan would choose anew.
        let pins = |releases: &[Release]| {
            Vec::from_iter(releases.iter().filter_map(|it| it.record.pin.clone()))
        };
        let is_needed = self.history.has_fleeting_news
            || *ledger != stored.ledger
            || pins(&summary.releases) != pins(&stored.releases);
        Intent::of(is_needed.then_some(Child::Checkpoint))
    }
}
