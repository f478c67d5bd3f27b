//! `backup`: runs the CronJob's own Job now, and waits for it.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use super::progress::Progress;
use super::{output, status};
use crate::api::{ApplicationStatus, ConditionType, Reason};
use crate::cluster::{Cluster, Query};
use crate::error::{Error, Result};
use crate::objects::{Kind, Object, Verb, names};
use crate::plan::job::{self, Job, State};
use crate::plan::outcome::{self, Report};
use crate::telemetry::logging;

const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(cluster: &Cluster, name: &str, timeout: Duration) -> Result<()> {
    let cron_job = find_cron_job(cluster, name).await?;
    let dry_run = false;
    let job = job_of(&cron_job);
    let job = cluster.client.store(&job, Verb::Create, dry_run).await?;
    let progress = Progress::of(&format!("waiting for {}", job.to_ref()));
    let (job, pods) = wait_for_end(cluster, &job, name, timeout).await?;
    drop(progress);

    let ended = Job::with_pods(&job, &pods);
    if let State::Failed(ending) = &ended.state {
        let cause = outcome::explain(&ended, ending);
        return Err(Error::Message(format!("the backup failed: {cause}")));
    }
    match outcome::report(&pods) {
        Some(Report::Stored {
            name,
            time,
            remarks,
        }) => {
            if let Some(text) = remarks.text() {
                logging::note(&text);
            }
            output::print(&format!("Stored {name}, as of {time}.\n"))
        }
        Some(_) => Err(Error::Message(
            "the database has no tables, so it is not backed up".into(),
        )),
        None => Err(Error::Message(format!(
            "{} succeeded, but its pod is gone and cannot say what it stored; try again",
            job.to_ref()
        ))),
    }
}

async fn find_cron_job(cluster: &Cluster, name: &str) -> Result<Object> {
    let application = &status::the_application(cluster, name).await?;
    if application.at("/spec/database/spec/backup").is_null() {
        return Err(Error::Message(format!(
            "{name} has no backups; give it spec.database.spec.backup with a schedule"
        )));
    }
    // Otherwise the backup could go to where the spec no longer says.
    if !application.is_observed() {
        return Err(Error::Message(format!(
            "no reconciler has seen this spec of {name} yet; wait for one, and try again"
        )));
    }
    let status = ApplicationStatus::of(application);
    let database = status.condition(ConditionType::DatabaseReady);
    if let Some(lost) = database.filter(|it| it.reason.parse() == Ok(Reason::DataLost)) {
        return Err(Error::Message(format!(
            "{name} is not backed up: {}",
            lost.message
        )));
    }
    let target = names::backup(name);
    let cron_job = cluster.client.get(application.namespace(), &target).await?;
    cron_job
        .filter(|it| it.is_controlled_by(application))
        .ok_or_else(|| {
            Error::Message(format!(
                "{name} has no {target}; `app-reconciler status {name}` says why"
            ))
        })
}

/// As `kubectl create job --from` makes it. Its owner removes it with its other old Jobs.
fn job_of(cron_job: &Object) -> Object {
    let mut job = cron_job.at("/spec/jobTemplate").clone();
    let metadata = &mut job["metadata"];
    metadata["namespace"] = cron_job.namespace().into();
    metadata["generateName"] = format!("{}-manual-", cron_job.name()).into();
    metadata["annotations"] = json!({"cronjob.kubernetes.io/instantiate": "manual"});
    metadata["ownerReferences"] = json!([{
        "apiVersion": cron_job.kind.api_version(),
        "kind": cron_job.kind.to_string(),
        "name": cron_job.name(),
        "uid": cron_job.uid(),
        "controller": true,
    }]);
    Object::new(Kind::Job, job)
}

async fn wait_for_end(
    cluster: &Cluster,
    job: &Object,
    app: &str,
    timeout: Duration,
) -> Result<(Object, Vec<Object>)> {
    let deadline = Instant::now() + timeout;
    let target = job.to_ref();
    loop {
        match read_with_pods(cluster, job).await {
            Ok(Some((job, pods))) if !Job::with_pods(&job, &pods).is_unfinished() => {
                return Ok((job, pods));
            }
            Ok(None) => {
                return Err(Error::Message(format!(
                    "{target} was deleted; `app-reconciler status {app}` shows how the backups stand"
                )));
            }
            // The server may only be restarting.
            Ok(Some(_)) | Err(Error::Unreachable { .. } | Error::Server { .. }) => {}
            Err(error) => return Err(error),
        }
        if Instant::now() >= deadline {
            let timeout = humantime::format_duration(timeout);
            return Err(Error::Message(format!(
                "{target} has not ended after {timeout}, and goes on; \
                 `app-reconciler status {app}` shows how it stands"
            )));
        }
        sleep(PAUSE.min(deadline.saturating_duration_since(Instant::now()))).await;
    }
}

async fn read_with_pods(cluster: &Cluster, job: &Object) -> Result<Option<(Object, Vec<Object>)>> {
    let Some(live) = cluster.client.get(job.namespace(), &job.to_ref()).await? else {
        return Ok(None);
    };
    let query = Query::new(Kind::Pod, job.namespace(), job::selector(job));
    Ok(Some((live, cluster.client.list(&query).await?)))
}
