//! Which values a plan or `render` keeps from view.

use crate::objects::{Kind, names};

pub const MASK: &str = "***";

/// A key with one of these in its name is taken for a secret, even in a ConfigMap.
const SECRET_WORDS: [&str; 4] = ["PASSWORD", "SECRET", "TOKEN", "_URL"];

/// Where an object has annotations, as JSON pointers: its own, and those of its pod template.
pub fn annotation_pointers(kind: Kind) -> Vec<String> {
    let mut pointers = vec!["/metadata/annotations".to_owned()];
    if let Some(pods) = kind.row().pods {
        pointers.push(format!("{}/metadata/annotations", pods.template));
    }
    pointers
}

/// Whether a value in a ConfigMap or a Secret is kept from view.
pub fn is_secret(kind: Kind, key: &str) -> bool {
    let key = key.to_uppercase();
    kind == Kind::Secret || SECRET_WORDS.iter().any(|word| key.contains(word))
}

pub fn is_hash(annotation: &str) -> bool {
    const HASHES: [&str; 11] = [
        names::ATTEMPT,
        names::IMAGES,
        names::CONTENT,
        names::SETTINGS_CONTENT,
        names::KEYS,
        names::KNOWN_NAMES,
        names::REFERENCED,
        names::SOUGHT,
        names::SOURCE,
        names::VERIFICATION,
        names::VERSION,
    ];
    HASHES.contains(&annotation)
}

/// Tools keep copies of an object in its annotations, values and all.
pub fn may_hold_a_copy(kind: Kind, annotation: &str) -> bool {
    if annotation.ends_with("/last-applied-configuration") {
        return true;
    }
    let is_ours = annotation.starts_with(names::PREFIX);
    kind.holds_settings() && !is_ours
}
