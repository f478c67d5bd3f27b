//! What `status NAME` adds for an app in trouble: restarts, last words, events, and the next step.
//! None of it is ever stored, since what a container printed may hold secrets.

use k8s_openapi::api::core::v1::ContainerStatus;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::objects::{Kind, Object, PodState, Warning, names};

const MOST_EVENTS: usize = 5;

/// How one of a pod's containers last ended.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Termination {
    pub container: String,
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    /// Such as "Pod shop-statefulset-0".
    pub object: String,
    pub reason: String,
    pub message: String,
    pub last_seen: Option<Timestamp>,
}

pub fn restarts(pod: &Object) -> i32 {
    let state = PodState::of(pod);
    state.containers().map(|status| status.restart_count).sum()
}

/// A Job's pod that has done its work explains no trouble.
fn has_succeeded(pod: &Object) -> bool {
    PodState::of(pod).phase() == "Succeeded"
}

/// Of the containers that are not ready.
pub fn terminations(pod: &Object) -> Vec<Termination> {
    if has_succeeded(pod) {
        return Vec::new();
    }
    let termination = |status: &ContainerStatus| {
        let mut states = status.state.iter().chain(&status.last_state);
        let end = states.find_map(|state| state.terminated.clone())?;
        Some(Termination {
            container: status.name.clone(),
            exit_code: end.exit_code,
            reason: end.reason.unwrap_or_default(),
            message: end.message.unwrap_or_default(),
        })
    };
    let state = PodState::of(pod);
    let unready = state.containers().filter(|status| !status.ready);
    unready.filter_map(termination).collect()
}

/// The latest of the namespace's warning events that are about `objects`, oldest first.
pub fn latest_warnings(events: &[Object], objects: &[&Object]) -> Vec<Event> {
    let is_relevant = |warning: &Warning| {
        objects.iter().any(|object| {
            // A Deployment's pods are created by its ReplicaSets, which are named after it.
            let is_its_replica_set = object.kind == Kind::Deployment
                && warning
                    .about
                    .starts_with(&format!("ReplicaSet {}-", object.name()));
            is_its_replica_set || warning.about_uid == object.uid()
        })
    };
    let mut warnings: Vec<Warning> = events.iter().map(Warning::of).filter(is_relevant).collect();
    warnings.sort_by_key(|warning| warning.last_seen);
    let latest = warnings.split_off(warnings.len().saturating_sub(MOST_EVENTS));
    let event = |warning: Warning| Event {
        object: warning.about,
        reason: warning.reason,
        message: warning.message,
        last_seen: warning.last_seen,
    };
    latest.into_iter().map(event).collect()
}

/// The command for the log that is most likely to explain things: that of an unready container
/// which has ended, or else of any unready one, or else of any.
pub fn logs_command(pods: &[&Object]) -> Option<String> {
    let mut candidates = Vec::new();
    for pod in pods
        .iter()
        .filter(|pod| !pod.is_deleting() && !has_succeeded(pod))
    {
        let state = PodState::of(pod);
        for status in state.containers() {
            let name = &status.name;
            let has_failed = !status.ready && state.has_ended(name);
            let mut command = format!(
                "kubectl logs -n {} {} -c {name}",
                pod.namespace(),
                pod.name()
            );
            // While it waits to restart, the plain command shows the run that failed.
            if has_failed && state.is_running(name) {
                command += " --previous";
            }
            // An app often fails because its database does, and never the other way round.
            let is_database = pod.label(names::DATABASE_POD).is_some();
            let has_ended_well = state.end_of(name).is_some_and(|end| end.exit_code == 0);
            let rank = (
                has_ended_well,
                !has_failed,
                status.ready,
                is_database == status.ready,
            );
            candidates.push((rank, command));
        }
    }
    let best = candidates.into_iter().min_by_key(|(rank, _)| *rank);
    best.map(|(_, command)| command)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pod(name: &str, phase: &str, state: Value) -> Object {
        let container = json!({"name": "web", "ready": false, "state": state});
        let status = json!({"phase": phase, "containerStatuses": [container]});
        let metadata = json!({"namespace": "ns", "name": name});
        Object::new(Kind::Pod, json!({"metadata": metadata, "status": status}))
    }

    #[test]
    fn a_sidecar_that_has_ended_well_is_not_taken_for_the_trouble() {
        let mut failed = pod("shop", "Failed", json!({"terminated": {"exitCode": 3}}));
        let sidecar =
            json!({"name": "lock", "ready": false, "state": {"terminated": {"exitCode": 0}}});
        failed.json["status"]["initContainerStatuses"] = json!([sidecar]);
        assert_eq!(
            logs_command(&[&failed]).unwrap(),
            "kubectl logs -n ns shop -c web"
        );
    }

    #[test]
    fn a_migration_that_succeeded_is_not_taken_for_the_trouble() {
        let migration = pod(
            "migration",
            "Succeeded",
            json!({"terminated": {"exitCode": 0}}),
        );
        let unready = pod("shop", "Running", json!({"running": {}}));
        let command = logs_command(&[&migration, &unready]).unwrap();
        assert_eq!(command, "kubectl logs -n ns shop -c web");
        assert!(terminations(&migration).is_empty());
    }
}
