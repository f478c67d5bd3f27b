//! What keeps a pod's containers from starting, from staying up, or from getting ready.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Probe};
use serde::Deserialize;
use serde_json::Value;

use super::placement::is_about_missing_settings;
use super::{KnownCause, latest_warning};
use crate::objects::{Object, PodState, items};
use crate::plan::model::{Observed, pod};

/// A container that has run this long since it last ended is not in a crash loop any more. The
/// kubelet resets its back-off after the same time.
const STABLE_AFTER: Duration = Duration::from_secs(600);

/// The kubelet goes back and forth between the first two, so they read alike.
const NO_IMAGE: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
];

pub fn cause(observed: &Observed, pod: &Object, known: &[KnownCause]) -> Option<String> {
    let state = PodState::of(pod);
    let mut unready = state.containers().filter(|status| !status.ready);
    unready.find_map(|status| {
        let container = Container {
            observed,
            pod,
            status,
            known,
        };
        let trouble = container
            .cannot_start()
            .or_else(|| container.ends())
            .or_else(|| container.fails_its_probe())?;
        Some(format!(
            "container {} of pod {} {trouble}",
            status.name,
            pod.name()
        ))
    })
}

/// Whether a container lacks its image or its settings, which takes a person to mend.
pub fn is_refused_by_the_kubelet(pod: &Object) -> bool {
    let state = PodState::of(pod);
    state.containers().any(|it| is_refused(&state, &it.name))
}

/// The same for one container.
pub fn is_refused(state: &PodState, container: &str) -> bool {
    let status = state.containers().find(|it| it.name == container);
    let reason = status.and_then(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    reason.is_some_and(|it| NO_IMAGE.contains(&it) || it == "CreateContainerConfigError")
}

struct Container<'a> {
    observed: &'a Observed<'a>,
    pod: &'a Object,
    status: &'a ContainerStatus,
    known: &'a [KnownCause],
}

impl Container<'_> {
    fn cannot_start(&self) -> Option<String> {
        let waiting = self.status.state.as_ref()?.waiting.as_ref()?;
        let message = waiting.message.as_deref().unwrap_or_default();
        match waiting.reason.as_deref()? {
            reason if NO_IMAGE.contains(&reason) => {
                let image = self.spec()["image"].as_str().unwrap_or_default();
                Some(format!("cannot pull its image {image}"))
            }
            "CreateContainerConfigError" if is_about_missing_settings(message) => {
                Some(format!("lacks a Secret or key: {message}"))
            }
            "CreateContainerConfigError" => Some(format!("cannot be created: {message}")),
            // The runtime's message may quote the command or the environment.
            "CreateContainerError" => Some("cannot be created by the container runtime".into()),
            _ => None,
        }
    }

    /// The same words whether it has just ended, waits to restart, or has just restarted.
    fn ends(&self) -> Option<String> {
        let end = self.last_end()?;
        if end.reason.as_deref() == Some("OOMKilled") {
            return Some("was killed for memory; raise its memory limit".into());
        }
        let exit = format!("exits with code {}", end.exit_code);
        Some(self.with_known_cause(exit, end.message.as_deref()))
    }

    fn last_end(&self) -> Option<&ContainerStateTerminated> {
        if self.running_for().is_some_and(|time| time > STABLE_AFTER) {
            return None;
        }
        let mut states = self.status.state.iter().chain(&self.status.last_state);
        let end = states.find_map(|state| state.terminated.as_ref())?;
        let is_meant_to_end =
            self.is_init_container() || self.pod.text("/spec/restartPolicy") == "Never";
        let has_succeeded = end.exit_code == 0 && is_meant_to_end;
        (!has_succeeded).then_some(end)
    }

    /// Only once the probe has had the time that it gives a container.
    fn fails_its_probe(&self) -> Option<String> {
        let has_started = self.status.started != Some(false);
        let (field, name) = if has_started {
            ("readinessProbe", "readiness")
        } else {
            ("startupProbe", "startup")
        };
        let probe = Probe::deserialize(&self.spec()[field]).ok()?;
        let tries = probe.failure_threshold.unwrap_or(3);
        let seconds = i64::from(probe.period_seconds.unwrap_or(10)) * i64::from(tries)
            + i64::from(probe.initial_delay_seconds.unwrap_or(0));
        if self.running_for()?.as_secs() < seconds.unsigned_abs() {
            return None;
        }
        let failure = format!("fails its {name} probe");
        if self.known.is_empty() {
            return Some(failure);
        }
        let printed = latest_warning(self.observed, self.pod, "Unhealthy");
        Some(self.with_known_cause(failure, printed.as_deref()))
    }

    fn with_known_cause(&self, trouble: String, printed: Option<&str>) -> String {
        let printed = printed.unwrap_or_default();
        match self.known.iter().find(|it| printed.contains(it.printed)) {
            Some(cause) => format!("{trouble}: {}", cause.shown),
            None => trouble,
        }
    }

    fn running_for(&self) -> Option<Duration> {
        let running = self.status.state.as_ref()?.running.as_ref()?;
        let started = running.started_at.as_ref().map(|time| time.0);
        Some(self.observed.age(started))
    }

    fn spec(&self) -> &Value {
        let mut containers = pod::containers(&self.pod.json);
        let named = containers.find(|container| container["name"] == self.status.name);
        named.unwrap_or(&Value::Null)
    }

    fn is_init_container(&self) -> bool {
        let mut init = items(self.pod.at("/spec/initContainers")).iter();
        init.any(|container| container["name"] == self.status.name)
    }
}
