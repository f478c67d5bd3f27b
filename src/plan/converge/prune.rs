//! Which children the spec no longer calls for, and whether they can go yet.

use std::collections::BTreeSet;

use super::{Drafts, draft_or_live};
use crate::objects::{JobState, Kind, Object, Ref, Rollout};
use crate::plan::model::{Observed, pod};

/// Our children that no intent keeps, in the order for deleting them. Data is never among them.
pub fn unwanted<'a>(observed: &Observed<'a>, kept: &BTreeSet<Ref>) -> Vec<&'a Object> {
    // A recorded child that lost its label is in no list, so it is read by name.
    let mut candidates: BTreeSet<Ref> = observed.status.recorded_children().collect();
    candidates.extend(observed.all_known().map(Object::to_ref));
    candidates
        .difference(kept)
        .filter(|target| !target.kind.holds_data())
        .filter_map(|target| observed.known(target).or_else(|| observed.read(target)))
        .filter(|child| observed.owns(child) && !child.is_deleting())
        .collect()
}

/// Whether a workload's template names `target`, or serving pods of an earlier template still may.
pub fn is_in_use(observed: &Observed, drafts: &Drafts, target: &Ref) -> bool {
    if !target.kind.holds_settings() {
        return false;
    }
    let mut known: BTreeSet<Ref> = observed.all_known().map(Object::to_ref).collect();
    known.extend(drafts.keys().cloned());
    let mut workloads = known.iter().filter(|it| it.kind.is_workload());
    workloads.any(|workload| {
        let planned = draft_or_live(observed, drafts, workload);
        let Some(planned) = planned.filter(|planned| may_start_pods(planned)) else {
            return false;
        };
        let live = observed.known(workload);
        pod::names_in(planned.pod_template()).contains(target)
            || live.is_some_and(|live| has_outdated_pods_serving(live, planned))
    })
}

fn may_start_pods(workload: &Object) -> bool {
    let has_ended = workload.kind == Kind::Job && JobState::of(workload) != JobState::Running;
    !has_ended && !workload.is_deleting()
}

fn has_outdated_pods_serving(live: &Object, planned: &Object) -> bool {
    let rollout = Rollout::of(live);
    let is_about_to_change = live.at("/spec") != planned.at("/spec");
    rollout.ready > 0 && (is_about_to_change || !rollout.is_up_to_date())
}
