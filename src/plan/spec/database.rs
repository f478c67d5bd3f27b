//! `spec.database.spec`, checked. Each error begins with the field's path below that.

use std::collections::BTreeSet;

use serde_json::Value;

use super::object_name;
use crate::api::{DatabaseSpec, DeletionPolicy, given};
use crate::objects::{Kind, entries, items, quantity};

const MAX_INSTANCES: i32 = 32;
/// PostgreSQL silently cuts a longer name.
const NAME_BYTES: usize = 63;

/// The parameters that we depend on, each with the values that work. Those may be given, so that the
/// spec can undo an `ALTER SYSTEM`. The ones with none are out of its reach anyway.
const RESERVED_PARAMETERS: &[(&str, &[&str])] = &[
    ("config_file", &[]),
    ("data_directory", &[]),
    ("listen_addresses", &[]),
    ("port", &[]),
    ("primary_conninfo", &[]),
    ("unix_socket_directories", &[]),
    ("wal_retrieve_retry_interval", &[]),
    ("hba_file", &["/data/pgdata/pg_hba.conf"]),
    ("hot_standby", &["on"]),
    ("max_wal_senders", &["64"]),
    ("primary_slot_name", &[""]),
    ("recovery_target", &[""]),
    ("recovery_target_lsn", &[""]),
    ("recovery_target_name", &[""]),
    ("recovery_target_time", &[""]),
    ("recovery_target_timeline", &["latest"]),
    ("recovery_target_xid", &[""]),
    ("wal_level", &["replica", "logical"]),
];

pub fn check(database: &DatabaseSpec) -> Result<(), String> {
    check_size("disksize", &database.size())?;
    if let Some(class) = given(&database.storage_class_name) {
        object_name(Kind::PersistentVolumeClaim, class)
            .map_err(|cause| format!("storageClassName {cause}"))?;
    }
    if !(0..=MAX_INSTANCES).contains(&database.instances()) {
        return Err(format!(
            "clustersize: use a number from 0 to {MAX_INSTANCES}"
        ));
    }
    for (index, name) in database.extensions().iter().enumerate() {
        if !(1..=NAME_BYTES).contains(&name.len()) || name.contains(char::is_control) {
            return Err(format!(
                "extensions[{index}]: give an extension's name, such as pg_trgm"
            ));
        }
    }
    check_provider(database)?;
    if database.is_external() {
        check_external(database)?;
    }
    let mut seen = BTreeSet::new();
    for (name, value) in database.parameters() {
        check_parameter(name, &value)?;
        // CloudNativePG's webhook refuses those that it depends on.
        if !database.is_cloud_native_pg() && !database.is_external() {
            check_not_reserved(name, &value)?;
        }
        if !seen.insert(name.to_lowercase()) {
            return Err(format!(
                "parameters.{name} is given twice, since case does not count; remove one"
            ));
        }
    }
    Ok(())
}

fn check_provider(database: &DatabaseSpec) -> Result<(), String> {
    let overrides = database.cloud_native_pg.clone().unwrap_or_default();
    if !database.is_cloud_native_pg() {
        return match overrides {
            Value::Null => Ok(()),
            _ => Err("cloudNativePG needs provider: CloudNativePG".into()),
        };
    }
    // The planner indexes into these.
    for path in ["", "/bootstrap", "/managed", "/storage"] {
        if overrides
            .pointer(path)
            .is_some_and(|it| !it.is_object() && !it.is_null())
        {
            return Err(format!(
                "cloudNativePG{} must be a map",
                path.replace('/', ".")
            ));
        }
    }
    let roles = &overrides["managed"]["roles"];
    let is_list_of_maps = roles.is_array() && items(roles).iter().all(Value::is_object);
    if !roles.is_null() && !is_list_of_maps {
        return Err("cloudNativePG.managed.roles must be a list of maps".into());
    }
    // Each becomes a part of a JSON pointer, and of a list in an annotation.
    let is_plain =
        |field: &String| !field.is_empty() && field.chars().all(|c| c.is_ascii_alphanumeric());
    if let Some((field, _)) = entries(&overrides).find(|(field, _)| !is_plain(field)) {
        return Err(format!(
            "cloudNativePG: {field:?} is no field of a Cluster's spec"
        ));
    }
    for (method, settings) in entries(&overrides["bootstrap"]) {
        let mut ours = ["database", "owner", "secret"].into_iter();
        if let Some(field) = ours.find(|field| !settings[field].is_null()) {
            return Err(format!(
                "cloudNativePG.bootstrap.{method}.{field} follows from dbname and the login; \
                 set those, and remove it"
            ));
        }
    }
    let name_and_tag = given(&database.image).and_then(|image| image.rsplit('/').next());
    if name_and_tag.is_some_and(|it| it.starts_with("postgres:"))
        && overrides["postgresUID"].is_null()
    {
        return Err("image: the official image lacks CloudNativePG's user; \
                    use one of that project's images, or remove image"
            .into());
    }
    Ok(())
}

/// Nothing is made or dropped on a server that someone else runs.
fn check_external(database: &DatabaseSpec) -> Result<(), String> {
    let deletes = matches!(database.deletion_policy, Some(DeletionPolicy::Delete));
    let refused = [
        (
            "dbname",
            given(&database.dbname).is_some(),
            "create the database yourself, and name it in the secret",
        ),
        (
            "superuser",
            database.superuser.is_some(),
            "the login has the rights that you gave it",
        ),
        (
            "extensions",
            !database.extensions().is_empty(),
            "create them yourself, or in a migration",
        ),
        (
            "clustersize",
            database.clustersize.is_some(),
            "whoever runs the server sets its size",
        ),
        ("deletionPolicy", deletes, "we never drop that database"),
    ];
    if let Some((field, _, instead)) = refused.into_iter().find(|(_, is_given, _)| *is_given) {
        return Err(format!(
            "{field} does not work with provider: External; remove it: {instead}"
        ));
    }
    let secret = database.secret.as_ref().and_then(|it| it.metadata.as_ref());
    if secret.and_then(|it| given(&it.name)).is_none() {
        return Err(
            "secret.metadata.name: with provider: External, name a Secret that has \
                    DATABASE_URL or the PG* variables"
                .into(),
        );
    }
    Ok(())
}

pub fn check_size(field: &str, size: &str) -> Result<(), String> {
    if quantity::millis(size).is_none_or(|size| size <= 0) {
        return Err(format!("{field}: use a positive size, such as 10Gi"));
    }
    Ok(())
}

fn check_parameter(name: &str, value: &str) -> Result<(), String> {
    let is_word = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
            && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if !name.split('.').all(is_word) {
        return Err(format!(
            "parameters: {name:?} is no parameter's name; use letters, digits, '_' and '.'"
        ));
    }
    if value.contains('\0') {
        return Err(format!("parameters.{name}: use text with no NUL"));
    }
    Ok(())
}

fn check_not_reserved(name: &str, value: &str) -> Result<(), String> {
    let mut reserved = RESERVED_PARAMETERS.iter();
    match reserved.find(|(reserved, _)| name.eq_ignore_ascii_case(reserved)) {
        Some((_, [])) => Err(format!(
            "parameters.{name}: the reconciler sets this one; remove it"
        )),
        Some((_, working)) if !working.contains(&value) => Err(format!(
            "parameters.{name}: the reconciler depends on this one; remove it, or use \"{}\"",
            working.join("\" or \"")
        )),
        _ => Ok(()),
    }
}
