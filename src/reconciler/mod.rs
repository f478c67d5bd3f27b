//! The loop: each tick diffs the snapshot and queues the Applications that need a look.
//! A tick never waits for their syncs, so neither a slow one nor a flood of them holds up the next.

mod announce;
mod back_off;
mod budget;
mod diff;
pub mod executor;
mod fights;
pub mod guard;
mod queue;
pub mod reader;
mod reread;
mod schedule;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::time::{MissedTickBehavior, interval, sleep, sleep_until, timeout};

pub use sync::inputs;

use crate::cluster::snapshot::Snapshot;
use crate::cluster::{Cluster, Feed, Part, watch};
use crate::error::{Error, Result};
use crate::fetch::Fetcher;
use crate::objects::AppId;
use crate::plan::{Fetch, Fetched, Flags};
use crate::slots::wait_until;
use crate::telemetry::{Health, METRICS};
use crate::text::shorten;
use back_off::Pace;
use diff::diff;
use schedule::Schedule;
use sync::{Outcome, Synced, sync};

/// Within the 30 s that Kubernetes allows a pod by default.
const SHUTDOWN_LIMIT: Duration = Duration::from_secs(20);
/// However many children change, the loop rests this many times as long as its last tick took.
const REST_FACTOR: u32 = 20;
/// Someone is probably waiting for an edit, so it cuts the rest down to this.
const SHORTEST_REST_FACTOR: u32 = 3;
/// `--once` gives up after this many, in case something undoes our writes as fast as we make them.
const ONCE_ROUNDS: usize = 10;

pub struct Options {
    pub interval: Duration,
    pub concurrency: usize,
    pub flags: Flags,
    pub watch: bool,
    pub once: bool,
}

impl Options {
    fn pace(&self) -> Pace {
        if self.once {
            Pace::Once
        } else {
            Pace::Every(self.interval)
        }
    }
}

pub struct Reconciler<'a> {
    cluster: &'a Cluster,
    feed: &'a Feed<'a>,
    options: Options,
    health: Arc<Health>,
    /// What the last tick saw.
    previous: Snapshot,
    schedule: Schedule,
    syncs: FuturesUnordered<LocalBoxFuture<'a, Synced>>,
    fetcher: Fetcher,
    /// The error last logged for each part of the scope that cannot be read.
    read_errors: BTreeMap<Part, Error>,
    /// How many writes all syncs have made.
    writes: usize,
}

impl<'a> Reconciler<'a> {
    pub fn new(
        feed: &'a Feed<'a>,
        fetcher: Fetcher,
        options: Options,
        health: Arc<Health>,
    ) -> Self {
        Self {
            cluster: feed.cluster,
            feed,
            schedule: Schedule::new(options.pace(), options.concurrency),
            options,
            health,
            previous: Snapshot::new(),
            syncs: FuturesUnordered::new(),
            fetcher,
            read_errors: BTreeMap::new(),
            writes: 0,
        }
    }

    /// list → diff → queue. Each queued Application is then planned and executed by `sync`.
    fn tick(&mut self, began: Instant) {
        let now = Instant::now();
        let scope = &self.cluster.scope;
        self.log_read_errors();
        let readable = self.feed.current_parts();
        let is_readable = |id: &AppId| {
            let part = scope.part_of(&id.namespace);
            part.is_some_and(|part| readable.contains(&part))
        };

        let current = self.snapshot(is_readable);
        let diff = diff(&self.previous, &current, |id| {
            self.schedule.last_handled(id)
        });
        if !diff.added.is_empty() || !diff.deleted.is_empty() {
            tracing::debug!(
                added = diff.added.len(),
                deleted = diff.deleted.len(),
                common = diff.common.len(),
                "tick"
            );
        }

        for id in diff.deleted {
            self.fetcher.forget(id);
            METRICS.set_last_backup(id, None);
            self.schedule.deleted(id);
        }
        for id in diff.added {
            self.schedule.added(id, &current[id]);
        }
        for (id, change) in diff.common {
            if is_readable(id) {
                self.schedule.still_there(id, &current[id], change, now);
            }
        }
        for (id, change) in diff.leftovers {
            // Under a selector, children whose Application we never saw are another instance's.
            let is_ours = scope.selector.is_none() || self.schedule.tracks(id);
            if is_ours && is_readable(id) {
                self.schedule.still_there(id, &current[id], change, now);
            }
        }

        self.schedule.retain(|id| current.contains_key(id));
        self.previous = current;
        self.measure_tick(began, &readable);
    }

    /// A part that could not be listed keeps its last snapshot, so that an error deletes nothing.
    fn snapshot(&self, is_readable: impl Fn(&AppId) -> bool) -> Snapshot {
        let mut snapshot = self.cluster.snapshot();
        snapshot.retain(|id, _| is_readable(id));
        for (id, family) in &self.previous {
            if !is_readable(id) {
                snapshot.insert(id.clone(), family.clone());
            }
        }
        snapshot
    }

    /// Ticks for ever.
    pub async fn run(&mut self) {
        let feed = self.feed;
        let period = self.options.interval;
        let watch = self.options.watch;
        let mut feeding = pin!(async {
            if watch {
                watch::all(feed, period).await
            } else {
                feed.poll(period).await
            }
        });
        let mut pulse = interval(Duration::from_secs(1));
        pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_tick_ended = Instant::now();
        let mut last_tick_took = Duration::ZERO;
        loop {
            let now = Instant::now();
            self.start_syncs();
            let rest = move |factor: u32| {
                let length = last_tick_took.saturating_mul(factor).min(period);
                sleep_until((last_tick_ended + length).into())
            };
            // What a tick would add to a long queue can wait for the next period.
            let rest_factor = if self.has_backlog() {
                u32::MAX
            } else {
                REST_FACTOR
            };
            let tick_is_due = async {
                rest(SHORTEST_REST_FACTOR).await;
                tokio::select! {
                    () = rest(rest_factor) => {}
                    () = feed.next_edit() => {}
                }
                feed.next_tick().await
            };
            tokio::select! {
                () = &mut feeding => return,
                began = tick_is_due => {
                    let stopwatch = Instant::now();
                    self.tick(began);
                    last_tick_took = stopwatch.elapsed();
                    last_tick_ended = Instant::now();
                }
                Some(synced) = self.syncs.next() => self.finish_sync(synced),
                id = self.fetcher.next() => self.finish_fetch(id),
                () = wait_until(self.schedule.next_chance(now)) => {}
                _ = pulse.tick() => self.beat(),
            }
        }
    }

    /// Ticks until nothing is left to do. `progress` hears how many Applications are done, and how
    /// many there are.
    pub async fn once(&mut self, progress: impl Fn(usize, usize)) -> Result<()> {
        for _ in 0..ONCE_ROUNDS {
            self.wait_for_lease().await;
            let began = Instant::now();
            let writes_before = self.writes;
            self.feed.list_once().await;
            self.schedule.revisit_problems();
            self.tick(began);
            self.work_until_idle(&progress).await;

            let wrote_nothing = self.writes == writes_before;
            if wrote_nothing && self.cluster.client.may_write() {
                return self.verdict();
            }
        }
        Err(Error::Message(
            "the children keep changing; look for another controller that writes them".into(),
        ))
    }

    /// Lets the syncs in flight end, and starts no more.
    pub async fn drain(&mut self) {
        let all_ended = async { while self.syncs.next().await.is_some() {} };
        let _ = timeout(SHUTDOWN_LIMIT, all_ended).await;
    }

    async fn wait_for_lease(&self) {
        while !self.cluster.client.may_write() {
            self.beat();
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn work_until_idle(&mut self, progress: impl Fn(usize, usize)) {
        self.start_syncs();
        while !self.syncs.is_empty() || !self.fetcher.is_idle() {
            tokio::select! {
                Some(synced) = self.syncs.next() => self.finish_sync(synced),
                id = self.fetcher.next() => self.finish_fetch(id),
            }
            self.start_syncs();
            self.beat();
            let all = self.schedule.len();
            let unfinished = self.schedule.queued() + self.syncs.len();
            progress(all.saturating_sub(unfinished), all);
        }
    }

    fn start_syncs(&mut self) {
        while self.cluster.client.may_write() {
            let Some(job) = self.schedule.start(Instant::now()) else {
                break;
            };
            if job.edited {
                self.fetcher.reset_back_off(&job.id);
            }
            let fetched = self.fetcher.latest(&job.id).cloned();
            let inputs = inputs(self.options.flags.clone(), fetched);
            let sync = sync(self.cluster, job.id, job.memory, inputs);
            self.syncs.push(sync.boxed_local());
        }
        self.feed.set_backlog(self.has_backlog());
    }

    fn has_backlog(&self) -> bool {
        self.schedule.queued() > self.options.concurrency * 2
    }

    fn finish_sync(&mut self, mut synced: Synced) {
        self.writes += synced.writes;
        let is_ours = synced.outcome != Outcome::NotSelected;
        METRICS.set_last_backup(&synced.id, synced.last_backup.filter(|_| is_ours));
        let fetch_retry_at = self.start_or_drop_fetch(&mut synced);
        let reasons_to_return = [synced.come_back_at, fetch_retry_at];
        synced.come_back_at = reasons_to_return.into_iter().flatten().min();
        self.schedule.finish(synced, Instant::now());
        if self.options.watch {
            // Changes that came in during the sync were passed over.
            self.feed.request_tick();
        }
    }

    /// Does what the plan says about fetching. If a fetch has to wait out a back-off, returns when
    /// that ends.
    fn start_or_drop_fetch(&mut self, synced: &mut Synced) -> Option<Instant> {
        let id = &synced.id;
        // If a result arrived during the sync, the plan is out of date and another sync follows.
        if self.fetcher.latest(id) != synced.fetched.as_ref() {
            return None;
        }
        let pace = self.options.pace();
        let delay = |failures| pace.delay_after(failures);
        match synced.fetch.take()? {
            Fetch::Due(request, _) => self.fetcher.want(id, *request, delay),
            Fetch::NotNeeded => {
                self.fetcher.forget(id);
                None
            }
            Fetch::KeepResult => self.fetcher.keep_if_there_is_room(id, delay),
        }
    }

    /// `id` is None for a fetch whose result is no longer wanted.
    fn finish_fetch(&mut self, id: Option<AppId>) {
        if let Some(id) = id {
            let weight = self.fetcher.latest(&id).map_or(0, Fetched::weight);
            self.schedule.fetch_ended(&id, weight);
        }
    }

    /// Logs why a part of the scope cannot be read when that begins, and again when it ends.
    fn log_read_errors(&mut self) {
        for part in self.feed.parts() {
            let namespace = self.cluster.scope.namespace_of(part).unwrap_or("all");
            if let Some(error) = self.feed.error(part) {
                let is_new = self.read_errors.get(&part) != Some(&error);
                // `--once` reports it in its verdict instead.
                if is_new && !self.options.once {
                    tracing::error!(%namespace, "{error}");
                }
                self.read_errors.insert(part, error);
            } else if self.feed.is_current(part) && self.read_errors.contains_key(&part) {
                self.read_errors.remove(&part);
                tracing::info!(%namespace, "listing works again");
            }
        }
    }

    /// How a run with `--once` ends.
    fn verdict(&self) -> Result<()> {
        self.feed.check()?;
        if self.previous.is_empty() && self.writes == 0 {
            tracing::info!("there is no Application in {}", self.cluster.scope);
        }
        let failed: Vec<String> = self.schedule.failed().map(AppId::to_string).collect();
        if failed.is_empty() {
            return Ok(());
        }
        let names = shorten(&failed.join(", "), 200);
        Err(Error::Message(format!(
            "could not sync {names}; `app-reconciler status NAME` says why"
        )))
    }

    /// Shows that the loop is alive, and whether it leads.
    fn beat(&self) {
        METRICS.leader.set(self.cluster.client.may_write().into());
        self.health.beat(self.schedule.oldest_sync());
    }

    fn measure_tick(&self, began: Instant, readable: &BTreeSet<Part>) {
        METRICS.tick_duration.observe(began.elapsed().as_secs_f64());
        let families = self.previous.values();
        let all = families.filter_map(|family| family.application()).count();
        let ready = self.schedule.ready().min(all);
        METRICS.set_applications(ready, all - ready);
        if !readable.is_empty() {
            self.health.set_ready();
        }
        if let Some(last_read) = self.feed.last_read() {
            METRICS.last_good_tick.set(last_read.as_second());
        }
    }
}
