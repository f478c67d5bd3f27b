//! The engine: the only code that makes an [`Action`]. It compares what the features want with what
//! is there, decides whose each object is, and prunes what nobody wants any more.

mod action;
mod drift;
mod effect;
mod metadata;
mod prune;
pub mod revision;
mod shield;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

pub use action::Action;
pub use effect::Effect;
pub use shield::shield_existing_data;

use crate::api::{Notice, NoticeReason, Reason, Record};
use crate::objects::{Kind, Object, Ref, Verb, entries, set};
use crate::plan::model::{Child, Desired, Intent, Observed, Ownership, Problem, Unavailable};
use drift::Expectation;
use step::Step;

pub struct Converged {
    pub actions: Vec<Action>,
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
    pub look_again: Option<Duration>,
    /// The records for the status, which describe the children as they are before `actions`.
    pub records: BTreeMap<String, Record>,
}

/// The actions that carry out the intents, in their order.
pub fn converge(observed: &Observed, intents: impl IntoIterator<Item = Intent>) -> Converged {
    Engine::run(observed, intents).finish()
}

/// [`converge`] for intents that cover the whole spec, so that any other child can be deleted.
pub fn converge_and_prune(
    observed: &Observed,
    intents: impl IntoIterator<Item = Intent>,
) -> Converged {
    let mut engine = Engine::run(observed, intents);
    engine.prune();
    engine.finish()
}

/// What a feature may ask about a child before it builds on it.
impl Observed<'_> {
    /// Whether the child will be as desired once the plan has run, so that others may rely on it.
    pub fn can_apply(&self, desired: &Desired) -> bool {
        if self.failure(&desired.target).is_some() {
            return self.is_in_place(desired);
        }
        !self.ownership(&desired.target).is_blocked()
    }

    /// Whether the child is as desired already, and needs no write.
    pub fn is_in_place(&self, desired: &Desired) -> bool {
        matches!(step::decide(self, desired.clone()), Step::InPlace(_))
    }

    /// Whether our last recorded write asked for something else, apart from the pod template.
    pub fn has_asked_otherwise(&self, desired: &Desired) -> bool {
        self.expectation(desired).was_asked_otherwise()
    }

    /// Whether our last recorded write asked for this very pod template.
    pub fn has_asked_for_pods(&self, desired: &Desired) -> bool {
        self.expectation(desired).were_pods_asked_for()
    }

    /// Whether applying this leaves the pods of a workload of ours alone.
    pub fn has_these_pods(&self, desired: &Desired) -> bool {
        let live = self.ownership(&desired.target).live();
        live.is_some_and(|live| self.expectation(desired).keeps_pods_of(live))
    }

    /// Whether it is certain that applying this gives a workload of ours another pod template.
    pub fn will_change_pods(&self, desired: &Desired) -> bool {
        let live = self.own(&desired.target);
        live.is_some_and(|live| self.expectation(desired).changes_pods_of(live))
    }

    /// Whether a child is still just what a webhook made of our last write to it.
    pub fn is_as_rewritten(&self, desired: &Desired) -> bool {
        let live = self.own(&desired.target);
        live.is_some_and(|live| self.expectation(desired).is_as_rewritten(live))
    }

    fn expectation(&self, desired: &Desired) -> Expectation {
        step::expectation(self, desired.clone())
    }
}

struct Engine<'a> {
    observed: &'a Observed<'a>,
    actions: Vec<Action>,
    /// What the intents have said, apart from their children, and what the engine adds.
    said: Intent,
    /// Children that the spec calls for, whether or not they can be written now.
    kept: BTreeSet<Ref>,
    retiring: BTreeMap<Ref, Retiring>,
    /// The records of the children that were found as they should be.
    in_place: BTreeMap<Ref, Record>,
    is_past_a_checkpoint: bool,
}

struct Retiring {
    used_through: Ref,
    patch: Option<Value>,
}

impl<'a> Engine<'a> {
    fn run(observed: &'a Observed<'a>, intents: impl IntoIterator<Item = Intent>) -> Self {
        let mut engine = Self {
            observed,
            actions: Vec::new(),
            said: Intent::default(),
            kept: BTreeSet::new(),
            retiring: BTreeMap::new(),
            in_place: BTreeMap::new(),
            is_past_a_checkpoint: false,
        };
        for intent in intents {
            engine.kept.extend(intent.kept().cloned());
            for child in intent.children {
                engine.take(child);
            }
            for problem in intent.problems {
                engine.report(problem);
            }
            engine.said.notices.extend(intent.notices);
            engine.said.look_again_in(intent.look_again);
        }
        engine
    }

    fn take(&mut self, child: Child) {
        match child {
            Child::Apply(desired) => self.go(step::decide, desired),
            Child::Run(desired) => self.go(step::replace, desired),
            Child::CreateOnce { desired, reason } => self.create_once(&desired, reason),
            Child::Fill { desired, reason } => self.fill(&desired, reason),
            Child::Hold(target) => self.hold(&target),
            Child::Keep(_) => {}
            Child::Edit {
                target,
                patch,
                reason,
            } => self.edit(&target, &patch, reason),
            Child::Delete { target, reason } => self.delete(&target, reason),
            Child::Destroy(target) => self.destroy(&target),
            Child::Retire {
                target,
                used_through,
                patch,
            } => {
                self.retiring.insert(
                    target,
                    Retiring {
                        used_through,
                        patch,
                    },
                );
            }
            Child::Checkpoint => self.is_past_a_checkpoint = true,
        }
    }

    fn go(&mut self, decide: fn(&Observed, Desired) -> Step, mut desired: Desired) {
        let (target, hint) = (desired.target.clone(), desired.hint.take());
        match decide(self.observed, desired) {
            Step::InPlace(record) => {
                self.in_place.insert(target, record);
            }
            Step::Write(actions) => {
                for action in actions {
                    self.act_with_hint(action, hint.as_deref());
                }
            }
            Step::Blocked(problem) => self.report(problem),
        }
    }

    fn create_once(&mut self, desired: &Desired, reason: &str) {
        match self.observed.ownership(&desired.target) {
            Ownership::Absent => {
                let object = step::owned(
                    self.observed,
                    step::labelled(self.observed, desired.clone()),
                );
                self.act_with_hint(Action::create(object, reason), desired.hint.as_deref());
            }
            Ownership::Blocked(problem) => self.report(problem),
            Ownership::Ours(_) | Ownership::Takeable { .. } => {}
        }
    }

    fn fill(&mut self, desired: &Desired, reason: &str) {
        let Some(live) = self.observed.read(&desired.target) else {
            return self.create_once(desired, reason);
        };
        if !live.owners().is_empty() {
            return self.refuse(&desired.target);
        }
        let before = draft_or_live(self.observed, &self.actions, &desired.target).unwrap_or(live);
        let wanted = step::labelled(self.observed, desired.clone());
        let mut after = before.clone();
        for (key, value) in entries(wanted.at("/metadata/labels")) {
            after.json["metadata"]["labels"][key] = value.clone();
        }
        for (key, value) in entries(wanted.at("/data")) {
            if before.json["data"][key].as_str().is_none_or(str::is_empty) {
                after.json["data"][key] = value.clone();
            }
        }
        if after != *before {
            self.act(Action::update(before, after, reason));
        }
    }

    /// A Job is never applied again, so this is where one that lost its owner gets it back.
    fn hold(&mut self, target: &Ref) {
        match self.observed.ownership(target) {
            Ownership::Blocked(problem) => self.report(problem),
            Ownership::Takeable { live, reason } if live.kind == Kind::Job => {
                if last_action_on(&self.actions, target).is_none() {
                    let owned = step::owned(self.observed, live.clone());
                    self.act(Action::update(live, owned, reason));
                }
            }
            Ownership::Absent | Ownership::Ours(_) | Ownership::Takeable { .. } => {}
        }
    }

    /// An edit goes on top of this plan's earlier changes to the object.
    fn edit(&mut self, target: &Ref, patch: &Value, reason: &'static str) {
        let Some(before) = draft_or_live(self.observed, &self.actions, target) else {
            return;
        };
        if before.kind != Kind::Application && !self.observed.is_of_the_family(before) {
            return self.refuse(target);
        }
        let mut after = before.clone();
        json_patch::merge(&mut after.json, patch);
        // The server stores no empty map, and a plan should show what it will store.
        let metadata = &mut after.json["metadata"];
        for group in ["labels", "annotations"] {
            let values = metadata[group].take();
            set(metadata, group, values);
        }
        // An object that this plan makes can be made with the edit.
        let last = self.actions.iter().rposition(|it| it.target == *target);
        if let Some(create) = last.filter(|it| self.actions[*it].verb == Verb::Create) {
            self.actions[create].after = Some(after);
            return;
        }
        self.act(Action {
            edit: Some(reason),
            ..Action::update(before, after, reason)
        });
    }

    fn delete(&mut self, target: &Ref, reason: &str) {
        let observed = self.observed;
        let Some(live) = observed.known_or_found(target) else {
            return;
        };
        let is_leftover = observed.leftovers().contains(&live);
        if live.holds_data() || !(is_leftover || observed.is_of_the_family(live)) {
            return self.refuse(target);
        }
        self.act(Action::delete(live, reason));
    }

    fn destroy(&mut self, target: &Ref) {
        let Some(live) = self.observed.known(target) else {
            return;
        };
        let is_asked_for = self.observed.application().is_some_and(Object::is_deleting);
        if !is_asked_for || !self.observed.is_ours(live) {
            return self.refuse(target);
        }
        self.act(Action::delete(live, "deletionPolicy is Delete"));
    }

    /// No feature is trusted to have checked whose an object is.
    fn refuse(&mut self, target: &Ref) {
        let message = format!("{target} is not ours to change, so it is left as it is");
        self.report(Problem::sync(Reason::Conflict, message));
    }

    fn prune(&mut self) {
        for child in prune::unwanted(self.observed, &self.kept) {
            let target = child.to_ref();
            let is_deleted_already =
                last_action_on(&self.actions, &target).is_some_and(|it| it.after.is_none());
            if !is_deleted_already && !self.is_needed(&target) {
                self.act(Action::delete(child, "it left the spec"));
            }
        }
        let retiring = self.retiring.iter();
        let patches = retiring.filter_map(|(target, it)| Some((target.clone(), it.patch.clone()?)));
        for (target, patch) in patches.collect::<Vec<_>>() {
            if !self.is_needed(&target) {
                self.edit(&target, &patch, "it left the spec, and its data stays");
            }
        }
    }

    /// Whether a child that has left the spec has to stay for now.
    fn is_needed(&mut self, target: &Ref) -> bool {
        let retiring = self.retiring.get(target);
        let user = match retiring {
            Some(it) => prune::client_of(self.observed, &self.actions, &it.used_through),
            None => prune::user_of(self.observed, &self.actions, target),
        };
        let Some(user) = user else {
            return false;
        };
        if retiring.is_some() && matches!(target.kind, Kind::StatefulSet | Kind::Cluster) {
            let message = format!(
                "{target} has left the spec, and runs on for as long as the pods of {user} need it"
            );
            self.said
                .notices
                .push(Notice::new(NoticeReason::StillInUse, message));
        }
        // No list shows the end of a run that was made by hand.
        if user.kind == Kind::Job {
            self.said.look_again_in(Some(Duration::from_secs(10)));
        }
        true
    }

    fn act(&mut self, action: Action) {
        self.act_with_hint(action, None);
    }

    /// Adds an action, unless that write has just failed.
    fn act_with_hint(&mut self, mut action: Action, hint: Option<&str>) {
        if let Some(failure) = self.observed.inputs.failed.get(&action.id()) {
            let Action { verb, target, .. } = action;
            let mut message = format!("cannot {verb} {target}: {}", failure.message);
            if let Some(hint) = hint.filter(|_| failure.refused) {
                message = format!("{message}; {hint}");
            }
            return self
                .report(Problem::sync(Reason::ApplyFailed, message).stalling(failure.is_invalid));
        }
        action.needs_status |= self.is_past_a_checkpoint && action.verb != Verb::Create;
        shield::add_to(&mut action);

        self.actions.push(action);
    }

    fn report(&mut self, problem: Problem) {
        if !self.said.problems.contains(&problem) {
            self.said.problems.push(problem);
        }
    }

    fn finish(self) -> Converged {
        let mut records = self.observed.status.children.clone();
        records.retain(|child, _| Ref::parse(child).is_some_and(|it| self.keeps_record(&it)));
        for child in self.kept.iter().filter(|it| it.kind.is_listed_when_used()) {
            let record = records.entry(child.to_string());
            record.or_insert_with(Record::placeholder);
        }
        for (child, record) in self.in_place {
            records.insert(child.to_string(), record);
        }
        Converged {
            actions: self.actions,
            problems: self.said.problems,
            notices: self.said.notices,
            look_again: self.said.look_again,
            records,
        }
    }

    /// A record stays for as long as its child is ours, or is wanted back.
    fn keeps_record(&self, child: &Ref) -> bool {
        if let Some(live) = self.observed.known(child) {
            return self.observed.is_ours(live);
        }
        // One that we wrote and may not read any more is still to be pruned, once we may.
        let unavailable = self.observed.unavailable(child.kind);
        let is_hidden = matches!(unavailable, Some(Unavailable::Forbidden(_)));
        self.kept.contains(child) || is_hidden && self.observed.record(child).is_some()
    }
}

fn last_action_on<'a>(actions: &'a [Action], target: &Ref) -> Option<&'a Action> {
    actions.iter().rfind(|action| action.target == *target)
}

/// The object as the actions so far leave it.
fn draft_or_live<'a>(
    observed: &Observed<'a>,
    actions: &'a [Action],
    target: &Ref,
) -> Option<&'a Object> {
    match last_action_on(actions, target) {
        Some(action) => action.after.as_ref(),
        None => observed.known(target),
    }
}
