//! Why a workload's pods are not ready.
//!
//! Pods and events are in no list, so they are searched for, and only while a workload lags. A cause
//! has no count or time in it, so that a crash loop does not change the status. It never has what a
//! container printed either, which may hold secrets or rows.

mod container;
mod placement;
pub mod progress;
#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::api::batch::v1::JobStatus;

pub use container::{is_refused, is_refused_by_the_kubelet};

use crate::objects::{Object, PodState, Rollout, Warning};
use crate::plan::model::{Observed, Search};

/// Pods tell us of no change, so we look again: soon while they are new, and then less often.
const SOONEST_LOOK: Duration = Duration::from_secs(3);
const LATEST_LOOK: Duration = Duration::from_secs(27);

/// Something that one of our own containers may print, and the fixed words that we show for it.
pub struct KnownCause {
    pub printed: &'static str,
    pub shown: &'static str,
}

/// A workload to examine.
pub struct Subject<'a> {
    pub workload: &'a Object,
    /// The label selector of its pods.
    pub selector: String,
    /// Empty for the user's containers.
    pub known_causes: &'static [KnownCause],
}

#[derive(Default)]
pub struct Diagnosis {
    /// None while nothing is known to be wrong.
    pub cause: Option<Cause>,
    pub look_again: Option<Duration>,
}

pub struct Cause {
    /// None if the pod could not even be created.
    pub pod: Option<String>,
    pub text: String,
}

/// For a workload that has not finished its rollout.
pub fn diagnose(observed: &Observed, subject: &Subject) -> Diagnosis {
    let rollout = Rollout::of(subject.workload);
    if !rollout.is_observed {
        return Diagnosis::default();
    }
    let pods = if rollout.ready < rollout.existing {
        unready_pods(observed, subject)
    } else {
        Vec::new()
    };
    // A Deployment says that it cannot create a pod in a condition, and others only in events.
    examine(observed, subject, &pods, || {
        match rollout.replica_failure() {
            Some(message) => Some(message.into()),
            None if rollout.existing < rollout.wanted => {
                latest_warning(observed, subject.workload, "FailedCreate")
            }
            None => None,
        }
    })
}

/// For a Job that has not ended, and runs a container of the user's.
pub fn diagnose_job(observed: &Observed, job: &Object, selector: String) -> Diagnosis {
    let status: JobStatus = job.status();
    if status.ready.unwrap_or_default() > 0 {
        return Diagnosis::default();
    }
    let subject = Subject {
        workload: job,
        selector,
        known_causes: &[],
    };
    if status.active.unwrap_or_default() > 0 {
        examine(
            observed,
            &subject,
            &unready_pods(observed, &subject),
            || None,
        )
    } else {
        examine(observed, &subject, &[], || {
            latest_warning(observed, job, "FailedCreate")
        })
    }
}

/// `creation_refusal` is asked only if none of the unready `pods` shows a cause.
fn examine(
    observed: &Observed,
    subject: &Subject,
    pods: &[&Object],
    creation_refusal: impl FnOnce() -> Option<String>,
) -> Diagnosis {
    let of_a_pod = pods.iter().find_map(|pod| {
        let text = placement::cause(observed, pod)
            .or_else(|| container::cause(observed, pod, subject.known_causes))?;
        let pod = Some(pod.name().into());
        Some(Cause { pod, text })
    });
    let cause = of_a_pod.or_else(|| {
        let refusal = creation_refusal()?;
        let workload = subject.workload.to_ref();
        let text = format!("a pod of {workload} cannot be created: {refusal}");
        Some(Cause { pod: None, text })
    });

    let newest = pods.iter().filter_map(|pod| pod.created()).max();
    let since = newest.or(subject.workload.created());
    let wait = observed.age(since) / 4;
    Diagnosis {
        cause,
        look_again: Some(wait.clamp(SOONEST_LOOK, LATEST_LOOK)),
    }
}

/// The most telling first: a database's primary, or else the pods of the latest rollout.
fn unready_pods<'a>(observed: &Observed<'a>, subject: &Subject) -> Vec<&'a Object> {
    let found = observed.search(Search::Pods(subject.selector.clone()));
    let is_unready = |pod: &&Object| {
        let state = PodState::of(pod);
        // An evicted pod is over, and its workload has made another in its place.
        !pod.is_deleting() && !state.is_ready() && !state.is_over()
    };
    let mut pods: Vec<&Object> = found.iter().filter(is_unready).collect();
    pods.sort_by_key(|pod| {
        let has_fixed_name = pod.is_controlled_by(subject.workload);
        let created = pod.created().filter(|_| !has_fixed_name);
        (std::cmp::Reverse(created), pod.name())
    });
    pods
}

/// The message of the latest warning event with this reason.
fn latest_warning(observed: &Observed, about: &Object, reason: &str) -> Option<String> {
    let target = about.to_ref();
    let events = observed.search(Search::Warnings(target)).iter();
    let warning = events
        .map(Warning::of)
        .filter(|warning| warning.reason == reason && warning.about_uid == about.uid())
        .max_by_key(|warning| warning.last_seen)?;
    Some(warning.message)
}
