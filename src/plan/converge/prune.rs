//! Which children the spec no longer calls for, and whether they can go yet.

use std::collections::BTreeSet;

use super::{Action, draft_or_live};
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
        .filter(|child| observed.owns(child) && !child.is_deleting() && !child.holds_data())
        .collect()
}

/// A workload whose pods need the ConfigMap or Secret `target`, if there is one.
pub fn user_of(observed: &Observed, actions: &[Action], target: &Ref) -> Option<Ref> {
    let names_it = |workload: &Object| pod::names_in(workload.pod_template()).contains(target);
    find_user(observed, actions, target, |_| true, &names_it)
}

/// A workload of the user's code that we have bound to a service through the Secret `target`. What
/// the user's own template names does not keep a service running.
pub fn client_of(observed: &Observed, actions: &[Action], target: &Ref) -> Option<Ref> {
    let is_bound =
        |workload: &Object| pod::env_sources(workload.pod_template()).any(|it| it == *target);
    find_user(
        observed,
        actions,
        target,
        Object::runs_users_code,
        &is_bound,
    )
}

/// A workload needs `target` if its template names it, if serving pods of an earlier template
/// still may, or if an unfinished run of it does.
fn find_user(
    observed: &Observed,
    actions: &[Action],
    target: &Ref,
    counts: fn(&Object) -> bool,
    names_it: &dyn Fn(&Object) -> bool,
) -> Option<Ref> {
    if !target.kind.holds_settings() {
        return None;
    }
    let mut known: BTreeSet<Ref> = observed.all_known().map(Object::to_ref).collect();
    known.extend(actions.iter().map(|action| action.target.clone()));
    let workloads = known.iter().filter(|it| it.kind.is_workload());
    let planned = workloads.filter_map(|it| draft_or_live(observed, actions, it));
    let planned: Vec<&Object> = planned
        .filter(|it| counts(it) && may_start_pods(it))
        .collect();

    let may_need_it = |workload: &Object| {
        let live = observed.known(&workload.to_ref());
        names_it(workload) || live.is_some_and(|live| has_outdated_pods_serving(live, workload))
    };
    if let Some(workload) = planned.iter().find(|it| may_need_it(it)) {
        return Some(workload.to_ref());
    }
    let cron_jobs = planned.iter().filter(|it| it.kind == Kind::CronJob);
    let mut runs = cron_jobs.flat_map(|cron_job| observed.runs_of(cron_job));
    runs.find(|run| may_start_pods(run) && names_it(run))
        .map(Object::to_ref)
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
