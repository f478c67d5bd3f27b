//! When a restore runs, and when it must not.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::postgres::as_unknown_user;

fn delete_jobs_and_status(ns: &Ns) {
    ns.kubectl(&["delete", "jobs", "--all"]).ok();
    ns.patch("applications/shop/status", json!({"status": null}));
    ns.synced("shop");
}

#[test]
fn a_restore_that_is_killed_starts_over_and_one_that_succeeded_never_runs_again() {
    let (ns, reconciler) = shop(database(backup(json!({}))));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    // The restore stops at the last row for as long as anyone holds a lock.
    node.sql(
        0,
        "CREATE SCHEMA stays;
        CREATE FUNCTION passes(n int) RETURNS bool IMMUTABLE
            RETURN n < 1000 OR pg_advisory_xact_lock(1) IS NOT NULL;
        CREATE TABLE rows (n int CHECK (public.passes(n)));
        INSERT INTO rows SELECT generate_series(1, 1000)",
    );
    let (name, _) = back_up(&node);
    // A schema that is there already, as an extension's would be, is no obstacle.
    node.sql(0, "DROP TABLE rows; DROP FUNCTION passes");
    let mut locker = node.command("psql", &node.connection());
    let _locker = Process::spawn(locker.args(["-c", "SELECT pg_advisory_lock(1), pg_sleep(80)"]));

    // The app runs until the database is known to be empty. Then it has to stop.
    ns.edit(
        "shop",
        merged(json!({"replicas": null}), database(json!({"restore": {}}))),
    );
    ns.patch(APP, json!({"spec": {"replicas": 3}}));
    let check = node.job_pod("restore-check");
    assert_eq!(ns.replicas(APP), 3);
    check.finish();
    let mut pod = node.job_pod("restore");
    assert_eq!(app_pods(&ns), 0);
    pod.run_next(&[]);
    let restoring = pod.start_next(&[]);
    node.wait_sql(0, "SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
    pod.kill(restoring);
    pod.finish();
    node.sql(
        0,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    );

    let mut second_try = node.job_pod("restore");
    assert_eq!(node.sql(0, "SELECT to_regclass('rows')"), "");
    assert_eq!(app_pods(&ns), 0);
    // This one is killed after its commit, so a third finds the tables.
    second_try.run_next(&as_unknown_user());
    second_try.run_next(&as_unknown_user());
    second_try.count_as_killed();
    second_try.finish();
    assert_has(node.run_job("restore"), "has tables");
    let result = format!("restored from {name}");
    wait_for_result(&ns, &result);
    assert_eq!(node.sql(0, ROWS), "1000");
    assert_eq!(ns.replicas(APP), 3);
    assert_has(ns.run(&["status", "shop"]).ok(), "Restore: restored from");

    node.sql(0, "DROP TABLE rows");
    let app = ns.get(APP)["metadata"]["generation"].take();
    delete_jobs_and_status(&ns);
    ns.assert_idle(&reconciler);
    assert_eq!(ns.list("jobs").len(), 0);
    assert_eq!(ns.get(APP)["metadata"]["generation"], app);
    wait_for_result(&ns, &result);
}

#[test]
fn a_database_with_tables_is_not_touched_and_its_app_does_not_stop() {
    let (ns, reconciler) = shop(database(backup(json!({}))));
    let node = Node::new(&ns, "shop", 15);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    back_up(&node);
    node.sql(0, "INSERT INTO rows VALUES (2)");

    let app = ns.get(APP)["metadata"]["generation"].take();
    ns.edit("shop", database(json!({"restore": {}})));
    node.run_job("restore-check");
    wait_for_result(&ns, "skipped, because the database has tables");
    delete_jobs_and_status(&ns);
    ns.assert_idle(&reconciler);
    assert_eq!(ns.list("jobs").len(), 0);
    assert_eq!(ns.get(APP)["metadata"]["generation"], app);
    assert_eq!(node.sql(0, ROWS), "2");
}

#[test]
fn a_restore_that_cannot_work_says_why_and_keeps_the_app_from_starting() {
    let (source, _reconciler) = shop(database(backup(json!({}))));
    let source_node = Node::new(&source, "shop", 18);
    let source_primary = start_database(&source_node);
    source_node.sql(
        0,
        "CREATE EXTENSION pageinspect; CREATE EXTENSION file_fdw; CREATE TABLE rows AS SELECT 1",
    );
    let (name, _) = back_up(&source_node);
    drop(source_primary);

    let (ns, _reconciler) = shop(database(
        json!({"superuser": false, "restore": {"claim": "copied"}}),
    ));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    let assert_fails = |cause: &str| {
        wait(cause, || {
            ns.condition("shop", "DatabaseReady", "RestoreFailed")
                .contains(cause)
        });
        assert!(!ns.has(APP));
    };
    node.run_job("restore-check");
    assert_fails("there is no PersistentVolumeClaim copied");

    // Another Application's backups are not taken unless `from` says so.
    copy_backups(&source_node, &node);
    ns.edit("shop", json!({"replicas": 2}));
    node.run_job("restore-check");
    assert_fails("the source has no such backup");
    assert_has(
        ns.run(&["status", "--wait", "shop"]).exits(1).err,
        "RestoreFailed",
    );

    let from = format!("{}/shop", source.name);
    let set_mode = |mode| {
        let folder = node.claim("copied").join(&source.name);
        std::fs::set_permissions(folder, PermissionsExt::from_mode(mode)).unwrap();
    };
    set_mode(0o000);
    ns.edit("shop", database(json!({"restore": {"from": from}})));
    assert_has(node.run_job("restore-check"), "may not enter");
    assert_fails("another user wrote the claim's files");
    let groups =
        &ns.template("jobs/shop-restore-check")["spec"]["securityContext"]["supplementalGroups"];
    assert_eq!(*groups, json!([999, 26]), "those of both providers");
    set_mode(0o750);

    ns.edit(
        "shop",
        database(json!({"restore": {"before": "2020-01-01T01:00:00+01:00"}})),
    );
    assert_has(
        node.run_job("restore-check"),
        "used at 20200101T000000Z has no backup",
    );
    assert_fails(&format!("the newest that there are: {name};"));

    ns.edit("shop", database(json!({"restore": {"before": null}})));
    restore(&node);
    assert_fails("add them to extensions: file_fdw, pageinspect;");

    ns.edit(
        "shop",
        database(json!({"extensions": ["file_fdw", "pageinspect"]})),
    );
    primary.stop();
    let _primary = start_database(&node);
    node.run_job("restore-check");
    // Tables that appear after the check are safe too.
    let late = node.job_pod("restore");
    node.sql(0, "CREATE TABLE late ()");
    assert_has(late.finish(), "has tables, so nothing is restored");
    wait_for_result(&ns, "skipped, because the database has tables");
    assert_eq!(node.sql(0, "SELECT to_regclass('rows')"), "");
    assert_lacks(ns.get("applications/shop")["status"].to_string(), &name);
}
