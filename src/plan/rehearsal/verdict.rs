//! Whether a release may go on after its rehearsal.

use serde_json::json;

use crate::api::{Change, Finding, Migrate, Reason, Rehearsal};
use crate::plan::spec::migration_timeout;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    GoesOn,
    /// The message has the cause and the ways on.
    Stops(Reason, String),
}

/// `image` is that of the template's first container.
pub fn verdict(rehearsal: &Rehearsal, migrate: &Migrate, image: &str) -> Verdict {
    let timeout = migration_timeout(migrate).expect("the spec was checked");
    if rehearsal.seconds > timeout.as_secs() {
        return Verdict::Stops(
            Reason::RehearsalFailed,
            format!(
                "the migration took {} s on the copy, so it would be stopped half-way; raise migrate.timeout",
                rehearsal.seconds
            ),
        );
    }
    let accepted = migrate.accept.as_ref().filter(|it| it.image == image);
    let is_accepted =
        |finding: &Finding| accepted.is_some_and(|it| it.changes.contains(&finding.name));
    let breaking: Vec<&Finding> = rehearsal
        .findings
        .iter()
        .filter(|it| it.change.breaks())
        .collect();
    let open: Vec<String> = breaking
        .iter()
        .filter(|it| !is_accepted(it))
        .map(|it| it.what())
        .collect();
    if migrate.stop_first == Some(true) || open.is_empty() && !rehearsal.unlisted_breaks {
        return Verdict::GoesOn;
    }

    let way_on = if rehearsal.unlisted_breaks {
        "; it has more such changes than a report has room for, so to go on, set migrate.stopFirst: true, or ship it in parts".into()
    } else {
        let changes = Vec::from_iter(breaking.iter().map(|it| &it.name));
        format!(
            "; to go on, set migrate.stopFirst: true, or migrate.accept: {{image: {}, changes: {}}}",
            json!(image),
            json!(changes)
        )
    };
    let other_image = match &migrate.accept {
        Some(accept) if accept.image != image => {
            "; the present migrate.accept is for another image"
        }
        _ => "",
    };
    let what = if open.is_empty() {
        "changes what existed".into()
    } else {
        open.join(", ")
    };
    Verdict::Stops(
        Reason::WouldBreak,
        format!(
            "the migration {what}, which would break the version that serves{way_on}{other_image}"
        ),
    )
}

impl Finding {
    pub fn verb(&self) -> &'static str {
        match self.change {
            Change::Drops => "drops",
            Change::Renames => "renames",
            Change::Retypes => "retypes",
            Change::Requires => "requires",
            Change::LocksReads | Change::LocksWrites => "locks",
            Change::Rewrites => "rewrites",
            Change::Deletes => "deletes",
        }
    }

    fn what(&self) -> String {
        format!("{} {}", self.verb(), self.name)
    }
}
