//! `rehearse`: runs the Job that a file would get, under names of its own, and deletes it again.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use serde_json::json;
use tokio::time::sleep;

use super::args::{PlanFormat, RehearseArgs, Target, depth};
use super::progress::Progress;
use super::session::{self, Ended, start};
use super::{connect_to, output};
use crate::api::{ApplicationStatus, Reason};
use crate::cluster::{Cluster, Feed, Query};
use crate::error::{Error, Result};
use crate::format;
use crate::manifest::{self, Reading};
use crate::objects::{AppId, Kind, Object, PodState, Ref, Verb, names};
use crate::plan::rehearsal::{self, Outcome, Verdict};
use crate::plan::{Flags, is_refused_by_the_kubelet, job};
use crate::preview::dry_run::Preview;
use crate::preview::findings::Rehearsed;
use crate::preview::trial::{Due, Trial};
use crate::telemetry::logging;
use crate::text::printable;

/// A registry may stumble, and the pod may be there before its Secrets are.
const PATIENCE: Duration = Duration::from_secs(30);

pub async fn run(target: &Target, args: &RehearseArgs, flags: Flags) -> Result<ExitCode> {
    let reading = Reading {
        depth: depth(args.recursive),
        keeps_settings: true,
        ..Reading::default()
    };
    let files = manifest::read(&args.filename, reading)?;
    let cluster = connect_to(target).await?;
    let placed = target.place(files, cluster.client.namespace())?;
    let namespaces = placed
        .applications
        .keys()
        .map(|id| Some(id.namespace.clone()));
    let cluster = cluster.looking_at(namespaces.collect());
    let feed = Feed::new(&cluster);
    feed.list_once().await;
    feed.check()?;

    let preview = Preview::new(&cluster, flags, placed.settings);
    let mut all = Vec::new();
    for (id, file) in placed.applications {
        match rehearse(&cluster, &preview, &id, file).await? {
            Ended::Done(rehearsed) => all.push(rehearsed),
            Ended::Interrupted(number) => return Ok(session::code_for_signal(number).into()),
        }
    }
    output::print(&match args.output {
        PlanFormat::Text => Vec::from_iter(all.iter().map(Rehearsed::text)).join("\n"),
        PlanFormat::Json => format::json(&json!({"rehearsals": all})),
        PlanFormat::Markdown => all.iter().map(Rehearsed::markdown).collect(),
    })?;
    Ok(u8::from(all.iter().any(|it| it.reason.is_some())).into())
}

async fn rehearse(
    cluster: &Cluster,
    preview: &Preview<'_>,
    id: &AppId,
    file: Object,
) -> Result<Ended<Rehearsed>> {
    let stored = cluster.client.get(&id.namespace, &file.to_ref()).await?;
    let mut result = Rehearsed {
        namespace: id.namespace.clone(),
        name: id.name.clone(),
        image: file.text("/spec/template/spec/containers/0/image").into(),
        serving: stored
            .as_ref()
            .and_then(|it| ApplicationStatus::of(it).serving)
            .map(|it| it.image),
        reason: None,
        message: None,
        rehearsal: None,
    };
    let Some(application) = stored else {
        result.message = Some(format!(
            "the namespace {} has no such Application yet, and so no data",
            id.namespace
        ));
        return Ok(Ended::Done(result));
    };
    let (reason, message) = match preview.trial(id, file).await? {
        Trial::Needless(why) => (None, Some(why.into())),
        Trial::Refused(cause) => (Some(Reason::RehearsalFailed), Some(cause)),
        Trial::Due(due) => match carry_out(cluster, &application, &due).await? {
            Ended::Interrupted(number) => return Ok(Ended::Interrupted(number)),
            Ended::Done(Outcome::Failed { cause, .. }) => {
                (Some(Reason::RehearsalFailed), Some(cause))
            }
            Ended::Done(Outcome::NoTables | Outcome::Unfinished) => {
                (None, Some("the database has no tables".into()))
            }
            Ended::Done(Outcome::Found(found)) => match rehearsal::verdict(
                result.rehearsal.insert(found),
                &due.migrate,
                &result.image,
            ) {
                Verdict::GoesOn => (None, None),
                Verdict::Stops(reason, message) => (Some(reason), Some(message)),
            },
        },
    };
    result.reason = reason.map(|it| it.to_string());
    result.message = message;
    Ok(Ended::Done(result))
}

/// The Secrets and ConfigMaps belong to the Job, and so go with it.
async fn carry_out(cluster: &Cluster, application: &Object, due: &Due) -> Result<Ended<Outcome>> {
    let mut job = session::job(application, due.job.pod_template().clone());
    job.json["spec"]["podFailurePolicy"] = due.job.at("/spec/podFailurePolicy").clone();
    job.json["metadata"]["annotations"] =
        json!({names::WITHHELD: due.job.annotation(names::WITHHELD)});
    let name = job.name().to_owned();
    let own_name = |index: usize| format!("{name}-{index}");
    for (index, settings) in due.settings.iter().enumerate() {
        let template = job.pod_template_mut().expect("a Job has pods");
        rehearsal::rename(
            template,
            &settings.to_ref(),
            &Ref::new(settings.kind, own_name(index)),
        );
    }
    let longest = Duration::from_secs(due.job.number("/spec/activeDeadlineSeconds").unsigned_abs());
    let work = async |job: Object| {
        for (index, settings) in due.settings.iter().enumerate() {
            let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": job.name(), "uid": job.uid()});
            let metadata = json!({"namespace": job.namespace(), "name": own_name(index), "ownerReferences": [owner]});
            let mut copy = settings.clone();
            copy.json["metadata"] = metadata;
            cluster.client.store(&copy, Verb::Create, false).await?;
        }
        let too_long = || Outcome::Failed {
            cause: rehearsal::TOO_LONG.into(),
            container: None,
        };
        tokio::time::timeout(longest, follow(cluster, &job))
            .await
            .unwrap_or_else(|_| Ok(too_long()))
    };
    session::with_a_job(cluster, job, work).await
}

async fn follow(cluster: &Cluster, job: &Object) -> Result<Outcome> {
    let namespace = job.namespace();
    let cannot_start = |cause: String| Outcome::Failed {
        cause: format!("its pod cannot start: {cause}"),
        container: None,
    };
    let mut progress = Progress::default();
    let mut last_hope = Instant::now();
    loop {
        let live = cluster.client.get(namespace, &job.to_ref()).await?;
        let live = live.ok_or_else(|| Error::Message(format!("{} was deleted", job.to_ref())))?;
        let pods = cluster
            .client
            .list(&Query::new(Kind::Pod, namespace, job::selector(job)))
            .await?;
        let outcome = rehearsal::outcome(&live, &pods);
        match (&outcome, pods.first()) {
            (Outcome::Unfinished, None) => {
                if let Some(cause) = start::refusal(cluster, job).await? {
                    return Ok(cannot_start(cause));
                }
            }
            (Outcome::Unfinished, Some(pod)) => {
                if !is_refused_by_the_kubelet(pod) {
                    last_hope = Instant::now();
                } else if last_hope.elapsed() > PATIENCE {
                    return Ok(cannot_start(pod.summary()));
                }
                progress.say(&step(job, pod));
            }
            (
                Outcome::Failed {
                    container: Some(container),
                    ..
                },
                Some(pod),
            ) => {
                drop(progress);
                show_log(cluster, pod, container).await?;
                return Ok(outcome);
            }
            _ => return Ok(outcome),
        }
        sleep(start::PAUSE).await;
    }
}

fn step(job: &Object, pod: &Object) -> String {
    let state = PodState::of(pod);
    if state.has_run(rehearsal::command_container(job)) {
        "the migration runs on the copy".into()
    } else if state.has_run(names::COPY_CONTAINER) {
        "copying the database".into()
    } else {
        format!("waiting for the pod {}: {}", pod.name(), pod.summary())
    }
}

/// It may quote rows, so it is for a person and not for a pipeline's log.
async fn show_log(cluster: &Cluster, pod: &Object, container: &str) -> Result<()> {
    const LAST_LINES: usize = 30;
    if !std::io::stderr().is_terminal() {
        logging::note("the log may quote rows, so it is shown only on a terminal");
        return Ok(());
    }
    let log = cluster
        .client
        .follow_log(pod, container)
        .await?
        .collect()
        .await;
    let log = log
        .map_err(|cause| Error::Message(format!("cannot read the log: {cause}")))?
        .to_bytes();
    let log = String::from_utf8_lossy(&log);
    let lines = Vec::from_iter(log.lines());
    for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
        logging::note(&format!("{container}: {}", printable(line)));
    }
    Ok(())
}
