//! Keeps the store current, by lists or by watches, and says when to tick.
//! Each part of the scope has a loop of its own, so that one that fails or hangs holds up no other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::future::{join, join_all};
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::{Cluster, requests, store::Sighting, watch};
use crate::api::{Kind, Ref};
use crate::error::{Error, Result};

pub struct Feed<'a> {
    pub cluster: &'a Cluster,
    /// How the last read of each kind in each part of the scope ended.
    reads: RefCell<BTreeMap<(usize, Kind), Result<()>>>,
    wake: Notify,
    listing_since: Cell<Option<Instant>>,
}

impl<'a> Feed<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, reads: RefCell::default(), wake: Notify::new(), listing_since: Cell::new(None) }
    }

    /// Waits until a tick is due, and returns when the work for it began.
    pub async fn next(&self) -> Instant {
        self.wake.notified().await;
        self.listing_since.take().unwrap_or_else(Instant::now)
    }

    /// Whether every kind in a part of the scope has been read. Nothing in it is planned otherwise.
    pub fn is_current(&self, part: usize) -> bool {
        Kind::LISTED.iter().all(|kind| matches!(self.reads.borrow().get(&(part, *kind)), Some(Ok(()))))
    }

    /// Why a part of the scope cannot be read.
    pub fn error(&self, part: usize) -> Option<Error> {
        Kind::LISTED.iter().find_map(|kind| self.reads.borrow().get(&(part, *kind))?.clone().err())
    }

    /// Fails with every distinct reason why a part of the scope cannot be read.
    pub fn check(&self) -> Result<()> {
        let mut errors: Vec<String> = self.parts().filter_map(|part| Some(self.error(part)?.to_string())).collect();
        errors.dedup();
        if errors.is_empty() { Ok(()) } else { Err(Error::Message(errors.join("; and "))) }
    }

    pub async fn list_once(&self) {
        join_all(self.parts().map(|part| self.list(part))).await;
    }

    /// Never returns.
    pub async fn poll(&self, period: Duration) {
        let part = async |part: usize| {
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                while !self.cluster.client.may_write() {
                    self.reads.borrow_mut().retain(|(other, _), _| *other != part);
                    sleep(Duration::from_millis(100)).await;
                    ticks.reset();
                }
                let began = Instant::now();
                self.list(part).await;
                self.listing_since.set(Some(began));
                self.cluster.store.borrow_mut().sweep();
                self.wake.notify_one();
            }
        };
        join_all(self.parts().map(part)).await;
    }

    /// Never returns.
    pub async fn watch(&self, period: Duration) {
        let streams = self.parts().flat_map(|part| Kind::LISTED.map(|kind| watch::follow(self, part, kind, period)));
        // Back-offs and refreshes come due with no event to announce them.
        let clock = async {
            loop {
                sleep(period).await;
                self.cluster.store.borrow_mut().sweep();
                self.wake.notify_one();
            }
        };
        join(join_all(streams), clock).await;
    }

    pub fn parts(&self) -> std::ops::Range<usize> {
        0..self.cluster.scope.parts.len()
    }

    /// None while a kind is being listed anew.
    pub(super) fn report(&self, part: usize, kind: Kind, outcome: Option<Result<()>>) {
        let mut reads = self.reads.borrow_mut();
        match outcome {
            Some(outcome) => drop(reads.insert((part, kind), outcome)),
            None => reads.retain(|key, held| *key != (part, kind) || held.is_err()),
        }
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }

    async fn list(&self, part: usize) {
        for kind in Kind::LISTED {
            let (asked, before) = (Instant::now(), self.cluster.store.borrow().changes);
            let query = self.cluster.scope.query(&self.cluster.scope.parts[part], kind);
            let listed = self.cluster.client.list_with(&query, |json| self.sight(kind, json)).await;
            let outcome =
                listed.map(|list| self.cluster.store.borrow_mut().replace(kind, query.namespace, list, asked));
            let failed = outcome.is_err();
            self.report(part, kind, Some(outcome));
            if failed {
                return;
            }
            // An edit need not wait for the children's lists: they are read again before any write.
            if kind == Kind::Application && self.is_current(part) && self.cluster.store.borrow().changes != before {
                self.wake();
            }
        }
    }

    /// Parses an item in full only if its version is new.
    pub(super) fn sight(&self, kind: Kind, json: &str) -> Option<Sighting> {
        let metadata = requests::identity(json)?;
        let known = self
            .cluster
            .store
            .borrow()
            .unchanged((metadata.namespace, Ref::new(kind, metadata.name)), &metadata.resource_version);
        known.or_else(|| Some(Sighting::of(&requests::parse(kind, json.as_bytes())?, true)))
    }
}
