//! Stopping an Application's pods for a restore, and starting them again as they were.

use k8s_openapi::api::batch::v1::CronJobStatus;

use crate::objects::{JobState, Kind, Object, Rollout, names};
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

/// `suspend` is ours only while we have set it. One that a person has set stays theirs.
pub fn cron_job(observed: &Observed, mut desired: Desired, pause: bool) -> Desired {
    let is_theirs =
        |live: &Object| is_suspended(live) && !live.given_fields().any(|field| field == "suspend");
    if !pause || observed.own(&desired.target).is_some_and(is_theirs) {
        return desired;
    }
    desired.body.json["spec"]["suspend"] = true.into();
    desired.owning(["suspend"])
}

fn is_suspended(cron_job: &Object) -> bool {
    cron_job.at("/spec/suspend") == true
}

/// Whether the user's containers run nowhere, and no controller is about to start one.
pub fn has_no_pods(observed: &Observed) -> bool {
    // A list may lack what was only just made, and this one matters most.
    observed.read(&names::deployment(observed.name));
    let mut workloads = observed.all_known().filter(|it| observed.owns(it));
    if workloads.any(may_start_users_pods) {
        return false;
    }
    // Only now, when no more can come, is a list of pods worth something.
    let app = format!("{}={}", names::APP_POD, observed.name);
    let ours = OUR_ROLES.join(",");
    let others = format!(
        "{}={},{} notin ({ours})",
        names::PART_OF,
        observed.name,
        names::ROLE
    );
    let selectors = [app, others].into_iter();
    let pods: Vec<&Object> = selectors
        .flat_map(|it| pod::unfinished(observed, it))
        .collect();
    pods.is_empty()
}

/// The pods that run our scripts, and none of the user's code.
const OUR_ROLES: [&str; 3] = [
    names::BACKUP_ROLE,
    names::RESTORE_ROLE,
    names::RESTORE_CHECK_ROLE,
];

fn may_start_users_pods(workload: &Object) -> bool {
    if workload
        .role()
        .is_some_and(|role| OUR_ROLES.contains(&role))
    {
        return false;
    }
    match workload.kind {
        Kind::Deployment => {
            let rollout = Rollout::of(workload);
            let has_pods = rollout.wanted > 0 || rollout.existing > 0 || !rollout.is_observed;
            // One that a user has scaled to 0 is not yet kept from scaling up again.
            has_pods || !is_paused(workload)
        }
        Kind::CronJob => {
            let running = workload
                .status::<CronJobStatus>()
                .active
                .unwrap_or_default();
            !is_suspended(workload) || !running.is_empty()
        }
        Kind::Job => JobState::of(workload) == JobState::Running,
        _ => false,
    }
}
