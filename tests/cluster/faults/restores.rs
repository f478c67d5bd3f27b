//! The scenarios with backups and restores. Their steps also play the controllers and the kubelet.

use super::harness::Scenario;
use super::migrations::SAMPLED_FAULTS;
use super::shop;
use crate::backups::backup;
use crate::support::*;

const APP: &str = "deployments/shop-deployment";
const DB: &str = "statefulsets/shop-statefulset";
const RESTORE: &str = "jobs/shop-restore";
const NAME: &str = "ns/shop/1-2/20260301T140000Z.dump";

fn database_is_ready(ns: &Ns, _: &str) {
    ns.roll_out(DB);
}

/// What is wrong, if the app could reach a database that still awaits its restore.
pub fn early_pods(ns: &Ns) -> Option<String> {
    let app = ns.get("applications/shop");
    if app["spec"]["database"]["spec"]["restore"].is_null() {
        return None;
    }
    let claim = ns.get("persistentvolumeclaims/data-shop-statefulset-0");
    let is_restored = claim["metadata"]["annotations"].to_string().contains(NAME);
    let leads_there = ns.secret("shop-connection")["PGDATABASE"] == "restored";
    let has_pods = ns.replicas(APP) != 0;
    (leads_there && has_pods && !is_restored).then(|| "the app precedes its restore".into())
}

#[test]
fn go_back() {
    // With no `replicas`, only the Deployment knows how many pods to bring back.
    let spec = merged(json!({"replicas": null}), shop(backup(json!({}))));
    Scenario::new(spec, |ns, _| {
        ns.edit(
            "shop",
            database(json!({"dbname": "restored", "restore": {}})),
        );
    })
    .after(&[|ns, _| drop(ns.patch(APP, json!({"spec": {"replicas": 4}})))])
    .then(database_is_ready)
    .then(|ns, _| ns.succeed_job("jobs/shop-restore-check", "no-tables"))
    .then(|ns, _| ns.roll_out(APP))
    .then(|ns, _| ns.succeed_job(RESTORE, &format!("restored {NAME}")))
    .then(|ns, _| assert_eq!(ns.replicas(APP), 4))
    .allowing_claim_writes(&["PUT"])
    .sampling(SAMPLED_FAULTS)
    .check();
}

#[test]
fn back_up_and_migrate() {
    Scenario::new(shop(json!({})), |ns, _| {
        let migrate = json!({"migrate": {"command": ["migrate"], "backupFirst": true}});
        ns.edit(
            "shop",
            merged_all([migrate, image("web:2"), database(backup(json!({})))]),
        );
    })
    .after(&[database_is_ready])
    .then(|ns, _| {
        assert!(!ns.has("jobs/shop-migrate"));
        ns.succeed_job("jobs/shop-backup-first", &format!("stored {NAME}"));
    })
    .then(|ns, _| ns.end_job("jobs/shop-migrate", 0))
    .sampling(SAMPLED_FAULTS)
    .check();
}
