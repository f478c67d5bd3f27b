//! `status`: what the stored statuses say, and for one Application what its children and pods say.

mod gather;
mod print;
mod trouble;
mod wait;

use std::time::Duration;

use serde_json::json;

use super::args::Format;
use super::output;
use crate::cluster::Cluster;
use crate::error::Result;
use crate::format;
use gather::Summary;
pub use gather::the_application;
pub use wait::until_ready;

pub async fn run(cluster: &Cluster, name: Option<&str>, output_format: Format) -> Result<()> {
    let text = match name {
        Some(name) => show_one(cluster, name, output_format).await?,
        None => show_all(cluster, output_format).await?,
    };
    output::print(&text)
}

/// Waits, and then shows the Application as it stands, whether it got ready or not.
pub async fn wait(
    cluster: &Cluster,
    name: &str,
    timeout: Duration,
    output_format: Format,
) -> Result<()> {
    let outcome = wait::until_ready(cluster, name, timeout).await;
    let shown = run(cluster, Some(name), output_format).await;
    outcome.and(shown)
}

async fn show_all(cluster: &Cluster, output_format: Format) -> Result<String> {
    let summaries = gather::all(cluster).await?;
    Ok(match output_format {
        Format::Json => as_json(&summaries),
        Format::Text if summaries.is_empty() => {
            format!("No Applications in {}.\n", cluster.scope)
        }
        Format::Text => print::table(&summaries),
    })
}

/// Shows the Application of this name in each namespace that has one.
async fn show_one(cluster: &Cluster, name: &str, output_format: Format) -> Result<String> {
    let summaries = gather::named(cluster, name).await?;
    Ok(match output_format {
        Format::Json => as_json(&summaries),
        Format::Text => {
            let trees: Vec<String> = summaries.iter().map(print::tree).collect();
            trees.join("\n")
        }
    })
}

fn as_json(summaries: &[Summary]) -> String {
    format::json(&json!({"applications": summaries}))
}
