//! The Applications that wait for a sync: the most urgent first, and equals in order of arrival.

use std::collections::BTreeMap;

use crate::objects::AppId;

/// Why an Application waits. Earlier variants go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A user changed it, and is probably watching.
    Edited,
    /// A child changed, or a fetch ended.
    Changed,
    /// This process has not synced it yet. After a restart that is true of every Application.
    New,
    /// The time to come back has arrived.
    Timer,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Priority,
    arrival: u64,
}

#[derive(Default)]
pub struct Queue {
    line: BTreeMap<Place, AppId>,
    places: BTreeMap<AppId, Place>,
    arrivals: u64,
}

impl Queue {
    /// An Application that already waits keeps its place, unless `priority` is more urgent.
    pub fn push(&mut self, id: &AppId, priority: Priority) {
        if let Some(place) = self.places.get(id) {
            if place.priority <= priority {
                return;
            }
            self.line.remove(place);
        }
        self.arrivals += 1;
        let place = Place {
            priority,
            arrival: self.arrivals,
        };
        self.line.insert(place, id.clone());
        self.places.insert(id.clone(), place);
    }

    /// Takes the first that `may_start`.
    pub fn pop(&mut self, mut may_start: impl FnMut(&AppId) -> bool) -> Option<AppId> {
        let (&place, _) = self.line.iter().find(|(_, id)| may_start(id))?;
        let id = self.line.remove(&place)?;
        self.places.remove(&id);
        Some(id)
    }

    pub fn contains(&self, id: &AppId) -> bool {
        self.places.contains_key(id)
    }

    pub fn len(&self) -> usize {
        self.line.len()
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::*;
    use super::*;

    fn order_after(pushes: &[(&str, Priority)]) -> Vec<String> {
        let mut queue = Queue::default();
        for (name, priority) in pushes {
            queue.push(&AppId::new("ns", name), *priority);
        }
        let popped = std::iter::from_fn(|| queue.pop(|_| true));
        popped.map(|id| id.name).collect()
    }

    #[test]
    fn the_most_urgent_goes_first_and_equals_keep_their_order() {
        let pushes = [
            ("timer", Timer),
            ("new-z", New),
            ("new-a", New),
            ("changed", Changed),
            ("edited", Edited),
        ];
        let expected = ["edited", "changed", "new-z", "new-a", "timer"];
        assert_eq!(order_after(&pushes), expected);
    }

    #[test]
    fn an_application_waits_once_and_only_moves_forward() {
        let pushes = [
            ("a", New),
            ("b", New),
            ("c", New),
            ("a", New),
            ("b", Timer),
            ("c", Edited),
        ];
        assert_eq!(order_after(&pushes), ["c", "a", "b"]);
    }
}
