//! A command as the container's own, for an image that has no `sleep` to idle with.
//!
//! It starts before anyone can attach to it. So its output is read from its log, where stdout and
//! stderr are one. Only a terminal is attached to.

use http_body_util::BodyExt;
use kube::api::{AttachParams, AttachedProcess};
use serde_json::{Value, json};
use tokio::io::{self, AsyncWriteExt};
use tokio::time::sleep;

use super::start::PAUSE;
use super::streams;
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::objects::{Object, PodState};
use crate::telemetry::logging;

/// What the runtime says if it has no such program.
pub fn start_error(pod: &Object, container: &str) -> Option<String> {
    let state = PodState::of(pod);
    let end = state.end_of(container)?;
    let never_ran = matches!(
        end.reason.as_deref(),
        Some("StartError" | "ContainerCannotRun")
    );
    never_ran.then(|| end.message.clone().unwrap_or_default())
}

pub fn with_command(mut template: Value, command: &[String]) -> Value {
    let container = &mut template["spec"]["containers"][0];
    // The kubelet would read `$(NAME)` as a reference.
    container["command"] = command.iter().map(|word| word.replace('$', "$$")).collect();
    container["stdin"] = true.into();
    container["stdinOnce"] = true.into();
    container["tty"] = json!(streams::has_terminal());
    template
}

pub async fn follow(cluster: &Cluster, pod: &Object, container: &str) -> Result<u8> {
    if let Some(cause) = start_error(pod, container) {
        return Err(Error::Message(format!("the command did not run: {cause}")));
    }
    let is_running = PodState::of(pod).is_running(container);
    let terminal = match is_running && streams::has_terminal() {
        true => attach(cluster, pod, &streams::all_of(container)).await?,
        false => None,
    };
    if let Some(terminal) = terminal {
        logging::note(
            "what the command has printed so far is not shown, so press Enter if it waits for you",
        );
        streams::connect(terminal).await?;
    } else {
        let only_input = streams::output_of(container)
            .stdin(true)
            .stdout(false)
            .stderr(false);
        let input = if is_running {
            attach(cluster, pod, &only_input).await?
        } else {
            None
        };
        let send_input = async {
            if let Some(input) = input {
                let _ = streams::connect(input).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            printed = print_log(cluster, pod, container) => printed?,
            never = send_input => never,
        }
    }
    exit_code(cluster, pod, container).await
}

/// None if the command has ended meanwhile.
async fn attach(
    cluster: &Cluster,
    pod: &Object,
    streams: &AttachParams,
) -> Result<Option<AttachedProcess>> {
    match cluster.client.attach(pod, streams).await {
        Ok(process) => Ok(Some(process)),
        Err(Error::Server { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

async fn print_log(cluster: &Cluster, pod: &Object, container: &str) -> Result<()> {
    let failed = |cause: &dyn std::fmt::Display| {
        Error::Message(format!("the command's output is cut short: {cause}"))
    };
    let mut log = cluster.client.follow_log(pod, container).await?;
    let mut out = io::stdout();
    while let Some(frame) = log.frame().await {
        let bytes = frame
            .map_err(|it| failed(&it))?
            .into_data()
            .unwrap_or_default();
        out.write_all(&bytes).await.map_err(|it| failed(&it))?;
        out.flush().await.map_err(|it| failed(&it))?;
    }
    Ok(())
}

/// The kubelet reports it a little after the streams have ended.
async fn exit_code(cluster: &Cluster, pod: &Object, container: &str) -> Result<u8> {
    const MOST_LOOKS: usize = 120;
    for _ in 0..MOST_LOOKS {
        let Some(live) = cluster.client.get(pod.namespace(), &pod.to_ref()).await? else {
            break;
        };
        if let Some(end) = PodState::of(&live).end_of(container) {
            return Ok(end.exit_code.try_into().unwrap_or(1));
        }
        sleep(PAUSE).await;
    }
    streams::exit_code(None)
}
