//! A plan as people and programs read it.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};

use super::output::{plural, wrap};
use crate::api::{AppId, Ref};
use crate::plan::{Problem, Verb};
use crate::text::printable;

const BOLD: Style = Style::new().bold();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

pub struct Step {
    pub verb: Verb,
    pub target: Ref,
    pub reason: String,
    pub warning: Option<&'static str>,
    pub diff: String,
}

/// The plan for one Application.
pub struct Entry {
    pub id: AppId,
    /// added, deleted or common.
    pub set: &'static str,
    pub steps: Vec<Step>,
    pub problems: Vec<Problem>,
    pub notes: Vec<String>,
    /// Why the server did not check some of the steps.
    pub unchecked: Vec<&'static str>,
}

#[derive(Default)]
pub struct Report {
    pub entries: Vec<Entry>,
    pub notes: Vec<String>,
}

impl Report {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.entries.iter().flat_map(|entry| &entry.steps)
    }

    pub fn failures(&self) -> usize {
        self.entries.iter().flat_map(|entry| &entry.problems).filter(|problem| problem.reason.is_failure()).count()
    }

    fn all_notes(&self) -> Vec<String> {
        let mut unchecked: Vec<&str> = self.entries.iter().flat_map(|entry| entry.unchecked.clone()).collect();
        unchecked.sort_unstable();
        let unchecked = unchecked.chunk_by(|a, b| a == b).map(|same| {
            format!(
                "the server did not check {}, and may refuse or alter them: {}",
                plural(same.len(), "write"),
                same[0]
            )
        });
        self.notes.iter().cloned().chain(unchecked).collect()
    }

    pub fn json(&self) -> Value {
        let (mut actions, mut problems, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        for Entry { id: AppId { namespace, name }, steps, problems: found, notes: remarks, .. } in &self.entries {
            for step in steps {
                let mut action = json!({
                    "verb": step.verb.to_string(),
                    "kind": step.target.kind.to_string(),
                    "namespace": namespace,
                    "name": step.target.name,
                    "application": name,
                    "reason": step.reason,
                    "diff": step.diff,
                });
                crate::api::set(&mut action, "warning", json!(step.warning));
                actions.push(action);
            }
            problems.extend(found.iter().map(|Problem { reason, message }| {
                json!({"namespace": namespace, "application": name, "reason": reason, "message": message})
            }));
            notes.extend(remarks.iter().map(|note| format!("{namespace}/{name}: {note}")));
        }
        let mut report = json!({"actions": actions, "problems": problems});
        crate::api::set(&mut report, "notes", notes.into_iter().chain(self.all_notes()).collect());
        report
    }

    pub fn text(&self) -> String {
        let mut out = String::new();
        for entry in
            self.entries.iter().filter(|entry| entry.steps.len() + entry.problems.len() + entry.notes.len() > 0)
        {
            let _ = writeln!(out, "{BOLD}Application {}{BOLD:#} ({})", printable(&entry.id.to_string()), entry.set);
            entry.steps.iter().for_each(|step| write_step(&mut out, step));
            for Problem { reason, message } in &entry.problems {
                let style = if reason.is_failure() { RED } else { YELLOW }.bold();
                let _ = write!(out, "  {style}! {reason}{style:#}\n{}", wrap("    ", message));
            }
            out.extend(entry.notes.iter().map(|note| wrap("  ", &format!("note: {note}"))));
            out.push('\n');
        }
        out.extend(self.all_notes().iter().map(|note| wrap("", &format!("note: {note}"))));

        let count = |verb: Verb| self.steps().filter(|step| step.verb == verb).count();
        let mut summary = match [Verb::Create, Verb::Update, Verb::Delete].map(count) {
            [0, 0, 0] => format!(
                "No changes to {}",
                plural(self.entries.iter().filter(|entry| entry.set != "deleted").count(), "Application")
            ),
            [create, update, delete] => format!("Plan: {create} to create, {update} to update, {delete} to delete"),
        };
        if self.failures() > 0 {
            summary += &format!("; {}", plural(self.failures(), "problem"));
        }
        out + &format!("{BOLD}{summary}.{BOLD:#}\n")
    }
}

fn write_step(out: &mut String, step: &Step) {
    let (sign, style) = match step.verb {
        Verb::Create => ('+', GREEN.bold()),
        Verb::Update => ('~', YELLOW.bold()),
        Verb::Delete => ('-', RED.bold()),
    };
    let _ = writeln!(
        out,
        "  {style}{sign} {} {}{style:#}: {}",
        step.verb,
        printable(&step.target.to_string()),
        step.reason
    );
    if let Some(warning) = step.warning {
        let _ = writeln!(out, "    {YELLOW}warning: {warning}{YELLOW:#}");
    }
    // All of a deleted object goes, and a page of it would bury the warning.
    for line in step.diff.lines().filter(|_| step.verb != Verb::Delete) {
        let style = match line.chars().next() {
            Some('+') => GREEN,
            Some('-') => RED,
            Some('@') => CYAN,
            _ => Style::new(),
        };
        let _ = writeln!(out, "    {style}{line}{style:#}");
    }
}
