//! `rollback`: shows the planner's edit with its plan, and on request stores it and waits.

use std::process::ExitCode;

use k8s_openapi::jiff::Timestamp;

use super::args::RollbackArgs;
use super::{narrowed_to, output, status};
use crate::api::{ApplicationStatus, ConditionType, Reason};
use crate::cluster::{Cluster, Feed};
use crate::error::{Error, Result};
use crate::format::wrap;
use crate::manifest::Settings;
use crate::objects::{AppId, Object, Verb};
use crate::plan::Flags;
use crate::plan::rollback::{self, Request, Rollback};
use crate::preview::dry_run::{Preview, Proposal, Subject};
use crate::preview::report::Report;
use crate::telemetry::logging;
use crate::text::printable;

/// The reconciler's writes to the status get in the way, and are no reason to give up.
const MOST_TRIES: usize = 10;

pub async fn run(cluster: Cluster, args: &RollbackArgs, flags: Flags) -> Result<ExitCode> {
    let name = &args.name;
    let application = status::the_application(&cluster, name).await?;
    let cluster = narrowed_to(cluster, &application);
    let rollback = choose(&cluster, &application, args).await?;

    let mut edited = application.clone();
    edited.json["spec"] = rollback.spec.clone();
    let (plan, is_refused) = plan_of(&cluster, edited, flags).await?;
    // The plan is long, and the edit must not scroll away.
    output::print(&format!("{plan}\n{}\n", describe(name, &rollback)))?;
    if is_refused {
        return Err(Error::Message(format!(
            "{name} is left as it is, because its spec would be invalid"
        )));
    }
    if !args.yes {
        output::print("Nothing was changed. Add --yes to make this edit.\n")?;
        return Ok(ExitCode::SUCCESS);
    }

    store(&cluster, &application, &rollback).await?;
    output::print(
        "The edit is made, and the rollback goes on if you stop waiting.\n\
         Make the same one in Git, or the next sync or apply undoes it.\n",
    )?;
    status::until_ready(&cluster, name, args.timeout).await?;
    let status = ApplicationStatus::of(&status::the_application(&cluster, name).await?);
    if let Some(warning) = status
        .condition(ConditionType::SchemaMatches)
        .filter(|it| it.status == "False")
    {
        logging::note(&warning.message);
    }
    for notice in status.notices.iter().filter(|it| it.is_warning()) {
        logging::note(&notice.message);
    }
    output::print(&format!(
        "{name} is ready, with the images of release {}.\n",
        rollback.release
    ))?;
    Ok(ExitCode::SUCCESS)
}

async fn choose(cluster: &Cluster, application: &Object, args: &RollbackArgs) -> Result<Rollback> {
    let refusal =
        |cause: &str| Error::Message(format!("{} is not rolled back: {cause}", args.name));
    if application.is_deleting() {
        return Err(refusal("it is being deleted"));
    }
    if !application.is_observed() {
        return Err(refusal(
            "no reconciler has finished with its last edit yet, so its history may lack a release; try again in a moment, and check that one runs",
        ));
    }
    let mut settings = Vec::new();
    for target in rollback::references(application)
        .iter()
        .filter(|_| args.with_data)
    {
        settings.extend(cluster.client.get(application.namespace(), target).await?);
    }
    let request = Request {
        to: args.to,
        with_data: args.with_data,
    };
    rollback::plan(application, &settings, &request, Timestamp::now())
        .map_err(|cause| refusal(&cause))
}

fn describe(name: &str, rollback: &Rollback) -> String {
    let mut text = format!(
        "This edit takes {name} back to release {}:\n",
        rollback.release
    );
    for (field, value) in &rollback.changes {
        text += &format!("  {field}: {}\n", printable(&value.to_string()));
    }
    for note in &rollback.notes {
        text += &wrap("", &format!("note: {note}"));
    }
    text
}

/// What `--dry-run` prints for it, and whether the spec is refused. Other trouble is why people roll back.
async fn plan_of(cluster: &Cluster, edited: Object, flags: Flags) -> Result<(String, bool)> {
    let feed = Feed::new(cluster);
    feed.list_once().await;
    feed.check()?;
    let subject = Subject {
        id: AppId::new(edited.namespace(), edited.name()),
        proposal: Proposal::Apply(edited),
    };
    let entry = Preview::new(cluster, flags, Settings::default())
        .entry(subject)
        .await;
    let is_refused = entry
        .problems
        .iter()
        .any(|it| it.reason == Reason::InvalidSpec);
    Ok((Report::new(vec![entry], Vec::new()).text(), is_refused))
}

/// One write, which holds only while the spec is the one that the edit was worked out for.
async fn store(cluster: &Cluster, planned_for: &Object, rollback: &Rollback) -> Result<()> {
    let name = planned_for.name();
    for _ in 0..MOST_TRIES {
        let mut application = status::the_application(cluster, name).await?;
        if application.uid() != planned_for.uid()
            || application.generation() != planned_for.generation()
        {
            break;
        }
        application.json["spec"] = rollback.spec.clone();
        match cluster
            .client
            .store(&application, Verb::Update, false)
            .await
        {
            Ok(_) => return Ok(()),
            Err(error) if error.code() == Some(409) => {}
            Err(error) if error.is_refusal() => return Err(error),
            Err(error) => {
                return Err(Error::Message(format!(
                    "{error}; the edit is made either whole or not at all, and `app-reconciler history {name}` shows which"
                )));
            }
        }
    }
    Err(Error::Message(format!(
        "someone else has changed {name} meanwhile, so this edit is not made; run the command again"
    )))
}
