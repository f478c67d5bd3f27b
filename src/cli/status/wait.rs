//! `status --wait`: follows one Application until it is ready, has failed, or the time is up.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use super::gather::{self, Verdict};
use crate::api::{ApplicationStatus, Reason};
use crate::cli::progress::Progress;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::objects::{Object, Ref};

const PAUSE: Duration = Duration::from_secs(1);

/// Tables that someone has just loaded are noticed within this time.
const TIME_TO_FIND_TABLES: Duration = Duration::from_secs(20);

enum Standing {
    Ready,
    /// With the cause in words, as for the next.
    Waiting(String),
    Failed(String),
}

/// The error gives the cause.
pub async fn until_ready(cluster: &Cluster, name: &str, timeout: Duration) -> Result<()> {
    let began = Instant::now();
    let deadline = began + timeout;
    let mut progress = Progress::default();
    let mut has_answered = false;
    loop {
        let cause = match gather::applications_named(cluster, name).await {
            Ok(applications) => match worst_of(cluster, &applications, began).await {
                Standing::Ready => return Ok(()),
                Standing::Failed(cause) => {
                    return Err(Error::Message(format!("{name} is not ready: {cause}")));
                }
                Standing::Waiting(cause) => cause,
            },
            // A server that answered before may only be restarting.
            Err(error @ (Error::Unreachable { .. } | Error::Server { .. })) if has_answered => {
                error.to_string()
            }
            Err(error) => return Err(error),
        };
        if Instant::now() >= deadline {
            let timeout = humantime::format_duration(timeout);
            let message = format!("{name} is not ready after {timeout}: {cause}");
            return Err(Error::Message(message));
        }
        has_answered = true;
        progress.say(&format!("waiting: {cause}"));
        sleep(PAUSE.min(deadline.saturating_duration_since(Instant::now()))).await;
    }
}

/// Several namespaces in the scope may have an Application of the name.
async fn worst_of(cluster: &Cluster, applications: &[Object], began: Instant) -> Standing {
    let mut worst = Standing::Ready;
    for application in applications {
        match standing(cluster, application, began).await {
            Standing::Ready => {}
            Standing::Waiting(cause) => worst = Standing::Waiting(cause),
            failed @ Standing::Failed(_) => return failed,
        }
    }
    worst
}

async fn standing(cluster: &Cluster, application: &Object, began: Instant) -> Standing {
    let status = ApplicationStatus::of(application);
    let Verdict {
        ready,
        reason,
        message,
    } = gather::verdict(application, &status);
    if ready {
        return Standing::Ready;
    }
    if application.is_deleting() {
        return Standing::Failed(format!("{reason}: {message}"));
    }
    // `Ready` shows only the worst problem, which may be one that passes.
    for condition in &status.conditions {
        let is_current = condition.observed_generation == Some(application.generation());
        let Some(cause) = condition
            .reason
            .parse()
            .ok()
            .filter(|it| is_current && needs_a_person(*it))
        else {
            continue;
        };
        if is_mended(cluster, application, &status, &condition.reason).await {
            return Standing::Waiting(
                "the reconciler has yet to see that the cause is gone".into(),
            );
        }
        if cause != Reason::DataLost || began.elapsed() >= TIME_TO_FIND_TABLES {
            return Standing::Failed(format!("{cause}: {}", condition.message));
        }
    }
    Standing::Waiting(format!("{reason}: {message}"))
}

/// Whether someone has made or deleted the object that a failure rests on. That is no edit, so
/// nothing else shows that the status is out of date. An object that we may not read is taken to
/// be as the status says.
async fn is_mended(
    cluster: &Cluster,
    application: &Object,
    status: &ApplicationStatus,
    reason: &str,
) -> bool {
    let blocker = status.blocked_by.iter().find(|it| it.reason == reason);
    let Some((blocker, target)) = blocker.and_then(|it| Some((it, Ref::parse(&it.object)?))) else {
        return false;
    };
    match cluster.client.get(application.namespace(), &target).await {
        Ok(Some(live)) => live.uid() != blocker.uid,
        Ok(None) => !blocker.uid.is_empty(),
        Err(_) => false,
    }
}

fn needs_a_person(reason: Reason) -> bool {
    use Reason::*;
    reason.is_failure() && reason != ReadFailed
        || matches!(
            reason,
            ProgressDeadlineExceeded | RouteRejected | Suspended | Stopped | LegacyDatabase
        )
}
