//! Checks labels and annotations. A bad one in `commonMetadata` would otherwise have
//! the server refuse every child.

use std::collections::BTreeMap;

use crate::api::Metadata;
use crate::objects::names;

type Texts = BTreeMap<String, String>;

const SYNTAX: &str =
    "use up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

pub fn check(path: &str, metadata: Option<&Metadata>) -> Result<(), String> {
    let Some(metadata) = metadata else {
        return Ok(());
    };
    check_keys(&format!("{path}.labels"), &metadata.labels, is_key)?;
    check_annotations(&format!("{path}.annotations"), &metadata.annotations)?;
    for (key, value) in metadata.labels.iter().flatten() {
        if !value.is_empty() && !is_word(value) {
            return Err(format!(
                "{path}.labels: the value of {key} is not valid: {SYNTAX}, or make it an annotation"
            ));
        }
    }
    Ok(())
}

pub fn check_annotations(path: &str, map: &Option<Texts>) -> Result<(), String> {
    let lengths = map
        .iter()
        .flatten()
        .map(|(key, value)| key.len() + value.len());
    if lengths.sum::<usize>() > names::LARGEST_ANNOTATIONS {
        return Err(format!(
            "{path} have over 256 KiB, which is Kubernetes' limit; shorten them"
        ));
    }
    // Unlike a label's, the prefix may have capitals.
    check_keys(path, map, |key| is_key(&key.to_ascii_lowercase()))
}

fn check_keys(path: &str, map: &Option<Texts>, is_key: fn(&str) -> bool) -> Result<(), String> {
    let mut keys = map.iter().flat_map(BTreeMap::keys);
    match keys.find(|key| !is_key(key)) {
        Some(key) => Err(format!(
            "{path}: {key:?} is not a valid key: after an optional prefix such as example.com/, \
             {SYNTAX}"
        )),
        None => Ok(()),
    }
}

fn is_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => names::is_valid(prefix) && is_word(name),
        None => is_word(key),
    }
}

fn is_word(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let inner = |c: char| edge(c) || "-_.".contains(c);
    text.len() <= 63 && text.starts_with(edge) && text.ends_with(edge) && text.chars().all(inner)
}
