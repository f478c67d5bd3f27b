//! The CronJob, the claim and the plan, with no pod running.

use super::*;

const CRON: &str = "cronjobs/shop-backup";
const CLAIM: &str = "persistentvolumeclaims/shop-backups";

in_both_modes!(the_cron_job_is_repaired_and_pruned_and_the_claim_outlasts_all);

fn the_cron_job_is_repaired_and_pruned_and_the_claim_outlasts_all(mode: Mode) {
    let ns = Ns::on(&BARE);
    let settings = json!({"deletionPolicy": "Delete", "storageClassName": "growing"});
    ns.app("shop", database(merged(settings, backup(json!({})))));
    let reconciler = ns.start(mode, &[]);
    ns.condition("shop", "BackupReady", "NoBackupYet");
    ns.roll_out(APP);
    ns.roll_out("statefulsets/shop-statefulset");
    ns.condition("shop", "Ready", "Ready");
    ns.run(&["status", "--wait", "shop"]).ok();
    ns.assert_idle(&reconciler);

    let job_template = || ns.get(CRON)["spec"]["jobTemplate"].take();
    let before = job_template();
    let drift = json!({"metadata": {"labels": null}, "spec": {"backoffLimit": 9}});
    ns.patch(CRON, json!({"spec": {"jobTemplate": drift}}));
    wait("the repair", || job_template() == before);

    for (instances, is_suspended) in [(0, true), (1, false)] {
        ns.edit("shop", database(json!({"clustersize": instances})));
        ns.synced("shop");
        assert_eq!(ns.get(CRON)["spec"]["suspend"], is_suspended);
    }

    ns.bind(CLAIM);
    ns.edit("shop", database(json!({"backup": {"size": "5Gi"}})));
    wait("growth", || {
        ns.get(CLAIM)["spec"]["resources"]["requests"]["storage"] == "5Gi"
    });
    ns.edit("shop", database(json!({"backup": {"size": "2Gi"}})));
    assert_has(
        ns.condition("shop", "DatabaseReady", "ChangeRefused"),
        "set backup.size to 5Gi",
    );

    ns.roll_out("statefulsets/shop-statefulset");
    ns.edit("shop", database(json!({"backup": null})));
    ns.wait_gone(CRON);
    ns.wait_gone("configmaps/shop-backup-scripts");
    assert_has(ns.run(&["backup", "shop"]).exits(1).err, "has no backups");
    ns.delete("applications/shop");
    ns.wait_gone("applications/shop");
    reconciler.ticks(2);
    let metadata = ns.get(CLAIM)["metadata"].take();
    assert!(metadata["deletionTimestamp"].is_null() && metadata["ownerReferences"].is_null());
    assert_has(metadata["annotations"].to_string(), "Prune=false");
}

#[test]
fn backups_never_go_to_someone_elses_claim() {
    let ns = Ns::on(&BARE);
    let request =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(
        "persistentvolumeclaims",
        json!({"metadata": {"name": "shop-backups"}, "spec": request}),
    );
    ns.app("shop", database(backup(json!({}))));
    ns.run(&["--once"]).exits(1);
    assert_has(ns.condition("shop", "Synced", "Conflict"), "shop-backups");
    assert!(!ns.has(CRON));
}

#[test]
fn the_plan_shows_what_stops_for_a_restore_and_what_follows_it() {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(to_s3()));
    ns.once();
    ns.claim("shop", 0, "growing");
    ns.roll_out("statefulsets/shop-statefulset");
    ns.edit("shop", database(json!({"dbname": "other", "restore": {}})));
    let shown = ns
        .run(&["--dry-run", "--rclone-image", "mirror.example/rclone:1"])
        .ok();
    let (now, later) = shown
        .split_once("Then, if the restore succeeds:")
        .expect(&shown);
    assert_lacks(&shown, "this restarts the database");
    assert_lacks(now, "this stops the app");
    assert_has(later, "this stops the app");
    assert_has(later, "update Secret shop-connection");
    assert_has(later, "this restores a backup");
    assert_has(later, "image: mirror.example/rclone:1");
    assert!(ns.run(&["--dry-run", "-o", "json"]).json()["afterRestore"].is_array());
}

#[test]
fn what_cannot_be_combined_is_refused_early() {
    let ns = Ns::on(&BARE);
    let cases = [
        (
            merged(to_s3(), backup(json!({"size": "1Gi"}))),
            "size is for the claim",
        ),
        (backup(json!({"secret": "login"})), "secret is for a remote"),
        (
            json!({"restore": {"claim": "a", "remote": "s3:a"}}),
            "either a claim",
        ),
        (
            json!({"restore": {"backup": "7-1/20260301T140000Z.dump", "before": "2026-03-01T14:00:00Z"}}),
            "either backup or before",
        ),
    ];
    for (spec, fix) in cases {
        ns.assert_refused_everywhere(database(spec), fix);
    }
}
