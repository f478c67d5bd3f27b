//! `run` and `psql`: a person's command in a fresh pod.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::Value;

use super::session::{self, Ended, container_of, direct, streams};
use super::{narrowed_to, status};
use crate::api::ApplicationStatus;
use crate::cluster::{Cluster, Feed, Query};
use crate::error::{Error, Result};
use crate::objects::{AppId, Kind, Object, PodState, Rollout, names, remove};
use crate::plan::{self, Flags, View};
use crate::reconciler::{inputs, reader};

pub async fn run(
    cluster: &Cluster,
    name: &str,
    command: &[String],
    patience: Duration,
) -> Result<ExitCode> {
    let application = status::the_application(cluster, name).await?;
    let (namespace, target) = (application.namespace(), names::deployment(name));
    let refusal =
        |cause: &str| Error::Message(format!("nothing can run in {name} now, because {cause}"));
    let deployment = cluster
        .client
        .get(namespace, &target)
        .await?
        .filter(|it| it.is_controlled_by(&application));
    let deployment = deployment.ok_or_else(|| {
        refusal(&format!(
            "no version has started yet; `app-reconciler status {name}` says why"
        ))
    })?;
    if let Some(cause) = plan::session::refusal_to_run(&application, &deployment) {
        return Err(refusal(&cause));
    }

    let serving = serving_template(cluster, &application, &deployment).await?;
    let mut view = View::empty(AppId::new(namespace, name));
    view.application = Some(application.clone());
    view.put(target, Some(deployment));
    for claim in plan::session::claims(&serving) {
        view.put(claim.clone(), cluster.client.get(namespace, &claim).await?);
    }
    let template = plan::session::for_the_app(&view, &inputs(Flags::default(), None), &serving);
    in_a_fresh_pod(cluster, &application, template, command, patience).await
}

/// During a rollout the Deployment has the next version, which may never come to serve.
async fn serving_template(
    cluster: &Cluster,
    application: &Object,
    deployment: &Object,
) -> Result<Value> {
    let status = ApplicationStatus::of(application);
    let serving = status.serving.and_then(|serving| {
        status
            .releases
            .into_iter()
            .find(|it| it.number == serving.release)
    });
    if let Some(release) = serving.filter(|_| !Rollout::of(deployment).is_up_to_date()) {
        let (namespace, selector) = (
            application.namespace(),
            format!("{}={}", names::APP_POD, application.name()),
        );
        let pods = cluster
            .client
            .list(&Query::new(Kind::Pod, namespace, selector))
            .await?;
        let its_pods = pods
            .iter()
            .filter(|it| !it.is_deleting() && plan::session::has_images(it, &release.images));
        let oldest_ready =
            its_pods.min_by_key(|pod| (!PodState::of(pod).is_ready(), pod.created()));
        if let Some(replica_set) = oldest_ready.and_then(|pod| pod.controller()?["name"].as_str()) {
            return cluster
                .client
                .template_of_replica_set(namespace, replica_set)
                .await;
        }
    }
    Ok(deployment.pod_template().clone())
}

pub async fn psql(
    cluster: Cluster,
    name: &str,
    arguments: &[String],
    patience: Duration,
    flags: Flags,
) -> Result<ExitCode> {
    let application = status::the_application(&cluster, name).await?;
    let refusal =
        |cause: String| Error::Message(format!("psql cannot connect to {name}, because {cause}"));
    if let Some(cause) = plan::session::refusal_to_connect(&application) {
        return Err(refusal(cause));
    }
    let cluster = narrowed_to(cluster, &application);
    let feed = Feed::new(&cluster);
    feed.list_once().await;
    feed.check()?;
    let mut view =
        reader::cached_view(&cluster, &AppId::new(application.namespace(), name)).await?;
    // A plan reads all that the database rests on, but not while the Application is suspended.
    if let Some(application) = &mut view.application {
        remove(&mut application.json, "/spec/suspend");
    }
    let inputs = inputs(flags, None);
    reader::plan_without_guesses(&cluster, &mut view, &inputs).await?;
    let template = plan::session::for_psql(&view, &inputs).map_err(refusal)?;
    let mut command = vec!["psql".to_owned()];
    // By itself, psql would go on after an error in a script, and exit with 0.
    if !std::io::stdin().is_terminal() {
        command.push("--set=ON_ERROR_STOP=1".into());
    }
    command.extend_from_slice(arguments);
    in_a_fresh_pod(&cluster, &application, template, &command, patience).await
}

async fn in_a_fresh_pod(
    cluster: &Cluster,
    application: &Object,
    template: Value,
    command: &[String],
    patience: Duration,
) -> Result<ExitCode> {
    let container = container_of(&template);
    let exec = async |pod: Object| {
        if direct::start_error(&pod, &container).is_some() {
            return Ok(None);
        }
        let process = cluster
            .client
            .exec(&pod, command, &streams::all_of(&container))
            .await?;
        streams::exit_code(streams::connect(process).await?).map(Some)
    };
    let ended =
        match session::in_a_pod(cluster, application, template.clone(), patience, exec).await? {
            Ended::Done(Some(code)) => Ended::Done(code),
            Ended::Interrupted(number) => Ended::Interrupted(number),
            Ended::Done(None) => {
                let follow = async |pod: Object| direct::follow(cluster, &pod, &container).await;
                session::in_a_pod(
                    cluster,
                    application,
                    direct::with_command(template, command),
                    patience,
                    follow,
                )
                .await?
            }
        };
    Ok(ExitCode::from(match ended {
        Ended::Done(code) => code,
        Ended::Interrupted(number) => session::code_for_signal(number),
    }))
}
