//! `--dry-run`: which Applications to plan, and the exit code.

use std::collections::BTreeMap;
use std::process::ExitCode;

use futures::{StreamExt, stream};

use super::args::{Format, Run, Target};
use super::output;
use crate::cluster::{Cluster, Feed};
use crate::error::Result;
use crate::objects::{AppId, Object};
use crate::plan::Flags;
use crate::preview::dry_run::{Preview, Subject};
use crate::preview::report::Report;
use crate::{format, manifest};

/// The exit code that `--exit-code` asks for.
const CHANGES_PENDING: u8 = 3;

pub async fn run(target: &Target, flags: &Run, planning: Flags) -> Result<ExitCode> {
    // Files are read first, so that a mistake in one is reported even with no cluster.
    let files = match flags.filename.as_slice() {
        [] => None,
        paths => Some(manifest::read(paths)?),
    };
    let mut cluster = super::connect_to(target).await?;
    let mut proposed = None;
    let mut notes = Vec::new();
    if let Some(files) = files {
        let placed = target.place(files, cluster.client.namespace())?;
        cluster = look_where_files_say(cluster, &placed.applications);
        proposed = Some(placed.applications);
        notes = placed.notes;
    }

    let feed = Feed::new(&cluster);
    feed.list_once().await;
    let mut subjects = match proposed {
        Some(applications) => subjects_in_files(applications),
        None => subjects_in_cluster(&cluster),
    };
    subjects.retain(|subject| was_listed(&cluster, &feed, &subject.id));

    let preview = Preview::new(&cluster, planning);
    let entries = stream::iter(subjects)
        .map(|subject| preview.entry(subject))
        .buffered(flags.concurrency.into())
        .collect()
        .await;
    let report = Report::new(entries, notes);

    // With nothing read, "no changes" would mislead.
    let some_list_worked = feed.parts().any(|part| feed.is_current(part));
    if some_list_worked || feed.check().is_ok() {
        let text = match flags.output {
            Format::Json => format::json(&report.json()),
            Format::Text => report.text(),
        };
        output::print(&text)?;
    }
    feed.check()?;
    Ok(exit_code(&report, flags))
}

/// Lists the files' namespaces only. Their stored twins count whatever labels those have.
fn look_where_files_say(cluster: Cluster, applications: &BTreeMap<AppId, Object>) -> Cluster {
    let namespaces = applications.keys().map(|id| Some(id.namespace.clone()));
    let mut scope = cluster.scope;
    scope.parts = namespaces.collect();
    scope.parts.dedup();
    scope.selector = None;
    Cluster::new(cluster.client, scope)
}

fn subjects_in_files(applications: BTreeMap<AppId, Object>) -> Vec<Subject> {
    applications
        .into_iter()
        .map(|(id, file)| Subject {
            id,
            file: Some(file),
        })
        .collect()
}

fn subjects_in_cluster(cluster: &Cluster) -> Vec<Subject> {
    let mut families = cluster.snapshot();
    // Under a selector, children with no listed Application may be those of one that it leaves out.
    if cluster.scope.selector.is_some() {
        families.retain(|_, family| family.application().is_some());
    }
    families
        .into_keys()
        .map(|id| Subject { id, file: None })
        .collect()
}

fn was_listed(cluster: &Cluster, feed: &Feed, id: &AppId) -> bool {
    let part = cluster.scope.part_of(&id.namespace);
    part.is_some_and(|part| feed.is_current(part))
}

fn exit_code(report: &Report, flags: &Run) -> ExitCode {
    if report.failures() > 0 {
        ExitCode::FAILURE
    } else if flags.exit_code && report.has_changes() {
        ExitCode::from(CHANGES_PENDING)
    } else {
        ExitCode::SUCCESS
    }
}
