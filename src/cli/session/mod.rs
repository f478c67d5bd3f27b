//! A pod that lives for as long as one command of ours does.
//!
//! It is a Job whose deadline this process keeps putting off. So Kubernetes itself ends the pod soon
//! after a laptop has lost its connection or its power, whether or not a reconciler runs.

pub mod direct;
pub mod start;
pub mod streams;

use std::time::{Duration, Instant};

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::objects::{JobState, Kind, Object, Ref, Verb, names};
use crate::telemetry::logging;

/// How long the pod outlasts the last sign of life, and how often one is given.
const LEASE: Duration = Duration::from_secs(120);
const RENEWAL: Duration = Duration::from_secs(20);

/// How a session ended.
pub enum Ended<T> {
    Done(T),
    /// By the signal with this number.
    Interrupted(u8),
}

/// Starts a pod from `template`, and does `work` once its first container runs or has ended. The
/// pod is deleted whatever happens.
pub async fn in_a_pod<T>(
    cluster: &Cluster,
    application: &Object,
    mut template: Value,
    patience: Duration,
    work: impl AsyncFnOnce(Object) -> Result<T>,
) -> Result<Ended<T>> {
    // `sleep` ignores the signal, and has nothing to finish.
    template["spec"]["terminationGracePeriodSeconds"] = 2.into();
    let in_the_pod = async |job: Object| work(start::pod_of(cluster, &job, patience).await?).await;
    with_a_job(cluster, job(application, template), in_the_pod).await
}

/// Creates a [`job`], and keeps it for as long as `work` lasts.
pub async fn with_a_job<T>(
    cluster: &Cluster,
    job: Object,
    work: impl AsyncFnOnce(Object) -> Result<T>,
) -> Result<Ended<T>> {
    let mut signals = Signals::new()?;
    let (namespace, target) = (job.namespace(), job.to_ref());
    let began = Instant::now();
    let job = match cluster.client.store(&job, Verb::Create, false).await {
        Ok(job) => job,
        Err(error) if error.is_refusal() => return Err(error),
        Err(error) => return discard(cluster, namespace, &target, Err(error)).await,
    };
    let outcome = tokio::select! {
        biased;
        number = signals.next() => Ok(Ended::Interrupted(number)),
        done = work(job) => done.map(Ended::Done),
        error = keep_alive(cluster, namespace, &target, began) => Err(error),
    };
    discard(cluster, namespace, &target, outcome).await
}

async fn discard<T>(cluster: &Cluster, namespace: &str, job: &Ref, outcome: T) -> T {
    if let Err(error) = cluster.client.discard(namespace, job).await {
        logging::note(&format!(
            "{job} goes by itself within three minutes, since it cannot be deleted now: {error}"
        ));
    }
    outcome
}

/// It is none of the reconciler's children, and goes with its Application all the same.
pub fn job(application: &Object, template: Value) -> Object {
    let labels = &template["metadata"]["labels"];
    let role = labels[names::ROLE].as_str().unwrap_or_default();
    let app: String = application.name().chars().take(40).collect();
    let suffix = Alphanumeric
        .sample_string(&mut rand::rng(), 6)
        .to_lowercase();
    let metadata = json!({
        "namespace": application.namespace(),
        "name": format!("{}-{role}-{suffix}", app.trim_end_matches(['.', '-'])),
        "labels": {names::PART_OF: application.name(), names::ROLE: role},
        "ownerReferences": [{
            "apiVersion": names::API_VERSION,
            "kind": application.kind.to_string(),
            "name": application.name(),
            "uid": application.uid(),
        }],
    });
    let spec = json!({
        "template": template,
        "backoffLimit": 0,
        "activeDeadlineSeconds": LEASE.as_secs(),
        "ttlSecondsAfterFinished": 30,
    });
    Object::new(Kind::Job, json!({"metadata": metadata, "spec": spec}))
}

/// Returns only once the pod is lost.
async fn keep_alive(cluster: &Cluster, namespace: &str, job: &Ref, began: Instant) -> Error {
    let mut renewed = began;
    loop {
        sleep(RENEWAL).await;
        match renew(cluster, namespace, job, began.elapsed() + LEASE).await {
            Ok(()) => renewed = Instant::now(),
            Err(error) if error.is_refusal() || renewed.elapsed() > LEASE => return error,
            Err(_) => {}
        }
    }
}

async fn renew(cluster: &Cluster, namespace: &str, job: &Ref, deadline: Duration) -> Result<()> {
    let live = cluster.client.get(namespace, job).await?;
    let mut job = live.ok_or_else(|| Error::Message(format!("{job} was deleted")))?;
    // One that has ended is for the session to explain, which may still be reading its log.
    if JobState::of(&job) != JobState::Running {
        return Ok(());
    }
    job.json["spec"]["activeDeadlineSeconds"] = deadline.as_secs().into();
    cluster
        .client
        .store(&job, Verb::Update, false)
        .await
        .map(drop)
}

/// Ctrl-C, a `kill`, and a terminal that is closed.
struct Signals([Signal; 3]);

impl Signals {
    fn new() -> Result<Self> {
        let listen = |kind| {
            signal(kind)
                .map_err(|cause| Error::Message(format!("cannot listen for signals: {cause}")))
        };
        Ok(Self([
            listen(SignalKind::hangup())?,
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
        ]))
    }

    async fn next(&mut self) -> u8 {
        let [hangup, interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = hangup.recv() => 1,
            _ = interrupt.recv() => 2,
            _ = terminate.recv() => 15,
        }
    }
}

/// The container that the work is done in. Webhooks may put theirs before it.
pub fn container_of(template: &Value) -> String {
    template["spec"]["containers"][0]["name"]
        .as_str()
        .unwrap_or_default()
        .into()
}

/// As a shell reports it.
pub fn code_for_signal(number: u8) -> u8 {
    128 + number
}
