//! `spec.valkey`, checked. The error begins with the field's path below it.

use super::mounts::check_megabytes;
use super::object_name;
use crate::api::{Valkey, given};
use crate::objects::Kind;

/// These decide where the data is, and who gets at it. A server with `appendonly` off and one with
/// it on load different files, so a switch would bring back old data.
const RESERVED: [&str; 18] = [
    "aclfile",
    "appenddirname",
    "appendfilename",
    "appendonly",
    "bind",
    "cluster-enabled",
    "daemonize",
    "dbfilename",
    "dir",
    "include",
    "logfile",
    "port",
    "rename-command",
    "replicaof",
    "requirepass",
    "sentinel",
    "slaveof",
    "user",
];
const MOST_PARAMETERS: usize = 100;
const LONGEST_VALUE: usize = 256;

pub fn check(spec: &Valkey) -> Result<(), String> {
    check_megabytes("disksize", &spec.size())?;
    if let Some(memory) = spec
        .resources
        .as_ref()
        .and_then(|it| it["limits"]["memory"].as_str())
    {
        check_megabytes("resources.limits.memory", memory)?;
    }
    if let Some(class) = given(&spec.storage_class_name) {
        object_name(Kind::PersistentVolumeClaim, class)
            .map_err(|cause| format!("storageClassName {cause}"))?;
    }
    if spec.parameters().count() > MOST_PARAMETERS {
        return Err(format!("parameters: give at most {MOST_PARAMETERS}"));
    }
    spec.parameters()
        .try_for_each(|(name, value)| check_parameter(name, &value))
}

fn check_parameter(name: &str, value: &str) -> Result<(), String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let starts_well = name.starts_with(|first: char| first.is_ascii_alphabetic());
    if !starts_well || !name.chars().all(is_allowed) || name.len() > 64 {
        let shown: String = name.chars().take(64).collect();
        return Err(format!(
            "parameters: {shown:?} is no parameter's name; use one such as maxmemory-policy"
        ));
    }
    if RESERVED.contains(&name.to_lowercase().as_str()) {
        return Err(format!(
            "parameters.{name}: the reconciler decides that; remove it"
        ));
    }
    // The server would take a value that begins with two hyphens for the next parameter.
    if value.len() > LONGEST_VALUE || value.contains(char::is_control) || value.starts_with("--") {
        return Err(format!(
            "parameters.{name}: give one line of at most {LONGEST_VALUE} bytes that does not begin with \"--\""
        ));
    }
    Ok(())
}
