//! What our CronJobs share: suspending one, and seeing to its runs.
//!
//! The runs of a CronJob never overlap, so one that cannot start, or that a sidecar keeps running,
//! would end all later ones.

use std::time::Duration;

use k8s_openapi::api::batch::v1::CronJobStatus;

use super::{Job, State};
use crate::objects::{JobState, Object, PodState, Role};
use crate::plan::model::{Child, Desired, Intent, Observed, pod};

/// How long a pod whose work is done is left to whoever waits for its result or its log.
const LAST_LOOK: Duration = Duration::from_secs(10);
/// No list shows the run of a scheduled job, and its CronJob does not change while a sidecar lingers.
const UNLISTED_RUN: Duration = Duration::from_secs(20);

/// `suspend` is ours only while we have set it. One that a person has set stays theirs.
pub fn suspend(observed: &Observed, mut desired: Desired, suspend: bool) -> Desired {
    let is_theirs =
        |live: &Object| is_suspended(live) && !live.given_fields().any(|field| field == "suspend");
    if !suspend || observed.own(&desired.target).is_some_and(is_theirs) {
        return desired;
    }
    desired.body.json["spec"]["suspend"] = true.into();
    desired.owning(["suspend"])
}

pub fn is_suspended(cron_job: &Object) -> bool {
    cron_job.at("/spec/suspend") == true
}

/// Whether its status leaves no reason to look at its runs.
pub fn is_at_rest(cron_job: &Object) -> bool {
    let status: CronJobStatus = cron_job.status();
    status.active.unwrap_or_default().is_empty()
        && status.last_schedule_time <= status.last_successful_time
}

/// Clears the way for the next run. `is_outdated` says that this plan changes the CronJob's pods,
/// or that none may start.
pub fn clear_way(observed: &Observed, cron_job: &Object, is_outdated: bool) -> Intent {
    let mut intent = Intent::default();
    let runs = observed.runs_of(cron_job).into_iter();
    for run in runs.filter(|run| JobState::of(run) == JobState::Running) {
        let run = Job::of(observed, run);
        intent.look_again_in(run.diagnose(observed).look_again);
        if cron_job.has_role(Role::ScheduledJob) {
            intent.look_again_in(Some(UNLISTED_RUN));
        }
        let has_other_images = pod::images(run.object.pod_template()).first()
            != pod::images(cron_job.pod_template()).first();
        if run.state == State::NotStarted
            && (is_outdated || has_other_images && run.stuck_cause(observed).is_some())
        {
            intent
                .children
                .push(run.delete("it has not started, and is out of date"));
        } else if is_outdated && run.is_held_up() {
            let reason = "one of its containers cannot start, and it is out of date";
            intent.children.push(run.delete(reason));
        } else if let Some(pod) = run.lingering_pod() {
            intent.append(end_sidecars(observed, &run, pod));
        }
    }
    intent
}

fn end_sidecars(observed: &Observed, run: &Job, pod: &Object) -> Intent {
    let state = PodState::of(pod);
    let ended = state
        .end_of(run.main_container())
        .and_then(|end| end.finished_at.as_ref());
    if ended.is_some_and(|time| observed.age(Some(time.0)) < LAST_LOOK) {
        return Intent {
            look_again: Some(LAST_LOOK),
            ..Intent::default()
        };
    }
    // Without its pod, a run that has failed is tried again as often as its Job allows.
    Intent::of([run.end_sidecars().unwrap_or(Child::Delete {
        target: pod.to_ref(),
        reason: "its work has failed, and a sidecar keeps it running",
    })])
}
