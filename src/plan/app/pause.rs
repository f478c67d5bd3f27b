//! Stopping an Application's pods, and starting them again as they were.

use crate::objects::{JobState, Kind, Object, Ref, Role, Rollout, names};
use crate::plan::job::schedule;
use crate::plan::model::{Desired, Observed, pod};

pub fn is_paused(deployment: &Object) -> bool {
    deployment.annotation(names::PAUSED).is_some()
}

/// The count is noted in the same write, since the spec may leave it to an autoscaler.
pub fn deployment(observed: &Observed, mut desired: Desired, pause: bool) -> Desired {
    let Some(live) = observed.ownership(&desired.target).live() else {
        return desired;
    };
    let noted = live
        .annotation(names::PAUSED)
        .and_then(|it| it.parse().ok());
    let json = &mut desired.body.json;
    if pause {
        let count: i64 = noted.unwrap_or(Rollout::of(live).wanted);
        json["metadata"]["annotations"][names::PAUSED] = count.to_string().into();
        json["spec"]["replicas"] = 0.into();
    } else if let Some(count) = noted.filter(|_| json["spec"]["replicas"].is_null()) {
        json["spec"]["replicas"] = count.into();
    }
    desired
}

/// Something that runs the user's code, or that is about to start it. None if there is no such
/// thing, so that the app is stopped. `done` is a pod that only a sidecar keeps running.
pub fn what_still_runs(observed: &Observed, done: Option<&Object>) -> Option<Ref> {
    // It comes first, since it is what a person may have to end.
    if let Some(run) = unfinished_run(observed) {
        return Some(run);
    }
    // A list may lack what was only just made, and this one matters most.
    observed.read(&names::deployment(observed.name));
    let own = observed.all_known().filter(|it| observed.owns(it));
    let mut workloads = own.filter(|it| it.runs_users_code());
    if let Some(workload) = workloads.find(|it| may_start_pods(it)) {
        return Some(workload.to_ref());
    }
    // Only now, when no more can come, is a list of pods worth something.
    let is_done = |pod: &Object| Some(pod.uid()) == done.map(Object::uid);
    let mut pods = pods(observed).filter(|pod| pod.runs_users_code() && !is_done(pod));
    pods.next().map(Object::to_ref)
}

/// A run of a scheduled job, or the pod of a person's command.
pub fn unfinished_run(observed: &Observed) -> Option<Ref> {
    let cron_jobs = observed.with_role(Role::ScheduledJob);
    let mut runs = cron_jobs.flat_map(|cron_job| observed.runs_of(cron_job));
    let scheduled = runs.find(|run| JobState::of(run) == JobState::Running);
    let by_hand =
        || pod::unfinished(observed, pod::role_selector(observed.name, names::RUN_ROLE)).next();
    scheduled.or_else(by_hand).map(Object::to_ref)
}

/// The unfinished pods of the app, its workers and all its Jobs.
pub fn pods<'a>(observed: &Observed<'a>) -> impl Iterator<Item = &'a Object> {
    let selectors =
        [names::APP_POD, names::PART_OF].map(|label| format!("{label}={}", observed.name));
    selectors
        .map(|selector| pod::unfinished(observed, selector))
        .into_iter()
        .flatten()
}

fn may_start_pods(workload: &Object) -> bool {
    match workload.kind {
        Kind::Deployment => {
            let rollout = Rollout::of(workload);
            let has_pods = rollout.wanted > 0 || rollout.existing > 0 || !rollout.is_observed;
            // One that a user has scaled to 0 is not yet kept from scaling up again.
            has_pods || !is_paused(workload)
        }
        Kind::CronJob => !schedule::is_suspended(workload),
        _ => false,
    }
}
