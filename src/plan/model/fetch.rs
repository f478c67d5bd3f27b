//! What the planner and the fetcher say to each other.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use url::Url;

use super::Problem;
use crate::objects::{Data, Hidden};

/// Everything that decides what a fetch returns.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub url: Hidden<Url>,
    pub path: String,
    pub headers: Data,
    pub base64_keys: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The Application's UID.
    pub uid: String,
    pub source: Source,
    /// The generation whose `reload: true` this fetch answers.
    pub reload: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fetched {
    pub request: Request,
    pub at: Timestamp,
    pub result: Result<Data, Problem>,
}

/// What a plan asks of the fetcher.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fetch {
    /// Drop any result that is in hand.
    #[default]
    NotNeeded,
    Due(Box<Request>, FetchReason),
    /// Start nothing, and keep any result that is in hand, because a write for it has failed.
    KeepResult,
}

/// Why a fetch is due. The text completes "because ...".
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum FetchReason {
    #[strum(to_string = "the Secret does not exist")]
    Missing,
    #[strum(to_string = "the Secret is not as it was fetched")]
    Altered,
    #[strum(to_string = "the source's settings changed")]
    Settings,
    #[strum(to_string = "reload is true")]
    Reload,
    #[strum(to_string = "refreshInterval has passed")]
    Refresh,
}

impl Fetched {
    /// About how many bytes the result takes in memory.
    pub fn weight(&self) -> usize {
        const PER_KEY: usize = 128;
        let entries = self.result.iter().flat_map(|data| data.iter());
        entries
            .map(|(key, value)| PER_KEY + key.len() + value.len())
            .sum()
    }
}
