//! Waits for a session's pod, and says why it does not start.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::container_of;
use crate::cli::progress::Progress;
use crate::cluster::{Cluster, Query};
use crate::error::{Error, Result};
use crate::objects::{JobState, Kind, Object, PodState, Warning};
use crate::plan::{is_refused_by_the_kubelet, job};

pub const PAUSE: Duration = Duration::from_millis(500);
/// A pod that starts within this time is not worth a word.
const QUIET: Duration = Duration::from_secs(2);

/// The pod, once its container runs or has ended.
pub async fn pod_of(cluster: &Cluster, job: &Object, patience: Duration) -> Result<Object> {
    let (began, container) = (Instant::now(), container_of(job.pod_template()));
    let cannot_start = |cause: &str| Error::Message(format!("the pod cannot start: {cause}"));
    let mut progress = Progress::default();
    loop {
        let pods = cluster
            .client
            .list(&Query::new(Kind::Pod, job.namespace(), job::selector(job)))
            .await?;
        let standing = match pods.into_iter().next() {
            Some(pod) => {
                let state = PodState::of(&pod);
                if state.is_running(&container) || state.end_of(&container).is_some() {
                    return Ok(pod);
                }
                if let Some(cause) = failure(&pod) {
                    return Err(cannot_start(&cause));
                }
                format!("waiting for the pod {}: {}", pod.name(), pod.summary())
            }
            None => match refusal(cluster, job).await? {
                Some(cause) => return Err(cannot_start(&cause)),
                None => format!("waiting for a pod of {}", job.to_ref()),
            },
        };
        if began.elapsed() >= patience {
            let patience = humantime::format_duration(patience);
            return Err(Error::Message(format!(
                "gave up after {patience} of {standing}; --timeout waits longer"
            )));
        }
        if began.elapsed() >= QUIET {
            progress.say(&standing);
        }
        sleep(PAUSE).await;
    }
}

fn failure(pod: &Object) -> Option<String> {
    let state = PodState::of(pod);
    let failed = state.containers().find_map(|it| {
        let code = it.state.as_ref()?.terminated.as_ref()?.exit_code;
        (code != 0).then(|| format!("its container {} has failed with exit code {code}", it.name))
    });
    let is_hopeless = state.is_over() || is_refused_by_the_kubelet(pod);
    is_hopeless.then(|| failed.unwrap_or_else(|| pod.summary()))
}

/// Why a Job has no pod, if that will not pass. Only an event tells of a quota or a policy.
pub async fn refusal(cluster: &Cluster, job: &Object) -> Result<Option<String>> {
    let live = cluster.client.get(job.namespace(), &job.to_ref()).await?;
    if live.is_none_or(|it| JobState::of(&it) != JobState::Running) {
        return Ok(Some("it was deleted".into()));
    }
    let mut query = Query::warnings(job.namespace());
    query.fields += &format!(",reason=FailedCreate,involvedObject.uid={}", job.uid());
    let events = cluster.client.list(&query).await?;
    Ok(events.first().map(|event| Warning::of(event).message))
}
