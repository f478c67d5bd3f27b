//! Backups and restores. Their Jobs are clients of the connection, like the app, and know nothing
//! of who runs the database. `docs/backups.md` explains what the scripts in `scripts/` do.

mod history;
mod job;
mod lock;
pub mod outcome;

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use history::history;
pub use job::{Jobs, OwnBackups, backup_spec, restore_spec};

use crate::api::{DatabaseSpec, given};
use crate::objects::{Claim, JobState, Kind, Object, Ref, names};
use crate::plan::job::{Job, State, schedule};
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::spec::{App, Backups, Place};
use crate::plan::{parts, resize};

const SCRIPTS: [(&str, &str); 9] = [
    ("exit-codes.sh", include_str!("scripts/exit-codes.sh")),
    ("client.sh", include_str!("scripts/client.sh")),
    ("dump.sh", include_str!("scripts/dump.sh")),
    ("check.sh", include_str!("scripts/check.sh")),
    ("restore.sh", include_str!("scripts/restore.sh")),
    ("lock.sh", include_str!("scripts/lock.sh")),
    ("watch.sh", include_str!("scripts/watch.sh")),
    ("logins.sh", include_str!("scripts/logins.sh")),
    ("storage.sh", include_str!("scripts/storage.sh")),
];

/// The scripts for all these Jobs, and the claim and the CronJob for backups. No backup starts
/// while the data is `in_doubt`.
pub fn plan(
    app: &App,
    observed: &Observed,
    jobs: Option<&Jobs>,
    needs_scripts: bool,
    in_doubt: bool,
) -> Intent {
    let mut intent = Intent::default();
    if needs_scripts {
        intent.children.push(Child::Apply(scripts(app)));
    }
    let (Some(database), Some(backups)) = (&app.database, &app.backups) else {
        return intent;
    };
    if let Place::Claim(target) = &backups.place {
        intent.append(claim(observed, target, database, backups));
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
    let cron_job = cron_job(app.name, jobs, backups);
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
    }
    intent
}

fn scripts(app: &App) -> Desired {
    let mut files = SCRIPTS.to_vec();
    // `dump.sh` marks the database's backups with it. See [`OwnBackups`].
    let first_fill = app.first_fill().map(|hash| hash + "\n");
    files.extend(first_fill.as_deref().map(|hash| ("first-fill", hash)));
    parts::scripts(names::backup_scripts(app.name), &files, "")
}

/// A backup that is dumping right now, other than the one before a migration.
pub fn running_dump(observed: &Observed) -> Option<Ref> {
    let others = history::jobs(observed)
        .into_iter()
        .filter(|job| job.to_ref() != names::migration_backup(observed.name));
    let mut unfinished = others.filter(|job| JobState::of(job) == JobState::Running);
    let dumps = |job: &&Object| {
        let job = Job::of(observed, job);
        job.state == State::Running && !job.is_running_container("store")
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

fn claim(observed: &Observed, target: &Ref, database: &DatabaseSpec, backups: &Backups) -> Intent {
    const FIELD: &str = "backup.size";
    let size = backups.size.clone().unwrap_or_else(|| database.size());
    let claim = parts::claim(&size, given(&database.storage_class_name));
    let mut intent = Intent::of([Child::CreateOnce {
        desired: Desired::new(target.clone(), &claim),
        reason: "new",
    }]);
    let Some(live) = observed.ownership(target).live() else {
        return intent;
    };
    intent.append(resize::plan(observed, live, &size, FIELD));
    // A claim that is larger than the default is no mistake.
    if backups.size.is_some()
        && let Err(too_small) = resize::check(&Claim::of(&live.json), &size, FIELD)
    {
        intent.problems.push(resize::refusal(too_small.message));
    }
    intent
}

/// With no `jobs`, it keeps its pods.
fn cron_job(app: &str, jobs: Option<&Jobs>, backups: &Backups) -> Desired {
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
                spec: Some(job::backup_spec()),
            },
            ..CronJobSpec::default()
        },
        ..CronJob::default()
    };
    Desired::workload(
        names::backup(app),
        &cron_job,
        jobs.map(|jobs| jobs.backup(backups)),
    )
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
