//! The StatefulSet's controller, and the primary as `primary.sh` runs it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Cluster;
use crate::objects::{Kind, Object, Ref, Role, items, names};
use crate::plan::model::tag;

#[derive(Clone, Default)]
pub struct Postgres {
    /// Whether each database has tables. None while the volume is empty.
    volume: Option<BTreeMap<String, bool>>,
    /// The template that the primary runs. None while it is down.
    started_with: Option<Value>,
    /// The databases whose tables went with a volume, and whether the reconciler had seen them used.
    lost: BTreeMap<String, bool>,
    /// Each database with the images that have migrated it.
    migrated: BTreeSet<(String, String)>,
    is_external: bool,
}

impl Postgres {
    /// A server that someone else runs, with these empty databases.
    pub fn external(names: &[&str]) -> Self {
        Self {
            volume: Some(names.iter().map(|name| (name.to_string(), false)).collect()),
            started_with: Some(Value::Null),
            is_external: true,
            ..Self::default()
        }
    }

    pub fn has_database(&self, name: &str) -> bool {
        self.volume.as_ref().is_some_and(|it| it.contains_key(name))
    }

    pub fn images_migrated_on(&self, name: &str) -> Vec<String> {
        let on_it = self
            .migrated
            .iter()
            .filter(|(database, _)| database == name);
        on_it.map(|(_, image)| image.clone()).collect()
    }

    pub fn is_up(&self) -> bool {
        self.started_with.is_some()
    }

    pub fn has_tables(&self, name: &str) -> bool {
        self.volume
            .as_ref()
            .is_some_and(|it| it.get(name) == Some(&true))
    }

    pub fn is_lost(&self, name: &str) -> bool {
        self.lost.get(name) == Some(&true)
    }

    /// Between a database's first use and the next sync, nobody can know that it is worth guarding.
    pub fn was_lost_unnoticed(&self, name: &str) -> bool {
        self.lost.get(name) == Some(&false)
    }

    /// A loss that has not been reported yet takes nothing from what the reconciler knew.
    pub fn has_ever_migrated(&self, name: &str, image: &str) -> bool {
        self.migrated.contains(&(name.into(), image.into()))
    }

    pub fn add_tables(&mut self, name: &str) {
        if let Some(volume) = &mut self.volume {
            volume.insert(name.into(), true);
            self.lost.remove(name);
        }
    }

    pub fn migrate(&mut self, name: &str, image: &str) {
        self.add_tables(name);
        self.migrated.insert((name.into(), image.into()));
    }
}

impl Cluster {
    /// As on a rebuilt node: the claim stays.
    pub fn empty_the_volume(&mut self) {
        let guarded = self.guard().unwrap_or_default();
        for name in self.postgres.volume.take().unwrap_or_default().into_keys() {
            let is_noticed = guarded.contains(&tag(&name)) || self.postgres.is_lost(&name);
            self.postgres.lost.insert(name, is_noticed);
        }
        self.restart_the_primary();
    }

    pub fn drop_database(&mut self, name: &str) {
        self.postgres.volume.as_mut().unwrap().remove(name);
        self.postgres.lost.insert(name.into(), true);
        self.restart_the_primary();
    }

    pub fn lose_the_claim(&mut self) {
        self.empty_the_volume();
        self.delete(&names::claim("shop", 0));
    }

    pub fn restart_the_primary(&mut self) {
        self.postgres.started_with = None;
        self.unlisted.retain(|it| !it.has_role(Role::Database));
    }

    fn guard(&self) -> Option<String> {
        let scripts = self.world.view.get(&names::scripts("shop"))?;
        Some(scripts.json["data"]["used-databases"].as_str()?.into())
    }

    pub(super) fn run_database(&mut self) {
        if self.postgres.is_external {
            return;
        }
        let Some(stateful_set) = self.world.view.get(&names::stateful_set("shop")).cloned() else {
            return self.restart_the_primary();
        };
        let template = stateful_set.pod_template();
        let wanted = stateful_set.number("/spec/replicas").min(1);
        let has_pod = self.pods().any(|pod| pod.has_role(Role::Database));
        let is_outdated = self
            .postgres
            .started_with
            .as_ref()
            .is_some_and(|it| it != template);
        if wanted == 0 || is_outdated || self.postgres.is_up() && !has_pod {
            self.restart_the_primary();
        } else if !self.postgres.is_up() {
            self.make_claim(&stateful_set);
            self.start_the_primary(&stateful_set);
        } else {
            self.make_mounted_databases();
        }
        let status = json!({
            "observedGeneration": stateful_set.generation(),
            "replicas": wanted,
            "updatedReplicas": wanted,
            "readyReplicas": i64::from(self.postgres.is_up()),
        });
        self.world
            .change(&stateful_set.to_ref(), json!({"status": status}));
    }

    fn make_mounted_databases(&mut self) {
        let guarded = self.guard().unwrap_or_default();
        for key in ["PGDATABASE", "APP_RECONCILER_NEXT_DATABASE"] {
            let name = self.connection(&names::connection("shop"), key);
            if !name.is_empty() && !guarded.contains(&tag(&name)) {
                self.postgres
                    .volume
                    .get_or_insert_default()
                    .entry(name)
                    .or_default();
            }
        }
    }

    fn make_claim(&mut self, stateful_set: &Object) {
        let target = names::claim("shop", 0);
        if !self.has(&target) {
            let mut claim = Object::new(
                target.kind,
                stateful_set.at("/spec/volumeClaimTemplates/0").clone(),
            );
            self.stamp(&mut claim);
            claim.json["metadata"]["name"] = target.name.as_str().into();
            claim.json["status"] = json!({"phase": "Bound"});
            self.world.view.put(target, Some(claim));
        }
    }

    fn start_the_primary(&mut self, stateful_set: &Object) {
        let template = stateful_set.pod_template();
        let mut variables = items(&template["spec"]["containers"][0]["env"]).iter();
        let source = &variables.find(|it| it["name"] == "POSTGRES_DB").unwrap()["valueFrom"];
        let secret = Ref::new(
            Kind::Secret,
            source["secretKeyRef"]["name"].as_str().unwrap(),
        );
        let name = self.connection(&secret, "PGDATABASE");
        let refusing = self.guard().filter(|list| match &self.postgres.volume {
            None => true,
            Some(databases) => list.contains(&tag(&name)) && !databases.contains_key(&name),
        });

        let state = match refusing {
            Some(list) => {
                let words = format!(
                    "app-reconciler: the data on the volume {} is gone, and",
                    list.lines().next().unwrap()
                );
                json!({"terminated": {"exitCode": 1, "message": words}})
            }
            None => {
                self.postgres
                    .volume
                    .get_or_insert_default()
                    .entry(name)
                    .or_default();
                self.postgres.started_with = Some(template.clone());
                json!({"running": {}})
            }
        };
        let earlier = self
            .pods()
            .find(|pod| pod.has_role(Role::Database))
            .cloned();
        let mut pod = earlier.unwrap_or_else(|| self.make(Kind::Pod, stateful_set, template));
        pod.json["metadata"]["name"] = names::database_pod("shop", 0).name.into();
        pod.json["status"] = json!({"containerStatuses": [{"name": "postgres", "state": state}]});
        self.unlisted.retain(|it| !it.has_role(Role::Database));
        self.unlisted.push(pod);
    }
}
