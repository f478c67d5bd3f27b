//! `backups`: what is really in the storage. Only a pod can see it, so one is started to ask.

mod download;
mod listing;

use std::process::ExitCode;

use serde_json::{Value, json};
use tokio::io::AsyncWrite;

use super::args::{BackupsArgs, Format};
use super::session::{self, Ended, container_of, streams};
use super::{output, status};
use crate::cluster::Cluster;
use crate::error::{Error, Result};
use crate::format;
use crate::objects::{Object, names};
use crate::plan::{self, outcome};
use listing::Backup;

pub async fn run(cluster: &Cluster, args: &BackupsArgs) -> Result<ExitCode> {
    let name = &args.pod.name;
    let application = status::the_application(cluster, name).await?;
    let cron_job = cluster
        .client
        .get(application.namespace(), &names::backup(name))
        .await?;
    let cron_job = cron_job.filter(|it| it.is_controlled_by(&application));
    let Some(template) = cron_job.and_then(|it| plan::session::for_the_storage(name, &it)) else {
        return Err(Error::Message(
            match application.at("/spec/database/spec/backup").is_null() {
                true => format!(
                    "{name} has no backups; give it spec.database.spec.backup, with the place of any earlier ones"
                ),
                false => format!(
                    "{name} has no {}; `app-reconciler status {name}` says why",
                    names::backup(name)
                ),
            },
        ));
    };
    if is_unused_claim(cluster, &application, &template).await? {
        return match &args.download {
            Some(wanted) => download::find(&[], wanted).map(|_| ExitCode::FAILURE),
            None => output::print(&show(name, &[], args.output)).map(|()| ExitCode::SUCCESS),
        };
    }
    let container = container_of(&template);
    let work = async |pod: Object| {
        let storage = Storage {
            cluster,
            pod,
            container,
        };
        let backups = storage.list(name).await?;
        match args.download.as_deref().zip(args.to.as_deref()) {
            Some((wanted, directory)) => {
                download::download(&storage, download::find(&backups, wanted)?, directory).await
            }
            None => Ok(show(name, &backups, args.output)),
        }
    };
    match session::in_a_pod(cluster, &application, template, args.pod.timeout, work).await? {
        Ended::Done(text) => output::print(&text).map(|()| ExitCode::SUCCESS),
        Ended::Interrupted(number) => Ok(session::code_for_signal(number).into()),
    }
}

/// Such a claim holds nothing, and the first pod that mounts it decides on which node it is made.
async fn is_unused_claim(
    cluster: &Cluster,
    application: &Object,
    template: &Value,
) -> Result<bool> {
    let target = names::backup_claim(application.name());
    if !plan::session::claims(template).contains(&target) {
        return Ok(false);
    }
    let claim = cluster.client.get(application.namespace(), &target).await?;
    Ok(claim.is_none_or(|it| it.text("/status/phase") == "Pending"))
}

fn show(name: &str, backups: &[Backup], output_format: Format) -> String {
    match output_format {
        Format::Json => format::json(&json!({"backups": backups})),
        Format::Text if backups.is_empty() => format!("The storage has no backups of {name}.\n"),
        Format::Text => format::table(listing::COLUMNS, backups.iter().map(Backup::row)),
    }
}

/// A pod that can reach the backups.
struct Storage<'a> {
    cluster: &'a Cluster,
    pod: Object,
    container: String,
}

impl Storage<'_> {
    async fn list(&self, app: &str) -> Result<Vec<Backup>> {
        let mut listing = Vec::new();
        self.call(&["list"], &mut listing).await?;
        let folder = format!("{}/{app}", self.pod.namespace());
        let is_old = || {
            Error::Message(
                "the backups' scripts cannot list them; upgrade the reconciler to this release"
                    .into(),
            )
        };
        listing::read(&folder, &String::from_utf8_lossy(&listing)).ok_or_else(is_old)
    }

    /// Runs `storage.sh` with these arguments.
    async fn call(&self, arguments: &[&str], out: impl AsyncWrite + Unpin) -> Result<()> {
        let command = Vec::from_iter(
            ["sh", "/scripts/storage.sh"]
                .iter()
                .chain(arguments)
                .map(|it| it.to_string()),
        );
        let mut process = self
            .cluster
            .client
            .exec(&self.pod, &command, &streams::output_of(&self.container))
            .await?;
        let mut errors = Vec::new();
        match streams::exit_code(streams::drain(&mut process, out, &mut errors).await?)? {
            0 => Ok(()),
            code => {
                let cause = outcome::named_cause(code.into()).unwrap_or("its script has failed");
                let errors = String::from_utf8_lossy(&errors);
                let last = errors
                    .lines()
                    .rfind(|it| !it.starts_with(names::PROGRAM))
                    .unwrap_or_default();
                Err(Error::Message(
                    format!("cannot read the backups: {cause} ({last})").replace(" ()", ""),
                ))
            }
        }
    }
}
