//! What a rehearsal has found, in the status. Doc comments here are what `kubectl explain` prints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::EnumString;

use super::releases::is_false;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rehearsal {
    /// How long the migration took on the copy.
    pub seconds: u64,
    /// What it did there. Those that would break the version that serves come first.
    #[serde(default)]
    pub findings: Vec<Finding>,
    /// How many more there were than a report has room for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unlisted: Option<usize>,
    /// Whether any of those would break the version that serves.
    #[serde(default, skip_serializing_if = "is_false")]
    pub unlisted_breaks: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The first four would break the version that serves.
    pub change: Change,
    /// The table or table.column, as migrate.accept takes it.
    pub name: String,
    /// How many rows it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// How many rows the table had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    /// How long the longest such lock was held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seconds: Option<u64>,
    /// The new name or type.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub becomes: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Change {
    Drops,
    Renames,
    Retypes,
    Requires,
    LocksReads,
    LocksWrites,
    Rewrites,
    Deletes,
}

impl Change {
    pub fn breaks(self) -> bool {
        use Change::*;
        matches!(self, Drops | Renames | Retypes | Requires)
    }
}
