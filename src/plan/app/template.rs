//! The user's pod template, with the services' bindings wired in.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::objects::{Ref, items, names, set};
use crate::plan::model::{Access, Binding, Dependency, Mount, hash, pod};
use crate::plan::spec::App;

/// None while something that the pods need cannot be had. `departed` is left out of `envFrom`.
pub fn configured(
    app: &App,
    hash_key: &str,
    services: &[&Dependency<Binding>],
    departed: &BTreeSet<Ref>,
) -> Option<Value> {
    if services.iter().any(|service| service.is_blocked()) {
        return None;
    }
    let mut template = app.template().clone();

    // A change to this annotation is what rolls the pods when their configuration changes.
    let content_of = |service: &&Dependency<Binding>| service.ready()?.content.clone();
    let contents: Vec<Option<String>> = services.iter().map(content_of).collect();
    if contents.iter().any(Option::is_some) {
        template["metadata"]["annotations"][names::CONTENT] = hash(hash_key, &contents).into();
    }

    for_each_container(&mut template, |container| {
        drop_settings(container, departed)
    });
    for binding in services.iter().filter_map(|service| service.ready()) {
        for_each_container(&mut template, |container| {
            inject_settings(container, &binding.sources);
            add_variables(container, &binding.variables);
        });
        for mount in &binding.mounts {
            mount_everywhere(&mut template, mount);
        }
        if let Some(group) = binding.group {
            give_volumes_to(&mut template, group);
        }
        if binding.needs_one_node {
            pod::join_the_volumes_node(&mut template, app.name);
        }
    }
    if app.external_secret.is_none() && !pod::has_own_secret_volume(&template, app.name) {
        unmount_secret(&mut template);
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

fn drop_settings(container: &mut Value, departed: &BTreeSet<Ref>) {
    let stays = |entry: &Value| pod::env_source(entry).is_none_or(|it| !departed.contains(&it));
    edit_list(container, "envFrom", |entries| entries.retain(stays));
}

/// Ours go first, so that the user's own win.
fn inject_settings(container: &mut Value, sources: &[Ref]) {
    let stays = |entry: &Value| match pod::env_source(entry) {
        // With a prefix, it gives other variables than our entry for the same object does.
        Some(source) if sources.contains(&source) => {
            entry["prefix"].as_str().is_some_and(|it| !it.is_empty())
        }
        _ => true,
    };
    edit_list(container, "envFrom", |entries| {
        entries.retain(stays);
        let ours = sources.iter().map(|source| json!(pod::env_from(source)));
        entries.splice(..0, ours);
    });
}

fn add_variables(container: &mut Value, ours: &[Value]) {
    // What is not a list is left for the server to refuse.
    if ours.is_empty() || !matches!(container["env"], Value::Null | Value::Array(_)) {
        return;
    }
    edit_list(container, "env", |variables| {
        let is_unset = |ours: &&Value| variables.iter().all(|it| it["name"] != ours["name"]);
        let added: Vec<Value> = ours.iter().filter(is_unset).cloned().collect();
        variables.splice(..0, added);
    });
}

/// A volume of the user's with that name wins, and so does a mount at that path.
fn mount_everywhere(template: &mut Value, ours: &Mount) {
    let name = &ours.volume["name"];
    edit_list(&mut template["spec"], "volumes", |volumes| {
        if volumes.iter().all(|volume| volume["name"] != *name) {
            volumes.push(ours.volume.clone());
        }
    });
    let mut new = json!({"name": name, "mountPath": ours.path});
    if let Access::ReadFile(part) | Access::WriteFolder(part) = &ours.access {
        new["subPath"] = part.as_str().into();
    }
    for_each_container(template, |container| {
        edit_list(container, "volumeMounts", |mounts| {
            if mounts
                .iter()
                .all(|mount| mount["mountPath"] != ours.path.as_str())
            {
                mounts.push(new.clone());
            }
            if matches!(ours.access, Access::Read | Access::ReadFile(_)) {
                for mount in mounts.iter_mut().filter(|mount| mount["name"] == *name) {
                    mount["readOnly"] = true.into();
                }
            }
        });
    });
}

/// By default the kubelet would go through every file at each start, and open it to the group.
fn give_volumes_to(template: &mut Value, group: i64) {
    let context = &mut template["spec"]["securityContext"];
    for (field, value) in [
        ("fsGroup", json!(group)),
        ("fsGroupChangePolicy", json!("OnRootMismatch")),
    ] {
        if context[field].is_null() {
            context[field] = value;
        }
    }
}

/// The Go controller wrote the volume and its mounts into the spec, where they outlive the Secret.
fn unmount_secret(template: &mut Value) {
    let drop_ours =
        |list: &mut Vec<Value>| list.retain(|item| item["name"] != names::SECRET_VOLUME);
    edit_list(&mut template["spec"], "volumes", drop_ours);
    for_each_container(template, |container| {
        edit_list(container, "volumeMounts", drop_ours)
    });
}
