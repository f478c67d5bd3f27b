//! Which labels and annotations are ours, on an object or on its pod template.
//!
//! The keys that came from the spec are listed in two annotations on the object itself. So a key
//! can leave with the spec while other people's stay, and the list is never out of step with them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::objects::{entries, names, set};

/// Labels, and then annotations.
pub type OwnPart<'a> = [BTreeMap<&'a String, &'a Value>; 2];

#[derive(Clone, Copy)]
enum Group {
    Annotations,
    Labels,
}

/// Annotations come first, so that their list does not have to mind the labels' list.
const GROUPS: [Group; 2] = [Group::Annotations, Group::Labels];

impl Group {
    fn field(self) -> &'static str {
        match self {
            Group::Annotations => "annotations",
            Group::Labels => "labels",
        }
    }

    /// The annotation that lists the keys from the spec.
    fn list(self) -> &'static str {
        match self {
            Group::Annotations => names::OWN_ANNOTATIONS,
            Group::Labels => names::OWN_LABELS,
        }
    }

    /// Whether the key is ours wherever it appears, also on a child that should not have it.
    fn is_reserved(self, key: &str) -> bool {
        // These notes are history, which no spec could give again.
        let is_history = key.starts_with(names::RESTORED)
            || key.starts_with(names::USED_KEY)
            || key == names::AUTHORITY_EXPIRY
            || key == names::LEDGER;
        matches!(self, Group::Annotations) && key.starts_with(names::PREFIX) && !is_history
    }

    /// Whether the key is one that we add by ourselves, rather than one from the spec.
    fn is_built_in(self, key: &str) -> bool {
        const LABELS: [&str; 7] = [
            names::MANAGED_BY,
            names::INSTANCE,
            names::APP_POD,
            names::DATABASE_POD,
            names::PART_OF,
            names::ROLE,
            names::VOLUMES_OF,
        ];
        match self {
            Group::Annotations => self.is_reserved(key),
            Group::Labels => LABELS.contains(&key),
        }
    }

    fn of(self, metadata: &Value) -> impl Iterator<Item = (&String, &Value)> {
        entries(&metadata[self.field()])
    }
}

/// Adds the two lists to metadata that is about to be written.
pub fn list_own_keys(metadata: &mut Value) {
    for group in GROUPS {
        let keys = group.of(metadata).map(|(key, _)| key.as_str());
        let from_spec: Vec<&str> = keys.filter(|key| !group.is_built_in(key)).collect();
        let list = from_spec.join(",");
        if !list.is_empty() {
            metadata["annotations"][group.list()] = list.into();
        }
    }
}

/// The labels and annotations in `metadata` that count for drift, given the `wanted` metadata.
pub fn own_part<'a>(metadata: &'a Value, wanted: &Value) -> OwnPart<'a> {
    [Group::Labels, Group::Annotations].map(|group| {
        let wanted = &wanted[group.field()];
        let is_ours = |key: &str| !wanted[key].is_null() || group.is_reserved(key);
        group.of(metadata).filter(|(key, _)| is_ours(key)).collect()
    })
}

/// Replaces our labels and annotations in `live`, and keeps everyone else's.
pub fn merge(live: &mut Value, wanted: &Value) {
    let before = live.clone();
    for group in GROUPS {
        let list = before["annotations"][group.list()].as_str();
        let listed: Vec<&str> = list.unwrap_or_default().split(',').collect();
        let is_ours = |key: &str| listed.contains(&key) || group.is_reserved(key);
        let others = group.of(&before).filter(|(key, _)| !is_ours(key));
        let merged = others.chain(group.of(wanted));
        let merged: Map<_, _> = merged
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        set(live, group.field(), merged.into());
    }
}
