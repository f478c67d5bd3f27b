//! The command line: flags in, text and an exit code out. No other module depends on this one.

mod args;
mod backup;
mod backups;
mod console;
mod dry_run;
mod history;
mod output;
mod progress;
mod rehearse;
mod render;
mod rollback;
mod run;
mod session;
mod status;

use std::process::ExitCode;

use clap::CommandFactory;
use kube::CustomResourceExt;
use serde_json::json;

use crate::api::Application;
use crate::cluster::{Cluster, connect};
use crate::error::{Error, Result};
use crate::manifest::{self, Reading};
use crate::objects::{Object, names};
use crate::preview::render::Secrets;
use crate::telemetry::logging;
use crate::{format, tls};
use args::{Cli, Command, Target};

/// Runs `app-reconciler` with the process's arguments.
pub fn main() -> ExitCode {
    tls::install_provider();
    let cli = Cli::from_env();
    let log_format = cli.log_format.into();
    logging::init(log_format, cli.verbose);
    match run_to_completion(&cli) {
        Ok(code) => code,
        Err(error) => {
            logging::fatal(log_format, &error);
            ExitCode::FAILURE
        }
    }
}

fn run_to_completion(cli: &Cli) -> Result<ExitCode> {
    // One thread: the work is waiting for the API server.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|cause| Error::Message(format!("cannot start: {cause}")))?;
    let outcome = runtime.block_on(dispatch(cli));
    runtime.shutdown_background();
    outcome
}

async fn dispatch(cli: &Cli) -> Result<ExitCode> {
    match &cli.command {
        Some(Command::Crd) => print_crd()?,
        Some(Command::Completions { shell }) => print_completions(*shell)?,
        Some(Command::Render {
            filename,
            recursive,
            output,
            show_secrets,
        }) => {
            let secrets = if *show_secrets {
                Secrets::Shown
            } else {
                Secrets::Masked
            };
            let reading = Reading {
                depth: args::depth(*recursive),
                ..Reading::default()
            };
            let files = manifest::read(filename, reading)?;
            render::run(files, &cli.target, &cli.planning(), *output, secrets)?;
        }
        Some(Command::Status {
            name,
            output,
            wait,
            timeout,
        }) => {
            let cluster = connect_to(&cli.target).await?;
            match name {
                Some(name) if *wait => status::wait(&cluster, name, *timeout, *output).await?,
                _ => status::run(&cluster, name.as_deref(), *output).await?,
            }
        }
        Some(Command::Backup { name, timeout }) => {
            let cluster = connect_to(&cli.target).await?;
            backup::run(&cluster, name, *timeout).await?;
        }
        Some(Command::History { name, output }) => {
            history::run(&connect_to(&cli.target).await?, name, *output).await?;
        }
        Some(Command::Backups(args)) => {
            return backups::run(&connect_to(&cli.target).await?, args).await;
        }
        Some(Command::Rollback(args)) => {
            return rollback::run(connect_to(&cli.target).await?, args, cli.planning()).await;
        }
        Some(Command::Run { pod, command }) => {
            let cluster = connect_to(&cli.target).await?;
            return console::run(&cluster, &pod.name, command, pod.timeout).await;
        }
        Some(Command::Psql { pod, args }) => {
            let cluster = connect_to(&cli.target).await?;
            return console::psql(cluster, &pod.name, args, pod.timeout, cli.planning()).await;
        }
        Some(Command::Rehearse(args)) => {
            return rehearse::run(&cli.target, args, cli.planning()).await;
        }
        None if cli.run.dry_run => {
            return dry_run::run(&cli.target, &cli.run, cli.planning()).await;
        }
        None => {
            let cluster = connect_to(&cli.target).await?;
            run::run(&cluster, &cli.run, cli.planning()).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_crd() -> Result<()> {
    let crd = json!(Application::crd());
    output::print(&format::yaml(&crd))
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), names::PROGRAM, &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

async fn connect_to(target: &Target) -> Result<Cluster> {
    let client = connect(target.kubeconfig.as_deref(), target.context.as_deref()).await?;
    let scope = target.scope(client.namespace());
    Ok(Cluster::new(client, scope))
}

/// So that a list of the cluster reads only that Application's namespace.
fn narrowed_to(cluster: Cluster, application: &Object) -> Cluster {
    let mut scope = cluster.scope;
    scope.parts = vec![Some(application.namespace().into())];
    scope.selector = None;
    Cluster::new(cluster.client, scope)
}
