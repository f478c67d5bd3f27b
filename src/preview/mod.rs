//! Showing what a run would do: the dry run, `render`, the diff and the report.

mod change;
mod data;
mod diff;
pub mod dry_run;
pub mod findings;
pub mod forecast;
mod markdown;
mod masking;
mod references;
pub mod render;
pub mod report;
mod tidy;
pub mod trial;

use crate::objects::{Data, Hidden};

/// Stands in for the reply to a fetch, which a preview never makes.
fn unfetched_content(value: &str) -> Data {
    let key = "keys-known-after-the-fetch";
    Hidden([(key.into(), value.into())].into())
}
