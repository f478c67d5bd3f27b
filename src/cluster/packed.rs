//! Objects at rest. Each is kept as text, compressed against a model: the same child of another
//! Application, which it mostly repeats. A large object is not kept, and is read when it is needed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Weak};

use lz4_flex::block::{compress_with_dict, decompress_with_dict};

use crate::objects::{Kind, Object, Ref, entries, items};
use crate::scan;

/// LZ4 cannot refer further back than this, so a longer text would gain nothing from its model.
const LONGEST_KEPT: usize = 64 << 10;
/// A text that compresses to no more than this is close enough to its model.
const SMALL_DIFFERENCE: usize = 1 << 10;

#[derive(Clone)]
pub struct Packed {
    pub kind: Kind,
    pub version: Box<str>,
    /// About how much memory it takes when it is parsed.
    pub weight: usize,
    /// Only for an Application.
    pub facts: Option<Box<Facts>>,
    checksum: u64,
    text: Option<Compressed>,
}

/// What a tick has to know of an Application without unpacking it.
#[derive(Clone)]
pub struct Facts {
    pub uid: String,
    /// The spec was edited, or deletion began, since its controller last reported.
    pub has_unreported_edit: bool,
    /// Changes with anything that a user writes to it, and not with its status.
    pub revision: u64,
    /// The kinds that are listed only when used, and of which the status has a record.
    pub optional_kinds: Box<[Kind]>,
    /// Its workers and scheduled jobs, for each of which a plan copies the template.
    pub copies: usize,
}

#[derive(Clone)]
struct Compressed {
    model: Arc<String>,
    difference: Box<[u8]>,
    length: usize,
}

impl Compressed {
    fn new(json: &str, model: Arc<String>) -> Self {
        let difference = compress_with_dict(json.as_bytes(), model.as_bytes());
        Self {
            // Copied, because shrinking a buffer in place fragments the heap.
            difference: difference.as_slice().into(),
            length: json.len(),
            model,
        }
    }

    fn is_close_to_its_model(&self) -> bool {
        self.difference.len() <= SMALL_DIFFERENCE.max(self.length / 4)
    }
}

impl Packed {
    /// None if its text is not kept.
    pub fn unpack(&self) -> Option<Object> {
        let text = self.text.as_ref()?;
        let json = decompress_with_dict(&text.difference, text.length, text.model.as_bytes());
        Some(Object {
            kind: self.kind,
            json: serde_json::from_slice(&json.ok()?).ok()?,
        })
    }

    pub fn has_text(&self) -> bool {
        self.text.is_some()
    }

    /// The version alone does not tell, since a restore of etcd uses versions again.
    pub fn is_same_as(&self, other: &Packed) -> bool {
        self.checksum == other.checksum
    }
}

#[derive(Default)]
pub struct Packer {
    /// By the object's name without its Application's. A model lasts while some object uses it.
    models: RefCell<HashMap<Ref, Weak<String>>>,
}

impl Packer {
    pub fn pack(&self, object: &Object) -> Packed {
        let json = serde_json::to_string(&object.json).expect("a value serializes");
        let mut checksum = DefaultHasher::new();
        json.hash(&mut checksum);
        let is_application = object.kind == Kind::Application;
        Packed {
            kind: object.kind,
            version: object.version().into(),
            weight: scan::weight(&json),
            facts: is_application.then(|| Box::new(Facts::of(object))),
            checksum: checksum.finish(),
            text: (json.len() <= LONGEST_KEPT).then(|| self.compress(object, &json)),
        }
    }

    fn compress(&self, object: &Object, json: &str) -> Compressed {
        let app = object.family().unwrap_or_default();
        let role = Ref::new(object.kind, object.name().replacen(app, "", 1));
        let mut models = self.models.borrow_mut();
        let present = models.entry(role).or_default();
        if let Some(model) = present.upgrade() {
            let compressed = Compressed::new(json, model);
            if compressed.is_close_to_its_model() {
                return compressed;
            }
        }
        // Those that follow are probably like this one, as when an upgrade rewrites them all.
        let model = Arc::new(json.to_owned());
        *present = Arc::downgrade(&model);
        Compressed::new(json, model)
    }

    pub fn forget_unused_models(&self) {
        let mut models = self.models.borrow_mut();
        models.retain(|_, model| model.strong_count() > 0);
    }
}

impl Facts {
    fn of(application: &Object) -> Self {
        let count = |pointer| items(application.at(pointer)).len();
        let status_lags = application.was_ever_observed() && !application.is_observed();
        Self {
            uid: application.uid().into(),
            has_unreported_edit: status_lags || application.is_deleting(),
            revision: revision(application),
            optional_kinds: optional_kinds(application),
            copies: count("/spec/workers") + count("/spec/cronJobs"),
        }
    }
}

fn optional_kinds(application: &Object) -> Box<[Kind]> {
    let recorded = entries(application.at("/status/children"));
    let kinds = recorded.filter_map(|(key, _)| Some(Ref::parse(key)?.kind));
    kinds.filter(|kind| kind.is_listed_when_used()).collect()
}

fn revision(application: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    for field in [
        "uid",
        "generation",
        "labels",
        "annotations",
        "deletionTimestamp",
    ] {
        application.json["metadata"][field].hash(&mut hasher);
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use rand::distr::{Alphanumeric, SampleString};
    use serde_json::json;

    use super::*;
    use crate::objects::names;

    fn noise(length: usize) -> String {
        Alphanumeric.sample_string(&mut rand::rng(), length)
    }

    fn scripts(app: &str, text: &str) -> Object {
        let labels = json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: app});
        let metadata = json!({"name": format!("{app}-scripts"), "labels": labels});
        let json = json!({"metadata": metadata, "data": {"start.sh": text}});
        Object::new(Kind::ConfigMap, json)
    }

    #[test]
    fn what_applications_have_in_common_is_kept_once_also_after_it_changes() {
        let packer = Packer::default();
        let mut kept = Vec::new();
        for text in [noise(10_000), noise(10_000)] {
            for app in ["shop", "blog", "wiki"] {
                let object = scripts(app, &text);
                let packed = packer.pack(&object);
                assert_eq!(packed.unpack(), Some(object));
                kept.extend(packed.text);
            }
        }
        let sharing: Vec<_> = kept.iter().map(|it| Arc::strong_count(&it.model)).collect();
        assert_eq!(sharing, [3; 6]);
        assert!(kept.iter().all(|it| it.difference.len() < 1000));

        kept.clear();
        packer.forget_unused_models();
        assert!(packer.models.borrow().is_empty());
    }

    #[test]
    fn a_large_object_is_not_kept_and_a_change_to_it_still_shows() {
        let packer = Packer::default();
        let pack = |text: &str| packer.pack(&scripts("shop", text));
        let text = noise(LONGEST_KEPT);
        assert_eq!(pack(&text).unpack(), None);
        assert!(pack(&text).is_same_as(&pack(&text)));
        assert!(!pack(&text).is_same_as(&pack(&noise(LONGEST_KEPT))));
    }

    #[test]
    fn a_new_application_has_no_unreported_edit() {
        for (status, expected) in [
            (json!(null), false),
            (json!({"observedGeneration": -1}), false),
            (json!({"children": {"PodDisruptionBudget a": {}}}), false),
            (json!({"observedGeneration": 1}), true),
            (json!({"observedGeneration": 2}), false),
        ] {
            let json = json!({"metadata": {"generation": 2}, "status": status});
            let facts = Facts::of(&Object::new(Kind::Application, json));
            assert_eq!(facts.has_unreported_edit, expected, "{status}");
        }
    }
}
