//! The Secret by which the pods find Valkey, and Valkey its own password.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::PORT;
use crate::objects::{Data, Hidden, Kind, names};
use crate::plan::model::{Desired, Keys, Observed, derive, hex};

pub const PASSWORD: &str = "REDIS_PASSWORD";
const URL: &str = "REDIS_URL";

pub fn desired(observed: &Observed, keys: &Keys) -> Desired {
    let password =
        password_in_use(observed).unwrap_or_else(|| hex(&derive(&keys.hash_key, &"valkey")[..16]));
    let target = names::valkey(observed.name, Kind::Secret);
    Desired::settings(
        target,
        ObjectMeta::default(),
        &variables(observed.name, &password),
        &keys.hash_key,
    )
}

fn variables(app: &str, password: &str) -> Data {
    let host = names::valkey(app, Kind::Service).name;
    let variables = [
        (URL, format!("redis://:{password}@{host}:{PORT}")),
        ("REDIS_HOST", host),
        ("REDIS_PORT", PORT.to_string()),
        (PASSWORD, password.into()),
    ];
    Hidden(
        variables
            .map(|(name, value)| (name.into(), value.into()))
            .into(),
    )
}

/// A new hash key must not change the password. An edit to the Secret must not either, and that
/// shows in a password that the URL does not have.
fn password_in_use(observed: &Observed) -> Option<String> {
    let stored = observed
        .ownership(&names::valkey(observed.name, Kind::Secret))
        .live()?
        .data();
    let password = String::from_utf8(stored.get(PASSWORD)?.clone()).ok()?;
    let is_plain = !password.is_empty() && password.chars().all(|c| c.is_ascii_alphanumeric());
    (is_plain && stored.get(URL) == variables(observed.name, &password).get(URL))
        .then_some(password)
}
