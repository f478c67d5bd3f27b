//! A CronJob for each scheduled job.

use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobSpec, JobTemplateSpec};
use serde_json::Value;

use crate::api::{Notice, NoticeReason, ScheduledJob, given};
use crate::objects::{Object, Role, names};
use crate::plan::app::command::Command;
use crate::plan::job::{Ending, Job, State, schedule};
use crate::plan::model::shape::shape;
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::spec::{App, run_timeout};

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
        let is_outdated =
            pause || observed.will_change_pods(&cron_job) && observed.can_apply(&cron_job);
        intent
            .children
            .push(Child::Apply(schedule::suspend(observed, cron_job, pause)));

        if let Some(live) = observed
            .own(&target)
            .filter(|it| is_outdated || !schedule::is_at_rest(it))
        {
            intent.append(schedule::clear_way(observed, live, is_outdated));
            intent.notices.extend(trouble_of_last_run(observed, live));
        }
    }
    if template.is_none() && !pause {
        let existing = observed.with_role(Role::ScheduledJob);
        intent
            .children
            .extend(existing.map(|live| Child::Keep(live.to_ref())));
    }
    intent
}

/// It has no part in `Ready`: the app serves all the same.
fn trouble_of_last_run(observed: &Observed, cron_job: &Object) -> Option<Notice> {
    let run = Job::of(observed, observed.runs_of(cron_job).pop()?);
    let (target, namespace, name) = (run.to_ref(), observed.namespace(), run.object.name());
    let State::Failed(ending) = &run.state else {
        let cause = run.stuck_cause(observed)?;
        let message = format!(
            "{target} cannot start, and no later run starts beside it: {cause}; mend that, or end \
             the run with `kubectl delete job -n {namespace} {name}`"
        );
        return Some(Notice::new(NoticeReason::RunStuck, message));
    };
    let how = match ending {
        Ending::TimedOut => "did not end within its timeout",
        _ => "failed",
    };
    let mut message = format!("{target}, the last run of {}, {how}", cron_job.to_ref());
    if run.has_log() {
        message += &format!("; `kubectl logs -n {namespace} job/{name}` shows its log");
    }
    Some(Notice::new(NoticeReason::RunFailed, message))
}

fn cron_job(
    app: &App,
    observed: &Observed,
    job: &ScheduledJob,
    template: Option<&Value>,
) -> Desired {
    let command = Command {
        name: format!("{}{}", names::CRON_ROLE_PREFIX, job.name),
        command: &job.command,
        args: &job.args,
        resources: &job.resources,
    };
    let timeout = run_timeout(job);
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
                    active_deadline_seconds: timeout.and_then(|it| it.as_secs().try_into().ok()),
                    backoff_limit: job.retries,
                    ..JobSpec::default()
                }),
            },
            ..CronJobSpec::default()
        },
        ..CronJob::default()
    };
    let template = template.map(|app_template| {
        let mut template = shape(
            command.job_template(observed, app_template),
            job.template.as_deref(),
        );
        super::own_claims::prefer_the_app(observed, &mut template, app_template);
        template
    });
    let given = [
        timeout.map(|_| "jobTemplate/spec/activeDeadlineSeconds"),
        job.retries.map(|_| "jobTemplate/spec/backoffLimit"),
    ];
    Desired::workload(names::cron_job(app.name, &job.name), &cron_job, template)
        .owning(given.into_iter().flatten())
}
