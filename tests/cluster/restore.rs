//! Restoring a lost namespace, with the real garbage collector.

use std::path::Path;
use std::process::Command;

use crate::support::*;
use crate::volumes::claim;

const WORKLOADS: [&str; 2] = [
    "deployments/shop-deployment",
    "statefulsets/shop-statefulset",
];

/// Runs a block of shell from the docs in `dir`, with kubectl as an admin of the namespace.
#[track_caller]
pub fn run_recipe(ns: &Ns, dir: &Path, page: &str, name: &str) {
    let mut shell = Command::new("bash");
    shell
        .args(["-e", "-o", "pipefail", "-c", &documented(page, name)])
        .current_dir(dir)
        .env(
            "KUBECONFIG",
            ns.kubeconfig_for(&ns.plane.url, &ns.plane.admin),
        )
        .env("KUBECACHEDIR", ns.plane.dir.join("cache"));
    run(&mut shell, b"").ok();
}

fn lose_the_namespace(ns: &Ns) {
    ns.kubectl(&["delete", "namespace", &ns.name]).ok();
    ns.kubectl(&["create", "namespace", &ns.name]).ok();
}

#[test]
fn a_namespace_that_is_restored_in_the_documented_order_keeps_its_passwords() {
    let ns = Ns::on(&FULL);
    let backup = tempfile::tempdir().unwrap();
    let reconciler = ns.start(Mode::Watch, &[]);
    let apps = ["shop", "other"];
    for app in apps {
        ns.app(app, database(json!({"storageClassName": "growing"})));
        ns.synced(app);
    }
    let passwords = apps.map(|app| ns.password(app));
    let keys = ns.secret("shop-internal");
    let templates = WORKLOADS.map(|workload| ns.template(workload));
    let mut with_old_owner = ns.get("secrets/shop-internal");
    ns.wait_for(&claim(0));
    let annotations = ns.get(&claim(0))["metadata"]["annotations"].take();
    run_recipe(&ns, backup.path(), "docs/restoring.md", "save-namespace");

    lose_the_namespace(&ns);
    let restored_claim = ns.uid(&ns.claim("shop", 0, "growing"));
    ns.patch(&claim(0), json!({"metadata": {"annotations": annotations}}));
    run_recipe(&ns, backup.path(), "docs/restoring.md", "restore-namespace");
    for app in apps {
        ns.synced(app);
    }

    // Once the collector has taken a child that names the old owner, it has had its chance.
    with_old_owner["metadata"]["name"] = "with-old-owner".into();
    with_old_owner["metadata"]["labels"].take();
    with_old_owner["metadata"]["resourceVersion"].take();
    ns.create("secrets", with_old_owner);
    ns.wait_gone("secrets/with-old-owner");

    ns.wait_for("pods/shop-statefulset-0");
    ns.assert_idle(&reconciler);
    assert_eq!(apps.map(|app| ns.password(app)), passwords);
    assert_eq!(ns.secret("shop-internal"), keys);
    assert_eq!(WORKLOADS.map(|workload| ns.template(workload)), templates);
    assert_eq!(ns.uid(&claim(0)), restored_claim);
    for secret in ["shop-internal", "shop-connection", "shop-dbdefaultsecret"] {
        let metadata = ns.get(&format!("secrets/{secret}"))["metadata"].take();
        assert_eq!(
            metadata["ownerReferences"][0]["uid"],
            ns.uid("applications/shop")
        );
    }
}
