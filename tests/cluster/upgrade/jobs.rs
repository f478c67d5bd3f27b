//! Jobs that a release started, and that end after the upgrade. The real Job controller sees them end.

use super::*;

in_both_modes!(what_a_release_began_finishes_with_the_job_that_it_made);

/// Null unless the Application has a Job's pod of this role that has not ended.
fn unfinished_pod(ns: &Ns, app: &str, role: &str) -> Value {
    let labels = format!("example.delivion.de/part-of={app},example.delivion.de/role={role}");
    let phases = "status.phase!=Succeeded,status.phase!=Failed";
    let pods = ns.get(&format!(
        "pods?labelSelector={labels}&fieldSelector={phases}"
    ));
    pods["items"][0].clone()
}

/// Reports that such a pod has succeeded, with this termination message from its last container.
#[track_caller]
fn finish(ns: &Ns, app: &str, role: &str, message: &str) {
    let pod = wait_for(&format!("{app}'s pod for {role}"), || {
        Some(unfinished_pod(ns, app, role)).filter(|pod| !pod.is_null())
    });
    let ended = |list: &str, message: &str| -> Value {
        let containers = items(&pod["spec"][list]).iter();
        containers
            .map(|it| ended_container(&text(&it["name"]), 0, message))
            .collect()
    };
    let status = json!({
        "phase": "Succeeded",
        "conditions": [{"type": "Ready", "status": "False"}],
        "initContainerStatuses": ended("initContainers", ""),
        "containerStatuses": ended("containers", message),
    });
    ns.patch(
        &format!("pods/{}/status", name_of(&pod)),
        json!({"status": status}),
    );
}

/// Finishes a backup that began with its Job, and returns that time.
#[track_caller]
fn finish_backup(ns: &Ns, app: &str) -> String {
    let time = text(&unfinished_pod(ns, app, "backup")["metadata"]["creationTimestamp"]);
    let file = time.replace(['-', ':'], "");
    finish(
        ns,
        app,
        "backup",
        &format!("stored recorded/{app}/7-16384/{file}.dump\n"),
    );
    time
}

fn database_status(ns: &Ns, app: &str) -> Value {
    ns.get(&format!("applications/{app}"))["status"]["database"].take()
}

fn image_of(ns: &Ns, deployment: &str) -> Value {
    ns.first_container(&format!("deployments/{deployment}"))["image"].take()
}

/// The first version serves until the migration ends, and the second follows.
#[track_caller]
fn finish_migration(ns: &Ns, app: &str, deployments: &[&str]) {
    ns.condition(app, "Migrated", "Running");
    for deployment in deployments {
        assert_eq!(image_of(ns, deployment), format!("{app}:1"));
    }
    finish(ns, app, "migration", "");
    ns.condition(app, "Migrated", "Migrated");
    for deployment in deployments {
        wait("the second version", || {
            image_of(ns, deployment) == format!("{app}:2")
        });
        ns.roll_out(&format!("deployments/{deployment}"));
    }
    ns.condition(app, "Ready", "Ready");
}

fn finish_scheduled_backup(ns: &Ns) {
    ns.condition("backing-up", "BackupReady", "NoBackupYet");
    let time = finish_backup(ns, "backing-up");
    ns.condition("backing-up", "BackupReady", "BackupReady");
    assert_eq!(database_status(ns, "backing-up")["lastBackupTime"], time);
}

fn finish_restore(ns: &Ns, release: &Release) {
    let counts = [
        ("deployments/restoring-deployment", 3),
        ("deployments/restoring-worker-mail", 1),
    ];
    let is_suspended = || ns.get("cronjobs/restoring-cron-report")["spec"]["suspend"] == true;
    ns.condition("restoring", "DatabaseReady", "Restoring");
    assert!(is_suspended());
    for (deployment, _) in counts {
        assert_eq!(ns.replicas(deployment), 0);
    }

    let backups = release.yaml("backups.yaml");
    let backup = items(&backups).iter().find(|it| it["place"] == "claim");
    let name = text(&backup.unwrap()["name"]);
    finish(ns, "restoring", "restore", &format!("restored {name}\n"));
    for (deployment, count) in counts {
        wait("the pods to come back", || ns.replicas(deployment) == count);
        ns.roll_out(deployment);
    }
    ns.condition("restoring", "Ready", "Ready");
    assert!(!is_suspended());
    assert_eq!(
        database_status(ns, "restoring")["restore"],
        format!("restored from {name}")
    );
}

fn finish_backup_and_its_migration(ns: &Ns) {
    ns.condition("preparing", "Migrated", "Waiting");
    let time = finish_backup(ns, "preparing");
    finish_migration(ns, "preparing", &["preparing-deployment"]);
    assert_eq!(
        database_status(ns, "preparing")["migrationBackup"]["time"],
        time
    );
}

fn what_a_release_began_finishes_with_the_job_that_it_made(mode: Mode) {
    for release in Release::with_jobs() {
        // A garbage collector would take a child whose owner is not loaded yet for an orphan.
        let plane = Plane::start("serviceaccount,job");
        let ns = recorded_namespace(&plane);
        load(&ns, &release.objects());
        let audit_start = plane.audit_end();
        let reconciler = start_and_settle(&ns, mode);
        assert_eq!(creations_and_deletions(&ns, audit_start), [""; 0]);

        finish_migration(
            &ns,
            "migrating",
            &["migrating-deployment", "migrating-worker-mail"],
        );
        finish_scheduled_backup(&ns);
        finish_restore(&ns, &release);
        ns.assert_idle(&reconciler);
        assert_eq!(creations_and_deletions(&ns, audit_start), [""; 0]);

        // Only here is a Job still to come. It replaces the first version's.
        finish_backup_and_its_migration(&ns);
        ns.assert_idle(&reconciler);
        assert_eq!(
            creations_and_deletions(&ns, audit_start),
            [
                "delete jobs/preparing-migrate",
                "create jobs/preparing-migrate"
            ]
        );
        ns.condition("failed", "Migrated", "MigrationFailed");
        assert_eq!(image_of(&ns, "failed-deployment"), "failed:1");
    }
}
