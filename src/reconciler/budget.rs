//! How many heavy syncs run at once. A sync holds about ten copies of what it works on, so a full
//! set of heavy ones would use up the memory.

use std::time::{Duration, Instant};

use crate::objects::AppId;

/// A sync that weighs no more than this never waits, and takes nothing of the budget.
const LIGHT: usize = 512 << 10;
/// What the heavy syncs in flight may weigh together. One that weighs more runs without others.
const BUDGET: usize = 8 << 20;
/// A sync that takes this long hangs, and from then on holds up only its own namespace.
const HANGS_AFTER: Duration = Duration::from_secs(10);

pub struct Budget<'a> {
    heavy: Vec<Running<'a>>,
    /// A heavy sync waits for room, so no later one may take that room first.
    is_reserved: bool,
}

struct Running<'a> {
    namespace: &'a str,
    weight: usize,
    hangs: bool,
}

impl<'a> Budget<'a> {
    /// `running` gives each sync in flight with its weight, and when it began.
    pub fn new(running: impl Iterator<Item = (&'a AppId, usize, Instant)>, now: Instant) -> Self {
        let heavy = running.filter(|(_, weight, _)| *weight > LIGHT);
        let heavy = heavy.map(|(id, weight, began)| Running {
            namespace: &id.namespace,
            weight,
            hangs: began + HANGS_AFTER <= now,
        });
        Self {
            heavy: heavy.collect(),
            is_reserved: false,
        }
    }

    /// Whether a sync may start. Ask in the queue's order.
    pub fn admits(&mut self, id: &AppId, weight: usize) -> bool {
        if weight <= LIGHT {
            return true;
        }
        let fits_beside = |counts: &dyn Fn(&Running) -> bool| {
            let others = self.heavy.iter().filter(|it| counts(it));
            let taken: usize = others.map(|it| it.weight).sum();
            taken == 0 || taken + weight <= BUDGET
        };
        if !fits_beside(&|it| it.hangs && it.namespace == id.namespace) {
            return false;
        }
        if !fits_beside(&|it| !it.hangs || it.namespace == id.namespace) {
            self.is_reserved = true;
        }
        !self.is_reserved
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_syncs_take_turns_and_one_that_hangs_holds_up_only_its_namespace() {
        const MIB: usize = 1 << 20;
        let began = Instant::now();
        let running = AppId::new("a", "running");
        // What the sync in flight weighs, how long it has run, and the queue with its answers.
        let cases = [
            (LIGHT, Duration::ZERO, vec![("a", 20 * MIB, true)]),
            (5 * MIB, Duration::ZERO, vec![("a", 3 * MIB, true)]),
            (
                5 * MIB,
                Duration::ZERO,
                vec![("b", 4 * MIB, false), ("b", MIB, false), ("b", LIGHT, true)],
            ),
            (
                5 * MIB,
                HANGS_AFTER,
                vec![("a", 4 * MIB, false), ("b", 20 * MIB, true)],
            ),
        ];
        for (in_flight, age, queue) in cases {
            let mut budget = Budget::new([(&running, in_flight, began)].into_iter(), began + age);
            for (namespace, weight, may_start) in queue {
                let id = AppId::new(namespace, "queued");
                assert_eq!(
                    budget.admits(&id, weight),
                    may_start,
                    "{weight} beside {in_flight}"
                );
            }
        }
    }
}
