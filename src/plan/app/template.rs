//! The user's pod template, with the database and the external secret wired in.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Configuration;
use crate::objects::{Ref, items, names, set};
use crate::plan::authority;
use crate::plan::model::{hash, pod};
use crate::plan::spec::App;

const VOLUME: &str = "externalsecret";
const MOUNT_PATH: &str = "/external-secret";

/// None while something that the pods need cannot be had.
pub fn configured(
    app: &App,
    configuration: &Configuration,
    departed: &BTreeSet<Ref>,
) -> Option<Value> {
    if configuration.database.connection.is_blocked() || configuration.mount.is_blocked() {
        return None;
    }
    let connection = configuration.database.connection.ready();
    let mount = configuration.mount.ready();
    let mut template = app.template().clone();

    // A change to this annotation is what rolls the pods when their configuration changes.
    let settings_hash = connection.and_then(|connection| connection.content.as_ref());
    let secret_hash = mount.map(|mount| &mount.content);
    if settings_hash.is_some() || secret_hash.is_some() {
        let content = hash(configuration.keys.hash_key(), &(settings_hash, secret_hash));
        template["metadata"]["annotations"][names::CONTENT] = content.into();
    }

    let sources = connection.map_or(&[][..], |connection| &connection.sources);
    for_each_container(&mut template, |container| {
        inject_settings(container, sources, departed)
    });

    if let Some(secret) = connection.and_then(|connection| connection.authority.as_ref()) {
        let volume = json!(authority::volume(secret));
        mount_everywhere(&mut template, volume, authority::DIRECTORY);
    }

    let wants_variables = app.external_secret.as_ref().is_some_and(|it| it.env);
    if let Some(mount) = mount.filter(|_| wants_variables) {
        for_each_container(&mut template, |container| {
            inject_settings(container, &[names::external_secret(app.name)], departed);
            give_paths(container, &mount.decoded_keys);
        });
    }

    let secret = names::external_secret(app.name).name;
    if !has_foreign_volume(&template, &secret) {
        match mount {
            Some(_) => {
                let volume = json!({"name": VOLUME, "secret": {"secretName": secret}});
                mount_everywhere(&mut template, volume, MOUNT_PATH);
            }
            None => unmount_secret(&mut template),
        }
    }
    Some(template)
}

fn for_each_container(template: &mut Value, mut change: impl FnMut(&mut Value)) {
    for group in ["/spec/initContainers", "/spec/containers"] {
        let containers = template.pointer_mut(group).and_then(Value::as_array_mut);
        containers.into_iter().flatten().for_each(&mut change);
    }
}

/// Changes the list in a field. An empty one is removed, as the server would remove it.
fn edit_list(parent: &mut Value, field: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut list = items(&parent[field]).to_vec();
    change(&mut list);
    set(parent, field, list.into());
}

/// Ours go first, so that the user's own win.
fn inject_settings(container: &mut Value, sources: &[Ref], departed: &BTreeSet<Ref>) {
    let stays = |entry: &Value| match pod::env_source(entry) {
        // With a prefix, it gives other variables than our entry for the same object does.
        Some(source) if sources.contains(&source) => {
            entry["prefix"].as_str().is_some_and(|it| !it.is_empty())
        }
        Some(source) => !departed.contains(&source),
        None => true,
    };
    edit_list(container, "envFrom", |entries| {
        entries.retain(stays);
        let ours = sources.iter().map(|source| json!(pod::env_from(source)));
        entries.splice(..0, ours);
    });
}

/// A variable with a NUL or invalid UTF-8 keeps a container from starting. `env` wins over
/// `envFrom`, so each of these keys is hidden behind the path of its file.
fn give_paths(container: &mut Value, keys: &BTreeSet<String>) {
    // What is not a list is left for the server to refuse.
    if keys.is_empty() || !matches!(container["env"], Value::Null | Value::Array(_)) {
        return;
    }
    edit_list(container, "env", |variables| {
        let is_unset = |key: &&String| variables.iter().all(|it| it["name"] != **key);
        let path = |key: &String| json!({"name": key, "value": format!("{MOUNT_PATH}/{key}")});
        let paths: Vec<Value> = keys.iter().filter(is_unset).map(path).collect();
        variables.splice(..0, paths);
    });
}

/// Whether a volume of the user's own has the name that ours would have. The user's then wins.
fn has_foreign_volume(template: &Value, secret: &str) -> bool {
    let mut volumes = items(&template["spec"]["volumes"]).iter();
    let named = volumes.find(|volume| volume["name"] == VOLUME);
    named.is_some_and(|volume| volume["secret"]["secretName"] != secret)
}

/// A volume of the user's with that name wins, and so does a mount at that path.
fn mount_everywhere(template: &mut Value, ours: Value, path: &str) {
    let name = ours["name"].clone();
    edit_list(&mut template["spec"], "volumes", |volumes| {
        if volumes.iter().all(|volume| volume["name"] != name) {
            volumes.push(ours);
        }
    });
    for_each_container(template, |container| {
        edit_list(container, "volumeMounts", |mounts| {
            if mounts.iter().all(|mount| mount["mountPath"] != path) {
                mounts.push(json!({"name": name, "mountPath": path}));
            }
            for mount in mounts.iter_mut().filter(|mount| mount["name"] == name) {
                mount["readOnly"] = true.into();
            }
        });
    });
}

/// The Go controller wrote the volume and its mounts into the spec, where they outlive the Secret.
fn unmount_secret(template: &mut Value) {
    let drop_ours = |list: &mut Vec<Value>| list.retain(|item| item["name"] != VOLUME);
    edit_list(&mut template["spec"], "volumes", drop_ours);
    for_each_container(template, |container| {
        edit_list(container, "volumeMounts", drop_ours)
    });
}
