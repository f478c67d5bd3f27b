//! What a tick sees: every listed object, grouped by Application.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::packed::{Facts, Packed};
use crate::objects::{AppId, Kind, Ref};

pub type Snapshot = BTreeMap<AppId, Arc<Family>>;

/// An Application and the listed objects that are, or were, its children.
#[derive(Clone, Default)]
pub struct Family {
    pub members: BTreeMap<Ref, Arc<Packed>>,
    /// Changes when a member's content does while its version stays, which no fingerprint shows.
    /// That takes a restore of etcd, after which versions are used again.
    pub rewritten: u64,
}

impl Family {
    #[cfg(test)]
    pub fn of(members: &[crate::objects::Object]) -> Self {
        let packer = super::packed::Packer::default();
        let members = members.iter();
        let members = members.map(|object| (object.to_ref(), Arc::new(packer.pack(object))));
        Self {
            members: members.collect(),
            rewritten: 0,
        }
    }

    pub fn application(&self) -> Option<&Facts> {
        // Members are sorted by kind, and the Application's is the first.
        self.members.values().next()?.facts.as_deref()
    }

    /// Changes when a user writes to the Application, or a restore rewrites a member. None if
    /// there is no Application.
    pub fn revision(&self) -> Option<u64> {
        let application = self.application()?;
        Some(application.revision.wrapping_add(self.rewritten))
    }

    /// The kinds that are listed only when used, and that the family has or has recorded.
    pub fn optional_kinds(&self) -> impl Iterator<Item = Kind> {
        let recorded = self.application().into_iter();
        let recorded = recorded.flat_map(|application| application.optional_kinds.iter().copied());
        let present = self.members.keys().map(|member| member.kind);
        recorded.chain(present.filter(|kind| kind.is_listed_when_used()))
    }

    /// Changes whenever a member does.
    pub fn fingerprint(&self) -> u64 {
        let members = self.members.values();
        fingerprint(members.map(|packed| (packed.kind, &*packed.version)))
    }

    /// About how much memory its objects take when they are parsed.
    pub fn weight(&self) -> usize {
        self.members.values().map(|packed| packed.weight).sum()
    }

    /// The same for all that a sync works on, some of which may not exist yet.
    pub fn weight_in_a_sync(&self) -> usize {
        let with_its_copies = |packed: &Arc<Packed>| {
            packed.weight * (1 + packed.facts.as_ref().map_or(0, |facts| facts.copies))
        };
        self.members.values().map(with_its_copies).sum()
    }
}

pub fn fingerprint<'a>(versions: impl Iterator<Item = (Kind, &'a str)>) -> u64 {
    let mut hasher = DefaultHasher::new();
    for version in versions {
        version.hash(&mut hasher);
    }
    hasher.finish()
}
