//! Warns of the Secrets, ConfigMaps and claims that pods would name in vain. The server takes such a
//! workload, and only its pods get stuck.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::dry_run::Preview;
use super::report::Entry;
use crate::objects::{Kind, Object, Ref, Role, items, names, remove};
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
                if is_told || children.contains_key(&target) || !names::is_valid(&target.name) {
                    continue;
                }
                if !others.contains_key(&target) {
                    others.insert(
                        target.clone(),
                        self.content_of(&view.id.namespace, &target).await,
                    );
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
        if self.settings.has(namespace, target) {
            return Some(Content::Unknown);
        }
        match self.cluster.client.get(namespace, target).await {
            Ok(live) => {
                let live = live?;
                let maps = ["/data", "/binaryData"].map(|field| live.at(field).as_object());
                Some(Content::Keys(
                    maps.into_iter()
                        .flatten()
                        .flat_map(|it| it.keys().cloned())
                        .collect(),
                ))
            }
            Err(error) if error.is_missing() => None,
            Err(_) => Some(Content::Unknown),
        }
    }
}

enum Content {
    Keys(BTreeSet<String>),
    Unknown,
}

/// Each object, and again with each key that a variable takes from it.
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
    needs
}
