//! Carries out the plan for one Application. After a conflict it reads again and plans again, and
//! never sends the same write twice.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::fights::Fights;
use super::guard;
use super::reader::{Attempt, plan_with_fresh_reads};
use crate::api::{ApplicationStatus, Reason, Record};
use crate::cluster::{Client, Cluster};
use crate::error::{Error, Result};
use crate::objects::{FieldPath, Object, Verb};
use crate::plan::{Action, Effect, Failure, Inputs, Plan, Problem, Search, View};
use crate::telemetry::{METRICS, WriteOutcome};
use crate::text::printable;

/// How often one sync plans again before it gives way to its back-off.
const RETRIES: u32 = 6;

pub struct Executor<'a> {
    cluster: &'a Cluster,
    fights: &'a mut Fights,
    pub view: View,
    pub inputs: Inputs,
    /// What was written, in words.
    pub done: Vec<String>,
    /// Why the status could not be stored.
    pub status_error: Option<Error>,
    /// What the status says of a sync that ended early.
    pub interruption: Vec<Problem>,
}

impl<'a> Executor<'a> {
    pub fn new(cluster: &'a Cluster, fights: &'a mut Fights, view: View, inputs: Inputs) -> Self {
        Self {
            cluster,
            fights,
            view,
            inputs,
            done: Vec::new(),
            status_error: None,
            interruption: Vec::new(),
        }
    }

    /// Writes until nothing is left that can be done, then stores the status. Returns the last
    /// plan. A write that fails is left out of the next plan, with only what depends on it.
    pub async fn run(&mut self) -> Result<Plan> {
        let result = self.write_until_done().await;
        if let Err(error) = &result {
            self.report_interruption(error).await;
        }
        result
    }

    /// Otherwise the status would go on saying what was so before the read that failed.
    async fn report_interruption(&mut self, error: &Error) {
        use Error::*;
        if matches!(
            error,
            NotLeader | NotSelected | NamespaceTerminating | Unauthorized | NoCrd
        ) {
            return;
        }
        let message = format!(
            "a read failed, so the spec is not carried out and this status may lag: {error}"
        );
        let problem = Problem::sync(Reason::ReadFailed, message);
        let plan = guard::only_the_problem(&self.view, &self.inputs, problem);
        // What kept us from reading may well keep us from this too, and is reported already.
        let _ = self.write_status(&plan).await;
        self.interruption = plan.problems;
    }

    async fn write_until_done(&mut self) -> Result<Plan> {
        // Applying a CRD gives no object a new version, so the cache does not show it.
        if has_old_crd(&self.view) {
            self.read_application().await?;
            self.view.has_old_crd = has_old_crd(&self.view);
        }
        let mut retries = 0;
        let mut attempt = if self.inputs.failed.is_empty() {
            Attempt::First
        } else {
            Attempt::Later
        };
        loop {
            let failures_before = self.inputs.failed.len();
            let plan =
                plan_with_fresh_reads(self.cluster, &mut self.view, &self.inputs, attempt).await?;
            attempt = Attempt::Later;
            if plan.actions.is_empty() {
                match self.write_status(&plan).await {
                    Err(error) if lost_race(&error, Verb::Update) && retries <= RETRIES => {
                        METRICS.conflicts.inc();
                        self.read_application().await?;
                    }
                    Err(Error::NotLeader) => return Err(Error::NotLeader),
                    outcome => {
                        self.status_error = outcome.err();
                        return Ok(plan);
                    }
                }
            } else if retries < RETRIES {
                self.execute(&plan, retries).await?;
                // Pods come and go with what was just written.
                self.view
                    .found
                    .retain(|search, _| *search == Search::StatefulSets);
            } else {
                let error = Error::Message("something else keeps changing it".into());
                self.record_failure(&plan.actions[0], &error);
            }
            // A new failure is progress, since the next plan leaves that object out.
            if self.inputs.failed.len() == failures_before {
                retries += 1;
            } else {
                retries = 0;
            }
        }
    }

    /// Stops at the first action that does not succeed: the later ones were planned on top of it.
    async fn execute(&mut self, plan: &Plan, retries: u32) -> Result<()> {
        for action in &plan.actions {
            self.note_first_use(action).await;
            let managed_fields = self.managed_fields_in_a_fight(action).await;
            let outcome = match self.remember_before(plan, action).await {
                Ok(()) => self.write(action).await,
                Err(error) => Err(error),
            };
            match outcome {
                Ok(()) => {
                    self.record_success(action);
                    self.record_repair(action, &managed_fields);
                }
                Err(error @ (Error::NotLeader | Error::NamespaceTerminating)) => return Err(error),
                Err(error) if lost_race(&error, action.verb) => {
                    self.record_conflict(action);
                    sleep(random_pause(retries)).await;
                    break;
                }
                Err(error) => {
                    METRICS.count_write(action, WriteOutcome::Error);
                    self.record_failure(action, &error);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Who changed the child, if this repair may be one of a fight. Our write erases the trace.
    async fn managed_fields_in_a_fight(&self, action: &Action) -> Vec<ManagedFieldsEntry> {
        if !action.undoes_drift || !self.fights.suspects(&action.target, Instant::now()) {
            return Vec::new();
        }
        let client = &self.cluster.client;
        let reply = client.managed_fields(&self.view.id.namespace, &action.target);
        reply.await.unwrap_or_default()
    }

    /// The field is found by what the server stored, which unlike what we sent has its defaults.
    fn record_repair(&mut self, action: &Action, managed_fields: &[ManagedFieldsEntry]) {
        if action.undoes_drift
            && let (Some(before), Some(after)) = (&action.before, self.view.get(&action.target))
            && let Some(field) = FieldPath::first_difference(before, after)
        {
            let manager = field.manager(managed_fields).map(printable);
            let now = Instant::now();
            self.fights.record(&action.target, field, manager, now);
            self.inputs.contested = self.fights.contested(now);
        }
    }

    async fn write(&mut self, action: &Action) -> Result<()> {
        let client = &self.cluster.client;
        let namespace = &self.view.id.namespace;
        let target = &action.target;
        // The version that was planned on, or that this plan's own earlier write made of it.
        let written = self
            .view
            .get(target)
            .filter(|_| !target.kind.is_never_listed());
        let version = written
            .or(action.before.as_ref())
            .map_or("", Object::version);
        let dry_run = false;

        let asked = Instant::now();
        let reply = send(client, namespace, action, version, dry_run).await?;
        let stored = reply.filter(|object| !dropped_last_finalizer(action, object));

        self.cluster
            .learn(namespace, target, stored.as_ref(), asked);
        if let Some(record) = stored.as_ref().and_then(|stored| action.record(stored)) {
            self.inputs.written.insert(target.clone(), record);
        }
        self.view.put(target.clone(), stored);
        Ok(())
    }

    fn record_success(&mut self, action: &Action) {
        METRICS.count_write(action, WriteOutcome::Ok);
        let stored = self.view.get(&action.target);
        let happens = |effect: &Effect| {
            action
                .before
                .as_ref()
                .zip(stored)
                .is_none_or(|(before, stored)| effect.happens(before, stored))
        };
        let effect = action.effect.filter(happens).map(tracing::field::display);
        tracing::info!(application = %self.view.id, effect, "{action}");
        let in_words = format!("{}d {}", action.verb, action.target);
        self.done.push(in_words);
    }

    fn record_conflict(&self, action: &Action) {
        METRICS.count_write(action, WriteOutcome::Conflict);
        METRICS.conflicts.inc();
        tracing::debug!(
            application = %self.view.id,
            "{} changed since it was read; planning again",
            action.target
        );
    }

    fn record_failure(&mut self, action: &Action, error: &Error) {
        tracing::debug!(application = %self.view.id, "cannot {action}: {error}");
        let failure = Failure {
            message: error.to_string(),
            refused: error.is_refusal(),
            is_invalid: error.is_invalid(),
        };
        self.inputs.failed.insert(action.id(), failure);
    }

    async fn write_status(&mut self, plan: &Plan) -> Result<()> {
        let (Some(application), Some(status)) = (&self.view.application, &plan.status) else {
            return Ok(());
        };
        // Compared as JSON, where times have the precision that they are stored with.
        let status = json!(status);
        if status == json!(ApplicationStatus::of(application)) {
            return Ok(());
        }
        self.store_status(application.clone(), status).await
    }

    /// Before a child of a kind that is listed only when used is created, the status has to name
    /// it. Otherwise a crash, and an edit that drops the child, would leave it where nobody looks.
    async fn note_first_use(&mut self, action: &Action) {
        let Some(application) = &self.view.application else {
            return;
        };
        if action.verb != Verb::Create || !action.target.kind.is_listed_when_used() {
            return;
        }
        let mut status = application.at("/status").clone();
        let record = &mut status["children"][action.target.to_string()];
        if !record.is_null() {
            return;
        }
        *record = json!(Record::placeholder());
        // The child matters more than the note, which the status at the end of the sync repeats.
        if let Err(error) = self.store_status(application.clone(), status).await {
            tracing::debug!(application = %self.view.id, "cannot note {}: {error}", action.target);
        }
    }

    /// Stores what the plan remembers, if the action may erase the only other trace of it.
    async fn remember_before(&mut self, plan: &Plan, action: &Action) -> Result<()> {
        let (true, Some(application), Some(planned)) =
            (action.needs_status, &self.view.application, &plan.status)
        else {
            return Ok(());
        };
        let stored = ApplicationStatus::of(application);
        let status = json!(stored.remembering(planned));
        if status == json!(stored) {
            return Ok(());
        }
        self.store_status(application.clone(), status).await
    }

    async fn store_status(&mut self, mut updated: Object, status: Value) -> Result<()> {
        updated.json["status"] = status;

        let asked = Instant::now();
        let stored = self.cluster.client.write_status(&updated).await?;
        let namespace = &self.view.id.namespace;
        self.cluster
            .learn(namespace, &stored.to_ref(), Some(&stored), asked);
        self.view.application = Some(stored);
        Ok(())
    }

    async fn read_application(&mut self) -> Result<()> {
        let id = &self.view.id;
        self.view.application = self.cluster.read(&id.namespace, &id.to_ref()).await?;
        Ok(())
    }
}

pub fn has_old_crd(view: &View) -> bool {
    let application = view.application.as_ref();
    application.is_some_and(ApplicationStatus::is_of_an_older_crd)
}

/// Someone else wrote, made or deleted the object since it was read.
pub fn lost_race(error: &Error, verb: Verb) -> bool {
    let conflicted = error.code() == Some(409);
    let vanished = verb == Verb::Update && error.is_missing();
    conflicted || vanished
}

/// Dropping the last finalizer deletes an object, though the reply still shows it.
fn dropped_last_finalizer(action: &Action, reply: &Object) -> bool {
    action.verb == Verb::Update && reply.is_deleting() && reply.finalizers().is_empty()
}

/// Keeps two writers from colliding in step. The longest pause doubles with each retry.
fn random_pause(retries: u32) -> Duration {
    let longest = 10 << retries;
    Duration::from_millis(rand::random_range(0..longest))
}

/// Carries out an action, provided that its object is still at `version`. Returns what is stored
/// afterwards.
pub async fn send(
    client: &Client,
    namespace: &str,
    action: &Action,
    version: &str,
    dry_run: bool,
) -> Result<Option<Object>> {
    let Some(after) = &action.after else {
        let before = action.before.as_ref().expect("a delete has an object");
        return client.delete(namespace, before, version, dry_run).await;
    };
    let mut object = Cow::Borrowed(after);
    if action.verb == Verb::Update {
        object.to_mut().json["metadata"]["resourceVersion"] = version.into();
    }
    client.store(&object, action.verb, dry_run).await.map(Some)
}
