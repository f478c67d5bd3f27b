//! What the Jobs' scripts know of the app: files beside them in their ConfigMap.
//!
//! A backup's Job may be made by anyone at any time, from a template that is older than the last
//! release. Its pod mounts these as they are when it starts.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::scratch;
use crate::api::{Ledger, MigrationMarks, Release};
use crate::objects::backup_file::stem;
use crate::plan::spec::App;

/// What the releases mean for the backups.
#[derive(Default)]
pub struct Facts<'a> {
    /// The last one that has served.
    pub serving: Option<&'a Release>,
    /// The tag of the database that it serves from, and what has been migrated there for it.
    pub migrated: Option<(String, &'a MigrationMarks)>,
    /// When each pinned backup began, and when its pin ends, if that is known.
    pub pins: Vec<(Timestamp, Option<Timestamp>)>,
    /// About when the first release served.
    pub first_served: Option<Timestamp>,
}

/// Each file's name and text.
pub fn files(app: &App, facts: &Facts, ledger: &Ledger) -> Vec<(&'static str, String)> {
    let mut files = vec![
        ("facts.json", for_sql(app, facts, ledger)),
        ("history", for_awk(app, facts, ledger)),
        ("parameters.conf", scratch::configuration(app)),
    ];
    // `dump.sh` marks the database's backups with it. See `OwnBackups`.
    files.extend(app.first_fill().map(|hash| ("first-fill", hash + "\n")));
    files
}

fn for_sql(app: &App, facts: &Facts, ledger: &Ledger) -> String {
    let used_since = ledger.databases.iter().map(|it| (&it.name, &it.since));
    let facts = json!({
        "isOurServer": !app.has_external_database(),
        "extensions": app.database.as_ref().map(|it| it.extensions()),
        "release": facts.serving.map(|it| it.number),
        "images": facts.serving.map(|it| &it.images),
        "migrated": BTreeMap::from_iter(facts.migrated.clone()),
        "usedSince": BTreeMap::from_iter(used_since),
    });
    format!("{facts:#}\n")
}

/// For `retention.awk` and `choice.awk`.
fn for_awk(app: &App, facts: &Facts, ledger: &Ledger) -> String {
    let with_end = |first: Timestamp, second: Option<Timestamp>| {
        Vec::from_iter([first].into_iter().chain(second).map(stem)).join(" ")
    };
    let mut lines = Vec::new();
    if let Some(backups) = &app.backups {
        lines.push(format!("keep-releases {}", backups.keep_releases));
    }
    if let (Some(created), Some(_)) = (app.object.created(), facts.first_served) {
        lines.push(format!(
            "history-since {}",
            with_end(created, facts.first_served)
        ));
    }
    for (backup, until) in &facts.pins {
        lines.push(format!("pin {}", with_end(*backup, *until)));
    }
    // This app's moves say nothing of another one's backups.
    let of = app.restore.as_ref().and_then(|it| it.of.as_ref());
    let is_own = of.is_none_or(|it| it.namespace == app.object.namespace() && it.name == app.name);
    let later_databases = ledger.databases.iter().filter(|it| it.moved && is_own);
    for since in later_databases.filter_map(|it| it.since.as_ref()) {
        lines.push(format!("moved {}", stem(since.0)));
    }
    lines.join("\n") + "\n"
}
