//! What of the spec the scratch server gets, so that a dump that it restores also restores with that spec.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::api::DatabaseSpec;
use crate::objects::{entries, items};
use crate::plan::spec::App;

const LIBRARIES: &str = "shared_preload_libraries";

/// CloudNativePG loads each of these by itself, for its extension or for any of its parameters.
const SELF_LOADED: [&str; 2] = ["pg_stat_statements", "pgaudit"];

/// A parameter whose name has one of these is about the machine and not about the data: its memory,
/// archiving and replication, and then its connections, files, logs and patience.
const OF_THE_MACHINE: [&str; 33] = [
    "_mem",
    "memory",
    "buffers",
    "huge_page",
    "cache_size",
    "_locks_",
    "max_parallel",
    "max_prepared",
    "archive_",
    "wal_",
    "_wal",
    "recovery_",
    "restore_command",
    "synchronous_",
    "standby",
    "replication",
    "max_slot",
    "max_sync",
    "primary_",
    "connections",
    "listen_",
    "unix_socket",
    "ssl",
    "io_",
    "_file",
    "_director",
    "tablespace",
    "log_",
    "logging_",
    "_timeout",
    "read_only",
    "include",
    LIBRARIES,
];

/// In the form of `postgresql.conf`.
pub fn configuration(app: &App) -> String {
    let mut text = String::new();
    for (name, value) in app.database.iter().flat_map(parameters) {
        let is_an_extensions = name.contains('.');
        if is_an_extensions || !OF_THE_MACHINE.iter().any(|part| name.contains(part)) {
            let value = value.replace('\\', r"\\").replace('\'', "''");
            let value = value.replace('\n', r"\n").replace('\r', r"\r");
            text += &format!("{name} = '{value}'\n");
        }
    }
    text
}

/// The value of `shared_preload_libraries`.
pub fn libraries(spec: &DatabaseSpec) -> String {
    let parameters = parameters(spec);
    let mut libraries = Vec::from_iter(parameters.get(LIBRARIES).map(String::as_str));
    if spec.is_cloud_native_pg() {
        let given = items(&of_the_cluster(spec)[LIBRARIES]).iter();
        libraries.extend(given.filter_map(Value::as_str));
        let is_used = |library: &&str| {
            spec.extensions().iter().any(|it| it == library)
                || parameters
                    .keys()
                    .any(|it| it.split('.').next() == Some(library))
        };
        libraries.extend(SELF_LOADED.into_iter().filter(is_used));
    }
    libraries.retain(|it| !it.is_empty());
    libraries.join(",")
}

fn parameters(spec: &DatabaseSpec) -> BTreeMap<String, String> {
    let is_plain = |name: &str| {
        name.chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    let overrides = entries(&of_the_cluster(spec)["parameters"]);
    let overrides =
        overrides.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?.into())));
    let all = spec
        .parameters()
        .chain(overrides)
        .filter(|(name, _)| is_plain(name));
    all.map(|(name, value)| (name.to_lowercase(), value))
        .collect()
}

fn of_the_cluster(spec: &DatabaseSpec) -> &Value {
    spec.cloud_native_pg
        .as_ref()
        .map_or(&Value::Null, |it| &it["postgresql"])
}
