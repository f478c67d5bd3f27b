//! What a feature returns: the children that it wants, and what it gives to other features.

use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Serialize;
use serde_json::{Value, json};

use super::Problem;
use crate::api::Notice;
use crate::objects::{Data, Hidden, Kind, Object, Ref, entries, names, remove};

/// What one feature wants.
#[derive(Debug, Default)]
pub struct Intent {
    /// In the order in which they are to be written.
    pub children: Vec<Child>,
    /// What the feature itself found wrong. Conflicts and failed writes are the engine's to report.
    pub problems: Vec<Problem>,
    pub notices: Vec<Notice>,
    /// When the passing of time, or something that no list shows, may change it.
    pub look_again: Option<Duration>,
}

impl Intent {
    pub fn of(children: impl IntoIterator<Item = Child>) -> Self {
        Self {
            children: children.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn with_problems(mut self, problems: impl IntoIterator<Item = Problem>) -> Self {
        self.problems.extend(problems);
        self
    }

    pub fn look_again_in(&mut self, time: Option<Duration>) {
        self.look_again = self.look_again.into_iter().chain(time).min();
    }

    pub fn append(&mut self, later: Intent) {
        self.children.extend(later.children);
        self.problems.extend(later.problems);
        self.notices.extend(later.notices);
        self.look_again_in(later.look_again);
    }

    /// The objects that this intent shields from pruning.
    pub fn kept(&self) -> impl Iterator<Item = &Ref> {
        self.children.iter().filter_map(|child| match child {
            Child::Apply(desired)
            | Child::Run(desired)
            | Child::Fill { desired, .. }
            | Child::CreateOnce { desired, .. } => Some(&desired.target),
            Child::Hold(target) | Child::Keep(target) => Some(target),
            Child::Edit { .. }
            | Child::Delete { .. }
            | Child::Destroy(_)
            | Child::Retire { .. }
            | Child::Checkpoint => None,
        })
    }
}

/// What should become of one object. A child of ours that no intent keeps is pruned.
#[derive(Clone, Debug)]
pub enum Child {
    /// Create it, or correct whatever differs.
    Apply(Desired),
    /// Create a Job anew, in place of any that has its name.
    Run(Desired),
    /// Create it if it is absent, and never correct it.
    CreateOnce {
        desired: Desired,
        reason: &'static str,
    },
    /// Create a Secret, or give one that has no owner our labels and the keys that it lacks. No
    /// value that it has is ever changed or removed.
    Fill {
        desired: Desired,
        reason: &'static str,
    },
    /// The spec calls for it, but it cannot be written now. It stays as it is, and someone else's
    /// object of this name is a conflict.
    Hold(Ref),
    /// Do not prune it, whoever's it is.
    Keep(Ref),
    /// Change a part of an object that exists, by a JSON merge patch.
    Edit {
        target: Ref,
        patch: Value,
        reason: &'static str,
    },
    /// Delete an object that exists, and that holds no data.
    Delete { target: Ref, reason: &'static str },
    /// Delete one that holds data. The engine allows it only while the Application is being deleted.
    Destroy(Ref),
    /// It has left the spec, and stays for as long as the app's pods need the Secret `used_through`.
    /// Then it is pruned, or gets `patch` if it holds data.
    Retire {
        target: Ref,
        used_through: Ref,
        patch: Option<Value>,
    },
    /// What this plan's status remembers has to be stored before any later update or deletion.
    Checkpoint,
}

/// A child as it should be. The engine adds its name, namespace, labels and owner.
#[derive(Clone, Debug)]
pub struct Desired {
    pub target: Ref,
    pub body: Object,
    /// Keys the hashes of its record, which anyone who can read the Application can read.
    pub hash_key: Hidden<String>,
    /// The fix to add to the server's message, should it refuse the write.
    pub hint: Option<String>,
}

impl Desired {
    /// From a `k8s-openapi` struct. For a Secret or a ConfigMap, use [`Self::settings`].
    pub fn new(target: Ref, body: &impl Serialize) -> Self {
        Self {
            body: Object::new(target.kind, json!(body)),
            target,
            hash_key: Hidden::default(),
            hint: None,
        }
    }

    /// Makes these fields of the body's spec ours, besides those in the kind's row. They are listed
    /// on the object, so drift in them is undone, and one that is no longer named is removed.
    pub fn owning<'a>(mut self, fields: impl IntoIterator<Item = &'a str>) -> Self {
        let mut fields: Vec<String> = fields.into_iter().map(String::from).collect();
        fields.extend(self.body.given_fields().map(String::from));
        fields.sort_unstable();
        let list = fields.join(",");
        if !list.is_empty() {
            self.body.json["metadata"]["annotations"][names::OWN_FIELDS] = list.into();
        }
        self
    }

    /// Adds a user's `labels` and `annotations`, but for keys that are set or are under our prefix.
    pub fn with_metadata(mut self, metadata: &Value) -> Self {
        for group in ["labels", "annotations"] {
            for (key, value) in entries(&metadata[group]) {
                let is_free = self.body.json["metadata"][group][key].is_null();
                if is_free && value.is_string() && !key.starts_with(names::PREFIX) {
                    self.body.json["metadata"][group][key] = value.clone();
                }
            }
        }
        self
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self {
            hint: Some(hint.into()),
            ..self
        }
    }

    /// A workload, whose pod template stays JSON. With no template, a live one keeps its pods.
    pub fn workload(target: Ref, body: &impl Serialize, template: Option<Value>) -> Self {
        let mut desired = Self::new(target, body);
        let pods = desired.target.kind.row().pods;
        let pointer = pods.expect("a workload has pods").template;
        let json = &mut desired.body.json;
        match (template, json.pointer_mut(pointer)) {
            (Some(template), Some(place)) => *place = template,
            _ => drop(remove(json, pointer)),
        }
        desired
    }

    /// A Secret or a ConfigMap.
    pub fn settings(target: Ref, metadata: ObjectMeta, data: &Data, hash_key: &str) -> Self {
        let has_data = !data.is_empty();
        let desired = if target.kind == Kind::Secret {
            let bytes =
                |(key, value): (&String, &Vec<u8>)| (key.clone(), ByteString(value.clone()));
            let secret = Secret {
                metadata,
                data: has_data.then(|| data.iter().map(bytes).collect()),
                ..Secret::default()
            };
            Self::new(target, &secret)
        } else {
            let text = |(key, value): (&String, &Vec<u8>)| {
                (key.clone(), String::from_utf8_lossy(value).into_owned())
            };
            let config_map = ConfigMap {
                metadata,
                data: has_data.then(|| data.iter().map(text).collect()),
                ..ConfigMap::default()
            };
            Self::new(target, &config_map)
        };
        Self {
            hash_key: Hidden(hash_key.into()),
            ..desired
        }
    }
}

/// What one feature gives to those that come after it.
#[derive(Clone, Debug, Default)]
pub enum Dependency<T> {
    /// The Application does not use the feature.
    #[default]
    Unused,
    /// It will be in place by the time that later writes are made.
    Ready(T),
    /// It cannot be had now, so whatever would use it has to stay as it is.
    Blocked,
}

impl<T> Dependency<T> {
    pub fn ready(&self) -> Option<&T> {
        match self {
            Dependency::Ready(value) => Some(value),
            Dependency::Unused | Dependency::Blocked => None,
        }
    }

    pub fn is_blocked(&self) -> bool {
        matches!(self, Dependency::Blocked)
    }
}
