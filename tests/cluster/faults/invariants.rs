//! What must hold after every write. To add an invariant, write a method that returns what it
//! finds wrong, and call it in `check_after`.

use std::collections::{BTreeMap, BTreeSet};

use super::migration_order::{MigrationOrder, is_unfinished, pod_template, target};
use super::restores;
use crate::cloudnativepg::CLUSTER;
use crate::gitops::shield;
use crate::support::server::Incoming;
use crate::support::*;

/// A Secret in the namespace that is not ours.
pub const BYSTANDER: &str = "bystander";

/// The kinds that have a pod template.
const WORKLOAD_KINDS: [&str; 4] = ["deployments", "statefulsets", "cronjobs", "jobs"];

/// What a scenario asks for, and what would be harm in any other.
#[derive(Clone, Copy, Default)]
pub struct Allowed {
    /// The HTTP methods with which a claim may be written, besides being shielded from Argo CD.
    pub claim_writes: &'static [&'static str],
    /// How many different passwords the app may be given after the first.
    pub new_passwords: usize,
}

pub struct Invariants {
    ns: Ns<'static>,
    allowed: Allowed,
    /// Each password that the app has had, in order.
    passwords: Vec<String>,
    /// The generated keys, once there are any.
    keys: BTreeMap<String, String>,
    /// The claim that was last written to, as it was just before.
    claim: Value,
    migrations: MigrationOrder,
    harm: Vec<String>,
}

impl Invariants {
    pub fn new(ns: Ns<'static>, allowed: Allowed) -> Self {
        let mut invariants = Self {
            claim: Value::Null,
            migrations: MigrationOrder::new(ns.clone()),
            ns,
            allowed,
            passwords: Vec::new(),
            keys: BTreeMap::new(),
            harm: Vec::new(),
        };
        invariants.record_password();
        invariants
    }

    /// Notes what the write is about to replace.
    pub fn look_before(&mut self, write: &Incoming) {
        if let ("persistentvolumeclaims", Some(name)) = target(write) {
            self.claim = read_claim(&self.ns, name);
        }
        self.migrations.look_before(write);
    }

    /// Records harm for `assert_held`, because a panic in the proxy's thread would fail no test.
    pub fn check_after(&mut self, write: &Incoming) {
        let mut found = Vec::new();
        found.extend(self.touched_bystander(write));
        found.extend(self.touched_claim(write));
        found.extend(self.migrations.harm_of(write));
        found.extend(self.endangered_cluster(write));

        let is_report = write.path.contains("/events") || write.path.contains("/status");
        if !is_report {
            self.record_password();
            found.extend(self.changed_password());
            found.extend(self.changed_key());
            found.extend(self.missing_references());
            found.extend(restores::early_pods(&self.ns));
        }

        for harm in found {
            self.harm
                .push(format!("{} {}: {harm}", write.method, write.path));
        }
    }

    #[track_caller]
    pub fn assert_held(&self, case: &str) {
        assert!(self.harm.is_empty(), "{case}: {:#?}", self.harm);
    }

    fn touched_bystander(&self, write: &Incoming) -> Option<String> {
        let is_bystander = write.path.contains(BYSTANDER);
        is_bystander.then(|| "this object is not ours".into())
    }

    fn touched_claim(&self, write: &Incoming) -> Option<String> {
        let ("persistentvolumeclaims", Some(name)) = target(write) else {
            return None;
        };
        let after = read_claim(&self.ns, name);
        let only_shields = after != self.claim && after == shielded(&self.claim);
        let is_allowed = self.allowed.claim_writes.contains(&write.method.as_str());
        (!only_shields && !is_allowed).then(|| "this write to a claim was not asked for".into())
    }

    /// The Application's finalizer keeps it until after the Cluster's deletion, so it can be asked.
    fn endangered_cluster(&self, write: &Incoming) -> Option<String> {
        if !write.path.contains("/clusters") {
            return None;
        }
        if write.method == "DELETE" {
            let app = self.ns.get("applications/shop");
            let is_asked_for = !app["metadata"]["deletionTimestamp"].is_null()
                && app["spec"]["database"]["spec"]["deletionPolicy"] == "Delete";
            return (!is_asked_for).then(|| "this deletion was not asked for".into());
        }
        let owners = &self.ns.get(CLUSTER)["metadata"]["ownerReferences"];
        (!owners.is_null()).then(|| "the garbage collector could take the Cluster".into())
    }

    fn record_password(&mut self) {
        let password = self.ns.password("shop");
        if !password.is_empty() && self.passwords.last() != Some(&password) {
            self.passwords.push(password);
        }
    }

    fn changed_password(&self) -> Option<String> {
        let too_many = self.passwords.len() > 1 + self.allowed.new_passwords;
        too_many.then(|| "the password changed unasked".into())
    }

    fn changed_key(&mut self) -> Option<String> {
        let before = std::mem::replace(&mut self.keys, self.ns.secret("shop-generated"));
        (!before.is_empty() && before != self.keys)
            .then(|| "a generated key changed or went".into())
    }

    fn missing_references(&self) -> Vec<String> {
        let mut named = BTreeSet::new();
        for kind in WORKLOAD_KINDS {
            for workload in self.ns.list(kind) {
                // A Job that has ended starts no more pods.
                if kind != "jobs" || is_unfinished(&workload) {
                    named.extend(references(pod_template(&workload)));
                }
            }
        }
        for kind in ["secrets", "configmaps"] {
            for object in self.ns.list(kind) {
                named.remove(&format!("{kind}/{}", text(&object["metadata"]["name"])));
            }
        }
        named
            .iter()
            .map(|missing| format!("a workload names the missing {missing}"))
            .collect()
    }
}

/// The claim without what every write changes.
fn read_claim(ns: &Ns, name: &str) -> Value {
    let volatile = json!({"metadata": {"resourceVersion": null, "managedFields": null}});
    merged(ns.get(&format!("persistentvolumeclaims/{name}")), volatile)
}

fn shielded(claim: &Value) -> Value {
    merged(
        claim.clone(),
        json!({"metadata": {"annotations": shield()}}),
    )
}

/// The Secrets and ConfigMaps that a pod template or a part of one names, as "plural/name".
fn references(part: &Value) -> Vec<String> {
    let Value::Object(fields) = part else {
        return items(part).iter().flat_map(references).collect();
    };
    let mut found = Vec::new();
    for (field, value) in fields {
        match field.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => {
                // A Secret volume says `secretName`, and all else says `name`.
                let name = value.get("secretName").unwrap_or(&value["name"]);
                found.push(format!("secrets/{}", text(name)));
            }
            "imagePullSecrets" => {
                for secret in items(value) {
                    found.push(format!("secrets/{}", text(&secret["name"])));
                }
            }
            "configMap" | "configMapRef" | "configMapKeyRef" => {
                found.push(format!("configmaps/{}", text(&value["name"])));
            }
            _ => found.extend(references(value)),
        }
    }
    found
}

#[test]
fn every_way_of_naming_something_missing_is_noticed() {
    let ns = Ns::on(&BARE);
    let container = json!({
        "name": "web",
        "image": "web:1",
        "envFrom": [{"configMapRef": {"name": "a"}}, {"secretRef": {"name": "a"}}],
        "env": [
            {"name": "B", "valueFrom": {"configMapKeyRef": {"name": "b", "key": "k"}}},
            {"name": "C", "valueFrom": {"secretKeyRef": {"name": "c", "key": "k"}}},
        ],
    });
    let pod = json!({
        "containers": [container],
        "imagePullSecrets": [{"name": "d"}],
        "volumes": [
            {"name": "one", "configMap": {"name": "e"}},
            {"name": "two", "secret": {"secretName": "f"}},
            {"name": "three", "projected": {"sources": [{"secret": {"name": "g"}}]}},
        ],
    });
    ns.app("web", pod_spec(pod));
    ns.once();
    ns.create("configmaps", json!({"metadata": {"name": "a"}}));

    let missing = [
        "configmaps/b",
        "configmaps/e",
        "secrets/a",
        "secrets/c",
        "secrets/d",
        "secrets/f",
        "secrets/g",
    ];
    assert_eq!(
        Invariants::new(ns, Allowed::default()).missing_references(),
        missing.map(|name| format!("a workload names the missing {name}"))
    );
}

#[test]
fn a_write_to_a_claim_may_shield_it_and_do_nothing_else() {
    let ns = Ns::on(&BARE);
    let more = [
        (json!({}), false),
        (json!({"metadata": {"labels": {"a": "b"}}}), true),
        (json!({"metadata": {"annotations": {"a": "b"}}}), true),
        (
            json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
            true,
        ),
    ];
    for (ordinal, (change, is_harm)) in (0..).zip(more) {
        let claim = ns.claim("shop", ordinal, "growing");
        let mut invariants = Invariants::new(ns.clone(), Allowed::default());
        // What a scenario's step has changed is not the doing of the next write.
        ns.patch(&claim, json!({"metadata": {"finalizers": null}}));
        let write = Incoming {
            method: "PUT".into(),
            path: ns.path(&claim),
            headers: BTreeMap::new(),
            body: Vec::new(),
        };
        invariants.look_before(&write);
        ns.patch(&claim, shielded(&change));
        assert_eq!(
            invariants.touched_claim(&write).is_some(),
            is_harm,
            "{change}"
        );
    }
}
