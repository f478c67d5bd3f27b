//! Everything that talks to the API server.

mod cache;
mod changes;
mod client;
mod connect;
mod events;
mod feed;
pub mod lease;
mod list;
mod packed;
mod page;
mod parse;
mod pool;
mod requests;
mod scope;
mod selector;
pub mod snapshot;
mod streams;
pub mod watch;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Instant;

pub use client::Client;
pub use connect::connect;
pub use events::{Event, EventType};
pub use feed::Feed;
pub use packed::Packed;
pub use requests::Query;
pub use scope::{Part, Scope};
pub use selector::parse_selector;

use crate::error::{Error, Result};
use crate::objects::{AppId, Kind, Object, Ref, names};
use cache::{Cache, Key};
use snapshot::Snapshot;

/// More than the children of any spec within the limits weigh. Anyone can put our labels on more.
const HEAVIEST_FAMILY: usize = 80 << 20;

/// A connection, and what has been seen through it.
pub struct Cluster {
    pub client: Client,
    pub scope: Scope,
    cache: RefCell<Cache>,
    /// The kinds that the server did not have at the last read.
    pub not_served: RefCell<BTreeSet<Kind>>,
}

impl Cluster {
    pub fn new(client: Client, scope: Scope) -> Self {
        Self {
            cache: RefCell::new(Cache::new(scope.selector.is_some())),
            client,
            scope,
            not_served: RefCell::default(),
        }
    }

    /// The same connection for the namespaces of some files, whose stored twins count whatever
    /// labels those have.
    pub fn looking_at(self, mut parts: Vec<Option<String>>) -> Self {
        let mut scope = self.scope;
        parts.retain(|part| part.as_ref().is_none_or(|it| !scope.excluded.contains(it)));
        parts.sort();
        parts.dedup();
        scope.parts = parts;
        scope.selector = None;
        Self::new(self.client, scope)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.cache.borrow().families().clone()
    }

    /// One Application and its children, as cached. Those whose text is not kept are read.
    pub async fn members(&self, id: &AppId) -> Result<Vec<(Ref, Option<Object>)>> {
        let passed_over = self.cache.borrow().kinds_passed_over(id);
        for kind in passed_over {
            let members = self
                .client
                .list(&Query::children(kind, &id.namespace, &id.name))
                .await?;
            self.cache.borrow_mut().catch_up(id, kind, &members);
        }
        let family = self.cache.borrow().families().get(id).cloned();
        if family
            .as_ref()
            .is_some_and(|it| it.weight() > HEAVIEST_FAMILY)
        {
            return Err(Error::Message(format!(
                "the objects with the label {}={} would take over {} MiB of memory; \
                 take that label off those that are not its children",
                names::INSTANCE,
                id.name,
                HEAVIEST_FAMILY >> 20
            )));
        }
        let mut members = Vec::new();
        for (member, packed) in family.iter().flat_map(|family| &family.members) {
            let object = match packed.unpack() {
                Some(object) => Some(object),
                None => self.read(&id.namespace, member).await?,
            };
            members.push((member.clone(), object));
        }
        Ok(members)
    }

    pub fn pack(&self, object: &Object) -> Packed {
        self.cache.borrow().packer.pack(object)
    }

    /// Reads one object from the server.
    pub async fn read(&self, namespace: &str, target: &Ref) -> Result<Option<Object>> {
        let asked = Instant::now();
        let object = self.client.get(namespace, target).await?;
        self.learn(namespace, target, object.as_ref(), asked);
        match object {
            Some(object) if !self.scope.selects(&object) => {
                let id = AppId::new(namespace, object.name());
                self.cache.borrow_mut().pass_over(&id);
                Err(Error::NotSelected)
            }
            object => Ok(object),
        }
    }

    /// Puts a reply into the cache, so that a list or a watch that lags behind it causes no work.
    pub fn learn(&self, namespace: &str, target: &Ref, object: Option<&Object>, asked: Instant) {
        if target.kind.is_never_listed() {
            return;
        }
        let mut cache = self.cache.borrow_mut();
        if cache.has_started_over_since(target.kind, namespace, asked) {
            return;
        }
        match object {
            Some(object) if self.scope.selects(object) => cache.put(object),
            Some(object) => cache.remove(object),
            None => {
                let key = Key {
                    namespace: namespace.into(),
                    target: target.clone(),
                };
                cache.forget(key, asked);
            }
        }
    }
}
