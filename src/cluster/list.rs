//! Lists one collection into the cache, at little cost when nothing in it has changed.
//!
//! That saving rests on versions, and a restore of etcd takes versions back and then uses them
//! again. So after any break in our reading, a list starts over and believes no version.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Instant;

use super::cache::Sighting;
use super::parse::Identity;
use super::requests::List;
use super::scope::Collection;
use super::{Cluster, Part, Query, parse};
use crate::error::Result;

/// How a list went.
#[derive(Clone)]
pub struct Listed {
    /// The server's version at the time.
    pub version: String,
    /// It held something that the cache did not.
    pub has_news: bool,
}

pub struct Lister<'a> {
    cluster: &'a Cluster,
    /// The last list of each collection that has been read without a break since.
    last: RefCell<BTreeMap<Collection, Listed>>,
}

impl<'a> Lister<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self {
            cluster,
            last: RefCell::default(),
        }
    }

    /// Has the collection's next list start over.
    pub fn note_break(&self, collection: Collection) {
        self.last.borrow_mut().remove(&collection);
    }

    pub fn note_break_in_part(&self, part: Part) {
        let mut last = self.last.borrow_mut();
        last.retain(|collection, _| collection.part != part);
    }

    pub async fn list(&self, collection: Collection, page_size: u32) -> Result<Listed> {
        let query = Query {
            page_size,
            ..self
                .cluster
                .scope
                .query_part(collection.part, collection.kind)
        };
        let last = self.last.borrow_mut().remove(&collection);
        let listed = match last {
            Some(last) => self.list_after(&last, &query).await?,
            None => self.start_over(&query).await?,
        };
        self.last.borrow_mut().insert(collection, listed.clone());
        Ok(listed)
    }

    async fn list_after(&self, last: &Listed, query: &Query<'_>) -> Result<Listed> {
        let asked = Instant::now();
        let list = if last.has_news {
            self.list_in_full(query, asked).await?
        } else {
            self.list_metadata_first(query, asked).await?
        };
        if parse::version_number(&list.version) < parse::version_number(&last.version) {
            return self.start_over(query).await;
        }
        Ok(self.store(query, list, asked))
    }

    /// Compares each object with the cache by its content.
    async fn start_over(&self, query: &Query<'_>) -> Result<Listed> {
        let cache = &self.cluster.cache;
        let asked = Instant::now();
        cache
            .borrow_mut()
            .start_over(query.kind, query.namespace, asked);
        let sight = |_: &Identity, json: &str| {
            let object = parse::object(query.kind, json.as_bytes())?;
            Some(cache.borrow().sight_by_content(&object))
        };
        let list = self.list_ours(query, sight).await?;
        Ok(self.store(query, list, asked))
    }

    fn store(&self, query: &Query<'_>, list: List<Sighting>, asked: Instant) -> Listed {
        let listed = Listed {
            version: list.version.clone(),
            has_news: list.items.iter().any(Sighting::is_news),
        };
        let mut cache = self.cluster.cache.borrow_mut();
        cache.replace(query.kind, query.namespace, list, asked);
        listed
    }

    /// Metadata is half the size, and is enough if the cache holds every version in it. It needs
    /// the same care as a whole object: a last-applied annotation can hold a Secret's values.
    async fn list_metadata_first(
        &self,
        query: &Query<'_>,
        asked: Instant,
    ) -> Result<List<Sighting>> {
        let metadata_query = Query {
            metadata_only: true,
            ..query.clone()
        };
        let cache = &self.cluster.cache;
        let look_up =
            |item: &Identity, _: &str| Some(cache.borrow().sight_if_known(query.kind, item, asked));
        let List { version, items } = self.list_ours(&metadata_query, look_up).await?;

        let all_cached: Option<Vec<Sighting>> = items.into_iter().collect();
        match all_cached {
            Some(items) => Ok(List { version, items }),
            None => self.list_in_full(query, asked).await,
        }
    }

    /// Parses only the items whose version is new.
    async fn list_in_full(&self, query: &Query<'_>, asked: Instant) -> Result<List<Sighting>> {
        let sight = |item: &Identity, json: &str| {
            let cache = self.cluster.cache.borrow();
            let known = cache.sight_if_known(query.kind, item, asked);
            known.or_else(|| Some(cache.sight(&parse::object(query.kind, json.as_bytes())?)))
        };
        self.list_ours(query, sight).await
    }

    /// Without the children of other shards, which take no more than a pointer each meanwhile.
    async fn list_ours<T>(
        &self,
        query: &Query<'_>,
        read: impl Fn(&Identity, &str) -> Option<T>,
    ) -> Result<List<T>> {
        let read_if_ours = |json: &str| {
            let item = parse::identity(json)?;
            if self.cluster.cache.borrow().passes_over(query.kind, &item) {
                return Some(None);
            }
            read(&item, json).map(|read| Some(Box::new(read)))
        };
        let List { version, items } = self.cluster.client.list_with(query, read_if_ours).await?;
        let items = items.into_iter().flatten().map(|item| *item).collect();
        Ok(List { version, items })
    }
}
