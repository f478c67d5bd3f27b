//! A plan as people and programs read it.

use std::collections::BTreeMap;

use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};

use super::change::Change;
use crate::format::{plural, wrap};
use crate::objects::{AppId, Ref, Verb, set};
use crate::plan::{Awaited, Problem};
use crate::text::printable;

const BOLD: Style = Style::new().bold();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

/// The keys in JSON for the actions that follow each kind of wait.
const LATER: [(&str, Awaited); 3] = [
    ("afterRestore", Awaited::Restore),
    ("afterMigration", Awaited::Migration),
    ("afterRollout", Awaited::Rollout),
];

/// Which of a tick's three sets an Application would be in.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Set {
    /// No reconciler has seen it yet.
    Added,
    /// It is gone, or is being deleted.
    Deleted,
    Common,
}

/// The plan for one Application.
pub struct Entry {
    pub id: AppId,
    pub set: Set,
    pub changes: Vec<Change>,
    /// What a Job that is due holds back, with that Job if it cannot be made yet.
    pub later: Vec<Change>,
    pub awaited: Awaited,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// For each write that the server did not check, why it did not.
    pub unchecked: Vec<&'static str>,
}

impl Entry {
    pub fn new(id: AppId, set: Set) -> Self {
        Self {
            id,
            set,
            changes: Vec::new(),
            later: Vec::new(),
            awaited: Awaited::Migration,
            problems: Vec::new(),
            notes: Vec::new(),
            unchecked: Vec::new(),
        }
    }

    /// It stands with the first change to `target`, or is a note if there is none.
    pub(super) fn warn(&mut self, target: &Ref, warning: String) {
        let mut changes = self.changes.iter_mut().chain(&mut self.later);
        match changes.find(|it| it.target == *target && it.verb != Verb::Delete) {
            Some(Change {
                warning: Some(earlier),
                ..
            }) => *earlier += &format!("; {warning}"),
            Some(change) => change.warning = Some(warning),
            None => self.notes.push(warning),
        }
    }

    /// Whether there is nothing to do and nothing wrong.
    fn is_settled(&self) -> bool {
        self.all_changes().next().is_none() && self.problems.is_empty()
    }

    pub(super) fn all_changes(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(&self.later)
    }
}

pub struct Report {
    entries: Vec<Entry>,
    /// The notes that are about no single Application.
    pub(super) notes: Vec<String>,
}

impl Report {
    pub fn new(mut entries: Vec<Entry>, mut notes: Vec<String>) -> Self {
        // A deleted Application that left only what is kept, such as its claims, is no news.
        entries.retain(|entry| {
            entry.set != Set::Deleted || !entry.is_settled() || !entry.notes.is_empty()
        });
        notes.extend(notes_on_unchecked_writes(&entries));
        Self { entries, notes }
    }

    /// It comes first, where no limit on length cuts it.
    pub fn add_note(&mut self, note: &str) {
        self.notes.insert(0, note.into());
    }

    /// The entries that have something to say.
    pub(super) fn news(&self) -> impl Iterator<Item = &Entry> {
        let entries = self.entries.iter();
        entries.filter(|entry| !entry.is_settled() || !entry.notes.is_empty())
    }

    pub fn has_changes(&self) -> bool {
        self.entries
            .iter()
            .flat_map(Entry::all_changes)
            .next()
            .is_some()
    }

    pub fn failures(&self) -> usize {
        let problems = self.entries.iter().flat_map(|entry| &entry.problems);
        problems
            .filter(|problem| problem.reason.is_failure())
            .count()
    }

    fn count(&self, verb: Verb) -> usize {
        let changes = self.entries.iter().flat_map(|entry| &entry.changes);
        changes.filter(|change| change.verb == verb).count()
    }

    fn later(&self, awaited: Awaited) -> impl Iterator<Item = (&AppId, &Change)> {
        let entries = self.entries.iter().filter(move |it| it.awaited == awaited);
        entries.flat_map(|entry| entry.later.iter().map(|change| (&entry.id, change)))
    }

    pub fn json(&self) -> Value {
        let mut actions = Vec::new();
        let mut problems = Vec::new();
        let mut notes = Vec::new();
        for entry in &self.entries {
            let id = &entry.id;
            actions.extend(entry.changes.iter().map(|change| change_json(id, change)));
            problems.extend(
                entry
                    .problems
                    .iter()
                    .map(|problem| problem_json(id, problem)),
            );
            notes.extend(entry.notes.iter().map(|note| format!("{id}: {note}")));
        }
        notes.extend_from_slice(&self.notes);

        let mut report = json!({"actions": actions, "problems": problems});
        for (key, awaited) in LATER {
            let later = self
                .later(awaited)
                .map(|(id, change)| change_json(id, change));
            set(&mut report, key, later.collect());
        }
        set(&mut report, "notes", notes.into());
        report
    }

    pub fn text(&self) -> String {
        let mut text: String = self.news().map(entry_text).collect();
        for note in &self.notes {
            text += &wrap("", &format!("note: {note}"));
        }
        text + &format!("{BOLD}{}.{BOLD:#}\n", self.summary())
    }

    pub(super) fn summary(&self) -> String {
        let mut totals = if self.has_changes() {
            format!(
                "Plan: {} to create, {} to update, {} to delete",
                self.count(Verb::Create),
                self.count(Verb::Update),
                self.count(Verb::Delete)
            )
        } else {
            let existing = self
                .entries
                .iter()
                .filter(|entry| entry.set != Set::Deleted);
            format!("No changes to {}", plural(existing.count(), "Application"))
        };
        for (_, awaited) in LATER {
            let later = self.later(awaited).count();
            if later > 0 {
                totals += &format!(", and {later} more with a {awaited}");
            }
        }
        match self.failures() {
            0 => totals,
            failures => format!("{totals}; {}", plural(failures, "problem")),
        }
    }
}

/// One note for each cause, with the number of writes that it covers.
fn notes_on_unchecked_writes(entries: &[Entry]) -> Vec<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for cause in entries.iter().flat_map(|entry| &entry.unchecked) {
        *counts.entry(cause).or_default() += 1;
    }
    let note = |(cause, count)| {
        let writes = plural(count, "write");
        format!("the server did not check {writes}, and may refuse or alter any write: {cause}")
    };
    counts.into_iter().map(note).collect()
}

fn change_json(id: &AppId, change: &Change) -> Value {
    let mut action = json!({
        "verb": change.verb.to_string(),
        "kind": change.target.kind.to_string(),
        "namespace": id.namespace,
        "name": change.target.name,
        "application": id.name,
        "reason": change.reason,
        "diff": change.diff,
    });
    set(&mut action, "warning", json!(change.warning));
    action
}

fn problem_json(id: &AppId, problem: &Problem) -> Value {
    json!({
        "namespace": id.namespace,
        "application": id.name,
        "reason": problem.reason,
        "message": problem.message,
    })
}

fn entry_text(entry: &Entry) -> String {
    let id = printable(&entry.id.to_string());
    let mut text = format!("{BOLD}Application {id}{BOLD:#} ({})\n", entry.set);
    text.extend(entry.changes.iter().map(change_text));
    text.extend(entry.problems.iter().map(problem_text));
    if !entry.later.is_empty() {
        let awaited = entry.awaited;
        text += &format!("  {BOLD}Then, if the {awaited} succeeds:{BOLD:#}\n");
        text.extend(entry.later.iter().map(change_text));
    }
    for note in &entry.notes {
        text += &wrap("  ", &format!("note: {note}"));
    }
    text + "\n"
}

fn change_text(change: &Change) -> String {
    let (sign, style) = match change.verb {
        Verb::Create => ('+', GREEN.bold()),
        Verb::Update => ('~', YELLOW.bold()),
        Verb::Delete => ('-', RED.bold()),
    };
    let target = printable(&change.target.to_string());
    let action = format!("{sign} {} {target}", change.verb);
    let mut text = format!("  {style}{action}{style:#}: {}\n", change.reason);
    if let Some(warning) = &change.warning {
        let lines = wrap("    ", &format!("warning: {warning}"));
        text += &format!("{YELLOW}{}{YELLOW:#}\n", lines.trim_end());
    }
    // All of a deleted object goes, and a page of it would bury the warning.
    if change.verb != Verb::Delete {
        text.extend(change.diff.lines().map(diff_line_text));
    }
    text
}

fn diff_line_text(line: &str) -> String {
    let style = match line.chars().next() {
        Some('+') => GREEN,
        Some('-') => RED,
        Some('@') => CYAN,
        _ => Style::new(),
    };
    format!("    {style}{line}{style:#}\n")
}

fn problem_text(problem: &Problem) -> String {
    let reason = problem.reason;
    let colour = if reason.is_failure() { RED } else { YELLOW };
    let style = colour.bold();
    let message = wrap("    ", &problem.message);
    format!("  {style}! {reason}{style:#}\n{message}")
}
