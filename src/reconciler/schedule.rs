//! Which Applications wait for a sync, which are in one, and when each gets its next look.

use std::collections::BTreeMap;
use std::mem::take;
use std::time::Instant;

use super::back_off::{BackOff, Pace, Repairs};
use super::budget::Budget;
use super::diff::{Change, Stamp};
use super::fights::Fights;
use super::queue::{Priority, Queue};
use super::reread::Reread;
use super::sync::{Memory, Outcome, Synced};
use crate::cluster::snapshot::Family;
use crate::objects::AppId;
use crate::slots::{Room, Slots, next_stall};

pub struct Schedule {
    pace: Pace,
    /// The syncs of one namespace are a group, since a webhook that hangs one hangs the others.
    slots: Slots,
    tracked: BTreeMap<AppId, Tracked>,
    queue: Queue,
    /// The syncs in flight, and when each began.
    running: BTreeMap<AppId, Instant>,
}

/// A sync to start.
pub struct Job {
    pub id: AppId,
    pub memory: Memory,
    /// The Application was edited since its last sync, so its earlier failures no longer count.
    pub edited: bool,
}

/// What is kept about one Application between its syncs.
#[derive(Default)]
struct Tracked {
    /// The family as it was last queued, or as its last sync left it.
    handled: Option<Stamp>,
    /// It was edited since its last sync began.
    edited: bool,
    /// Something that no diff shows, such as the end of a fetch, calls for another sync.
    sync_requested: bool,
    next_look: NextLook,
    history: History,
    outcome: Outcome,
    ready: bool,
    memory: Memory,
    family_weight: usize,
    /// Of the last fetch's result, and of the Secret that it becomes.
    fetch_weight: usize,
}

/// When to come back to an Application.
#[derive(Default)]
struct NextLook {
    /// Until then, a change to a child has to wait. An edit never does.
    paused_until: Option<Instant>,
    /// From then on it needs a sync, even if nothing has changed.
    due: Option<Instant>,
}

/// How the syncs since the last edit went.
#[derive(Default)]
struct History {
    back_off: BackOff,
    repairs: Repairs,
    reread: Reread,
}

impl History {
    /// Takes in a sync that has ended, and returns when to come back.
    fn record(&mut self, synced: &Synced, pace: Pace, now: Instant) -> NextLook {
        if matches!(synced.outcome, Outcome::WriteFailed | Outcome::Interrupted) {
            self.back_off.record_failure(pace, now);
        } else if synced.memory.failed.is_empty() {
            self.back_off = BackOff::default();
        }
        let retry_at = self.back_off.retry_at();

        let fight_pause = match synced.writes {
            0 => None,
            _ => self.repairs.record(pace, now),
        };
        // A failed write holds back only its own object, so drift in the others is still undone.
        let paused_until = match synced.outcome {
            Outcome::Interrupted => retry_at,
            _ => fight_pause,
        };

        let reread_at = if synced.memory.unlisted.is_empty() {
            self.reread.expire();
            None
        } else {
            Some(self.reread.after_sync(synced.outcome, pace, now))
        };

        let reasons_to_return = [synced.come_back_at, retry_at, reread_at];
        NextLook {
            paused_until,
            due: reasons_to_return.into_iter().flatten().min(),
        }
    }
}

impl Schedule {
    pub fn new(pace: Pace, concurrency: usize) -> Self {
        Self {
            pace,
            slots: Slots {
                usual: concurrency,
                most: concurrency * 4,
            },
            tracked: BTreeMap::new(),
            queue: Queue::default(),
            running: BTreeMap::new(),
        }
    }

    /// What the diff measures a family's changes from.
    pub fn last_handled(&self, id: &AppId) -> Option<Stamp> {
        self.tracked.get(id)?.handled
    }

    /// An Application that has appeared always gets a sync.
    pub fn added(&mut self, id: &AppId, family: &Family) {
        match self.last_handled(id) {
            None => self.queue_first_sync(id, family),
            // It takes over the name, and perhaps the children, of an earlier one.
            Some(_) => self.handle(id, family, Priority::Edited),
        }
    }

    /// Keeps it tracked, so that its children get a look even under a selector.
    pub fn deleted(&mut self, id: &AppId) {
        self.track(id).ready = false;
    }

    /// A family that was there before is planned again only if there is a reason to.
    pub fn still_there(&mut self, id: &AppId, family: &Family, change: Change, now: Instant) {
        match change {
            Change::NeverHandled => self.queue_first_sync(id, family),
            Change::Edited => self.handle(id, family, Priority::Edited),
            Change::ChildChanged | Change::Nothing if self.is_paused(id, now) => {}
            Change::ChildChanged => self.handle(id, family, Priority::Changed),
            Change::Nothing => self.queue_if_due(id, family, now),
        }
    }

    fn queue_first_sync(&mut self, id: &AppId, family: &Family) {
        // An edit that was made while we were not running goes ahead of the rest.
        let priority = match family.application() {
            Some(application) if application.has_unreported_edit => Priority::Edited,
            _ => Priority::New,
        };
        self.handle(id, family, priority);
    }

    fn queue_if_due(&mut self, id: &AppId, family: &Family, now: Instant) {
        let Some(tracked) = self.tracked.get(id) else {
            return;
        };
        let is_due = tracked.next_look.due.is_some_and(|due| due <= now);
        if tracked.sync_requested {
            self.handle(id, family, Priority::Changed);
        } else if is_due && self.pace != Pace::Once {
            self.handle(id, family, Priority::Timer);
        }
    }

    /// Queues a sync, and notes that the family is handled as it stands. While a sync is running
    /// this does neither, so the first tick after that sync finds the same change again.
    fn handle(&mut self, id: &AppId, family: &Family, priority: Priority) {
        if self.running.contains_key(id) {
            return;
        }
        let tracked = self.track(id);
        let is_first_sync = tracked.handled.is_none();
        if priority == Priority::Edited && !is_first_sync {
            tracked.edited = true;
        }
        tracked.handled = Some(Stamp::of(family));
        tracked.family_weight = family.weight_in_a_sync();
        self.queue.push(id, priority);
    }

    fn is_paused(&self, id: &AppId, now: Instant) -> bool {
        let tracked = self.tracked.get(id);
        let paused_until = tracked.and_then(|tracked| tracked.next_look.paused_until);
        paused_until.is_some_and(|until| until > now)
    }

    fn track(&mut self, id: &AppId) -> &mut Tracked {
        self.tracked.entry(id.clone()).or_default()
    }

    /// Has every Application with a problem looked at afresh: another's writes may have solved it.
    pub fn revisit_problems(&mut self) {
        for tracked in self.tracked.values_mut() {
            if tracked.outcome == Outcome::Problem {
                tracked.sync_requested = true;
                tracked.history.reread.expire();
            }
        }
    }

    /// The result of a fetch is stored at once, even during a pause.
    pub fn fetch_ended(&mut self, id: &AppId, result_weight: usize) {
        let Some(tracked) = self.tracked.get_mut(id) else {
            return;
        };
        tracked.sync_requested = true;
        tracked.fetch_weight = 2 * result_weight;
        if !self.running.contains_key(id) {
            self.queue.push(id, Priority::Changed);
        }
    }

    /// Takes the next Application from the queue, if there is a slot for it. It counts as running
    /// until `finish`.
    pub fn start(&mut self, now: Instant) -> Option<Job> {
        let running = self.running.iter();
        let room = self.slots.room(
            running.map(|(id, began)| (id.namespace.as_str(), *began)),
            now,
        );
        if room == Room::Full {
            return None;
        }
        let weight = |id: &AppId| {
            let tracked = self.tracked.get(id);
            tracked.map_or(0, |it| it.family_weight + it.fetch_weight)
        };
        let running = self.running.iter();
        let mut budget = Budget::new(running.map(|(id, began)| (id, weight(id), *began)), now);
        let id = self
            .queue
            .pop(|id| room.admits(&id.namespace) && budget.admits(id, weight(id)))?;
        self.running.insert(id.clone(), now);

        let tracked = self.track(&id);
        tracked.sync_requested = false;
        let edited = take(&mut tracked.edited);
        if edited {
            tracked.history = History::default();
            tracked.memory.fights = Fights::default();
        }

        let mut memory = take(&mut tracked.memory);
        if tracked.history.back_off.is_over(now) {
            memory.failed.clear();
        }
        if tracked.history.reread.is_due(now) {
            memory.forget_unlisted();
            tracked.history.reread.expire();
        }
        Some(Job { id, memory, edited })
    }

    pub fn finish(&mut self, synced: Synced, now: Instant) {
        self.running.remove(&synced.id);
        if synced.outcome == Outcome::NotSelected {
            self.tracked.remove(&synced.id);
            return;
        }
        let Some(tracked) = self.tracked.get_mut(&synced.id) else {
            return;
        };

        // The sync's own writes are no change. The revision stays as it was queued, so that an
        // edit made during the sync still counts as one.
        if let Some(handled) = &mut tracked.handled {
            handled.fingerprint = synced.fingerprint;
        }
        tracked.next_look = tracked.history.record(&synced, self.pace, now);
        tracked.outcome = synced.outcome;
        tracked.ready = synced.ready;
        tracked.memory = synced.memory;
        if tracked.sync_requested {
            self.queue.push(&synced.id, Priority::Changed);
        } else if synced.fetched.is_none() {
            tracked.fetch_weight = 0;
        }
    }

    /// Forgets the Applications that no longer exist, once they are neither queued nor running.
    pub fn retain(&mut self, exists: impl Fn(&AppId) -> bool) {
        self.tracked
            .retain(|id, _| exists(id) || self.queue.contains(id) || self.running.contains_key(id));
    }

    pub fn tracks(&self, id: &AppId) -> bool {
        self.tracked.contains_key(id)
    }

    pub fn len(&self) -> usize {
        self.tracked.len()
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn ready(&self) -> usize {
        self.tracked
            .values()
            .filter(|tracked| tracked.ready)
            .count()
    }

    pub fn failed(&self) -> impl Iterator<Item = &AppId> {
        self.tracked
            .iter()
            .filter(|(_, tracked)| tracked.outcome != Outcome::Fine)
            .map(|(id, _)| id)
    }

    /// When the passing of time may let a queued sync start.
    pub fn next_chance(&self, now: Instant) -> Option<Instant> {
        if self.queued() == 0 {
            return None;
        }
        next_stall(self.running.values().copied(), now)
    }

    /// When the longest-running sync began.
    pub fn oldest_sync(&self) -> Option<Instant> {
        self.running.values().min().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::objects::{Kind, Object};
    use crate::reconciler::back_off::QUICK_REPAIRS;
    use crate::reconciler::diff::change_since;

    const INTERVAL: Duration = Duration::from_secs(2);

    /// A new generation is an edit. A new version alone stands for a change to a child.
    fn family(generation: i64, version: u32) -> Family {
        let metadata = json!({"generation": generation, "resourceVersion": version.to_string()});
        let application = Object::new(Kind::Application, json!({"metadata": metadata}));
        Family::of(&[application])
    }

    /// A schedule, with a clock that the test moves.
    struct Rig {
        schedule: Schedule,
        now: Instant,
    }

    impl Rig {
        fn new() -> Self {
            Self {
                schedule: Schedule::new(Pace::Every(INTERVAL), 16),
                now: Instant::now(),
            }
        }

        fn tick(&mut self, name: &str, family: &Family) {
            let id = AppId::new("ns", name);
            let change = change_since(self.schedule.last_handled(&id), family);
            self.schedule.still_there(&id, family, change, self.now);
        }

        fn start(&mut self) -> Option<Job> {
            self.schedule.start(self.now)
        }

        fn finish(&mut self, job: Job, left: &Family, outcome: Outcome, writes: usize) {
            let synced = Synced {
                id: job.id,
                memory: job.memory,
                outcome,
                fingerprint: left.fingerprint(),
                ready: false,
                last_backup: None,
                writes,
                come_back_at: None,
                fetch: None,
                fetched: None,
            };
            self.schedule.finish(synced, self.now);
        }

        /// Ticks, and runs the sync that this calls for. Returns whether there was one.
        fn syncs(&mut self, family: &Family, outcome: Outcome, writes: usize) -> bool {
            self.tick("a", family);
            let Some(job) = self.start() else {
                return false;
            };
            self.finish(job, family, outcome, writes);
            true
        }
    }

    #[test]
    fn an_unchanged_application_is_not_planned_again() {
        let mut rig = Rig::new();
        for (version, planned) in [(1, true), (1, false), (2, true), (2, false)] {
            rig.now += INTERVAL * 1000;
            assert_eq!(rig.syncs(&family(1, version), Outcome::Fine, 0), planned);
        }
    }

    #[test]
    fn a_change_during_a_sync_causes_another_unless_the_sync_made_it() {
        let left = family(1, 2);
        for (during, again) in [
            (family(1, 2), false),
            (family(1, 3), true),
            (family(2, 2), true),
        ] {
            let mut rig = Rig::new();
            rig.tick("a", &family(1, 1));
            let job = rig.start().unwrap();
            rig.tick("a", &during);
            assert_eq!(rig.schedule.queued(), 0);
            rig.finish(job, &left, Outcome::Fine, 1);
            assert_eq!(rig.syncs(&during, Outcome::Fine, 0), again);
        }
    }

    #[test]
    fn heavy_syncs_share_a_budget_and_light_ones_pass_them() {
        let weighing = |bytes: usize| {
            let json = json!({"spec": "x".repeat(bytes)});
            Family::of(&[Object::new(Kind::Application, json)])
        };
        let mut rig = Rig::new();
        for name in ["a", "b", "c"] {
            rig.tick(name, &weighing(3 << 20));
        }
        rig.tick("light", &family(1, 1));
        for expected in [&["a", "b", "light"][..], &["c"]] {
            let jobs: Vec<Job> = std::iter::from_fn(|| rig.start()).collect();
            let names: Vec<&str> = jobs.iter().map(|job| job.id.name.as_str()).collect();
            assert_eq!(names, expected);
            for job in jobs {
                rig.finish(job, &family(1, 1), Outcome::Fine, 0);
            }
        }
    }

    #[test]
    fn an_edit_goes_ahead_of_a_flood() {
        let mut rig = Rig::new();
        rig.syncs(&family(1, 1), Outcome::Fine, 1);
        for number in 0..100 {
            rig.tick(&format!("new-{number}"), &family(1, 1));
        }
        rig.tick("a", &family(2, 2));
        assert_eq!(rig.start().unwrap().id.name, "a");
    }

    #[test]
    fn the_back_off_doubles_to_two_minutes_and_an_edit_resets_it() {
        let second = Duration::from_secs(1);
        let mut rig = Rig::new();
        for (generation, delays) in [(1, &[2, 4, 8, 16, 32, 64, 120, 120][..]), (2, &[2, 4])] {
            let (same, drifted) = (family(generation, 1), family(generation, 2));
            assert!(rig.syncs(&same, Outcome::Interrupted, 0));
            for seconds in delays {
                rig.now += second * (seconds - 1);
                rig.tick("a", &drifted);
                assert_eq!(rig.schedule.queued(), 0, "before {seconds} s");
                rig.now += second;
                assert!(rig.syncs(&same, Outcome::Interrupted, 0));
            }
        }
    }

    #[test]
    fn a_fight_with_another_writer_slows_to_one_round_an_interval() {
        let mut rig = Rig::new();
        let rounds = (0..20).filter(|version| rig.syncs(&family(1, *version), Outcome::Fine, 1));
        assert_eq!(rounds.count(), QUICK_REPAIRS as usize);

        // The last change arrived during the pause, and is handled after it.
        rig.now += INTERVAL;
        assert!(rig.syncs(&family(1, 19), Outcome::Fine, 1));
    }
}
