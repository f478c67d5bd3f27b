//! A plan as a comment on a pull request. Text that may come from a user or a server appears only
//! as code, where no markup, link or mention has any effect. Reasons and warnings are our own words,
//! with at most a valid object name in them.

use super::change::Change;
use super::report::{Entry, Report};
use crate::format::{plural, wrap};
use crate::objects::Verb;
use crate::text::{printable, shorten};

/// GitHub takes 65,536 characters. The rest is for the notes, and for the poster's own words.
const LONGEST_COMMENT: usize = 55_000;
const LONGEST_NOTES: usize = 5_000;

#[derive(Clone, Copy, PartialEq)]
enum Diffs {
    Shown,
    LeftOut,
}

impl Report {
    pub fn markdown(&self) -> String {
        let mut text = format!("### {}\n\n", self.summary());
        text += &notes(&self.notes);
        let whole: String = self.news().map(|it| section(it, Diffs::Shown)).collect();
        if whole.len() <= LONGEST_COMMENT {
            return text + &whole;
        }

        text += "The diffs are left out, because they do not fit in a comment.\n\n";
        // What needs attention must not be what is cut.
        let mut entries: Vec<&Entry> = self.news().collect();
        entries.sort_by_key(|entry| (entry.problems.is_empty(), !has_warning(entry)));
        let mut left_out = 0;
        for entry in entries {
            let section = section(entry, Diffs::LeftOut);
            if text.len() + section.len() <= LONGEST_COMMENT {
                text += &section;
            } else {
                left_out += 1;
            }
        }
        if left_out > 0 {
            let others = plural(left_out, "more Application");
            text += &format!("**{others} did not fit.** `-o text` shows all.\n");
        }
        text
    }
}

fn has_warning(entry: &Entry) -> bool {
    entry.all_changes().any(|change| change.warning.is_some())
}

fn section(entry: &Entry, diffs: Diffs) -> String {
    let mut text = format!("#### {} ({})\n\n", span(&entry.id.to_string()), entry.set);
    for problem in &entry.problems {
        let is_failure = problem.reason.is_failure();
        let label = if is_failure { "Problem" } else { "Pending" };
        text += &format!("**{label}: {}**\n\n", problem.reason);
        text += &block("text", &wrap("", &problem.message));
    }
    text += &changes(&entry.changes, diffs);
    if !entry.later.is_empty() {
        text += &format!("Then, if the {} succeeds:\n\n", entry.awaited);
        text += &changes(&entry.later, diffs);
    }
    text + &notes(&entry.notes)
}

/// A list of the changes, and then their diffs, folded.
fn changes(changes: &[Change], diffs: Diffs) -> String {
    let mut list = String::new();
    let mut folded = String::new();
    for change in changes {
        let Change { verb, reason, .. } = change;
        let target = change.target.to_string();
        list += &format!("- **{verb}** {}: {reason}\n", span(&target));
        if let Some(warning) = &change.warning {
            list += &format!("  - :warning: **{warning}**\n");
        }
        if *verb != Verb::Delete && diffs == Diffs::Shown {
            folded += &format!("# {}\n{}", printable(&target), change.diff);
        }
    }
    if !list.is_empty() {
        list.push('\n');
    }
    if folded.is_empty() {
        return list;
    }
    let folded = block("diff", &folded);
    format!("{list}<details><summary>Diff</summary>\n\n{folded}</details>\n\n")
}

fn notes(notes: &[String]) -> String {
    if notes.is_empty() {
        return String::new();
    }
    let lines = notes.iter().map(|note| wrap("", &format!("note: {note}")));
    block("text", &shorten(&lines.collect::<String>(), LONGEST_NOTES))
}

pub(super) fn span(text: &str) -> String {
    let text = printable(text);
    let fence = fence(&text, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

pub(super) fn block(language: &str, lines: &str) -> String {
    let fence = fence(lines, 3);
    format!(
        "{fence}{language}\n{}\n{fence}\n\n",
        lines.trim_end_matches('\n')
    )
}

/// More backticks than the text has in a row, so that nothing in it can end the code.
fn fence(text: &str, least: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max();
    "`".repeat(least.max(longest_run.unwrap_or_default() + 1))
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

    use super::*;
    use crate::api::Reason;
    use crate::objects::AppId;
    use crate::plan::Problem;
    use crate::preview::report::Set;

    fn entry(name: &str, diff: &str) -> Entry {
        let id = AppId::new("ns", name);
        let mut entry = Entry::new(id.clone(), Set::Common);
        entry.changes.push(Change {
            verb: Verb::Update,
            diff: diff.into(),
            ..Change::pruning(&id)
        });
        entry
    }

    /// How often a parser finds `word` inside code, and how often anywhere else.
    fn count(markdown: &str, word: &str) -> (usize, usize) {
        let (mut inside, mut outside) = (0, 0);
        let mut is_in_block = false;
        for event in Parser::new_ext(markdown, Options::all()) {
            let found = format!("{event:?}").matches(word).count();
            match event {
                Event::Start(Tag::CodeBlock(_)) => is_in_block = true,
                Event::End(TagEnd::CodeBlock) => is_in_block = false,
                Event::Code(_) => inside += found,
                Event::Text(_) if is_in_block => inside += found,
                _ => outside += found,
            }
        }
        (inside, outside)
    }

    #[test]
    fn users_text_stays_text() {
        for text in [
            "@MARK [a](b) <img src=c>",
            "` MARK `",
            "``MARK`",
            "\n```\n# MARK\n",
            "\n````\n</details>\n\nMARK\n~~~\n",
        ] {
            let mut entry = entry(text, text);
            entry
                .problems
                .push(Problem::sync(Reason::ApplyFailed, text));
            entry.notes.push(text.into());
            let markdown = Report::new(vec![entry], vec![text.into()]).markdown();
            assert_eq!(count(&markdown, "MARK"), (7, 0), "{markdown}");
        }
    }

    #[test]
    fn a_long_plan_fits_a_comment_and_keeps_its_problems() {
        let mut entries: Vec<Entry> = (0..2000).map(|n| entry(&n.to_string(), "+a\n")).collect();
        let problem = Problem::sync(Reason::Conflict, "the last one's problem");
        entries.last_mut().unwrap().problems.push(problem);
        let markdown = Report::new(entries, Vec::new()).markdown();
        assert!(markdown.len() < 65_536);
        assert!(markdown.contains("the last one's problem"));
        assert!(markdown.contains("more Applications did not fit"));
    }
}
