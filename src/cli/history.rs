//! `history`: the releases in the status.

use serde_json::{Value, json};

use super::args::Format;
use super::{output, status};
use crate::api::{ApplicationStatus, Release, ReleaseState};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::format;
use crate::objects::remove;
use crate::telemetry::logging;

const COLUMNS: [&str; 6] = [
    "RELEASE",
    "STARTED",
    "STATE",
    "MIGRATION",
    "IMAGES",
    "BACKUP",
];

pub async fn run(cluster: &Cluster, name: &str, output_format: Format) -> Result<()> {
    let application = status::the_application(cluster, name).await?;
    if !application.is_observed() {
        logging::note("no reconciler has finished with the last edit yet, so this may lag");
    }
    let status = ApplicationStatus::of(&application);
    // The releases are stored before `serving` is.
    let by_its_state = status
        .releases
        .iter()
        .find(|it| it.state == ReleaseState::Serving);
    let serving = by_its_state
        .map(|it| it.number)
        .or(status.serving.as_ref().map(|it| it.release));
    let releases = status
        .releases
        .iter()
        .map(|it| (it, serving == Some(it.number)));
    output::print(&match output_format {
        Format::Json => format::json(&json!({"releases": Vec::from_iter(releases.map(as_json))})),
        Format::Text if status.releases.is_empty() => format!("{name} has no releases yet.\n"),
        Format::Text => format::table(COLUMNS, releases.map(row)),
    })
}

fn as_json((release, serves): (&Release, bool)) -> Value {
    let mut json = json!(release);
    remove(&mut json, "/record");
    json["serving"] = serves.into();
    json
}

fn row((release, serves): (&Release, bool)) -> [String; COLUMNS.len()] {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let by_its_time = || Some(format!("the one of {}", release.backup_time.as_ref()?.0));
    [
        format!("{}{}", release.number, if serves { " *" } else { "" }),
        or_dash(release.start_time.as_ref().map(|it| format!("{:.0}", it.0))),
        release.state.to_string(),
        or_dash(release.migration.map(|it| it.to_string())),
        release.images.join(", "),
        or_dash(release.backup.clone().or_else(by_its_time)),
    ]
}
