//! Hashes. Their output is stored in clusters, so a change to one would roll every pod.

use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// HMAC-SHA256 of the value's JSON, cut to 64 bits. Without the key, it confirms no guess at the value.
pub fn hash(key: &str, value: &impl Serialize) -> String {
    hex(&derive(key, value)[..8])
}

/// The whole HMAC. With a random key, it is a random value for each `value`.
pub fn derive(key: &str, value: &impl Serialize) -> [u8; 32] {
    let mut mac =
        Hmac::<Sha256>::new_from_slice(key.as_bytes()).expect("HMAC takes a key of any length");
    mac.update(&serde_json::to_vec(value).expect("plain data serializes"));
    mac.finalize().into_bytes().into()
}

/// Stands for the name of a database or a login. Our shell and our SQL work it out too.
pub fn tag(name: &str) -> String {
    hex(&Sha256::digest(name)[..8])
}

pub fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
