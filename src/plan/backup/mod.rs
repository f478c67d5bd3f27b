//! Backups and restores. Their Jobs are clients of the connection, like the app, and know nothing
//! of who runs the database. `docs/backups.md` explains what the scripts in `scripts/` do.

pub mod before_migration;
mod history;
mod job;
pub mod outcome;
pub mod restore;

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use history::history;
pub use job::Jobs;

use crate::api::{DatabaseSpec, given};
use crate::objects::{Claim, Kind, Ref, names};
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::spec::{App, Backups, Place};
use crate::plan::{parts, pause, resize};

const SCRIPTS: [(&str, &str); 6] = [
    ("exit-codes.sh", include_str!("scripts/exit-codes.sh")),
    ("client.sh", include_str!("scripts/client.sh")),
    ("dump.sh", include_str!("scripts/dump.sh")),
    ("check.sh", include_str!("scripts/check.sh")),
    ("restore.sh", include_str!("scripts/restore.sh")),
    ("storage.sh", include_str!("scripts/storage.sh")),
];

/// The scripts for both kinds of Job, and the claim and the CronJob for backups.
pub fn plan(app: &App, observed: &Observed, jobs: Option<&Jobs>) -> Intent {
    let mut intent = Intent::default();
    if app.backups.is_some() || app.restore.is_some() {
        intent.children.push(Child::Apply(scripts(app.name)));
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
    intent.children.push(match jobs {
        Some(jobs) if can_store(observed, backups) => {
            let is_stopped = database.instances() == 0;
            let cron_job = cron_job(app.name, jobs, backups);
            Child::Apply(pause::cron_job(observed, cron_job, is_stopped))
        }
        _ => Child::Hold(target),
    });
    intent
}

fn scripts(app: &str) -> Desired {
    parts::scripts(names::backup_scripts(app), &SCRIPTS, "")
}

/// Backups never go to someone else's claim.
fn can_store(observed: &Observed, backups: &Backups) -> bool {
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

fn cron_job(app: &str, jobs: &Jobs, backups: &Backups) -> Desired {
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
    Desired::workload(names::backup(app), &cron_job, Some(jobs.backup(backups)))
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
