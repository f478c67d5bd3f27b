//! The executor's stand-in for a dry run: the same planner, with each write sent to the server's
//! own dry run.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::change::Change;
use super::report::{Entry, Set};
use super::tidy::tidy;
use super::{data, forecast, unfetched_content};
use crate::api::Reason;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::manifest::Settings;
use crate::objects::{AppId, Kind, Object, Ref, Verb, names, remove, set};
use crate::plan::{
    Action, Failure, Fetch, FetchReason, Fetched, Flags, Inputs, Plan, Problem, View, WriteId,
    old_crd,
};
use crate::reconciler::executor::{has_old_crd, lost_race, send};
use crate::reconciler::guard::plan;
use crate::reconciler::{inputs, reader};

/// An Application to plan.
pub struct Subject {
    pub id: AppId,
    pub proposal: Proposal,
}

/// What is to become of the Application itself.
pub enum Proposal {
    Keep,
    /// It gets the spec of this file.
    Apply(Object),
    Delete,
}

/// What a plan knows of the external secret that the pods have.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SecretContent {
    /// The plan uses what is stored, or no pod can have any content yet.
    Known,
    /// The plan uses a stand-in, so its hash differs from the pods' whatever a fetch would bring.
    Guessed,
}

/// What the server's dry run made of a plan's actions.
#[derive(Default)]
struct Checked {
    /// For each action, its object as the server would store it. None for a delete.
    objects: Vec<Option<Object>>,
    /// For each write that the server did not check, why it did not.
    unchecked: Vec<&'static str>,
}

/// A write that the server would not take.
struct Refusal {
    write: WriteId,
    error: Error,
}

impl Refusal {
    fn add_to(self, inputs: &mut Inputs) {
        let failure = Failure {
            message: self.error.to_string(),
            refused: true,
            is_invalid: self.error.is_invalid(),
        };
        inputs.failed.insert(self.write, failure);
    }
}

/// What follows a plan once the Jobs and the rollouts that it awaits have succeeded.
#[derive(Default)]
struct Later {
    actions: Vec<Action>,
    checked: Checked,
    problems: Vec<Problem>,
    missing_claims: Vec<String>,
}

pub struct Preview<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) flags: Flags,
    pub(super) settings: Settings,
    /// What the plans so far create, by namespace, since a second Application may want the same
    /// name.
    created: RefCell<HashMap<(String, Ref), Object>>,
}

impl<'a> Preview<'a> {
    pub fn new(cluster: &'a Cluster, flags: Flags, settings: Settings) -> Self {
        Self {
            cluster,
            flags,
            settings,
            created: RefCell::default(),
        }
    }

    /// The plan for one Application. An error on the way becomes one of its problems.
    pub async fn entry(&self, subject: Subject) -> Entry {
        let mut entry = Entry::new(subject.id, Set::Common);
        if let Err(error) = self.fill(&mut entry, subject.proposal).await {
            entry.problems.push(Problem::sync(
                Reason::ApplyFailed,
                format!("it could not be planned: {error}"),
            ));
        }
        entry
    }

    async fn fill(&self, entry: &mut Entry, proposal: Proposal) -> Result<()> {
        let mut view = reader::cached_view(self.cluster, &entry.id).await?;
        entry.set = set_of(view.application.as_ref(), &proposal);
        let is_pruned = matches!(proposal, Proposal::Delete);
        if has_old_crd(&view) {
            entry.notes.push(format!(
                "this plan holds only with the new CRD: {}",
                old_crd().message
            ));
        }
        if is_pruned {
            view.application = view.application.take().and_then(once_deleted);
        }
        if let Proposal::Apply(file) = proposal {
            match self.apply_file(&view, file, entry).await {
                Ok(application) => view.application = Some(application),
                Err(error) if error.is_refusal() => {
                    entry
                        .problems
                        .push(Problem::sync(Reason::InvalidSpec, error.to_string()));
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
        let mut inputs = inputs(self.flags.clone(), None);
        self.assume_settings(&mut view, &inputs, entry).await?;
        let content = self.assume_fetch(&mut view, &mut inputs, entry).await?;
        let (plan, checked) = self.plan_until_accepted(&mut view, &mut inputs).await?;

        entry.changes = changes(&view, &plan.actions, &checked, content);
        if is_pruned {
            // Its deletion says all that the removal of its finalizer would.
            entry
                .changes
                .retain(|it| it.target.kind != Kind::Application);
            entry.changes.insert(0, Change::pruning(&entry.id));
        }
        entry.unchecked.extend(checked.unchecked);
        entry
            .notes
            .extend(data::note_on_a_retained_cluster(&view, &plan.actions));
        if is_pruned {
            entry
                .notes
                .extend(data::note_on_kept_claims(&view, &plan.actions));
            entry
                .notes
                .extend(data::note_on_kept_keys(&view, &plan.actions));
        }
        let notices = plan.status.iter().flat_map(|status| &status.notices);
        entry
            .notes
            .extend(notices.map(|notice| notice.message.clone()));
        let mut problems = plan.problems.clone();

        let mut later = Later::default();
        if let Some(awaited) = plan.awaits {
            entry.awaited = awaited;
            later = self
                .forecast_until_accepted(&view, &mut inputs, &plan)
                .await?;
            entry.later = changes(&view, &later.actions, &later.checked, content);
            for warning in later.missing_claims {
                entry.warn(&names::restore_check(&view.id.name), warning);
            }
            // What the server will refuse later is better known before the Job runs.
            for problem in later.problems {
                if problem.reason.is_failure() && !problems.contains(&problem) {
                    problems.push(problem);
                }
            }
        }
        if entry.set != Set::Deleted {
            let actions = Vec::from_iter(plan.actions.iter().chain(&later.actions));
            self.warn_of_missing_references(&view, &actions, entry)
                .await;
        }
        // The plan's own problems come before those of the fetch.
        entry.problems.splice(..0, problems);
        Ok(())
    }

    /// The Application as the server would store it with the file's spec.
    pub(super) async fn apply_file(
        &self,
        view: &View,
        file: Object,
        entry: &mut Entry,
    ) -> Result<Object> {
        let stored = view.application.as_ref();
        let verb = match stored {
            Some(_) => Verb::Update,
            None => Verb::Create,
        };
        let mut application = stored.unwrap_or(&file).clone();
        application.json["spec"] = file.at("/spec").clone();
        // The planner reads a template's nulls from there, and this file replaces the last one.
        if application.annotation(names::LAST_APPLIED).is_some() {
            let annotations = &mut application.json["metadata"]["annotations"];
            set(
                annotations,
                names::LAST_APPLIED,
                json!(file.annotation(names::LAST_APPLIED)),
            );
        }

        match self.cluster.client.store(&application, verb, true).await {
            Ok(checked) => application = checked,
            Err(error) => {
                let Some(cause) = why_unchecked(&error, verb) else {
                    return Err(error);
                };
                entry.unchecked.push(cause);
                // The server would have counted a new spec as a new generation.
                let is_new_spec = stored.is_none_or(|old| old.at("/spec") != file.at("/spec"));
                let generation = application.generation() + i64::from(is_new_spec);
                application.json["metadata"]["generation"] = generation.into();
            }
        }
        if stored.is_none() {
            // Owner references need a UID, and it tells this Application's children from others'.
            let uid = format!("unstored-{}", application.name());
            application.json["metadata"]["uid"] = uid.into();
        }
        Ok(application)
    }

    /// Puts the files' Secrets and ConfigMaps that the plan reads into the view, as if applied.
    pub(super) async fn assume_settings(
        &self,
        view: &mut View,
        inputs: &Inputs,
        entry: &mut Entry,
    ) -> Result<()> {
        let mut considered = BTreeSet::new();
        loop {
            let plan = reader::plan_without_guesses(self.cluster, view, inputs).await?;
            let mut is_changed = false;
            for target in plan.reads {
                if considered.insert(target.clone())
                    && let Some(applied) =
                        self.settings
                            .applied(&view.id.namespace, &target, view.get(&target))
                {
                    view.put(target, Some(applied.object));
                    entry.notes.extend(applied.notes);
                    is_changed = true;
                }
            }
            if !is_changed {
                return Ok(());
            }
        }
    }

    /// Answers a due fetch with the content that is stored, or else with a stand-in.
    pub(super) async fn assume_fetch(
        &self,
        view: &mut View,
        inputs: &mut Inputs,
        entry: &mut Entry,
    ) -> Result<SecretContent> {
        let plan = reader::plan_without_guesses(self.cluster, view, inputs).await?;
        let Fetch::Due(request, why) = plan.fetch else {
            return Ok(SecretContent::Known);
        };
        entry.notes.push(format!(
            "a fetch is due, because {why}. This plan assumes that it works; \
             if it brings new content, pods restart."
        ));
        // The last fetch's failure still stands, and the plan that assumes success will lack it.
        for problem in plan.problems {
            if matches!(problem.reason, Reason::FetchFailed | Reason::NotAllowed) {
                entry.problems.push(problem);
            }
        }

        let app = &view.id.name;
        let stored = match view.get(&names::external_secret(app)) {
            Some(secret) if why != FetchReason::Altered => Some(secret.data()),
            _ => None,
        };
        // Pods get no content before the internal Secret exists, since its key makes their hash.
        let pods_may_have_content = view.get(&names::internal(app)).is_some();
        let content = if stored.is_none() && pods_may_have_content {
            SecretContent::Guessed
        } else {
            SecretContent::Known
        };
        inputs.fetched = Some(Fetched {
            request: *request,
            at: inputs.now,
            result: Ok(stored.unwrap_or_else(|| unfetched_content(""))),
        });
        Ok(content)
    }

    /// Plans again after each write that the server refuses, because in a run too a refusal
    /// changes the rest of the plan.
    async fn plan_until_accepted(
        &self,
        view: &mut View,
        inputs: &mut Inputs,
    ) -> Result<(Plan, Checked)> {
        loop {
            let plan = self.plan_whole_run(view, inputs).await?;
            match self.check_all(&view.id.namespace, &[], &plan.actions).await {
                Ok(checked) => return Ok((plan, checked)),
                Err(refusal) => refusal.add_to(inputs),
            }
        }
    }

    /// The same for all that follows the plan `now`.
    async fn forecast_until_accepted(
        &self,
        view: &View,
        inputs: &mut Inputs,
        now: &Plan,
    ) -> Result<Later> {
        loop {
            let mut later = self.forecast(view.clone(), inputs.clone(), now).await?;
            match self
                .check_all(&view.id.namespace, &now.actions, &later.actions)
                .await
            {
                Ok(checked) => later.checked = checked,
                Err(refusal) => {
                    refusal.add_to(inputs);
                    continue;
                }
            }
            return Ok(later);
        }
    }

    async fn forecast(&self, mut view: View, mut inputs: Inputs, now: &Plan) -> Result<Later> {
        let mut later = Later::default();
        let mut previous: Option<Plan> = None;
        for _ in 0..forecast::MOST_STEPS {
            let last = previous.as_ref().unwrap_or(now);
            forecast::advance(&mut view, &mut inputs, last);
            let next = self.plan_in_a_forecast(&mut view, &inputs).await?;
            later.actions.extend(next.actions.iter().cloned());
            match forecast::missing_claim(&next) {
                Some((_, problem)) => later
                    .missing_claims
                    .push(format!("the restore would fail: {}", problem.message)),
                None => later.problems.extend(next.problems.iter().cloned()),
            }
            if forecast::is_over(last, &next) {
                break;
            }
            previous = Some(next);
        }
        Ok(later)
    }

    /// The searches that only a forecast makes find nothing, and cost no request.
    pub(super) async fn plan_in_a_forecast(
        &self,
        view: &mut View,
        inputs: &Inputs,
    ) -> Result<Plan> {
        for search in plan(view, inputs).searches {
            view.found.entry(search).or_default();
        }
        reader::plan_without_guesses(self.cluster, view, inputs).await
    }

    /// What a whole run would do, which can be more than its first plan.
    async fn plan_whole_run(&self, view: &mut View, inputs: &Inputs) -> Result<Plan> {
        let mut whole = reader::plan_without_guesses(self.cluster, view, inputs).await?;
        while let Some(taken) = self.created_by_another(&view.id, &whole.actions) {
            view.put(taken.to_ref(), Some(taken));
            whole = reader::plan_without_guesses(self.cluster, view, inputs).await?;
        }
        self.reserve_names(&view.id, &whole.actions);

        // A deletion goes in steps: the data, the finalizer, and then the children that are left.
        if view.application.as_ref().is_some_and(Object::is_deleting) {
            let mut afterwards = view.clone();
            let mut step = whole.actions.clone();
            while !step.is_empty() {
                for action in step {
                    let is_gone = removes_last_finalizer(&action);
                    afterwards.put(action.target, action.after.filter(|_| !is_gone));
                }
                step = plan(&afterwards, inputs).actions;
                whole.actions.extend(step.clone());
            }
        }
        Ok(whole)
    }

    /// What another Application's plan creates under a name that these actions want too.
    fn created_by_another(&self, id: &AppId, actions: &[Action]) -> Option<Object> {
        let created = self.created.borrow();
        creations(actions)
            .filter_map(|object| created.get(&(id.namespace.clone(), object.to_ref())))
            .find(|earlier| earlier.family() != Some(&id.name))
            .cloned()
    }

    fn reserve_names(&self, id: &AppId, actions: &[Action]) {
        let mut created = self.created.borrow_mut();
        for object in creations(actions) {
            let mut object = object.clone();
            remove(&mut object.json, "/data");
            remove(&mut object.json, "/spec");
            created.insert((id.namespace.clone(), object.to_ref()), object);
        }
    }

    /// Sends the actions to the server's dry run, and stops at the first that it refuses.
    async fn check_all(
        &self,
        namespace: &str,
        earlier: &[Action],
        actions: &[Action],
    ) -> Result<Checked, Refusal> {
        let mut checked = Checked::default();
        for (index, action) in actions.iter().enumerate() {
            let mut after = action.after.clone();
            if can_be_checked(action, earlier) && can_be_checked(action, &actions[..index]) {
                let version = action.before.as_ref().map_or("", Object::version);
                let client = &self.cluster.client;
                match send(client, namespace, action, version, true).await {
                    Ok(stored) if action.verb == Verb::Update => after = stored,
                    Ok(_) => {}
                    Err(error) => {
                        let Some(cause) = why_unchecked(&error, action.verb) else {
                            return Err(Refusal {
                                write: action.id(),
                                error,
                            });
                        };
                        checked.unchecked.push(cause);
                    }
                }
            }
            checked.objects.push(after);
        }
        Ok(checked)
    }
}

/// The actions, as they are shown.
fn changes(
    view: &View,
    actions: &[Action],
    checked: &Checked,
    content: SecretContent,
) -> Vec<Change> {
    let mut changes = Vec::new();
    for (action, after) in actions.iter().zip(&checked.objects) {
        let after = after.as_ref();
        // A roll that only our guess causes may never happen. The note on the fetch covers it.
        let is_guessed = content == SecretContent::Guessed && only_rolls_the_app(action, after);
        if !is_guessed {
            changes.push(Change::new(view, action, after));
        }
    }
    changes
}

/// What a delete leaves of an Application. Only our own finalizer matters to the plan.
fn once_deleted(mut application: Object) -> Option<Object> {
    if !application.finalizers().contains(&names::FINALIZER) {
        return None;
    }
    if !application.is_deleting() {
        let metadata = &mut application.json["metadata"];
        metadata["finalizers"] = json!([names::FINALIZER]);
        // So long ago that the plan waits for nothing.
        metadata["deletionTimestamp"] = Timestamp::UNIX_EPOCH.to_string().into();
    }
    Some(application)
}

fn set_of(stored: Option<&Object>, proposal: &Proposal) -> Set {
    match (stored, proposal) {
        (_, Proposal::Delete) | (None, Proposal::Keep) => Set::Deleted,
        (None, Proposal::Apply(_)) => Set::Added,
        (Some(stored), _) if stored.is_deleting() => Set::Deleted,
        (Some(stored), _) if !stored.was_ever_observed() => Set::Added,
        (Some(_), _) => Set::Common,
    }
}

/// The new objects, whose names another Application might want too.
fn creations(actions: &[Action]) -> impl Iterator<Item = &Object> {
    actions
        .iter()
        .filter(|action| action.verb == Verb::Create)
        .filter_map(|action| action.after.as_ref())
}

fn removes_last_finalizer(action: &Action) -> bool {
    let after = action.after.as_ref();
    after.is_some_and(|object| object.is_deleting() && object.finalizers().is_empty())
}

/// The server has not seen an earlier action on the same object, nor an Application that is only a
/// file.
fn can_be_checked(action: &Action, earlier: &[Action]) -> bool {
    let follows_another = earlier.iter().any(|other| other.target == action.target);
    !follows_another && action.target.kind != Kind::Application
}

/// Why the server could not judge a write. None if the error is its judgement.
fn why_unchecked(error: &Error, verb: Verb) -> Option<&'static str> {
    match error {
        Error::Forbidden(_) => Some("these credentials may not make them"),
        _ if lost_race(error, verb) => Some("the objects changed while the plan was made"),
        _ if error.is_missing() => Some("the namespace does not exist yet"),
        Error::Server { message, .. } if message.contains("does not support dry run") => {
            Some("a webhook does not support dry runs")
        }
        _ => None,
    }
}

/// Whether an update changes nothing but the hash that rolls the app's pods.
fn only_rolls_the_app(action: &Action, after: Option<&Object>) -> bool {
    // The database does not read the external secret, so a change to its hash is always real.
    if action.target.kind == Kind::StatefulSet {
        return false;
    }
    let before = action.before.as_ref().and_then(without_content_hash);
    let after = after.and_then(without_content_hash);
    before.is_some() && before == after
}

/// None for an object that has no pod template with such a hash.
fn without_content_hash(object: &Object) -> Option<Value> {
    let pods = object.kind.row().pods?;
    let mut tidied = tidy(object);
    let template = tidied.pointer_mut(pods.template)?;
    let annotations = template.pointer_mut("/metadata/annotations")?;
    annotations.as_object_mut()?.remove(names::CONTENT)?;
    Some(tidied)
}
