//! `status` as text: a table of Applications, or a tree of one.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::Timestamp;

use super::gather::{Child, Summary, Verdict};
use super::trouble::{Event, Termination};
use crate::api::{ConditionType, DatabaseStatus, Notice, Release, ReleaseState};
use crate::format::{self, plural, wrap};
use crate::preview::findings;
use crate::text::printable;

/// How much of a termination message is shown. It can be 80 lines of a log.
const LAST_LINES: usize = 8;
const COLUMNS: [&str; 6] = ["NAMESPACE", "NAME", "READY", "PODS", "DATABASE", "REASON"];

pub fn table(summaries: &[Summary]) -> String {
    format::table(COLUMNS, summaries.iter().map(row))
}

fn row(summary: &Summary) -> [String; COLUMNS.len()] {
    let verdict = &summary.verdict;
    let ready = if verdict.ready { "yes" } else { "no" };
    let reason = if verdict.ready { "" } else { &verdict.reason };
    let pods = format!("{}/{}", summary.ready_replicas, summary.replicas);
    let database = match &summary.database {
        Some(_) if summary.is_database_external => "external".into(),
        Some(database) => format!("{}/{}", database.ready_replicas, database.replicas),
        None => "-".into(),
    };
    let namespace = summary.namespace.as_str();
    [namespace, &summary.name, ready, &pods, &database, reason].map(String::from)
}

/// The verdict, the children with their pods, the conditions, the events, and what to try next.
pub fn tree(summary: &Summary) -> String {
    let children = summary.children.as_deref().unwrap_or_default();
    let conditions: String = summary
        .conditions
        .iter()
        // It only repeats another one, for tools.
        .filter(|condition| condition.type_ != ConditionType::Stalled.to_string())
        .map(|condition| condition_lines(condition, &summary.verdict))
        .collect();
    let mut sections = vec![heading(summary), branches(children, ""), conditions];
    sections.extend(release_lines(&summary.releases));
    if !summary.notices.is_empty() {
        let note = |notice: &Notice| wrap("", &format!("Note: {}", notice.message));
        sections.push(summary.notices.iter().map(note).collect());
    }
    sections.extend(
        summary
            .database
            .as_ref()
            .and_then(|it| backup_lines(it, &summary.releases)),
    );
    if !summary.events.is_empty() {
        let lines: String = summary.events.iter().map(event_lines).collect();
        sections.push(format!("Latest warnings:\n{lines}"));
    }
    // Not wrapped, so that it can be copied.
    if let Some(command) = &summary.logs {
        sections.push(format!("For the log, try:\n  {}\n", printable(command)));
    }
    sections.join("\n")
}

/// The newest release, and those back to the one that serves.
fn release_lines(releases: &[Release]) -> Option<String> {
    let serving = releases
        .iter()
        .position(|it| it.state == ReleaseState::Serving);
    let mut text = String::new();
    for release in releases.get(..=serving.unwrap_or_default())? {
        let images = release.images.join(", ");
        text += &wrap(
            "",
            &format!("Release {}: {}, {images}", release.number, release.state),
        );
        let is_news = release.state != ReleaseState::Serving;
        if let Some(rehearsal) = release.rehearsal.as_ref().filter(|_| is_news) {
            text += &format!("  Its migration took {} s on a copy.\n", rehearsal.seconds);
            text += &findings::lines(rehearsal);
        }
    }
    Some(text)
}

fn backup_lines(database: &DatabaseStatus, releases: &[Release]) -> Option<String> {
    let mut text = String::new();
    if let Some(time) = &database.last_backup_time {
        text += &format!("Last backup: {}\n", time.0);
    }
    if let Some(time) = database
        .migration_backup
        .as_ref()
        .and_then(|it| it.time.as_ref())
    {
        let its_release = releases
            .iter()
            .find(|it| it.backup_time.as_ref() == Some(time));
        let name = its_release.and_then(|it| it.backup.clone());
        text += &format!(
            "Backup to go back to: {}\n",
            name.unwrap_or_else(|| time.0.to_string())
        );
    }
    if let Some(result) = &database.restore {
        text += &wrap("", &format!("Restore: {result}"));
    }
    (!text.is_empty()).then_some(text)
}

fn event_lines(event: &Event) -> String {
    let mut title = format!("{}: {}", event.object, event.reason);
    if let Some(time) = event.last_seen {
        let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
        let age = Duration::from_secs(seconds.unsigned_abs());
        title += &format!(", {} ago", humantime::format_duration(age));
    }
    wrap("  ", &title) + &wrap("    ", event.message.trim_end())
}

fn termination_lines(termination: &Termination, indent: &str) -> String {
    let Termination {
        container,
        exit_code,
        reason,
        message,
    } = termination;
    let title = format!("{container} last ended with code {exit_code} ({reason})");
    let mut text = wrap(indent, &title);
    let lines: Vec<&str> = message.lines().collect();
    for line in &lines[lines.len().saturating_sub(LAST_LINES)..] {
        text += &wrap(&format!("{indent}> "), line);
    }
    text
}

fn heading(summary: &Summary) -> String {
    let verdict = &summary.verdict;
    let state = if verdict.ready {
        "ready".into()
    } else {
        format!("not ready ({})", verdict.reason)
    };
    let title = format!(
        "Application {}/{}: {state}",
        summary.namespace, summary.name
    );
    let mut text = wrap("", &title);
    if !verdict.message.is_empty() {
        text += &wrap("  ", &verdict.message);
    }
    text
}

fn branches(children: &[Child], indent: &str) -> String {
    let mut text = String::new();
    for (index, child) in children.iter().enumerate() {
        let is_last = index + 1 == children.len();
        let branch = if is_last { "└─ " } else { "├─ " };
        let trunk = if is_last { "   " } else { "│  " };
        let first_indent = format!("{indent}{branch}");
        let later_indent = format!("{indent}{trunk}");

        let mut description = format!("{} {}: {}", child.kind, child.name, child.state);
        if let Some(restarts @ 1..) = child.restarts {
            description += &format!(" ({})", plural(restarts as usize, "restart"));
        }
        let lines = wrap(&later_indent, &description);
        text += &lines.replacen(&later_indent, &first_indent, 1);
        for termination in &child.terminations {
            text += &termination_lines(termination, &later_indent);
        }
        text += &branches(&child.pods, &later_indent);
    }
    text
}

fn condition_lines(condition: &Condition, verdict: &Verdict) -> String {
    let is_met = condition.status == "True";
    let reason = if is_met { "" } else { &condition.reason };
    let line = format!("{:<21}{:<7}{reason}", condition.type_, condition.status);
    let mut text = format!("{}\n", printable(&line).trim_end());

    let is_in_heading = condition.message == verdict.message;
    if !condition.message.is_empty() && !is_in_heading {
        text += &wrap("  ", &condition.message);
    }
    text
}
