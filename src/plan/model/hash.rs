//! The one hash. Its output is stored in clusters, so a change to it would roll every pod.

use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::Sha256;

/// HMAC-SHA256 of the value's JSON, cut to 64 bits. Without the key, it confirms no guess at the value.
pub fn hash(key: &str, value: &impl Serialize) -> String {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    mac.update(&serde_json::to_vec(value).expect("plain data serializes"));
    mac.finalize().into_bytes()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
