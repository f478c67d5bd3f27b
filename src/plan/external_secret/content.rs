//! What the fetched Secret should hold. Annotations on it say where its content came from and
//! whether that is intact, so a restart needs no fetch to know.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::objects::{Data, Object, names};
use crate::plan::model::{Child, Desired, Observed, Source, hash};

pub struct Content {
    pub child: Child,
    /// A keyed hash of the data. None unless the data is as it was fetched.
    pub intact: Option<String>,
    /// A keyed hash of the settings that the data was fetched with.
    origin: Option<String>,
    pub decoded_keys: BTreeSet<String>,
}

impl Content {
    pub fn is_from(&self, source: &Source, hash_key: &str) -> bool {
        self.origin == Some(origin(hash_key, source)) && self.decoded_keys == source.base64_keys
    }
}

/// It leaves out `base64Keys`, which has an annotation of its own, so that stored hashes still hold.
fn origin(hash_key: &str, source: &Source) -> String {
    hash(
        hash_key,
        &(source.url.as_str(), &source.path, &source.headers),
    )
}

/// There is no Secret yet, and nothing to put into one.
pub fn absent(app: &str) -> Content {
    Content {
        child: Child::Hold(names::external_secret(app)),
        intact: None,
        origin: None,
        decoded_keys: BTreeSet::new(),
    }
}

/// Stores a result that has arrived.
pub fn fetched(app: &str, source: &Source, data: &Data, hash_key: &str) -> Content {
    let intact = Some(hash(hash_key, data));
    let origin = Some(origin(hash_key, source));
    let decoded_keys = source.base64_keys.clone();
    Content {
        child: Child::Apply(secret(app, data, &intact, &origin, &decoded_keys, hash_key)),
        intact,
        origin,
        decoded_keys,
    }
}

/// Keeps what is there.
pub fn stored(observed: &Observed, live: &Object, hash_key: &str) -> Content {
    let marked = live.annotation(names::CONTENT).map(String::from);
    let origin = live.annotation(names::SOURCE).map(String::from);
    let listed = live.annotation(names::DECODED_KEYS).unwrap_or_default();
    let decoded_keys = listed.split_terminator(',').map(String::from).collect();
    let data = live.data();
    let desired = secret(
        observed.name,
        &data,
        &marked,
        &origin,
        &decoded_keys,
        hash_key,
    );
    // Keys that a webhook added to our write are no edit, and fetching again would not remove them.
    if observed.is_as_rewritten(&desired) {
        return Content {
            child: Child::Hold(desired.target),
            intact: marked,
            origin,
            decoded_keys,
        };
    }
    Content {
        child: Child::Apply(desired),
        intact: marked.filter(|marked| *marked == hash(hash_key, &data)),
        origin,
        decoded_keys,
    }
}

fn secret(
    app: &str,
    data: &Data,
    content: &Option<String>,
    origin: &Option<String>,
    decoded_keys: &BTreeSet<String>,
    hash_key: &str,
) -> Desired {
    let mut annotations = BTreeMap::new();
    for (key, value) in [(names::CONTENT, content), (names::SOURCE, origin)] {
        if let Some(value) = value {
            annotations.insert(key.into(), value.clone());
        }
    }
    if !decoded_keys.is_empty() {
        let keys: Vec<&str> = decoded_keys.iter().map(String::as_str).collect();
        annotations.insert(names::DECODED_KEYS.into(), keys.join(","));
    }
    let metadata = ObjectMeta {
        annotations: (!annotations.is_empty()).then_some(annotations),
        ..ObjectMeta::default()
    };
    Desired::settings(names::external_secret(app), metadata, data, hash_key)
}
