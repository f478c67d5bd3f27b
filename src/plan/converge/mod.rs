//! The engine: the only code that makes an [`Action`]. It compares what the features want with what
//! is there, decides whose each object is, and prunes what nobody wants any more.

mod action;
mod drift;
mod metadata;
mod prune;
pub mod revision;
mod shield;
mod step;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

pub use action::Action;
pub use shield::shield_existing_data;

use crate::api::{Reason, Record};
use crate::objects::{Object, Ref, set};
use crate::plan::model::{Child, Desired, Intent, Observed, Ownership, Problem, Unavailable};
use step::Step;

pub struct Converged {
    pub actions: Vec<Action>,
    pub problems: Vec<Problem>,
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
    for child in prune::unwanted(observed, &engine.kept) {
        if !prune::is_in_use(observed, &engine.drafts, &child.to_ref()) {
            engine.act(Action::delete(child, "it left the spec"));
        }
    }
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
        matches!(step::decide(self, desired), Step::InPlace(_))
    }

    /// Whether our last recorded write asked for something else, apart from the pod template.
    pub fn has_asked_otherwise(&self, desired: &Desired) -> bool {
        step::expectation(self, desired).was_asked_otherwise()
    }

    /// Whether our last recorded write asked for this very pod template.
    pub fn has_asked_for_pods(&self, desired: &Desired) -> bool {
        step::expectation(self, desired).were_pods_asked_for()
    }

    /// Whether it is certain that applying this gives a workload of ours another pod template.
    pub fn will_change_pods(&self, desired: &Desired) -> bool {
        let live = self.own(&desired.target);
        live.is_some_and(|live| step::expectation(self, desired).changes_pods_of(live))
    }

    /// Whether a child is still just what a webhook made of our last write to it.
    pub fn is_as_rewritten(&self, desired: &Desired) -> bool {
        let live = self.own(&desired.target);
        live.is_some_and(|live| step::expectation(self, desired).is_as_rewritten(live))
    }
}

/// Objects as the actions so far leave them. None is deleted.
type Drafts = BTreeMap<Ref, Option<Object>>;

struct Engine<'a> {
    observed: &'a Observed<'a>,
    actions: Vec<Action>,
    problems: Vec<Problem>,
    /// Children that the spec calls for, whether or not they can be written now.
    kept: BTreeSet<Ref>,
    drafts: Drafts,
    /// The records of the children that were found as they should be.
    in_place: BTreeMap<Ref, Record>,
}

impl<'a> Engine<'a> {
    fn run(observed: &'a Observed<'a>, intents: impl IntoIterator<Item = Intent>) -> Self {
        let mut engine = Self {
            observed,
            actions: Vec::new(),
            problems: Vec::new(),
            kept: BTreeSet::new(),
            drafts: Drafts::new(),
            in_place: BTreeMap::new(),
        };
        for intent in intents {
            engine.kept.extend(intent.kept().cloned());
            for child in intent.children {
                engine.take(child);
            }
            for problem in intent.problems {
                engine.report(problem);
            }
        }
        engine
    }

    fn take(&mut self, child: Child) {
        match child {
            Child::Apply(desired) => self.apply(desired),
            Child::CreateOnce { desired, reason } => match self.observed.ownership(&desired.target)
            {
                Ownership::Absent => {
                    let object =
                        step::owned(self.observed, step::labelled(self.observed, &desired));
                    self.act_with_hint(Action::create(object, reason), desired.hint.as_deref());
                }
                Ownership::Blocked(problem) => self.report(problem),
                Ownership::Ours(_) | Ownership::Takeable { .. } => {}
            },
            Child::Hold(target) => {
                if let Ownership::Blocked(problem) = self.observed.ownership(&target) {
                    self.report(problem);
                }
            }
            Child::Keep(_) => {}
            Child::Edit {
                target,
                patch,
                reason,
            } => self.edit(&target, &patch, reason),
            Child::Delete { target, reason } => {
                if let Some(live) = self.observed.known(&target) {
                    self.act(Action::delete(live, reason));
                }
            }
        }
    }

    fn apply(&mut self, desired: Desired) {
        match step::decide(self.observed, &desired) {
            Step::InPlace(record) => {
                self.in_place.insert(desired.target, record);
            }
            Step::Write(actions) => {
                for action in actions {
                    self.act_with_hint(action, desired.hint.as_deref());
                }
            }
            Step::Blocked(problem) => self.report(problem),
        }
    }

    /// An edit goes on top of this plan's earlier changes to the object.
    fn edit(&mut self, target: &Ref, patch: &Value, reason: &str) {
        let Some(before) = draft_or_live(self.observed, &self.drafts, target) else {
            return;
        };
        let mut after = before.clone();
        json_patch::merge(&mut after.json, patch);
        // The server stores no empty map, and a plan should show what it will store.
        let metadata = &mut after.json["metadata"];
        for group in ["labels", "annotations"] {
            let values = metadata[group].take();
            set(metadata, group, values);
        }
        self.act(Action::update(before, after, reason));
    }

    fn act(&mut self, action: Action) {
        self.act_with_hint(action, None);
    }

    /// Adds an action, unless a write to its object has just failed.
    fn act_with_hint(&mut self, mut action: Action, hint: Option<&str>) {
        if let Some(failure) = self.observed.failure(&action.target) {
            let Action { verb, target, .. } = action;
            let mut message = format!("cannot {verb} {target}: {}", failure.message);
            if let Some(hint) = hint.filter(|_| failure.refused) {
                message = format!("{message}; {hint}");
            }
            return self.report(Problem::sync(Reason::ApplyFailed, message));
        }
        shield::add_to(&mut action);
        self.drafts
            .insert(action.target.clone(), action.after.clone());
        self.actions.push(action);
    }

    fn report(&mut self, problem: Problem) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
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
            problems: self.problems,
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

fn draft_or_live<'a>(
    observed: &Observed<'a>,
    drafts: &'a Drafts,
    target: &Ref,
) -> Option<&'a Object> {
    match drafts.get(target) {
        Some(draft) => draft.as_ref(),
        None => observed.known(target),
    }
}
