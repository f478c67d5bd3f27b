//! Pods that the StatefulSet would never replace by itself.
//!
//! A StatefulSet replaces its pods from the top down, and waits for each. A new standby waits for
//! the primary, so a primary that is stuck on a bad revision would never get its turn. And with the
//! gate MaxUnavailableStatefulSet, as in Kubernetes 1.35.0 to 1.35.3, no pod gets its turn while any is not ready.

use super::CONTAINER;
use crate::objects::{Object, PodState, Rollout, names};
use crate::plan::model::{Child, Desired, Observed};

pub fn replace(observed: &Observed, live: Option<&Object>, desired: &Desired) -> Vec<Child> {
    let Some(stateful_set) = live else {
        return Vec::new();
    };
    let rollout = Rollout::of(stateful_set);
    let may_be_stuck = rollout.is_observed
        && rollout.ready < rollout.existing
        && rollout.updated < rollout.existing;
    // While a write to the StatefulSet is due, its pods are about to be outdated anyway.
    if !may_be_stuck || !observed.is_in_place(desired) {
        return Vec::new();
    }

    let revision = rollout.update_revision.as_deref();
    let (current, outdated): (Vec<&Object>, Vec<&Object>) = (0..rollout.wanted)
        .filter_map(|ordinal| observed.read(&names::database_pod(observed.name, ordinal)))
        .filter(|pod| pod.is_controlled_by(stateful_set) && !pod.is_deleting())
        .partition(|pod| pod.label("controller-revision-hash") == revision);
    let revision_runs = current
        .iter()
        .any(|pod| PodState::of(pod).is_running(CONTAINER));

    let is_stuck = |pod: &&Object| {
        let state = PodState::of(pod);
        // One that runs may be in a recovery.
        if state.is_running(CONTAINER) {
            return false;
        }
        // One between restarts is a better bet than a revision that has never run.
        revision_runs || !state.has_ended(CONTAINER)
    };
    // Only the highest outdated pod can have nothing but ready, current ones above it.
    let has_its_turn = |pod: &Object| {
        let all = (0..rollout.wanted)
            .rev()
            .map(|it| names::database_pod(observed.name, it).name);
        let mut above = all.take_while(|name| name != pod.name());
        above.all(|name| {
            current
                .iter()
                .any(|it| it.name() == name && PodState::of(it).is_ready())
        })
    };
    let delete = |pod: &Object| Child::Delete {
        target: pod.to_ref(),
        reason: "it is stuck on an earlier revision",
    };
    outdated
        .into_iter()
        .filter(|pod| is_stuck(pod) || has_its_turn(pod))
        .map(delete)
        .collect()
}
