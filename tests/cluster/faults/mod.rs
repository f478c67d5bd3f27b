//! A fault at each write of each scenario must lead to the undisturbed run's end state, and harm
//! nothing on the way. ALL_FAULTS=1 (`scripts/faults`) runs every combination; otherwise a seeded
//! sample runs.
//!
//! The scenarios are in this file, `migrations.rs`, `restores.rs` and `cloudnativepg.rs`. Each is a
//! test that gives the spec of the Application "shop" and the steps that change it.

mod cloudnativepg;
mod end_state;
mod harness;
mod interference;
mod invariants;
mod migration_order;
mod migrations;
mod restores;

use crate::support::*;
use harness::Scenario;
use interference::Fault;

/// An exposed app with a database, whose spec has `database_spec` merged over it.
fn shop(database_spec: Value) -> Value {
    merged_all([
        json!({"expose": {}}),
        database(json!({"storageClassName": "growing"})),
        database(database_spec),
    ])
}

#[test]
fn create() {
    Scenario::from_nothing(|ns, url| {
        let external = json!({"externalsecret": {"url": url}});
        ns.app("shop", merged(shop(json!({})), external));
    })
    .check();
}

/// With no claim left from before, most names are not read before their create.
#[test]
fn create_with_no_claims() {
    Scenario::from_nothing(|ns, _| {
        for ordinal in [0, 5] {
            let claim = format!("persistentvolumeclaims/data-shop-statefulset-{ordinal}");
            ns.patch(&claim, json!({"metadata": {"finalizers": null}}));
            ns.delete(&claim);
        }
        ns.app("shop", shop(json!({})));
    })
    .sampling(&[Fault::Kill, Fault::LostReply, Fault::Answer(409)])
    .check();
}

#[test]
fn change_everything() {
    Scenario::new(shop(json!({})), |ns, url| {
        let new_database = database(json!({
            "clustersize": 2,
            "deletionPolicy": "Delete",
            "configmap": {"metadata": {"name": "config"}, "data": {"POSTGRES_DB": "new"}},
        }));
        let rest = json!({
            "replicas": 3,
            "expose": null,
            "disruptionBudget": {"maxUnavailable": 1},
            "externalsecret": {"url": url, "reload": true},
        });
        ns.edit("shop", merged_all([rest, image("web:2"), new_database]));
    })
    .check();
}

#[test]
fn add_a_host_and_change_the_service() {
    let dual_stack = json!({"spec": {"ipFamilyPolicy": "RequireDualStack"}});
    let before = json!({"expose": {"service": dual_stack}});
    Scenario::new(merged(shop(json!({})), before), |ns, _| {
        let spec = json!({"ipFamilyPolicy": null, "ports": [{"port": 80, "targetPort": 8080}]});
        let expose = json!({"hosts": ["shop.example.com"], "service": {"spec": spec}});
        let common = json!({"labels": {"team": "a"}});
        ns.edit("shop", json!({"expose": expose, "commonMetadata": common}));
    })
    .check();
}

#[test]
fn add_every_service_and_take_them_away() {
    Scenario::new(json!({}), |ns, _| {
        ns.edit("shop", crate::services::every_service());
    })
    .then(|ns, _| {
        ns.edit(
            "shop",
            json!({"generatedSecrets": null, "volumes": null, "valkey": null, "files": null}),
        );
    })
    .allowing_claim_writes(&["POST", "PUT"])
    .check();
}

#[test]
fn rename_the_secret() {
    Scenario::new(shop(login("old", "same")), |ns, _| {
        ns.edit("shop", database(login("new", "same")));
    })
    .check();
}

#[test]
fn change_the_password() {
    Scenario::new(shop(login("given", "first")), |ns, _| {
        ns.edit("shop", database(login("given", "second")));
    })
    .allowing_new_passwords(1)
    .check();
}

#[test]
fn grow() {
    Scenario::new(shop(json!({})), |ns, _| {
        let bigger = json!({"disksize": "2Gi", "clustersize": 2});
        ns.edit("shop", database(bigger));
    })
    .allowing_claim_writes(&["PUT"])
    .check();
}

#[test]
fn disable() {
    let budget = json!({"disruptionBudget": {"minAvailable": 1}});
    let spec = merged(shop(json!({"deletionPolicy": "Delete"})), budget);
    Scenario::new(spec, |ns, _| {
        let less = json!({"database": {"enable": false}, "disruptionBudget": null});
        ns.edit("shop", less);
    })
    .check();
}

#[test]
fn delete_and_retain() {
    Scenario::new(shop(json!({})), |ns, _| {
        ns.delete("applications/shop");
    })
    .check();
}

#[test]
fn delete_with_the_data() {
    Scenario::new(shop(json!({"deletionPolicy": "Delete"})), |ns, _| {
        ns.delete("applications/shop");
    })
    .allowing_claim_writes(&["DELETE"])
    .check();
}

#[test]
fn delete_and_re_create() {
    Scenario::new(shop(json!({})), |ns, _| {
        ns.delete("applications/shop");
        ns.app("shop", shop(json!({})));
    })
    .allowing_new_passwords(1)
    .check();
}
