//! `spec.generatedSecrets`, checked.

use std::ops::RangeInclusive;

use super::Backups;
use crate::api::{ApplicationSpec, GeneratedSecret};

const BYTES: RangeInclusive<i32> = 8..=512;
const LONGEST_NAME: usize = 128;
const LONGEST_PREFIX: usize = 64;
const OF_THE_DATABASE: [&str; 6] = [
    "DATABASE_URL",
    "PGHOST",
    "PGPORT",
    "PGDATABASE",
    "PGUSER",
    "PGPASSWORD",
];
const OF_VALKEY: [&str; 4] = ["REDIS_URL", "REDIS_HOST", "REDIS_PORT", "REDIS_PASSWORD"];

pub fn check(
    spec: &ApplicationSpec,
    has_database: bool,
    backups: Option<&Backups>,
) -> Result<(), String> {
    let keys = spec.generated_secrets();
    for (index, key) in keys.iter().enumerate() {
        let field = format!("spec.generatedSecrets[{index}]");
        check_one(key).map_err(|cause| format!("{field}.{cause}"))?;
        let name = key.name.as_str();
        if keys[..index].iter().any(|earlier| earlier.name == name) {
            return Err(format!(
                "{field}.name: {name} is repeated; give each its own name"
            ));
        }
        let is_of_the_database = OF_THE_DATABASE.contains(&name) || name.starts_with("POSTGRES_");
        if has_database && is_of_the_database
            || spec.valkey().is_some() && OF_VALKEY.contains(&name)
        {
            return Err(format!(
                "{field}.name: the pods get {name} from their server already; remove this entry"
            ));
        }
    }
    if !keys.is_empty() && backups.is_some_and(|it| it.keys.is_none()) {
        return Err(
            "spec.database.spec.backup.keys is required with generatedSecrets; give Include to \
                    store the keys with each backup, where they open its encrypted rows to whoever \
                    reads it, or Omit to keep a copy of the keys yourself"
                .into(),
        );
    }
    Ok(())
}

/// The error begins with the field below the key's entry.
fn check_one(key: &GeneratedSecret) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let starts_well = key.name.starts_with(|first: char| !first.is_ascii_digit());
    if !starts_well || !key.name.chars().all(is_allowed) || key.name.len() > LONGEST_NAME {
        return Err(format!(
            "name: give a variable's name such as APP_KEY, of up to {LONGEST_NAME} letters, \
             digits and '_', that starts with no digit"
        ));
    }
    if !BYTES.contains(&key.bytes()) {
        return Err(format!(
            "bytes: use a number from {} to {}",
            BYTES.start(),
            BYTES.end()
        ));
    }
    if key.prefix().len() > LONGEST_PREFIX || key.prefix().contains(char::is_control) {
        return Err(format!(
            "prefix: use one line of at most {LONGEST_PREFIX} bytes"
        ));
    }
    Ok(())
}
