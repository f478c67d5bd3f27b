//! One look at one Application: plan, execute, and tell what happened.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Instant;

use k8s_openapi::jiff::Timestamp;
use rand::distr::{Alphanumeric, SampleString};

use super::announce::{Announcer, Report};
use super::executor::Executor;
use super::fights::Fights;
use super::reader::cached_view;
use crate::api::{ApplicationStatus, ConditionType, Record};
use crate::cluster::{Cluster, Packed, snapshot};
use crate::error::{Error, Result};
use crate::objects::{AppId, Hidden, Kind, Object, Ref};
use crate::plan::{Failure, Fetch, Fetched, Flags, Inputs, Keys, Plan, Unavailable, View, WriteId};

/// What one sync hands to the next. Losing it costs requests, never correctness.
#[derive(Default)]
pub struct Memory {
    /// Writes that failed, until their back-off ends.
    pub failed: BTreeMap<WriteId, Failure>,
    /// The records of writes, for as long as the status cannot be stored.
    unsaved: BTreeMap<Ref, Record>,
    pub fights: Fights,
    /// Objects that were read by name because no list shows them. None: known not to exist.
    pub unlisted: BTreeMap<Ref, Option<Packed>>,
    /// The kinds among `unlisted` that could not be read.
    unavailable: BTreeMap<Kind, Unavailable>,
    announcer: Announcer,
}

impl Memory {
    /// Has the next sync read the unlisted objects again.
    pub fn forget_unlisted(&mut self) {
        self.unlisted.clear();
        self.unavailable.clear();
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    #[default]
    Fine,
    /// The spec cannot be carried out, though no write failed.
    Problem,
    /// A write that was tried just now failed, and all that does not depend on it was done.
    WriteFailed,
    /// The sync ended early, because a read failed or nothing may be written.
    Interrupted,
    /// It is not this process's any more.
    NotSelected,
}

/// What a sync hands back to the loop.
pub struct Synced {
    pub id: AppId,
    pub memory: Memory,
    pub outcome: Outcome,
    /// Of the family as the sync left it.
    pub fingerprint: u64,
    pub ready: bool,
    /// When the last good backup began, or 0 before the first. None without `backup`.
    pub last_backup: Option<i64>,
    pub writes: usize,
    /// When the passing of time alone changes the plan.
    pub come_back_at: Option<Instant>,
    /// What the plan says about fetching. None if the sync ended with no plan.
    pub fetch: Option<Fetch>,
    /// The result of a fetch that the plan saw.
    pub fetched: Option<Fetched>,
}

/// The clock and the randomness that a plan gets.
pub fn inputs(flags: Flags, fetched: Option<Fetched>) -> Inputs {
    let fresh = Keys::from_fn(|| Alphanumeric.sample_string(&mut rand::rng(), 32));
    Inputs {
        now: Timestamp::now(),
        fresh,
        seed: Hidden(Alphanumeric.sample_string(&mut rand::rng(), 64)),
        fetched,
        flags,
        written: BTreeMap::new(),
        failed: BTreeMap::new(),
        contested: BTreeMap::new(),
    }
}

pub async fn sync(cluster: &Cluster, id: AppId, mut memory: Memory, mut inputs: Inputs) -> Synced {
    // A settled Application needs no request. Thousands of them in a row would hold the only
    // thread, and with it the Lease's renewal, the watches and the health endpoints.
    tokio::task::yield_now().await;
    let began = Instant::now();
    let (mut view, viewed) = match cached_view(cluster, &id).await {
        Ok(view) => (view, Ok(())),
        Err(error) => (View::empty(id.clone()), Err(error)),
    };
    let status_before = stored_status(&view);
    add_unlisted(&mut view, take(&mut memory.unlisted));
    view.unavailable = take(&mut memory.unavailable);
    inputs.failed = take(&mut memory.failed);
    inputs.written = take(&mut memory.unsaved);
    inputs.contested = memory.fights.contested(began);
    let earlier_failures = inputs.failed.len();

    let mut executor = Executor::new(cluster, &mut memory.fights, view, inputs);
    let result = match viewed {
        Ok(()) => executor.run().await,
        Err(error) => Err(error),
    };
    let outcome = outcome(&result, &executor, earlier_failures);
    let Executor {
        view,
        inputs,
        done,
        status_error,
        interruption,
        ..
    } = executor;

    let report = Report {
        id: &id,
        application: view.application.as_ref(),
        status_before: &status_before,
        result: &result,
        status_error: status_error.as_ref(),
        interruption: &interruption,
        done: &done,
    };
    memory.announcer.tell(&cluster.client, &report).await;

    let fingerprint = fingerprint(&view);
    let status = stored_status(&view);
    let plan = result.ok();
    let expires = plan.as_ref().and_then(|plan| plan.expires);
    let reasons_to_return = [
        expires.map(|after| Instant::now() + after),
        memory.fights.next_round(began),
    ];
    let is_status_stored = plan.is_some() && status_error.is_none();
    if let Some(plan) = &plan {
        memory.unavailable = view.unavailable.clone();
        memory.unlisted = unlisted_reads(cluster, view, plan);
    }
    memory.failed = inputs.failed;
    if !is_status_stored {
        memory.unsaved = inputs.written;
    }
    let fetch = plan.map(|plan| match plan.fetch {
        // Until the status has the time of the fetch, only the result does.
        Fetch::NotNeeded if !is_status_stored => Fetch::KeepResult,
        fetch => fetch,
    });
    Synced {
        id,
        memory,
        outcome,
        fingerprint,
        ready: is_ready(&status),
        last_backup: last_backup(&status),
        writes: done.len(),
        come_back_at: reasons_to_return.into_iter().flatten().min(),
        fetch,
        fetched: inputs.fetched,
    }
}

fn outcome(result: &Result<Plan>, executor: &Executor, earlier_failures: usize) -> Outcome {
    let has_new_failure = executor.inputs.failed.len() > earlier_failures;
    match result {
        Err(Error::NotSelected) => Outcome::NotSelected,
        Err(_) => Outcome::Interrupted,
        Ok(_) if has_new_failure || executor.status_error.is_some() => Outcome::WriteFailed,
        Ok(plan) if plan.has_failure() => Outcome::Problem,
        Ok(_) => Outcome::Fine,
    }
}

/// Of the family as this view has it.
fn fingerprint(view: &View) -> u64 {
    let others = view.objects.values().flatten();
    let objects = view.application.iter().chain(others);
    let members = objects.filter(|object| object.family() == Some(&view.id.name));
    snapshot::fingerprint(members.map(|object| (object.kind, object.version())))
}

fn stored_status(view: &View) -> ApplicationStatus {
    match &view.application {
        Some(application) => ApplicationStatus::of(application),
        None => ApplicationStatus::default(),
    }
}

fn is_ready(status: &ApplicationStatus) -> bool {
    let ready = status.condition(ConditionType::Ready);
    ready.is_some_and(|ready| ready.status == "True")
}

fn last_backup(status: &ApplicationStatus) -> Option<i64> {
    status.condition(ConditionType::BackupReady)?;
    let time = status.database.as_ref()?.last_backup_time.as_ref();
    Some(time.map_or(0, |time| time.0.as_second()))
}

/// The objects that the plan rests on and that no list shows among this Application's children.
fn unlisted_reads(cluster: &Cluster, view: View, plan: &Plan) -> BTreeMap<Ref, Option<Packed>> {
    let mut objects = view.objects;
    objects.retain(|target, object| {
        let family = object.as_ref().and_then(Object::family);
        let is_listed = family == Some(&view.id.name);
        plan.reads.contains(target) && !is_listed
    });
    let packed = objects.into_iter();
    let packed = packed.map(|(target, object)| (target, object.map(|it| cluster.pack(&it))));
    packed.collect()
}

/// One that was too large to keep stays out of the view, and so is read again.
fn add_unlisted(view: &mut View, unlisted: BTreeMap<Ref, Option<Packed>>) {
    for (target, packed) in unlisted {
        if packed.as_ref().is_none_or(Packed::has_text) {
            let object = packed.and_then(|packed| packed.unpack());
            view.objects.entry(target).or_insert(object);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use http::Response;
    use kube::client::Body;

    use super::*;
    use crate::cluster::{Client, Scope};

    fn cluster_that_expects_no_request() -> Cluster {
        async fn answer<T>(_request: T) -> std::io::Result<Response<Body>> {
            panic!("the cache was not enough")
        }
        let new_pool = || Ok(kube::Client::new(tower::service_fn(answer), "shop"));
        let scope = Scope {
            parts: vec![None],
            excluded: BTreeSet::new(),
            selector: None,
        };
        Cluster::new(Client::new(String::new(), new_pool).unwrap(), scope)
    }

    #[tokio::test]
    async fn a_sync_that_needs_no_request_still_lets_other_tasks_run() {
        let cluster = cluster_that_expects_no_request();
        let other_task = tokio::spawn(async {});
        let id = AppId::new("shop", "web");
        let inputs = inputs(Flags::default(), None);

        let synced = sync(&cluster, id, Memory::default(), inputs).await;
        assert_eq!(synced.outcome, Outcome::Fine);
        assert!(other_task.is_finished(), "it never got a turn");
    }
}
