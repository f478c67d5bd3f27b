//! The latest known version of every listed object, grouped by Application.
//!
//! Lists, watches and the replies to our own requests all land here, in any order. The cache only
//! decides what gets a look: nothing is written on its word alone (see `reconciler::reader`).

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cluster::packed::{Packed, Packer};
use crate::cluster::parse::{Identity, version_number};
use crate::cluster::requests::List;
use crate::cluster::snapshot::{Family, Snapshot};
use crate::objects::{AppId, Kind, Object, Ref};

/// Longer than any reply can be on its way.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(120);

/// Names an object in the cluster.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub namespace: String,
    pub target: Ref,
}

impl Key {
    fn of(object: &Object) -> Self {
        Self {
            namespace: object.namespace().into(),
            target: object.to_ref(),
        }
    }

    fn of_item(kind: Kind, item: &Identity) -> Self {
        Self {
            namespace: item.namespace.clone(),
            target: Ref::new(kind, &item.name),
        }
    }
}

/// What a list, a watch or a reply says about one object.
pub struct Sighting {
    key: Key,
    version: u64,
    content: Content,
}

enum Content {
    /// It belongs to the Application that `family` names.
    Member { family: String, packed: Packed },
    /// It was deleted, or is no longer ours.
    Gone,
    /// The cache holds this very version, or a later one.
    Unchanged,
}

impl Sighting {
    fn new(object: &Object, content: Content) -> Self {
        Self {
            key: Key::of(object),
            version: version_number(object.version()),
            content,
        }
    }

    pub fn is_news(&self) -> bool {
        !matches!(self.content, Content::Unchanged)
    }
}

struct Entry {
    version: u64,
    seen: Instant,
    state: State,
}

enum State {
    Member {
        family: String,
    },
    /// Keeps a late reply from bringing back an object that is gone.
    Tombstone,
}

impl Entry {
    fn is_member(&self) -> bool {
        matches!(self.state, State::Member { .. })
    }
}

#[derive(Default)]
pub struct Cache {
    pub packer: Packer,
    /// Under a selector, children with no Application in sight are another shard's. No list can
    /// leave them out, so we pass over them.
    is_shard: bool,
    /// A hash of each family and kind that we have passed over, should its Application join us.
    passed_over: RefCell<HashSet<u64>>,
    families: Snapshot,
    entries: HashMap<Key, Entry>,
    changes: u64,
    /// When each kind last started over, in one namespace or in all.
    starts: HashMap<(Kind, Option<String>), Instant>,
}

impl Cache {
    pub fn new(is_shard: bool) -> Self {
        Self {
            is_shard,
            ..Self::default()
        }
    }

    pub fn families(&self) -> &Snapshot {
        &self.families
    }

    /// The families in one namespace, or in all.
    pub fn families_in(&self, namespace: Option<&str>) -> impl Iterator<Item = &Family> {
        let first = AppId::new(namespace.unwrap_or_default(), "");
        self.families
            .range(first..)
            .take_while(move |(id, _)| namespace.is_none_or(|only| only == id.namespace))
            .map(|(_, family)| &**family)
    }

    /// A count that grows whenever a family changes.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn sight(&self, object: &Object) -> Sighting {
        let Some(family) = object.family() else {
            return Sighting::new(object, Content::Gone);
        };
        let (family, packed) = (family.into(), self.packer.pack(object));
        Sighting::new(object, Content::Member { family, packed })
    }

    /// Whether an item of a list or a watch is another shard's child.
    pub fn passes_over(&self, kind: Kind, item: &Identity) -> bool {
        if !self.is_shard || kind == Kind::Application {
            return false;
        }
        let family = item.labels.instance.as_deref().unwrap_or_default();
        let (id, key) = (
            AppId::new(&item.namespace, family),
            Key::of_item(kind, item),
        );
        if self.families.contains_key(&id) || self.member(&key).is_some() {
            return false;
        }
        self.mark_passed_over(&id, kind);
        true
    }

    /// Lets go of the children of an Application that has moved to another shard.
    pub fn pass_over(&mut self, id: &AppId) {
        // It may be back already.
        if self
            .families
            .get(id)
            .is_some_and(|it| it.application().is_some())
        {
            return;
        }
        let family = self.families.remove(id).unwrap_or_default();
        for member in family.members.keys() {
            self.mark_passed_over(id, member.kind);
            self.entries.remove(&Key {
                namespace: id.namespace.clone(),
                target: member.clone(),
            });
        }
    }

    fn mark_passed_over(&self, id: &AppId, kind: Kind) {
        let mut passed_over = self.passed_over.borrow_mut();
        let mark = passed_over.hasher().hash_one((id, kind));
        passed_over.insert(mark);
    }

    /// The kinds of which the family may have members that are not held.
    pub fn kinds_passed_over(&self, id: &AppId) -> Vec<Kind> {
        let passed_over = self.passed_over.borrow();
        let is_marked =
            |kind: &Kind| passed_over.contains(&passed_over.hasher().hash_one((id, kind)));
        Kind::all().filter(is_marked).collect()
    }

    /// Takes all of the family's members of a kind that was passed over.
    pub fn catch_up(&mut self, id: &AppId, kind: Kind, members: &[Object]) {
        for member in members {
            self.put(member);
        }
        let passed_over = self.passed_over.get_mut();
        passed_over.remove(&passed_over.hasher().hash_one((id, kind)));
    }

    /// A sighting that needs only the object's metadata, which was requested at `asked`. There is
    /// one if that very version is held, or if a later one has arrived since.
    pub fn sight_if_known(&self, kind: Kind, item: &Identity, asked: Instant) -> Option<Sighting> {
        let version = item.resource_version.parse().ok()?;
        let key = Key::of_item(kind, item);
        let held = self.entries.get(&key).filter(|held| held.is_member())?;
        let is_overtaken = held.version > version && held.seen >= asked;
        (held.version == version || is_overtaken).then_some(Sighting {
            key,
            version,
            content: Content::Unchanged,
        })
    }

    /// A sighting that does not go by the version, which may have been used before.
    pub fn sight_by_content(&self, object: &Object) -> Sighting {
        let mut sighting = self.sight(object);
        if let Content::Member { packed, .. } = &sighting.content
            && self
                .member(&sighting.key)
                .is_some_and(|held| held.is_same_as(packed))
        {
            sighting.content = Content::Unchanged;
        }
        sighting
    }

    fn member(&self, key: &Key) -> Option<&Packed> {
        let State::Member { family } = &self.entries.get(key)?.state else {
            return None;
        };
        let family = self.families.get(&AppId::new(&key.namespace, family))?;
        family.members.get(&key.target).map(Arc::as_ref)
    }

    /// Notes that a list begins `now`, after a break in which etcd may have been restored.
    pub fn start_over(&mut self, kind: Kind, namespace: Option<&str>, now: Instant) {
        self.starts.insert((kind, namespace.map(String::from)), now);
    }

    /// If so, the reply to a request made at `asked` may be from before a restore. Its version
    /// would outrank all that follows.
    pub fn has_started_over_since(&self, kind: Kind, namespace: &str, asked: Instant) -> bool {
        let here = self.starts.get(&(kind, Some(namespace.into())));
        let everywhere = self.starts.get(&(kind, None));
        here.max(everywhere).is_some_and(|start| *start > asked)
    }

    /// Takes an object from a reply or a watch event, unless it or something newer is held.
    pub fn put(&mut self, object: &Object) {
        let held = self.member(&Key::of(object));
        if held.is_none_or(|held| *held.version != *object.version()) {
            self.set_unless_older(self.sight(object));
        }
    }

    /// Takes the last version of an object that was deleted or has left the scope.
    pub fn remove(&mut self, object: &Object) {
        // A list that catches up with its family may be about to bring it.
        let id = AppId::new(object.namespace(), object.family().unwrap_or_default());
        if self.families.contains_key(&id) {
            self.put(object);
        }
        self.set_unless_older(Sighting::new(object, Content::Gone));
    }

    /// Takes the word of a request, made at `asked`, that an object does not exist.
    pub fn forget(&mut self, key: Key, asked: Instant) {
        let Some(held) = self.entries.get(&key) else {
            return;
        };
        if held.is_member() && held.seen < asked {
            self.set(Sighting {
                key,
                version: held.version + 1,
                content: Content::Gone,
            });
        }
    }

    /// Takes a whole list, begun at `asked`. It overrules all that was known by then, even with
    /// lower versions: they go back when etcd is restored.
    pub fn replace(
        &mut self,
        kind: Kind,
        namespace: Option<&str>,
        list: List<Sighting>,
        asked: Instant,
    ) {
        let listed: HashSet<&Key> = list.items.iter().map(|sighting| &sighting.key).collect();
        let missing: Vec<Key> = self
            .entries
            .iter()
            .filter(|(key, _)| key.target.kind == kind)
            .filter(|(key, _)| namespace.is_none_or(|namespace| namespace == key.namespace))
            .filter(|(key, held)| held.seen < asked && !listed.contains(key))
            .map(|(key, _)| key.clone())
            .collect();
        // Whatever is made after the list has at least this version, so no tombstone may be higher.
        let next_version = version_number(&list.version).saturating_add(1);
        for key in missing {
            self.forget(key.clone(), asked);
            if let Some(tombstone) = self.entries.get_mut(&key) {
                tombstone.version = tombstone.version.min(next_version);
            }
        }

        for sighting in list.items {
            let held = self.entries.get(&sighting.key);
            let seen_during_the_list = held.is_some_and(|held| held.seen >= asked);
            if seen_during_the_list {
                self.set_unless_older(sighting);
            } else {
                self.set(sighting);
            }
        }
    }

    pub fn tidy(&mut self) {
        self.packer.forget_unused_models();
        self.entries
            .retain(|_, entry| entry.is_member() || entry.seen.elapsed() < TOMBSTONE_LIFE);
    }

    fn set_unless_older(&mut self, sighting: Sighting) {
        let held = self.entries.get(&sighting.key);
        if held.is_none_or(|held| sighting.version >= held.version) {
            self.set(sighting);
        }
    }

    fn set(&mut self, sighting: Sighting) {
        let key = sighting.key;
        let state = match sighting.content {
            Content::Unchanged => return,
            Content::Gone if !self.entries.contains_key(&key) => return,
            Content::Gone => {
                self.leave_family(&key);
                State::Tombstone
            }
            Content::Member { family, packed } => {
                let is_rewritten = self.member(&key).is_some_and(|held| {
                    held.version == packed.version && !held.is_same_as(&packed)
                });
                // The family is kept through the change, and with it what it knows of rewrites.
                if !self.is_in_family(&key, &family) {
                    self.leave_family(&key);
                }
                self.join_family(&key, &family, packed);
                if is_rewritten {
                    self.mark_rewritten(&AppId::new(&key.namespace, &family));
                }
                State::Member { family }
            }
        };
        let entry = Entry {
            version: sighting.version,
            seen: Instant::now(),
            state,
        };
        self.entries.insert(key, entry);
    }

    fn is_in_family(&self, key: &Key, name: &str) -> bool {
        let state = self.entries.get(key).map(|entry| &entry.state);
        matches!(state, Some(State::Member { family }) if family == name)
    }

    fn mark_rewritten(&mut self, id: &AppId) {
        if let Some(family) = self.families.get_mut(id) {
            Arc::make_mut(family).rewritten += 1;
        }
    }

    fn leave_family(&mut self, key: &Key) {
        let state = self.entries.get(key).map(|entry| &entry.state);
        let Some(State::Member { family: name }) = state else {
            return;
        };
        let id = AppId::new(&key.namespace, name);
        let Some(family) = self.families.get_mut(&id) else {
            return;
        };
        let members = &mut Arc::make_mut(family).members;
        members.remove(&key.target);
        if members.is_empty() {
            self.families.remove(&id);
        }
        self.changes += 1;
    }

    fn join_family(&mut self, key: &Key, name: &str, packed: Packed) {
        let id = AppId::new(&key.namespace, name);
        let family = Arc::make_mut(self.families.entry(id).or_default());
        family.members.insert(key.target.clone(), Arc::new(packed));
        self.changes += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::names;

    fn app(name: &str, uid: &str, version: u64) -> Object {
        let metadata = json!({
            "namespace": "ns",
            "name": name,
            "uid": uid,
            "resourceVersion": version.to_string(),
        });
        Object::new(Kind::Application, json!({"metadata": metadata}))
    }

    fn identity(object: &Object) -> Identity {
        serde_json::from_value(object.json["metadata"].clone()).unwrap()
    }

    fn versions(cache: &Cache) -> Vec<&str> {
        cache
            .families
            .values()
            .map(|family| &*family.members.values().next().unwrap().version)
            .collect()
    }

    fn list(cache: &mut Cache, objects: &[Object], asked: Instant) {
        let list = List {
            version: "5".into(),
            items: objects
                .iter()
                .map(|it| cache.sight_by_content(it))
                .collect(),
        };
        cache.replace(Kind::Application, None, list, asked);
    }

    fn later() -> Instant {
        Instant::now() + Duration::from_millis(1)
    }

    #[test]
    fn a_lagging_event_or_list_does_not_undo_our_own_write() {
        let mut cache = Cache::default();
        let asked = Instant::now();
        cache.put(&app("a", "1", 10));
        cache.put(&app("a", "1", 9));
        cache.remove(&app("a", "0", 8));
        list(&mut cache, &[], asked);
        list(&mut cache, &[app("a", "1", 9)], asked);
        assert_eq!(versions(&cache), ["10"]);
    }

    #[test]
    fn a_late_reply_does_not_bring_a_deleted_object_back() {
        let mut cache = Cache::default();
        cache.put(&app("a", "1", 10));
        cache.remove(&app("a", "1", 12));
        cache.put(&app("a", "1", 11));
        assert!(cache.families.is_empty());
    }

    #[test]
    fn a_later_list_wins_even_with_lower_versions() {
        let mut cache = Cache::default();
        cache.put(&app("a", "1", 10));
        cache.put(&app("b", "2", 11));
        list(&mut cache, &[app("a", "1", 3)], later());
        assert_eq!(versions(&cache), ["3"]);
    }

    #[test]
    fn what_is_made_after_a_list_outranks_all_that_was_known_before_it() {
        let mut cache = Cache::default();
        cache.put(&app("member", "1", 10));
        cache.put(&app("tombstone", "2", 11));
        cache.remove(&app("tombstone", "2", 12));
        list(&mut cache, &[], later());
        cache.put(&app("member", "3", 5));
        assert!(cache.families.is_empty());
        cache.put(&app("member", "4", 6));
        cache.put(&app("tombstone", "5", 7));
        assert_eq!(versions(&cache), ["6", "7"]);
    }

    #[test]
    fn other_content_at_the_same_version_changes_the_revision() {
        let mut cache = Cache::default();
        let mut revision_with = |replicas: u32| {
            let mut object = app("a", "1", 3);
            object.json["spec"] = json!({"replicas": replicas});
            list(&mut cache, &[object], later());
            cache.families[&AppId::new("ns", "a")].revision()
        };
        let [first, same, second, third] = [1, 1, 2, 3].map(&mut revision_with);
        assert_eq!(first, same);
        assert_ne!(same, second);
        assert_ne!(second, third);
    }

    #[test]
    fn a_shard_holds_nothing_of_other_children_and_catches_up_when_their_application_joins() {
        let labels = json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: "a"});
        let mut child = app("a-connection", "2", 1);
        child.kind = Kind::Secret;
        child.json["metadata"]["labels"] = labels;
        let (item, id) = (identity(&child), AppId::new("ns", "a"));

        let mut cache = Cache::new(true);
        assert!(cache.passes_over(Kind::Secret, &item));
        cache.put(&app("a", "1", 2));
        assert!(!cache.passes_over(Kind::Secret, &item));
        assert_eq!(cache.kinds_passed_over(&id), [Kind::Secret]);

        let mut deleted = child.clone();
        deleted.json["metadata"]["resourceVersion"] = "3".into();
        cache.remove(&deleted);
        cache.catch_up(&id, Kind::Secret, &[child]);
        assert_eq!(cache.families[&id].members.len(), 1);
        assert!(cache.kinds_passed_over(&id).is_empty());
    }

    #[test]
    fn a_shard_lets_go_of_the_children_of_an_application_that_has_left_it() {
        let mut child = app("a-connection", "2", 1);
        child.kind = Kind::Secret;
        child.json["metadata"]["labels"] =
            json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: "a"});
        let id = AppId::new("ns", "a");
        let mut cache = Cache::new(true);
        cache.put(&app("a", "1", 2));
        cache.put(&child);
        cache.pass_over(&id);
        assert_eq!(cache.families[&id].members.len(), 2);

        cache.remove(&app("a", "1", 3));
        cache.pass_over(&id);
        assert!(cache.families.is_empty());
        assert_eq!(cache.kinds_passed_over(&id), [Kind::Secret]);
        cache.catch_up(&id, Kind::Secret, &[child]);
        assert_eq!(cache.families[&id].members.len(), 1);
    }

    #[test]
    fn a_listed_version_is_no_news_if_we_wrote_a_later_one_during_the_list() {
        let mut cache = Cache::default();
        let before = Instant::now();
        cache.put(&app("a", "1", 10));
        for (version, asked, is_known) in [
            (10, later(), true),
            (9, before, true),
            (9, later(), false),
            (11, before, false),
        ] {
            let item = identity(&app("a", "1", version));
            let sighting = cache.sight_if_known(Kind::Application, &item, asked);
            assert_eq!(sighting.is_some(), is_known, "{version}");
        }
    }

    #[test]
    fn starting_over_outdates_the_earlier_requests_in_its_collection() {
        let mut cache = Cache::default();
        let before = Instant::now();
        let start = later();
        cache.start_over(Kind::Secret, Some("ns"), start);
        cache.start_over(Kind::Service, None, start);
        for (kind, namespace, asked, is_outdated) in [
            (Kind::Secret, "ns", before, true),
            (Kind::Secret, "ns", start, false),
            (Kind::Secret, "other", before, false),
            (Kind::Service, "other", before, true),
            (Kind::Deployment, "ns", before, false),
        ] {
            let found = cache.has_started_over_since(kind, namespace, asked);
            assert_eq!(found, is_outdated, "{kind} in {namespace}");
        }
    }
}
