//! Keeps the cache current, by lists or by watches, and says when to tick.
//! Each part of the scope has a loop of its own, so that one that fails or hangs holds up no other.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::list::{Listed, Lister};
use super::requests::{List, PAGE};
use super::scope::Collection;
use super::snapshot::Family;
use super::{Cluster, Part};
use crate::error::{Error, Result};
use crate::objects::Kind;

/// During a backlog, children are listed in one round of this many.
const BACKLOG_ROUNDS: u64 = 5;

/// How far the cache can be trusted for a collection.
#[derive(Clone, PartialEq)]
enum State {
    /// It has not been listed yet, or has to be listed anew.
    Unread,
    Current,
    Failed(Error),
}

pub struct Feed<'a> {
    pub cluster: &'a Cluster,
    lister: Lister<'a>,
    states: RefCell<BTreeMap<Collection, State>>,
    /// When the cache was last known to agree with the server.
    read_at: RefCell<BTreeMap<Collection, Timestamp>>,
    /// The collections that are polled because they cannot be watched.
    unwatched: RefCell<BTreeSet<Collection>>,
    /// The optional collections that the last tick found in use. The watches follow this.
    in_use: tokio::sync::watch::Sender<BTreeSet<Collection>>,
    has_backlog: Cell<bool>,
    tick_requested: Notify,
    edit_arrived: Notify,
    /// When the lists behind the next tick began.
    listing_since: Cell<Option<Instant>>,
}

impl<'a> Feed<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            lister: Lister::new(cluster),
            states: RefCell::default(),
            read_at: RefCell::default(),
            unwatched: RefCell::default(),
            in_use: Default::default(),
            has_backlog: Cell::new(false),
            tick_requested: Notify::new(),
            edit_arrived: Notify::new(),
            listing_since: Cell::new(None),
        }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        self.cluster.scope.each_part()
    }

    /// What every part of the scope reads, the Application first.
    pub(super) fn collections(&self, part: Part) -> Vec<Collection> {
        let kinds = Kind::always_listed();
        kinds.map(|kind| Collection { part, kind }).collect()
    }

    /// What a part of the scope reads only because an Application in it uses the kind. These do
    /// not decide whether the part is current: where one fails, a sync reads its objects by name,
    /// and so only the Applications that use it hear of the failure.
    fn optional_collections(&self, part: Part) -> BTreeSet<Collection> {
        let cache = self.cluster.cache.borrow();
        let namespace = self.cluster.scope.namespace_of(part);
        let kinds = cache
            .families_in(namespace)
            .flat_map(Family::optional_kinds);
        kinds.map(|kind| Collection { part, kind }).collect()
    }

    /// Whether every kind in a part of the scope has been read. Nothing in it is planned otherwise.
    pub fn is_current(&self, part: Part) -> bool {
        let mut collections = self.collections(part).into_iter();
        collections.all(|collection| self.state(collection) == State::Current)
    }

    pub fn current_parts(&self) -> BTreeSet<Part> {
        self.parts().filter(|part| self.is_current(*part)).collect()
    }

    /// The time up to which every change in the scope is known to have reached us. None until all
    /// of it has been read.
    pub fn last_read(&self) -> Option<Timestamp> {
        let read_at = self.read_at.borrow();
        let collections = self.parts().flat_map(|part| self.collections(part));
        let times = collections.map(|collection| read_at.get(&collection).copied());
        times.min().flatten()
    }

    /// Why a part of the scope cannot be read.
    pub fn error(&self, part: Part) -> Option<Error> {
        for collection in self.collections(part) {
            if let State::Failed(error) = self.state(collection) {
                return Some(error);
            }
        }
        None
    }

    /// Fails with every distinct reason why a part of the scope cannot be read.
    pub fn check(&self) -> Result<()> {
        let errors = self.parts().filter_map(|part| self.error(part));
        let mut messages: Vec<String> = errors.map(|error| error.to_string()).collect();
        messages.dedup();
        if messages.is_empty() {
            return Ok(());
        }
        Err(Error::Message(messages.join("; and ")))
    }

    /// Waits until a tick is due, and returns when the work for it began.
    pub async fn next_tick(&self) -> Instant {
        self.tick_requested.notified().await;
        let in_use = self.parts().flat_map(|it| self.optional_collections(it));
        self.in_use.send_replace(in_use.collect());
        self.listing_since.take().unwrap_or_else(Instant::now)
    }

    pub fn request_tick(&self) {
        self.tick_requested.notify_one();
    }

    /// Waits until a watch has shown a spec that nobody has reported on.
    pub async fn next_edit(&self) {
        self.edit_arrived.notified().await;
    }

    pub(super) fn note_edit(&self) {
        self.edit_arrived.notify_one();
    }

    /// While many Applications wait their turn, listing children would only slow the server down.
    pub fn set_backlog(&self, has_backlog: bool) {
        self.has_backlog.set(has_backlog);
    }

    pub async fn list_once(&self) {
        join_all(self.parts().map(|part| self.list_part(part))).await;
    }

    /// Lists every `period`. Never returns.
    pub async fn poll(&self, period: Duration) {
        join_all(self.parts().map(|part| self.poll_part(part, period))).await;
    }

    /// Tells of each change in which optional collections are in use.
    pub(super) fn in_use(&self) -> tokio::sync::watch::Receiver<BTreeSet<Collection>> {
        self.in_use.subscribe()
    }

    pub(super) fn is_unread(&self, collection: Collection) -> bool {
        self.state(collection) == State::Unread
    }

    pub(super) fn mark_unused(&self, collection: Collection) {
        self.mark_expired(collection);
        self.unwatched.borrow_mut().remove(&collection);
    }

    async fn poll_part(&self, part: Part, period: Duration) {
        let mut rounds = interval(period);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for round in 0_u64.. {
            rounds.tick().await;
            // An instance that stands by lists nothing, so what it has read goes stale.
            while !self.cluster.client.may_write() {
                self.mark_unread(part);
                sleep(Duration::from_millis(100)).await;
                rounds.reset();
            }

            let began = Instant::now();
            if self.skips_children(part, round) {
                let kind = Kind::Application;
                self.list([Collection { part, kind }]).await;
            } else {
                self.list_part(part).await;
            }
            self.listing_since.set(Some(began));
            self.end_round();
            // The next lists go over new connections, so they need not wait out a long period.
            if self.error(part) == Some(self.cluster.client.timed_out()) {
                rounds.reset_immediately();
            }
        }
    }

    fn skips_children(&self, part: Part, round: u64) -> bool {
        let is_their_turn = round.is_multiple_of(BACKLOG_ROUNDS);
        self.has_backlog.get() && self.is_current(part) && !is_their_turn
    }

    pub(super) fn end_round(&self) {
        self.cluster.cache.borrow_mut().tidy();
        self.request_tick();
    }

    async fn list_part(&self, part: Part) {
        self.list(self.collections(part)).await;
        if self.is_current(part) {
            for collection in self.optional_collections(part) {
                self.list([collection]).await;
            }
        }
    }

    /// Lists one collection after another, and stops at the first that fails.
    async fn list(&self, collections: impl IntoIterator<Item = Collection>) {
        for collection in collections {
            let listed = match self.list_collection(collection, PAGE).await {
                Ok(listed) => listed,
                Err(error) => return self.mark_failed(collection, error),
            };

            // An edit need not wait for the children's lists: they are read again before any write.
            let may_be_an_edit = collection.kind == Kind::Application && listed.has_news;
            if may_be_an_edit && self.is_current(collection.part) {
                self.request_tick();
            }
        }
    }

    pub(super) async fn list_collection(
        &self,
        collection: Collection,
        page_size: u32,
    ) -> Result<Listed> {
        let asked = Timestamp::now();
        let listed = self.lister.list(collection, page_size).await?;
        self.states.borrow_mut().insert(collection, State::Current);
        self.mark_read(collection, asked);
        Ok(listed)
    }

    fn state(&self, collection: Collection) -> State {
        let states = self.states.borrow();
        states.get(&collection).cloned().unwrap_or(State::Unread)
    }

    pub(super) fn mark_read(&self, collection: Collection, at: Timestamp) {
        self.read_at.borrow_mut().insert(collection, at);
    }

    /// Logs only the first in its part of the scope: the other kinds mostly lack the same rule.
    pub(super) fn mark_unwatched(&self, collection: Collection, error: &Error) {
        if self.is_all_watched(collection.part) {
            let namespace = self.name_of(collection.part);
            tracing::warn!(%namespace, "polling, because a watch cannot start: {error}");
        }
        self.unwatched.borrow_mut().insert(collection);
        // Anything but a refusal may be an outage.
        if !error.is_refusal() {
            self.lister.note_break(collection);
        }
    }

    pub(super) fn mark_watched(&self, collection: Collection) {
        let was_unwatched = self.unwatched.borrow_mut().remove(&collection);
        if was_unwatched && self.is_all_watched(collection.part) {
            let namespace = self.name_of(collection.part);
            tracing::info!(%namespace, "watching works again");
        }
    }

    fn is_all_watched(&self, part: Part) -> bool {
        let unwatched = self.unwatched.borrow();
        unwatched.iter().all(|collection| collection.part != part)
    }

    fn name_of(&self, part: Part) -> &str {
        self.cluster.scope.namespace_of(part).unwrap_or("all")
    }

    pub(super) fn mark_failed(&self, collection: Collection, error: Error) {
        // With its objects out of the cache, their Applications get a sync and find out why.
        if collection.kind.is_listed_when_used() && error.hides_a_kind() {
            let namespace = self.cluster.scope.namespace_of(collection.part);
            let mut cache = self.cluster.cache.borrow_mut();
            let nothing = List {
                version: String::new(),
                items: Vec::new(),
            };
            cache.replace(collection.kind, namespace, nothing, Instant::now());
        }
        if collection.kind.is_listed_when_used() {
            self.lister.note_break(collection);
        } else {
            // Polling stops at the first list that fails, so the other kinds go unread too.
            self.lister.note_break_in_part(collection.part);
        }
        let failed = State::Failed(error);
        self.states.borrow_mut().insert(collection, failed);
    }

    /// The collection has to be listed anew. An earlier error stands until that works.
    pub(super) fn mark_expired(&self, collection: Collection) {
        self.lister.note_break(collection);
        if self.state(collection) == State::Current {
            self.states.borrow_mut().remove(&collection);
        }
    }

    fn mark_unread(&self, part: Part) {
        self.lister.note_break_in_part(part);
        let mut states = self.states.borrow_mut();
        states.retain(|collection, _| collection.part != part);
    }
}
