//! Runs fetches in the background, and holds each Application's latest result until it is stored.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::jiff::Timestamp;
use tokio::sync::oneshot;

use super::Http;
use super::line::{Line, Ticket, Waiting};
use crate::api::Reason;
use crate::objects::AppId;
use crate::plan::{Fetched, Problem, Request};
use crate::slots::{STALLED_AFTER, wait_until};
use crate::telemetry::METRICS;

/// A namespace starts no fetch while its results that are not stored yet weigh this much.
const MOST_UNSTORED: usize = 16 << 20;

#[derive(PartialEq)]
enum State {
    Idle,
    Waiting,
    Running(Ticket),
}

/// One Application's request, and how it has gone so far.
struct Tracked {
    request: Request,
    state: State,
    latest: Option<Fetched>,
    /// Of `latest`.
    weight: usize,
    /// How many fetches in a row have failed.
    failures: u32,
    /// How many results were dropped because they could neither be stored nor kept.
    dropped: u32,
    last_ended: Instant,
    last_stalled: bool,
}

impl Tracked {
    fn new(request: Request) -> Self {
        Self {
            request,
            state: State::Idle,
            latest: None,
            weight: 0,
            failures: 0,
            dropped: 0,
            last_ended: Instant::now(),
            last_stalled: false,
        }
    }

    /// When the wait after a failure ends, if it has not yet.
    fn waits_until(&self, back_off: impl Fn(u32) -> Duration) -> Option<Instant> {
        let attempts = self.failures + self.dropped;
        if attempts == 0 {
            return None;
        }
        let end = self.last_ended + back_off(attempts);
        (Instant::now() < end).then_some(end)
    }

    /// A result that replaces another takes no more room.
    fn has_room(&self, id: &AppId, full_namespaces: &HashSet<String>) -> bool {
        self.weight > 0 || !full_namespaces.contains(&id.namespace)
    }

    fn finish(&mut self, fetched: Fetched, began: Instant) {
        match fetched.result {
            Ok(_) => self.failures = 0,
            Err(_) => self.failures += 1,
        }
        self.state = State::Idle;
        self.weight = fetched.weight();
        self.latest = Some(fetched);
        self.last_ended = Instant::now();
        self.last_stalled = began.elapsed() >= STALLED_AFTER;
    }
}

struct Ended {
    id: AppId,
    ticket: Ticket,
    fetched: Fetched,
}

pub struct Fetcher {
    http: Http,
    tracked: HashMap<AppId, Tracked>,
    line: Line,
    running: FuturesUnordered<LocalBoxFuture<'static, Ended>>,
    /// When to look at the line again, though no fetch has ended.
    next_chance: Option<Instant>,
}

impl Fetcher {
    pub fn new(http: Http) -> Self {
        Self {
            http,
            tracked: HashMap::new(),
            line: Line::default(),
            running: FuturesUnordered::new(),
            next_chance: None,
        }
    }

    pub fn latest(&self, id: &AppId) -> Option<&Fetched> {
        self.tracked.get(id)?.latest.as_ref()
    }

    /// Whether no result is to come before another is stored.
    pub fn is_idle(&self) -> bool {
        let full = self.full_namespaces();
        self.tracked
            .iter()
            .all(|(id, tracked)| match tracked.state {
                State::Idle => true,
                State::Waiting => !tracked.has_room(id, &full),
                State::Running(_) => false,
            })
    }

    fn full_namespaces(&self) -> HashSet<String> {
        let mut weights: HashMap<&str, usize> = HashMap::new();
        for (id, tracked) in &self.tracked {
            *weights.entry(&id.namespace).or_default() += tracked.weight;
        }
        weights.retain(|_, weight| *weight >= MOST_UNSTORED);
        weights.into_keys().map(String::from).collect()
    }

    /// Lines the fetch up, unless it is under way. If it has to wait out a `back_off`, returns when
    /// that ends.
    pub fn want(
        &mut self,
        id: &AppId,
        request: Request,
        back_off: impl Fn(u32) -> Duration,
    ) -> Option<Instant> {
        if self.tracked.get(id).is_some_and(|it| it.request != request) {
            self.forget(id);
        }
        let tracked = self.tracked.entry(id.clone());
        let tracked = tracked.or_insert_with(|| Tracked::new(request));
        if tracked.state != State::Idle {
            return None;
        }
        if let Some(end) = tracked.waits_until(back_off) {
            return Some(end);
        }
        tracked.state = State::Waiting;
        self.line.join(Waiting {
            id: id.clone(),
            url: tracked.request.source.url.0.clone(),
            is_suspect: tracked.failures > 0 && tracked.last_stalled,
        });
        self.start_waiting();
        None
    }

    pub fn reset_back_off(&mut self, id: &AppId) {
        if let Some(tracked) = self.tracked.get_mut(id) {
            tracked.failures = 0;
            tracked.dropped = 0;
        }
    }

    /// For a result that could not be stored. It is dropped if it would hold up its namespace's
    /// other fetches. Then this returns when to fetch it again.
    pub fn keep_if_there_is_room(
        &mut self,
        id: &AppId,
        back_off: impl Fn(u32) -> Duration,
    ) -> Option<Instant> {
        self.tracked.get(id).filter(|it| it.weight > 0)?;
        if !self.full_namespaces().contains(&id.namespace) {
            return None;
        }
        let tracked = self.tracked.get_mut(id)?;
        tracked.latest = None;
        tracked.weight = 0;
        tracked.dropped += 1;
        let again = tracked.waits_until(back_off).unwrap_or_else(Instant::now);
        self.start_waiting();
        Some(again)
    }

    /// Drops the Application's result, and that of any fetch still on its way. Such a fetch keeps
    /// its slot until it ends.
    pub fn forget(&mut self, id: &AppId) {
        let Some(tracked) = self.tracked.remove(id) else {
            return;
        };
        if tracked.state == State::Waiting {
            self.line.leave(id, &tracked.request.source.url);
        }
        self.start_waiting();
    }

    /// Waits for a fetch to end. Returns whose result arrived, unless it was no longer wanted.
    pub async fn next(&mut self) -> Option<AppId> {
        loop {
            tokio::select! {
                Some(ended) = self.running.next() => {
                    let id = self.finish(ended);
                    self.start_waiting();
                    return id;
                }
                () = wait_until(self.next_chance) => self.start_waiting(),
            }
        }
    }

    fn start_waiting(&mut self) {
        let now = Instant::now();
        let full = self.full_namespaces();
        loop {
            let has_room = |id: &AppId| self.tracked[id].has_room(id, &full);
            let Some((id, ticket)) = self.line.start(now, has_room) else {
                break;
            };
            let tracked = self.tracked.get_mut(&id);
            let tracked = tracked.expect("a forgotten fetch has left the line");
            tracked.state = State::Running(ticket);
            let fetch = fetch_on_a_thread(self.http.clone(), tracked.request.clone());
            let ended = fetch.map(move |fetched| Ended {
                id,
                ticket,
                fetched,
            });
            self.running.push(ended.boxed_local());
        }
        self.next_chance = self.line.next_chance(now);
    }

    fn finish(&mut self, ended: Ended) -> Option<AppId> {
        let began = self.line.end(ended.ticket);
        let tracked = self.tracked.get_mut(&ended.id)?;
        if tracked.state != State::Running(ended.ticket) {
            return None;
        }
        count_and_log(&ended.id, &ended.fetched);
        tracked.finish(ended.fetched, began?);
        Some(ended.id)
    }
}

fn count_and_log(id: &AppId, fetched: &Fetched) {
    let outcome = match &fetched.result {
        Ok(_) => "ok",
        Err(problem) if problem.reason == Reason::NotAllowed => "not_allowed",
        Err(_) => "error",
    };
    METRICS.fetches.with_label_values(&[outcome]).inc();
    tracing::debug!(application = %id, outcome, "fetched the external secret");
}

async fn fetch_on_a_thread(http: Http, request: Request) -> Fetched {
    let (sender, receiver) = oneshot::channel();
    let source = request.source.clone();
    // A plain thread, which shutdown need not wait for. If it cannot start, the receiver finds the
    // channel closed.
    let _ = std::thread::Builder::new().spawn(move || {
        let _ = sender.send(http.fetch(&source));
    });
    let result = match receiver.await {
        Ok(result) => result,
        Err(_) => Err(Problem::external_secret(
            Reason::FetchFailed,
            "the fetch could not be run",
        )),
    };
    Fetched {
        request,
        at: Timestamp::now(),
        result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fetch::Policy;
    use crate::objects::Hidden;
    use crate::plan::Source;

    /// The policy refuses loopback, so nothing is dialled.
    fn request() -> Request {
        let source = Source {
            url: Hidden("http://127.0.0.1:1/".parse().unwrap()),
            path: String::new(),
            headers: Default::default(),
            base64_keys: Default::default(),
        };
        Request {
            uid: String::new(),
            source,
            reload: None,
        }
    }

    #[test]
    fn unstored_results_hold_up_only_their_own_namespaces_new_fetches() {
        crate::tls::install_provider();
        let mut fetcher = Fetcher::new(Http::new(Policy(Vec::new()), None).unwrap());
        let large = AppId::new("full", "large");
        let mut unstored = Tracked::new(request());
        unstored.weight = MOST_UNSTORED;
        fetcher.tracked.insert(large.clone(), unstored);
        let starts = |fetcher: &mut Fetcher, id: &AppId| {
            fetcher.want(id, request(), |_| Duration::ZERO);
            fetcher.tracked[id].state != State::Waiting
        };

        let next = AppId::new("full", "next");
        assert!(!starts(&mut fetcher, &next));
        assert!(fetcher.is_idle(), "--once would wait for ever");
        assert!(starts(&mut fetcher, &AppId::new("other", "next")));
        assert!(starts(&mut fetcher, &large));

        let hour = Duration::from_secs(3600);
        let again = fetcher.keep_if_there_is_room(&large, |_| hour).unwrap();
        assert!(again > Instant::now() + hour / 2);
        assert!(starts(&mut fetcher, &next));
    }
}
