//! Backups and restores. Their Jobs are clients of the connection, like the app, and know nothing
//! of who runs the database. `docs/backups.md` explains what the scripts in `scripts/` do.

mod claim;
mod copy;
mod facts;
mod failure;
mod files;
mod history;
mod job;
pub mod keys;
mod lock;
pub mod outcome;
mod remarks;
mod retries;
mod scratch;
mod without_files;

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

pub use facts::Facts;
pub use files::{FilesSource, Snapshot, restored_snapshots};
pub use history::history;
pub use job::{Jobs, OwnBackups, Source};
pub use remarks::Remarks;
pub use retries::{backup_spec, restore_spec};

use crate::api::Ledger;
use crate::objects::{JobState, Kind, Object, Ref, names};
use crate::plan::job::{Job, State, schedule};
use crate::plan::model::{Child, Desired, Intent, Observed, hash};
use crate::plan::spec::{App, Backups, Place};
use crate::plan::{parts, volumes};

const SCRIPTS: [(&str, &str); 27] = [
    ("exit-codes.sh", include_str!("scripts/exit-codes.sh")),
    ("client.sh", include_str!("scripts/client.sh")),
    ("dump.sh", include_str!("scripts/dump.sh")),
    ("dumping.sh", include_str!("scripts/dumping.sh")),
    ("record.sql", include_str!("scripts/record.sql")),
    ("scratch.sh", include_str!("scripts/scratch.sh")),
    ("load.sh", include_str!("scripts/load.sh")),
    ("load.sql", include_str!("scripts/load.sql")),
    (
        "load-database.sql",
        include_str!("scripts/load-database.sql"),
    ),
    ("load-roles.sql", include_str!("scripts/load-roles.sql")),
    ("check.sh", include_str!("scripts/check.sh")),
    ("check-last.sh", include_str!("scripts/check-last.sh")),
    ("restore.sh", include_str!("scripts/restore.sh")),
    ("lock.sh", include_str!("scripts/lock.sh")),
    ("watch.sh", include_str!("scripts/watch.sh")),
    ("logins.sh", include_str!("scripts/logins.sh")),
    ("storage.sh", include_str!("scripts/storage.sh")),
    ("place.sh", include_str!("scripts/place.sh")),
    ("keys.sh", include_str!("scripts/keys.sh")),
    ("compare-keys.sh", include_str!("scripts/compare-keys.sh")),
    ("restic.sh", include_str!("scripts/restic.sh")),
    ("save-files.sh", include_str!("scripts/save-files.sh")),
    ("restore-files.sh", include_str!("scripts/restore-files.sh")),
    ("snapshots.awk", include_str!("scripts/snapshots.awk")),
    ("records.awk", include_str!("scripts/records.awk")),
    ("retention.awk", include_str!("scripts/retention.awk")),
    ("choice.awk", include_str!("scripts/choice.awk")),
];

/// The ConfigMap of all these Jobs, with `more` scripts that build on theirs.
pub fn scripts(app: &App, facts: &Facts, ledger: &Ledger, more: &[(&str, &str)]) -> Intent {
    let notes = facts::files(app, facts, ledger);
    let mut files = [&SCRIPTS, more].concat();
    files.extend(notes.iter().map(|(name, text)| (*name, text.as_str())));
    Intent::of([Child::Apply(parts::scripts(
        names::backup_scripts(app.name),
        &files,
        "",
    ))])
}

/// A hash of what a verification depends on, besides its pod.
pub fn verification(app: &App) -> String {
    let extensions = app.database.as_ref().map(|it| it.extensions());
    hash("", &(scratch::configuration(app), extensions))
}

/// The claim and the CronJob for backups. No backup starts while the data is `in_doubt`.
pub fn plan(app: &App, observed: &Observed, jobs: Option<&Jobs>, in_doubt: bool) -> Intent {
    let mut intent = Intent::default();
    let (Some(database), Some(backups)) = (&app.database, &app.backups) else {
        return intent;
    };
    if let Place::Claim(target) = &backups.place {
        intent.append(claim::plan(app, observed, target, database, backups));
    }

    let target = names::backup(app.name);
    // No Job has this name. Its record is what gets the CronJob's Jobs listed.
    let its_jobs = Ref::new(Kind::Job, target.name.clone());
    intent.children.push(Child::Keep(its_jobs));
    let live = observed.own(&target);
    let jobs = jobs.filter(|_| can_store(observed, backups));
    if jobs.is_none() && (live.is_none() || !in_doubt) {
        intent.children.push(Child::Hold(target));
        return intent;
    }
    let pods =
        jobs.map(|jobs| jobs.backup_with_files(backups, &volumes::to_back_up(app, observed)));
    let cron_job = cron_job(app.name, pods, backups);
    let is_outdated =
        in_doubt || observed.will_change_pods(&cron_job) && observed.can_apply(&cron_job);
    let is_suspended = in_doubt || database.instances() == 0;
    intent.children.push(Child::Apply(schedule::suspend(
        observed,
        cron_job,
        is_suspended,
    )));
    if let Some(live) = live {
        intent.append(schedule::clear_way(observed, live, is_outdated));
        let pods = jobs
            .filter(|_| !is_outdated && !is_suspended)
            .map(|jobs| jobs.backup(backups));
        intent.append(without_files::plan(observed, live, pods));
    }
    intent
}

/// A backup that is dumping right now, other than the one before a migration.
pub fn running_dump(observed: &Observed) -> Option<Ref> {
    let others = history::jobs(observed)
        .into_iter()
        .filter(|job| job.to_ref() != names::migration_backup(observed.name));
    let mut unfinished = others.filter(|job| JobState::of(job) == JobState::Running);
    let dumps = |job: &&Object| {
        let job = Job::of(observed, job);
        job.state == State::Running
            && !job.is_running_container("store")
            && !files::has_its_turn(&job)
    };
    unfinished.find(dumps).map(Object::to_ref)
}

/// Backups never go to someone else's claim.
pub fn can_store(observed: &Observed, backups: &Backups) -> bool {
    match &backups.place {
        Place::Claim(claim) => !observed.ownership(claim).is_blocked(),
        Place::Remote { .. } => true,
    }
}

/// With no `pods`, it keeps those that it has.
fn cron_job(app: &str, pods: Option<Value>, backups: &Backups) -> Desired {
    let cron_job = CronJob {
        spec: CronJobSpec {
            schedule: backups.schedule.clone(),
            time_zone: backups.time_zone.clone(),
            concurrency_policy: Some("Forbid".into()),
            job_template: JobTemplateSpec {
                metadata: Some(ObjectMeta {
                    labels: Some(parts::our_labels(app)),
                    ..ObjectMeta::default()
                }),
                spec: Some(backup_spec()),
            },
            ..CronJobSpec::default()
        },
        ..CronJob::default()
    };
    Desired::workload(names::backup(app), &cron_job, pods)
        .owning([
            "jobTemplate/metadata",
            "jobTemplate/spec/activeDeadlineSeconds",
            "jobTemplate/spec/backoffLimit",
            "jobTemplate/spec/podFailurePolicy",
        ])
        .with_hint(
            "check spec.database.spec.backup, where a schedule is like \"0 3 * * *\" \
             and a timeZone like Europe/Berlin",
        )
}
