//! `--dry-run`: which Applications to plan, and the exit code.

use std::process::ExitCode;

use futures::{StreamExt, stream};

use super::args::{PlanFormat, Run, Target, depth};
use super::output;
use crate::cluster::{Cluster, Feed};
use crate::error::Result;
use crate::format;
use crate::manifest::{self, Files, Placed, Reading};
use crate::objects::{AppId, Kind};
use crate::plan::Flags;
use crate::preview::dry_run::{Preview, Proposal, Subject};
use crate::preview::report::Report;
use crate::telemetry::logging;

/// The exit code that `--exit-code` asks for.
const CHANGES_PENDING: u8 = 3;

pub async fn run(target: &Target, flags: &Run, planning: Flags) -> Result<ExitCode> {
    if !flags.ignored.is_empty() {
        logging::note(&format!("--dry-run ignores {}", flags.ignored.join(", ")));
    }
    // Files are read first, so that a mistake in one is reported even with no cluster.
    let files = read_files(flags)?;
    let mut cluster = super::connect_to(target).await?;
    let place = |files| target.place(files, cluster.client.namespace());
    let placed = files.map(place).transpose()?;
    if let Some(placed) = &placed {
        cluster = look_where_files_say(cluster, placed, target, flags);
    }

    let feed = Feed::new(&cluster);
    feed.list_once().await;
    let mut subjects = match &placed {
        Some(placed) if flags.prune => {
            let mut subjects = subjects_in_files(placed);
            subjects.extend(subjects_to_prune(&feed, placed, target).await?);
            subjects
        }
        Some(placed) => subjects_in_files(placed),
        None => subjects_in_cluster(&cluster),
    };
    subjects.retain(|subject| was_listed(&cluster, &feed, &subject.id));

    let Placed {
        settings, notes, ..
    } = placed.unwrap_or_default();
    let preview = Preview::new(&cluster, planning, settings);
    let entries = stream::iter(subjects)
        .map(|subject| preview.entry(subject))
        .buffered(flags.concurrency.into())
        .collect()
        .await;
    let mut report = Report::new(entries, notes);

    // With nothing read, "no changes" would mislead.
    let some_list_worked = feed.parts().any(|part| feed.is_current(part));
    if some_list_worked || feed.check().is_ok() {
        if feed.check().is_err() {
            report.add_note("some namespaces could not be read, so this plan is not whole");
        }
        let text = match flags.output {
            PlanFormat::Text => report.text(),
            PlanFormat::Json => format::json(&report.json()),
            PlanFormat::Markdown => report.markdown(),
        };
        output::print(&text)?;
    }
    feed.check()?;
    Ok(exit_code(&report, flags))
}

fn read_files(flags: &Run) -> Result<Option<Files>> {
    if flags.filename.is_empty() {
        return Ok(None);
    }
    let reading = Reading {
        depth: depth(flags.recursive),
        keeps_settings: true,
        is_whole: flags.prune,
    };
    manifest::read(&flags.filename, reading).map(Some)
}

/// `--prune` also looks in the namespaces that the flags name, whose last file may be gone.
fn look_where_files_say(
    cluster: Cluster,
    placed: &Placed,
    target: &Target,
    flags: &Run,
) -> Cluster {
    let left_out = placed.left_out.iter().filter(|_| flags.prune);
    let in_files = placed.applications.keys().chain(left_out);
    let mut parts: Vec<_> = in_files.map(|id| Some(id.namespace.clone())).collect();
    if flags.prune && target.all_namespaces {
        parts = vec![None];
    } else if flags.prune && (parts.is_empty() || !target.namespace.is_empty()) {
        parts.extend(cluster.scope.parts.iter().cloned());
    }
    cluster.looking_at(parts)
}

fn subjects_in_files(placed: &Placed) -> Vec<Subject> {
    let files = placed.applications.iter();
    files
        .map(|(id, file)| Subject {
            id: id.clone(),
            proposal: Proposal::Apply(file.clone()),
        })
        .collect()
}

/// The stored Applications that the flags select, and that no file has.
async fn subjects_to_prune(
    feed: &Feed<'_>,
    placed: &Placed,
    target: &Target,
) -> Result<Vec<Subject>> {
    let cluster = feed.cluster;
    let filters = target.filters();
    let mut subjects = Vec::new();
    for part in feed.current_parts() {
        let namespace = cluster.scope.namespace_of(part).map(String::from);
        let query = filters.query(&namespace, Kind::Application);
        for stored in cluster.client.list(&query).await? {
            let id = AppId::new(stored.namespace(), stored.name());
            if !placed.applications.contains_key(&id) && !placed.left_out.contains(&id) {
                let proposal = Proposal::Delete;
                subjects.push(Subject { id, proposal });
            }
        }
    }
    Ok(subjects)
}

fn subjects_in_cluster(cluster: &Cluster) -> Vec<Subject> {
    let mut families = cluster.snapshot();
    // Under a selector, children with no listed Application may be those of one that it leaves out.
    if cluster.scope.selector.is_some() {
        families.retain(|_, family| family.application().is_some());
    }
    families
        .into_keys()
        .map(|id| Subject {
            id,
            proposal: Proposal::Keep,
        })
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
