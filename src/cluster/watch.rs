//! One kind in one part of the scope: a list, and then one watch after another.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use futures::future::{join_all, join3};
use k8s_openapi::jiff::Timestamp;
use tokio::time::{sleep, sleep_until};

use super::changes::{Change, Changes};
use super::scope::Collection;
use super::{Feed, parse, requests};
use crate::error::{Error, Result};
use crate::objects::Kind;

/// A watch that lasted this long was healthy, so the pause after it is the shortest again.
const HEALTHY_AFTER: Duration = Duration::from_secs(20);
/// The first pause between attempts, unless the period is shorter.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
/// The pause between attempts doubles up to this many periods.
const LONGEST_PAUSE: u32 = 8;
/// The least pause after the server said that it gets too many requests.
const THROTTLED_PAUSE: Duration = Duration::from_secs(1);
/// The least time from one watch to the next, in case something ends each at once.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// Every kind lists at once, so the pages are small.
const PAGE: u32 = 100;

/// Why a collection has to be listed again.
enum Interruption {
    /// The server cannot go on from our version: it has forgotten it, or has been restored to a
    /// time before it.
    Expired,
    /// The server can be read, but gives us no watch.
    NoWatch(Error),
    Failed(Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        match error.code() {
            Some(410) => Self::Expired,
            _ => Self::Failed(error),
        }
    }
}

/// Follows every collection with a watch. Never returns.
pub async fn all(feed: &Feed<'_>, period: Duration) {
    let collections = feed.parts().flat_map(|part| feed.collections(part));
    let watches = collections.map(|collection| watch_always(feed, collection, period));
    let optional = feed
        .parts()
        .flat_map(|part| Kind::listed_when_used().map(move |kind| Collection { part, kind }));
    let optional = optional.map(|collection| watch_while_used(feed, collection, period));
    // Back-offs and refreshes come due with no event to announce them.
    let clock = async {
        loop {
            sleep(period).await;
            feed.end_round();
        }
    };
    join3(join_all(watches), join_all(optional), clock).await;
}

async fn watch_always(feed: &Feed<'_>, collection: Collection, period: Duration) {
    // A shard has to know its Applications before it can tell whose children it is shown.
    if feed.cluster.scope.selector.is_some() && collection.kind != Kind::Application {
        let applications = Collection {
            kind: Kind::Application,
            ..collection
        };
        while feed.is_unread(applications) {
            sleep(Duration::from_millis(20)).await;
        }
    }
    follow(feed, collection, period).await;
}

async fn watch_while_used(feed: &Feed<'_>, collection: Collection, period: Duration) {
    let mut in_use = feed.in_use();
    while in_use.wait_for(|it| it.contains(&collection)).await.is_ok() {
        tokio::select! {
            () = follow(feed, collection, period) => {}
            _ = in_use.wait_for(|it| !it.contains(&collection)) => {}
        }
        feed.mark_unused(collection);
    }
}

/// Never returns. After any error it lists again, since only a list proves that nothing was missed.
async fn follow(feed: &Feed<'_>, collection: Collection, period: Duration) {
    let first_pause = period.min(FIRST_PAUSE);
    let mut pause = first_pause;
    loop {
        let began = Instant::now();
        let Err(interruption) = list_and_watch(feed, collection).await;
        if began.elapsed() > HEALTHY_AFTER {
            pause = first_pause;
        }

        match interruption {
            Interruption::Expired => feed.mark_expired(collection),
            Interruption::NoWatch(error) => {
                // What is left is polling.
                pause = pause.min(period);
                feed.mark_unwatched(collection, &error);
            }
            Interruption::Failed(error) => {
                if error.code() == Some(429) {
                    pause = pause.max(THROTTLED_PAUSE);
                }
                feed.mark_failed(collection, requests::no_crd(collection.kind, error));
            }
        }
        feed.request_tick();

        sleep(pause).await;
        pause = (pause * 2).min(period * LONGEST_PAUSE);
    }
}

/// Feeds the cache for as long as it can.
async fn list_and_watch(
    feed: &Feed<'_>,
    collection: Collection,
) -> Result<Infallible, Interruption> {
    let client = &feed.cluster.client;
    let scope = &feed.cluster.scope;
    let query = scope.query_part(collection.part, collection.kind);

    let mut version = feed.list_collection(collection, PAGE).await?.version;
    feed.request_tick();
    loop {
        let opened = Instant::now();
        let mut changes = match Changes::open(feed.cluster, &query, &version).await {
            Ok(changes) => changes,
            Err(error) if error.code() == Some(410) => return Err(Interruption::Expired),
            Err(error) => return Err(Interruption::NoWatch(error)),
        };
        feed.mark_watched(collection);
        take_changes(feed, collection, &mut changes, &mut version).await?;
        // No restore fits between the end of such a watch and the beginning of the next.
        if changes.has_run_its_term() {
            continue;
        }
        sleep_until((opened + SHORTEST_WATCH).into()).await;

        // A restored server accepts a version from its future, and says nothing until it is there.
        let latest = client.latest_version(&query).await?;
        if parse::version_number(&latest) < parse::version_number(&version) {
            return Err(Interruption::Expired);
        }
    }
}

/// Puts the changes into the cache until the watch ends, and moves `version` along with them.
async fn take_changes(
    feed: &Feed<'_>,
    collection: Collection,
    changes: &mut Changes<'_>,
    version: &mut String,
) -> Result<()> {
    while let Some(change) = changes.next().await? {
        let mut cache = feed.cluster.cache.borrow_mut();
        let changes_before = cache.changes();
        *version = match change {
            Change::Stored(object) => {
                if object.kind == Kind::Application && !object.is_observed() {
                    feed.note_edit();
                }
                cache.put(&object);
                object.version().into()
            }
            Change::Deleted(object) => {
                cache.remove(&object);
                object.version().into()
            }
            Change::Bookmark(version) | Change::Known(version) => version,
        };
        feed.mark_read(collection, Timestamp::now());
        if cache.changes() != changes_before {
            feed.request_tick();
        }
    }
    feed.mark_read(collection, Timestamp::now());
    Ok(())
}
