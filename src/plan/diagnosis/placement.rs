//! What keeps a pod from getting a node and its volumes.

use std::time::Duration;

use super::latest_warning;
use crate::objects::{Claim, Kind, Object, PodState, Ref, items};
use crate::plan::model::Observed;

/// A pod whose volumes take this long has a reason worth reading its events for.
const MOUNT_PATIENCE: Duration = Duration::from_secs(10);

pub fn cause(observed: &Observed, pod: &Object) -> Option<String> {
    let state = PodState::of(pod);
    let trouble = if pod.text("/spec/nodeName").is_empty() {
        unscheduled(observed, pod, &state)?
    } else if state.is_being_set_up() && observed.age(pod.created()) > MOUNT_PATIENCE {
        unmounted(observed, pod)?
    } else {
        return None;
    };
    Some(format!("pod {} {trouble}", pod.name()))
}

fn unscheduled(observed: &Observed, pod: &Object, state: &PodState) -> Option<String> {
    let refusal = state.scheduling_refusal();
    // A claim may also be waiting for the pod to get a node, and is then not to blame. Only the
    // scheduler's words tell which waits for which.
    let may_be_a_claim =
        refusal.is_none_or(|refusal| refusal.to_lowercase().contains("persistentvolumeclaim"));
    if may_be_a_claim && let Some(claim) = unbound_claim(observed, pod) {
        return Some(format!(
            "waits for the claim {claim}; `kubectl describe pvc {claim}` says why"
        ));
    }
    Some(format!("cannot be scheduled: {}", refusal?))
}

fn unbound_claim<'a>(observed: &Observed, pod: &'a Object) -> Option<&'a str> {
    let volumes = items(pod.at("/spec/volumes")).iter();
    let mut names = volumes.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
    names.find(|name| {
        let claim = observed.read(&Ref::new(Kind::PersistentVolumeClaim, *name));
        claim.is_none_or(|claim| !Claim::of(&claim.json).is_bound())
    })
}

/// The kubelet gives these causes only as text in events.
fn unmounted(observed: &Observed, pod: &Object) -> Option<String> {
    if let Some(message) = latest_warning(observed, pod, "FailedAttachVolume") {
        return Some(format!("waits for a claim's volume: {message}"));
    }
    let message = latest_warning(observed, pod, "FailedMount")?;
    Some(if is_about_missing_settings(&message) {
        format!("lacks a Secret or key: {message}")
    } else {
        format!("cannot mount a volume: {message}")
    })
}

/// Whether the kubelet says that a Secret, a ConfigMap or a key of one does not exist.
pub fn is_about_missing_settings(message: &str) -> bool {
    let words = ["not found", "couldn't find key", "non-existent"];
    words.iter().any(|words| message.contains(words))
}
