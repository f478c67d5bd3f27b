//! Which of the wanted fetches run now, so that a server or a path that hangs holds up no other.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use url::Url;

use crate::objects::AppId;
use crate::slots::{Room, Slots, next_stall};

/// For one server, where the fetches of one URL are a group.
const PER_SERVER: Slots = Slots { usual: 4, most: 64 };
/// In all, where the fetches from one server are a group.
const OVERALL: Slots = Slots {
    usual: 64,
    most: 256,
};

/// Tells one attempt from the next.
pub type Ticket = u64;

pub struct Waiting {
    pub id: AppId,
    pub url: Url,
    /// Its last attempt stalled and failed, so it gets no slot that another has lent.
    pub is_suspect: bool,
}

struct Running {
    server: String,
    url: Url,
    began: Instant,
}

#[derive(Default)]
pub struct Line {
    /// By server, in order of arrival.
    waiting: BTreeMap<String, VecDeque<Waiting>>,
    running: BTreeMap<Ticket, Running>,
    last_ticket: Ticket,
}

fn server_of(url: &Url) -> String {
    url.origin().ascii_serialization()
}

impl Line {
    pub fn join(&mut self, fetch: Waiting) {
        let queue = self.waiting.entry(server_of(&fetch.url)).or_default();
        queue.push_back(fetch);
    }

    pub fn leave(&mut self, id: &AppId, url: &Url) {
        if let Some(queue) = self.waiting.get_mut(&server_of(url)) {
            queue.retain(|fetch| fetch.id != *id);
        }
    }

    /// Takes a fetch that may start now, and whose result `has_room`. It counts as running until
    /// `end`.
    pub fn start(
        &mut self,
        now: Instant,
        has_room: impl Fn(&AppId) -> bool,
    ) -> Option<(AppId, Ticket)> {
        self.waiting.retain(|_, queue| !queue.is_empty());
        let (server, place) = self.choose(now, has_room)?;
        let fetch = self.waiting.get_mut(&server)?.remove(place)?;
        self.last_ticket += 1;
        let running = Running {
            server,
            url: fetch.url,
            began: now,
        };
        self.running.insert(self.last_ticket, running);
        Some((fetch.id, self.last_ticket))
    }

    /// Returns when it began.
    pub fn end(&mut self, ticket: Ticket) -> Option<Instant> {
        Some(self.running.remove(&ticket)?.began)
    }

    /// When the passing of time may let a waiting fetch start.
    pub fn next_chance(&self, now: Instant) -> Option<Instant> {
        if self.waiting.is_empty() {
            return None;
        }
        next_stall(self.running.values().map(|fetch| fetch.began), now)
    }

    /// A server, and a place in its queue.
    fn choose(&self, now: Instant, has_room: impl Fn(&AppId) -> bool) -> Option<(String, usize)> {
        let running = self.running.values();
        let overall = OVERALL.room(running.map(|it| (&it.server, it.began)), now);
        let mut servers = self.waiting.iter();
        servers.find_map(|(server, queue)| {
            if !overall.admits(server) {
                return None;
            }
            let running = self.running.values().filter(|it| it.server == *server);
            let room = PER_SERVER.room(running.map(|it| (&it.url, it.began)), now);
            Some((server.clone(), Self::choose_in(queue, &room, &has_room)?))
        })
    }

    fn choose_in(
        queue: &VecDeque<Waiting>,
        room: &Room<&Url>,
        has_room: impl Fn(&AppId) -> bool,
    ) -> Option<usize> {
        match room {
            Room::Free => queue.iter().position(|fetch| has_room(&fetch.id)),
            Room::Full => None,
            // Those that have waited longest came with the ones that hang, and probably hang too.
            Room::Lent { .. } => queue.iter().rposition(|fetch| {
                !fetch.is_suspect && room.admits(&fetch.url) && has_room(&fetch.id)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slots::STALLED_AFTER;

    fn join(line: &mut Line, path: &str, is_suspect: bool) {
        line.join(Waiting {
            id: AppId::new("ns", path),
            url: format!("https://vault.example/{path}").parse().unwrap(),
            is_suspect,
        });
    }

    fn start_all(line: &mut Line, now: Instant) -> Vec<String> {
        let started = std::iter::from_fn(|| line.start(now, |_| true));
        started.map(|(id, _)| id.name).collect()
    }

    #[test]
    fn a_new_path_passes_those_that_hang_and_a_known_one_waits_its_turn() {
        let mut line = Line::default();
        let began = Instant::now();
        for number in 0..40 {
            join(&mut line, &format!("hung-{number}"), true);
        }
        assert_eq!(start_all(&mut line, began).len(), 4);
        join(&mut line, "healthy", false);
        assert_eq!(start_all(&mut line, began), [""; 0]);

        let stalled = line.next_chance(began).unwrap();
        assert_eq!(stalled, began + STALLED_AFTER);
        assert_eq!(start_all(&mut line, stalled), ["healthy"]);

        line.end(1);
        line.end(5);
        assert_eq!(start_all(&mut line, stalled), ["hung-4"]);
    }
}
