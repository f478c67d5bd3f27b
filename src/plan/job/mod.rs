//! The life of a Job that runs once, whatever it is for.
//!
//! A Job's own status says too little. It calls a pod that cannot pull its image active, and one
//! whose work is done running, for as long as a webhook's sidecar lives. So its pods are asked too.

pub mod schedule;
mod spec;

use std::time::Duration;

use k8s_openapi::api::batch::v1::JobStatus;
use serde_json::json;

pub use spec::{fail_on_eviction, fail_on_exit, once};

use crate::objects::{JobFailure, JobState, Object, PodState, Ref, items, names};
use crate::plan::diagnosis::{self, Diagnosis};
use crate::plan::model::{Child, Observed, Search, pod};

/// A new pod often waits this long for its node, its volume or its image.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    /// Deleting it would interrupt nothing.
    NotStarted,
    Running,
    Succeeded,
    Failed(Ending),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Exit {
        container: String,
        code: i32,
    },
    Evicted,
    TimedOut,
    /// We have suspended it, since its pod could not start. With the cause.
    GaveUp(String),
    /// In the words of the Job's controller.
    Other(String),
}

/// A Job with its pods. One that is gone is `None`.
#[derive(Clone)]
pub struct Job<'a> {
    pub object: &'a Object,
    pub state: State,
    /// Empty where the Job's own status says all.
    pods: &'a [Object],
}

impl<'a> Job<'a> {
    /// The Job of this name, if it is ours or about to be.
    pub fn find(observed: &Observed<'a>, target: &Ref) -> Option<Self> {
        Some(Self::of(observed, observed.ownership(target).live()?))
    }

    pub fn of(observed: &Observed<'a>, object: &'a Object) -> Self {
        let says_all = match JobState::of(object) {
            JobState::Succeeded => true,
            JobState::Running => object.number("/status/ready") > 0,
            JobState::Failed(_) => false,
        };
        let pods = if says_all {
            &[]
        } else {
            pods_of(observed, object)
        };
        Self::with_pods(object, pods)
    }

    pub fn with_pods(object: &'a Object, pods: &'a [Object]) -> Self {
        let mut job = Self {
            object,
            state: State::NotStarted,
            pods,
        };
        job.state = match JobState::of(object) {
            JobState::Succeeded => State::Succeeded,
            JobState::Failed(failure) => State::Failed(job.ending(failure)),
            JobState::Running => job.state_by_its_pods(),
        };
        job
    }

    fn ending(&self, failure: JobFailure) -> Ending {
        let was_evicted = failure.message.contains("has condition DisruptionTarget")
            || matches!(self.pods, [only] if PodState::of(only).was_evicted());
        match (failure.reason.as_str(), failure.exit()) {
            (JobFailure::GAVE_UP, _) => Ending::GaveUp(failure.message),
            ("DeadlineExceeded", _) => Ending::TimedOut,
            _ if was_evicted => Ending::Evicted,
            (_, Some((container, code))) => Ending::Exit {
                container: container.into(),
                code,
            },
            (_, None) => Ending::Other(failure.message),
        }
    }

    fn state_by_its_pods(&self) -> State {
        let container = self.main_container();
        if let Some(pod) = self.lingering_pod() {
            return self.failure_in(pod).map_or(State::Succeeded, State::Failed);
        }
        let status: JobStatus = self.object.status();
        let counts = [
            status.active,
            status.succeeded,
            status.failed,
            status.terminating,
        ];
        // A pod that is counted and cannot be seen may have done anything.
        let is_unseen = self.pods.is_empty() && counts.iter().flatten().any(|count| *count > 0);
        if is_unseen || self.pods.iter().any(|pod| pod::has_started(pod, container)) {
            State::Running
        } else {
            State::NotStarted
        }
    }

    /// The one that does the work. Webhooks add theirs to the pod, and not to the Job.
    pub fn main_container(&self) -> &'a str {
        self.object.text("/spec/template/spec/containers/0/name")
    }

    /// That one, and any that the user's template adds beside it.
    fn own_containers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let containers = items(self.object.at("/spec/template/spec/containers")).iter();
        containers.filter_map(|container| container["name"].as_str())
    }

    /// A container that cannot start is no failure, since the kubelet goes on trying.
    fn failure_in(&self, pod: &Object) -> Option<Ending> {
        let state = PodState::of(pod);
        self.own_containers().find_map(|name| {
            let code = state.end_of(name)?.exit_code;
            (code != 0).then(|| Ending::Exit {
                container: name.into(),
                code,
            })
        })
    }

    /// Whether its main container has ended, and another of its own cannot start.
    pub fn is_held_up(&self) -> bool {
        self.pods.iter().map(PodState::of).any(|state| {
            let is_refused = |name| diagnosis::is_refused(&state, name);
            state.end_of(self.main_container()).is_some() && self.own_containers().any(is_refused)
        })
    }

    /// A pod whose work is done or has failed, and that another container keeps from ending.
    pub fn lingering_pod(&self) -> Option<&'a Object> {
        self.pods.iter().find(|pod| {
            let state = PodState::of(pod);
            let has_ended = |name: &str| state.end_of(name).is_some();
            let is_decided = self.own_containers().all(has_ended) || self.failure_in(pod).is_some();
            let containers = items(pod.at("/spec/containers")).iter();
            let mut names = containers.filter_map(|container| container["name"].as_str());
            !pod.is_deleting()
                && !state.was_evicted()
                && has_ended(self.main_container())
                && is_decided
                && names.any(|name| state.is_running(name) || diagnosis::is_refused(&state, name))
        })
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, State::NotStarted | State::Running)
    }

    /// Whether its main container has ever run. None if its pod is gone and cannot say.
    pub fn has_run(&self) -> Option<bool> {
        /// What the kubelet also reports for a container that it never started.
        const KILLED: i32 = 137;
        let container = self.main_container();
        let has_run = |pod: &Object| {
            let state = PodState::of(pod);
            let has_no_details = state.containers().next().is_none();
            state.has_run(container)
                || has_no_details && state.phase() != "Pending" && !state.was_evicted()
        };
        match &self.state {
            State::NotStarted | State::Failed(Ending::GaveUp(_)) => Some(false),
            State::Succeeded => Some(true),
            _ if !self.pods.is_empty() => Some(self.pods.iter().any(has_run)),
            State::Running => (self.object.number("/status/ready") > 0).then_some(true),
            State::Failed(Ending::Exit {
                container: ended,
                code,
            }) if *code != KILLED => Some(ended == container),
            State::Failed(_) => None,
        }
    }

    /// Whether `kubectl logs` would show anything.
    pub fn has_log(&self) -> bool {
        self.pods.iter().any(|pod| !pod.is_deleting())
    }

    pub fn is_running_container(&self, name: &str) -> bool {
        self.pods
            .iter()
            .any(|pod| PodState::of(pod).is_running(name))
    }

    pub fn pods(&self) -> &'a [Object] {
        self.pods
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.object.annotation(key)
    }

    pub fn to_ref(&self) -> Ref {
        self.object.to_ref()
    }

    /// Why its pod is not at work, and when to look again.
    pub fn diagnose(&self, observed: &Observed) -> Diagnosis {
        diagnosis::diagnose_job(observed, self.object, selector(self.object))
    }

    /// Why it has not started, if that will not pass by itself or has not in a while.
    pub fn stuck_cause(&self, observed: &Observed) -> Option<String> {
        if self.state != State::NotStarted {
            return None;
        }
        let cause = self.diagnose(observed).cause?;
        (self.has_had_its_time(observed)
            || self.pods.iter().any(diagnosis::is_refused_by_the_kubelet))
        .then_some(cause.text)
    }

    /// Whether it is older than a pod usually needs in order to start.
    pub fn has_had_its_time(&self, observed: &Observed) -> bool {
        observed.age(self.object.created()) >= PATIENCE
    }

    /// Deletes the pods that have not started. Each deletion holds only for the pod as it was
    /// seen, so a start in the meantime undoes the plan that it is part of.
    pub fn delete_waiting_pods(&self, reason: &'static str) -> Vec<Child> {
        let waits = |pod: &&Object| {
            self.state == State::NotStarted && !pod.is_deleting() && !PodState::of(pod).is_over()
        };
        let pods = self.pods.iter().filter(waits);
        pods.map(|pod| Child::Delete {
            target: pod.to_ref(),
            reason,
        })
        .collect()
    }

    pub fn delete(&self, reason: &'static str) -> Child {
        Child::Delete {
            target: self.to_ref(),
            reason,
        }
    }

    /// Keeps a Job that has not started from ever doing so. It then counts as failed, and like any
    /// failed one, it is there to be deleted for another try.
    pub fn give_up(&self, cause: &str) -> Vec<Child> {
        const REASON: &str = "it cannot start, and the app is down";
        let patch = json!({
            "metadata": {"annotations": {names::GAVE_UP: cause}},
            "spec": {"suspend": true},
        });
        let mut children = self.delete_waiting_pods(REASON);
        children.push(Child::Edit {
            target: self.to_ref(),
            patch,
            reason: REASON,
        });
        children
    }

    /// The end of the message for a failed Job, none of which is retried by itself.
    pub fn how_to_retry(&self) -> String {
        let (namespace, name) = (self.object.namespace(), self.object.name());
        format!("to retry, run `kubectl delete job -n {namespace} {name}`, or change the spec")
    }

    /// Ends a pod that lingers after a success. What the Job has done must be on record elsewhere.
    pub fn end_sidecars(&self) -> Option<Child> {
        let lingers = self.state == State::Succeeded && self.lingering_pod().is_some();
        lingers.then(|| self.delete("its work is done, and a sidecar keeps its pod running"))
    }
}

/// The label selector for the pods of this very Job.
pub fn selector(job: &Object) -> String {
    format!("{}={}", names::JOB_UID, job.uid())
}

pub fn pods_of<'a>(observed: &Observed<'a>, job: &Object) -> &'a [Object] {
    observed.search(Search::PodsToActOn(selector(job)))
}
