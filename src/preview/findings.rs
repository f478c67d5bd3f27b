//! What a rehearsal has found, as text, JSON and Markdown. It has names and counts, and no output of the command.

use indicatif::HumanCount;
use serde::Serialize;

use super::markdown::{block, span};
use crate::api::{Change, Finding, Reason, Rehearsal};
use crate::format::wrap;
use crate::text::printable;

/// The rehearsal of one file's Application.
#[derive(Serialize)]
pub struct Rehearsed {
    pub namespace: String,
    pub name: String,
    pub image: String,
    /// The image that serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<String>,
    /// Why the release would stop, if it would.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause of that, or why there was no rehearsal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(flatten)]
    pub rehearsal: Option<Rehearsal>,
}

impl Rehearsed {
    pub fn text(&self) -> String {
        let message = self
            .message
            .as_ref()
            .map(|it| wrap("", it))
            .unwrap_or_default();
        let findings = self.rehearsal.as_ref().map(lines).unwrap_or_default();
        format!("{}\n{findings}{message}", printable(&self.headline()))
    }

    pub fn markdown(&self) -> String {
        let application = span(&format!("{}/{}", self.namespace, self.name));
        let verdict = match &self.reason {
            Some(reason) => format!(":warning: the release would stop with {reason}"),
            None if self.rehearsal.is_none() => "nothing was rehearsed".into(),
            None => "the release would go on".into(),
        };
        format!(
            "### Rehearsal of {application}: {verdict}\n\n{}",
            block("text", &self.text())
        )
    }

    fn headline(&self) -> String {
        let Self { name, image, .. } = self;
        let Some(rehearsal) = &self.rehearsal else {
            return match self.reason {
                Some(_) => format!("{image} does not migrate a copy of {name}"),
                None => format!("{image} needs no rehearsal for {name}"),
            };
        };
        let mut headline = format!(
            "{image} migrates a copy of {name} in {} s",
            rehearsal.seconds
        );
        if self.reason == Some(Reason::WouldBreak.to_string()) {
            headline += &format!(
                ", and would break {}",
                self.serving.as_deref().unwrap_or("the last version")
            );
        }
        headline
    }
}

/// One for each finding.
pub fn lines(rehearsal: &Rehearsal) -> String {
    let findings = rehearsal.findings.iter();
    let width = findings
        .clone()
        .map(|it| it.name.chars().count())
        .max()
        .unwrap_or_default();
    let line = |it: &Finding| {
        printable(&format!(
            "  {:<10} {:<width$}   {}",
            it.verb(),
            it.name,
            detail(it)
        ))
        .trim_end()
        .to_owned()
            + "\n"
    };
    let mut text: String = findings.map(line).collect();
    if let Some(unlisted) = rehearsal.unlisted {
        text += &format!("  and {unlisted} more\n");
    }
    text
}

fn detail(finding: &Finding) -> String {
    let Finding {
        change,
        rows,
        total,
        ..
    } = *finding;
    let counted = |rows: u64| {
        format!(
            "{} {}",
            HumanCount(rows),
            if rows == 1 { "row" } else { "rows" }
        )
    };
    let seconds = finding.seconds.unwrap_or_default();
    match (change, rows, total) {
        (Change::Renames | Change::Retypes, ..) => {
            format!("to {}", finding.becomes.as_deref().unwrap_or_default())
        }
        (Change::Requires, ..) => "has no default".into(),
        (Change::LocksReads, ..) => format!("against reads for {seconds} s"),
        (Change::LocksWrites, ..) => format!("against writes for {seconds} s"),
        (Change::Drops, Some(1), Some(_)) => "1 row has a value".into(),
        (Change::Drops, Some(rows), Some(_)) => format!("{} have a value", counted(rows)),
        (Change::Deletes, Some(rows), Some(total)) if rows == total && rows > 1 => {
            format!("all {}", counted(rows))
        }
        (Change::Deletes, Some(rows), Some(total)) => {
            format!("{} of {}", HumanCount(rows), counted(total))
        }
        (_, rows, _) => rows.map(counted).unwrap_or_default(),
    }
}
