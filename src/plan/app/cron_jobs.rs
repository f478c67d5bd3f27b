//! A CronJob for each scheduled job.

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobSpec, JobTemplateSpec};
use serde_json::Value;

use crate::api::{ScheduledJob, given};
use crate::objects::{Kind, Object, names};
use crate::plan::app::command::Command;
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::pause;
use crate::plan::spec::App;

/// With no `template`, the CronJobs that exist keep their pods and still follow their schedules.
/// None is created, and none is pruned, since it may be giving way to one of another name, unless
/// all are to `pause`.
pub fn plan(app: &App, observed: &Observed, template: Option<&Value>, pause: bool) -> Intent {
    let mut intent = Intent::default();
    for (index, job) in app.spec.cron_jobs().iter().enumerate() {
        let target = names::cron_job(app.name, &job.name);
        if template.is_none() && observed.ownership(&target).live().is_none() {
            intent.children.push(Child::Hold(target));
            continue;
        }
        let hint = format!(
            "check spec.cronJobs[{index}], where a schedule is like \"0 6 * * *\" \
             and a timeZone like Europe/Berlin"
        );
        let cron_job = cron_job(app, observed, job, template).with_hint(hint);
        let cron_job = pause::cron_job(observed, cron_job, pause);
        intent.children.push(Child::Apply(cron_job));
    }
    if template.is_none() && !pause {
        let is_scheduled_job =
            |it: &&Object| it.kind == Kind::CronJob && it.to_ref() != names::backup(app.name);
        let existing = observed.all_known().filter(is_scheduled_job);
        let keep = existing.map(|live| Child::Keep(live.to_ref()));
        intent.children.extend(keep);
    }
    intent
}

fn cron_job(
    app: &App,
    observed: &Observed,
    job: &ScheduledJob,
    template: Option<&Value>,
) -> Desired {
    let command = Command {
        name: format!("cron-{}", job.name),
        command: &job.command,
        args: &job.args,
        resources: &job.resources,
    };
    let cron_job = CronJob {
        spec: CronJobSpec {
            schedule: job.schedule.clone(),
            time_zone: given(&job.time_zone).map(String::from),
            concurrency_policy: Some("Forbid".into()),
            job_template: JobTemplateSpec {
                metadata: None,
                spec: Some(JobSpec {
                    // Otherwise a pod that is being evicted would overlap with its replacement.
                    pod_replacement_policy: Some("Failed".into()),
                    ..JobSpec::default()
                }),
            },
            ..CronJobSpec::default()
        },
        ..CronJob::default()
    };
    let template = template.map(|template| command.job_template(observed, template));
    Desired::workload(names::cron_job(app.name, &job.name), &cron_job, template)
}
