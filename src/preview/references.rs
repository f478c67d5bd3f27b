//! Warns of the Secrets, ConfigMaps and claims that pods would name in vain. The server takes such a
//! workload, and only its pods get stuck.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::dry_run::Preview;
use super::report::Entry;
use crate::objects::{Kind, Object, Ref, Role, entries, items, names, remove};
use crate::plan::{Action, View, pod};

impl Preview<'_> {
    /// `actions` are all that the plan foresees.
    pub(super) async fn warn_of_missing_references(
        &self,
        view: &View,
        actions: &[&Action],
        entry: &mut Entry,
    ) {
        // A Job that exists may have ended long ago.
        let known = view
            .objects
            .values()
            .flatten()
            .filter(|it| it.kind != Kind::Job);
        let ours = known.filter(|it| it.family() == Some(&view.id.name));
        let mut children: BTreeMap<Ref, Option<&Object>> =
            ours.map(|it| (it.to_ref(), Some(it))).collect();
        children.extend(
            actions
                .iter()
                .map(|it| (it.target.clone(), it.after.as_ref())),
        );

        let mut others: BTreeMap<Ref, Option<Content>> = BTreeMap::new();
        let mut said = BTreeSet::new();
        for workload in children.values().flatten() {
            for (target, key) in needs(workload.pod_template()) {
                // The planner itself tells of a claim that a restore lacks.
                let is_our_own_job =
                    workload.kind == Kind::Job && !workload.has_role(Role::Migration);
                let is_told = is_our_own_job && target.kind == Kind::PersistentVolumeClaim;
                if is_told || !names::is_valid(&target.name) {
                    continue;
                }
                if !others.contains_key(&target) {
                    let content = match children.get(&target) {
                        // Only a fetch tells which keys it has.
                        Some(Some(child)) if target != names::external_secret(&view.id.name) => {
                            Some(Content::of(child))
                        }
                        Some(_) => Some(Content::Unknown),
                        None => self.content_of(&view.id.namespace, &target).await,
                    };
                    others.insert(target.clone(), content);
                }
                let lack = match (&others[&target], key) {
                    (None, _) => format!("{target} does not exist"),
                    (Some(Content::Keys(keys)), Some(key)) if !keys.contains(&key) => {
                        format!("{target} has no key {key}")
                    }
                    _ => continue,
                };
                if said.insert(lack.clone()) {
                    let user = workload.to_ref();
                    entry.warn(
                        &user,
                        format!(
                            "{lack}, and the pods of {user} need it; create it, or correct the name"
                        ),
                    );
                }
            }
        }
    }

    /// None if neither the cluster nor a file has it.
    async fn content_of(&self, namespace: &str, target: &Ref) -> Option<Content> {
        let live = match self.cluster.client.get(namespace, target).await {
            Ok(live) => live,
            Err(_) => return Some(Content::Unknown),
        };
        match self.settings.applied(namespace, target, live.as_ref()) {
            Some(applied) if applied.notes.is_empty() => Some(Content::of(&applied.object)),
            _ if self.settings.has(namespace, target) => Some(Content::Unknown),
            _ => live.as_ref().map(Content::of),
        }
    }
}

enum Content {
    Keys(BTreeSet<String>),
    Unknown,
}

impl Content {
    fn of(object: &Object) -> Self {
        let keys = entries(object.at("/data")).chain(entries(object.at("/binaryData")));
        Self::Keys(keys.map(|(key, _)| key.clone()).collect())
    }
}

/// Each object, and again with each key that a variable or a volume takes from it.
fn needs(template: &Value) -> Vec<(Ref, Option<String>)> {
    let mut template = template.clone();
    // CloudNativePG makes that Secret.
    if let Some(Value::Array(volumes)) = template.pointer_mut("/spec/volumes") {
        volumes.retain(|it| it["name"] != names::AUTHORITY_VOLUME);
    }
    // A pod does without one, where the node may pull the image.
    remove(&mut template, "/spec/imagePullSecrets");
    let objects = pod::required_names_in(&template)
        .into_iter()
        .chain(pod::claims(&template));
    let mut needs: Vec<(Ref, Option<String>)> = objects.map(|it| (it, None)).collect();
    for variable in pod::containers(&template).flat_map(|it| items(&it["env"])) {
        for (kind, field) in [
            (Kind::Secret, "secretKeyRef"),
            (Kind::ConfigMap, "configMapKeyRef"),
        ] {
            let source = &variable["valueFrom"][field];
            if let Some(name) = source["name"]
                .as_str()
                .filter(|_| source["optional"] != true)
            {
                needs.push((
                    Ref::new(kind, name),
                    source["key"].as_str().map(String::from),
                ));
            }
        }
    }
    for volume in items(&template["spec"]["volumes"]) {
        for (kind, source, name) in [
            (Kind::Secret, &volume["secret"], "secretName"),
            (Kind::ConfigMap, &volume["configMap"], "name"),
        ] {
            if let Some(name) = source[name].as_str().filter(|_| source["optional"] != true) {
                let keys = items(&source["items"])
                    .iter()
                    .map(|it| it["key"].as_str().map(String::from));
                needs.extend(keys.map(|key| (Ref::new(kind, name), key)));
            }
        }
    }
    needs
}
