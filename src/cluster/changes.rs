//! One watch request, read as a series of changes.
//! kube's watcher hides when a watch ends or goes silent, and both matter to us.

use std::cell::RefCell;
use std::io;
use std::time::{Duration, Instant};

use futures::{AsyncBufRead, AsyncBufReadExt, TryStreamExt};
use http_body_util::BodyExt;
use serde_json::{Value, value::RawValue};
use tokio::time::timeout_at;

use super::cache::Cache;
use super::client::server_error;
use super::parse::Identity;
use super::{Client, Cluster, Query, parse, requests};
use crate::error::Result;
use crate::objects::{Kind, Object};

/// The server is asked to end a watch after this long. An idle watch gives no other sign of life
/// that we can count on, so this bounds how long a silent connection goes unnoticed.
const TERM: Duration = Duration::from_secs(25);
/// How long a watch may be silent once its end is due.
const GRACE: Duration = Duration::from_secs(5);
const PUNCTUAL: Duration = Duration::from_millis(500);

pub enum Change {
    Stored(Object),
    Deleted(Object),
    /// Nothing that we asked for has changed up to this version.
    Bookmark(String),
    /// The cache already has this version, as it mostly does for our own writes, or has no use for it.
    Known(String),
}

pub struct Changes<'a> {
    client: &'a Client,
    cache: &'a RefCell<Cache>,
    kind: Kind,
    opened: Instant,
    /// Counted from the answer, since a busy server may begin the term long after we asked.
    end_is_due: Instant,
    /// Each change is one line.
    lines: Box<dyn AsyncBufRead + Unpin>,
}

impl<'a> Changes<'a> {
    /// Asks for the changes after `version`.
    pub async fn open(cluster: &'a Cluster, query: &Query<'_>, version: &str) -> Result<Self> {
        let path = format!(
            "{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
            query.path(),
            TERM.as_secs(),
            requests::encode(version)
        );
        let opened = Instant::now();
        let body = cluster.client.open(path).await?.into_data_stream();
        Ok(Self {
            client: &cluster.client,
            cache: &cluster.cache,
            kind: query.kind,
            opened,
            end_is_due: Instant::now() + TERM,
            lines: Box::new(body.map_err(io::Error::other).into_async_read()),
        })
    }

    /// None once the server has ended the watch in good order.
    pub async fn next(&mut self) -> Result<Option<Change>> {
        // A watch that is behind may run late, for as long as it keeps arriving.
        let expected = self.end_is_due.max(Instant::now());
        let mut line = String::new();
        match timeout_at((expected + GRACE).into(), self.lines.read_line(&mut line)).await {
            Ok(Ok(0)) => Ok(None),
            Ok(Ok(_)) => self.parse(&line).map(Some),
            Ok(Err(error)) => Err(self.client.explain(&kube::Error::ReadEvents(error))),
            Err(_) => Err(self.client.give_up_on_silence(expected)),
        }
    }

    /// For a watch that has just ended: whether the server has served it until this very moment.
    pub fn has_run_its_term(&self) -> bool {
        (TERM..TERM + PUNCTUAL).contains(&self.opened.elapsed())
    }

    fn known(&self, line: &str) -> Option<Change> {
        let cache = self.cache.borrow();
        let item: Identity = parse::field(line, &["object", "metadata"])?;
        let is_known = cache.passes_over(self.kind, &item)
            || cache
                .sight_if_known(self.kind, &item, self.opened)
                .is_some();
        is_known.then_some(Change::Known(item.resource_version))
    }

    fn parse(&self, line: &str) -> Result<Change> {
        let object = || {
            let json: &RawValue = parse::field(line, &["object"])?;
            parse::object(self.kind, json.get().as_bytes())
        };
        let change = match parse::field(line, &["type"]) {
            Some("ADDED" | "MODIFIED") => self.known(line).or_else(|| object().map(Change::Stored)),
            Some("DELETED") => object().map(Change::Deleted),
            Some("BOOKMARK") => {
                parse::field(line, &["object", "metadata", "resourceVersion"]).map(Change::Bookmark)
            }
            Some("ERROR") => {
                let status: Value = parse::field(line, &["object"]).unwrap_or_default();
                let code = status["code"].as_u64().and_then(|it| it.try_into().ok());
                return Err(server_error(code.unwrap_or(500), &status, None));
            }
            _ => None,
        };
        change.ok_or_else(|| self.client.unreadable())
    }
}
