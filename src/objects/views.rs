//! Typed views of what the cluster reports, so that a misspelt field fails to compile instead of
//! reading as zero.

use k8s_openapi::api::apps::v1::{DeploymentCondition, DeploymentStatus, StatefulSetStatus};
use k8s_openapi::api::batch::v1::JobStatus;
use k8s_openapi::api::core::v1::{
    ContainerStateTerminated, ContainerStatus, Event, PersistentVolumeClaimSpec,
    PersistentVolumeClaimStatus, PodCondition, PodStatus,
};
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Kind, Object, names};

/// The default where the part is absent, as a status is until its controller writes one.
fn read<T: DeserializeOwned + Default>(part: &Value) -> T {
    T::deserialize(part).unwrap_or_default()
}

impl Object {
    /// The status, as the `k8s-openapi` struct for this kind.
    pub fn status<T: DeserializeOwned + Default>(&self) -> T {
        read(self.at("/status"))
    }
}

/// How far a Deployment or a StatefulSet is with its pods.
#[derive(Clone, Debug, Default)]
pub struct Rollout {
    /// Whether the workload's controller has reported on its current spec.
    pub is_observed: bool,
    pub wanted: i64,
    pub existing: i64,
    pub updated: i64,
    pub ready: i64,
    pub available: i64,
    /// A Deployment's count.
    pub unavailable: i64,
    /// A StatefulSet's name for its current template.
    pub update_revision: Option<String>,
    /// A Deployment's conditions.
    conditions: Vec<DeploymentCondition>,
}

impl Rollout {
    pub fn of(workload: &Object) -> Self {
        let count = |pods: Option<i32>| i64::from(pods.unwrap_or_default());
        let common = Self {
            is_observed: workload.is_observed(),
            wanted: count(read(workload.at("/spec/replicas"))),
            ..Self::default()
        };
        if workload.kind == Kind::StatefulSet {
            let status: StatefulSetStatus = workload.status();
            return Self {
                existing: status.replicas.into(),
                updated: count(status.updated_replicas),
                ready: count(status.ready_replicas),
                available: count(status.available_replicas),
                update_revision: status.update_revision,
                ..common
            };
        }
        let status: DeploymentStatus = workload.status();
        Self {
            existing: count(status.replicas),
            updated: count(status.updated_replicas),
            ready: count(status.ready_replicas),
            available: count(status.available_replicas),
            unavailable: count(status.unavailable_replicas),
            conditions: status.conditions.unwrap_or_default(),
            ..common
        }
    }

    /// Whether every pod that exists is known to run the current template.
    pub fn is_up_to_date(&self) -> bool {
        self.is_observed && self.updated >= self.existing
    }

    /// Whether it has the pods that it wants, all available, and no others.
    pub fn is_complete(&self) -> bool {
        let has_enough = self.available >= self.wanted && self.updated >= self.wanted;
        self.is_observed && has_enough && self.existing <= self.wanted
    }

    /// Why pods cannot be created, such as a quota.
    pub fn replica_failure(&self) -> Option<&str> {
        let mut conditions = self.conditions.iter();
        let failure =
            conditions.find(|condition| condition.type_.as_deref() == Some("ReplicaFailure"))?;
        failure.message.as_deref()
    }

    /// The controller's message, if it has given up on the current rollout.
    pub fn missed_deadline(&self) -> Option<&str> {
        if !self.is_observed {
            return None;
        }
        let mut conditions = self.conditions.iter();
        let missed = conditions
            .find(|condition| condition.reason.as_deref() == Some("ProgressDeadlineExceeded"))?;
        Some(missed.message.as_deref().unwrap_or_default())
    }
}

#[derive(PartialEq)]
pub enum JobState {
    /// Or it has not begun.
    Running,
    Succeeded,
    Failed(JobFailure),
}

#[derive(PartialEq)]
pub struct JobFailure {
    pub reason: String,
    pub message: String,
    pub time: Option<Timestamp>,
}

impl JobFailure {
    pub const GAVE_UP: &str = "GaveUp";

    /// The container and its exit code, if a rule of the Job's `podFailurePolicy` ended it.
    pub fn exit(&self) -> Option<(&str, i32)> {
        let (container, rest) = self.message.strip_prefix("Container ")?.split_once(' ')?;
        let (_, from_code) = rest.split_once("failed with exit code ")?;
        Some((container, from_code.split(' ').next()?.parse().ok()?))
    }
}

impl JobState {
    pub fn of(job: &Object) -> Self {
        if let Some(cause) = job.annotation(names::GAVE_UP) {
            return JobState::Failed(JobFailure {
                reason: JobFailure::GAVE_UP.into(),
                message: cause.into(),
                time: None,
            });
        }
        let status: JobStatus = job.status();
        let conditions = status.conditions.unwrap_or_default().into_iter();
        for condition in conditions.filter(|condition| condition.status == "True") {
            match condition.type_.as_str() {
                "Complete" => return JobState::Succeeded,
                "Failed" => {
                    return JobState::Failed(JobFailure {
                        reason: condition.reason.unwrap_or_default(),
                        message: condition.message.unwrap_or_default(),
                        time: condition.last_transition_time.map(|time| time.0),
                    });
                }
                _ => {}
            }
        }
        JobState::Running
    }
}

/// What a PersistentVolumeClaim asks for, and what it has.
pub struct Claim {
    spec: PersistentVolumeClaimSpec,
    status: PersistentVolumeClaimStatus,
}

impl Claim {
    /// From a claim, or from a StatefulSet's template for one.
    pub fn of(claim: &Value) -> Self {
        Self {
            spec: read(&claim["spec"]),
            status: read(&claim["status"]),
        }
    }

    pub fn requested_size(&self) -> &str {
        let resources = self.spec.resources.as_ref();
        let size = resources.and_then(|resources| resources.requests.as_ref()?.get("storage"));
        size.map_or("", |size| &size.0)
    }

    /// Whether pods on several nodes can mount it.
    pub fn is_shared(&self) -> bool {
        let mut modes = self.spec.access_modes.iter().flatten();
        modes.any(|mode| mode.ends_with("Many"))
    }

    /// What the volume has. It lags behind the request until a resize is done.
    pub fn capacity(&self) -> Option<&str> {
        Some(&self.status.capacity.as_ref()?.get("storage")?.0)
    }

    /// Why the last resize failed: the driver's message, or else the state that it was left in.
    pub fn resize_error(&self) -> Option<&str> {
        const ERRORS: [&str; 2] = ["ControllerResizeError", "NodeResizeError"];
        // Older clusters say `Failed` where newer ones say `Infeasible`.
        const FAILED_STATES: [&str; 4] = [
            "ControllerResizeInfeasible",
            "NodeResizeInfeasible",
            "ControllerResizeFailed",
            "NodeResizeFailed",
        ];
        let mut conditions = self.status.conditions.iter().flatten();
        let error = conditions.find(|it| it.status == "True" && ERRORS.contains(&&*it.type_));
        if let Some(error) = error {
            return Some(error.message.as_ref().unwrap_or(&error.type_));
        }
        let states = self.status.allocated_resource_statuses.as_ref()?;
        let state = states.get("storage")?.as_str();
        FAILED_STATES.contains(&state).then_some(state)
    }

    pub fn storage_class(&self) -> Option<&str> {
        self.spec.storage_class_name.as_deref()
    }

    pub fn phase(&self) -> &str {
        self.status.phase.as_deref().unwrap_or_default()
    }

    pub fn is_bound(&self) -> bool {
        self.phase() == "Bound"
    }
}

/// What the scheduler and the kubelet say of a pod.
pub struct PodState(PodStatus);

impl PodState {
    pub fn of(pod: &Object) -> Self {
        Self(pod.status())
    }

    pub fn phase(&self) -> &str {
        self.0.phase.as_deref().unwrap_or_default()
    }

    /// The init containers, then the others.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        let init = self.0.init_container_statuses.iter().flatten();
        init.chain(self.0.container_statuses.iter().flatten())
    }

    pub fn unmet_conditions(&self) -> impl Iterator<Item = &PodCondition> {
        let conditions = self.0.conditions.iter().flatten();
        conditions.filter(|condition| condition.status == "False")
    }

    /// Whether none of its containers runs, or ever will again.
    pub fn is_over(&self) -> bool {
        matches!(self.phase(), "Failed" | "Succeeded")
    }

    pub fn is_ready(&self) -> bool {
        let mut conditions = self.0.conditions.iter().flatten();
        conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
    }

    /// Why the scheduler found no node, if it has said so.
    pub fn scheduling_refusal(&self) -> Option<&str> {
        let mut unmet = self.unmet_conditions();
        let refusal = unmet.find(|condition| condition.type_ == "PodScheduled")?;
        refusal.message.as_deref()
    }

    /// Whether the kubelet is still preparing its volumes and network, and has tried no container.
    pub fn is_being_set_up(&self) -> bool {
        self.containers().all(|status| {
            let waiting = status.state.as_ref().and_then(|it| it.waiting.as_ref());
            let reason = waiting.and_then(|waiting| waiting.reason.as_deref());
            matches!(reason, Some("ContainerCreating" | "PodInitializing"))
        })
    }

    pub fn is_running(&self, container: &str) -> bool {
        let state = self.container(container).and_then(|it| it.state.as_ref());
        state.is_some_and(|state| state.running.is_some())
    }

    /// Whether the container has run and ended at least once.
    pub fn has_ended(&self, container: &str) -> bool {
        self.container(container).is_some_and(|status| {
            let mut states = status.state.iter().chain(&status.last_state);
            states.any(|state| state.terminated.is_some())
        })
    }

    /// Whether the container runs, and has yet to pass its startup probe.
    pub fn is_starting(&self, container: &str) -> bool {
        let has_passed = self
            .container(container)
            .is_some_and(|it| it.started == Some(true));
        self.is_running(container) && !has_passed
    }

    /// How the container ended, if it is not running again.
    pub fn end_of(&self, container: &str) -> Option<&ContainerStateTerminated> {
        self.container(container)?
            .state
            .as_ref()?
            .terminated
            .as_ref()
    }

    /// How the container ended the last time that it did.
    pub fn last_end_of(&self, container: &str) -> Option<&ContainerStateTerminated> {
        let status = self.container(container)?;
        let mut states = status.state.iter().chain(&status.last_state);
        states.find_map(|state| state.terminated.as_ref())
    }

    /// Whether the container's command has ever run. The kubelet also gives an end to a container
    /// that it could not start, and to one that was still waiting when its pod was deleted.
    pub fn has_run(&self, container: &str) -> bool {
        let Some(status) = self.container(container) else {
            return false;
        };
        let is_real = |end: &ContainerStateTerminated| {
            !matches!(
                end.reason.as_deref(),
                Some("StartError" | "ContainerStatusUnknown")
            )
        };
        let ran_before = status
            .last_state
            .as_ref()
            .is_some_and(|it| it.terminated.is_some());
        self.is_running(container) || ran_before || self.end_of(container).is_some_and(is_real)
    }

    /// Whether a drain, the scheduler or the kubelet has ended the pod.
    pub fn was_evicted(&self) -> bool {
        let mut conditions = self.0.conditions.iter().flatten();
        let is_target = conditions.any(|it| it.type_ == "DisruptionTarget" && it.status == "True");
        is_target || self.0.reason.as_deref() == Some("Evicted")
    }

    fn container(&self, name: &str) -> Option<&ContainerStatus> {
        self.containers().find(|status| status.name == name)
    }
}

/// What an event says.
pub struct Warning {
    /// The kind and the name of its object.
    pub about: String,
    pub about_uid: String,
    pub reason: String,
    pub message: String,
    pub last_seen: Option<Timestamp>,
}

impl Warning {
    pub fn of(object: &Object) -> Self {
        let event: Event = read(&object.json);
        // Writers fill in different times, depending on which of the two event APIs they use.
        let in_series = event.series.and_then(|series| series.last_observed_time);
        let last_seen = in_series
            .map(|time| time.0)
            .or(event.last_timestamp.map(|time| time.0))
            .or(object.created());
        let about = event.involved_object;
        let kind = about.kind.unwrap_or_default();
        Self {
            about: format!("{kind} {}", about.name.unwrap_or_default()),
            about_uid: about.uid.unwrap_or_default(),
            reason: event.reason.unwrap_or_default(),
            message: event.message.unwrap_or_default(),
            last_seen,
        }
    }
}
