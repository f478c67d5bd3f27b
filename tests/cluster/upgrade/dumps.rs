//! The backups that a release stored, restored by today's Jobs into real PostgreSQL.

use std::process::Command;

use super::*;
use crate::support::postgres::Node;
use crate::support::s3::S3;

on_both_versions!(a_released_backup_restores);

/// `backups.yaml` has what each database answered when it was backed up.
const ORDERS: &str = "SELECT string_agg(id || ' ' || item, ', ' ORDER BY id) FROM orders";

/// Puts the release's backups into a claim, and returns how `restore` names that.
fn in_a_claim(node: &Node, files: &Path) -> Value {
    let request =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim = json!({"metadata": {"name": "released"}, "spec": request});
    node.ns.create("persistentvolumeclaims", claim);
    let volume = node.claim("released");
    node.copy(files, &volume);
    // The pods may run as another user than the one who checked the files out.
    run(Command::new("chmod").args(["-R", "a+rX"]).arg(volume), b"").ok();
    json!({"claim": "released"})
}

/// The same for a remote.
fn at_a_remote(ns: &Ns, s3: &S3, files: &Path) -> Value {
    let remote = "s3:backups/released";
    // A server that has only just started can fail uploads that come side by side.
    s3.rclone(&["copy", "--transfers=1", files.to_str().unwrap(), remote])
        .ok();
    let secret = json!({"metadata": {"name": "s3-login"}, "stringData": s3.login()});
    ns.create("secrets", secret);
    json!({"remote": remote, "secret": "s3-login"})
}

/// Restores an entry of `backups.yaml` into a new Application, from the kind of place that it was in.
fn assert_restores(release: &Release, backup: &Value, major: u32, s3: &S3) {
    let ns = Ns::on(&WITH_JOBS);
    let node = Node::new(&ns, "shop", major);
    let files = release.dir.join("backups");
    let place = match text(&backup["place"]).as_str() {
        "claim" => in_a_claim(&node, &files),
        _ => at_a_remote(&ns, s3, &files),
    };
    let name = text(&backup["name"]);
    let from = Vec::from_iter(name.split('/').take(2)).join("/");
    let restore = merged(place, json!({"from": from, "before": backup["time"]}));
    ns.app("shop", database(json!({"restore": restore})));

    let _reconciler = ns.start(Mode::Watch, &[]);
    let _primary = node.start(0);
    ns.claim("shop", 0, "growing");
    ns.roll_out("statefulsets/shop-statefulset");
    node.run_job("restore-check");
    assert_has(node.run_job("restore"), &format!("restored {name}"));
    assert_eq!(node.sql(0, ORDERS), text(&backup["orders"]));
    wait("the restore's result", || {
        let status = &ns.get("applications/shop")["status"];
        status["database"]["restore"] == format!("restored from {name}")
    });
}

fn a_released_backup_restores(major: u32) {
    let s3 = S3::start();
    for release in Release::with_jobs() {
        let mut backups = items(&release.yaml("backups.yaml")).to_vec();
        assert!(backups.iter().any(|it| it["postgresql"] == major));
        // PostgreSQL reads the dumps of its own version and of earlier ones.
        backups.retain(|it| it["postgresql"].as_u64().unwrap() <= major.into());
        for backup in &backups {
            assert_restores(&release, backup, major, &s3);
        }
    }
}
