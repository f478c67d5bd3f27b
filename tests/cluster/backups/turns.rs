//! A migration and a dump take turns, which the database settles.

use super::*;

on_both_versions!(neither_a_dump_nor_a_migration_waits_on_a_lock_of_the_other);

const WAITERS: &str = "SELECT count(*) FROM pg_locks WHERE NOT granted";

fn session(node: &Node, sql: &str) -> Process {
    let mut psql = node.command("psql", &node.connection());
    let session = Process::spawn(psql.args(["-c", &format!("{sql}; SELECT pg_sleep(80)")]));
    node.wait_sql(
        0,
        "SELECT count(*) FROM pg_stat_activity WHERE query LIKE '%pg_sleep(80)'",
        "1",
    );
    session
}

fn neither_a_dump_nor_a_migration_waits_on_a_lock_of_the_other(major: u32) {
    let (ns, reconciler) = shop(database(backup(json!({"verify": false}))));
    let node = Node::new(&ns, "shop", major);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1 AS n");
    ns.edit(
        "shop",
        json!({"migrate": {"command": ["migrate"], "backupFirst": false}}),
    );
    let migration = node.job_pod("migration");
    // From here on, only the database keeps them apart.
    drop(reconciler);
    let by_hand = |name: &str| {
        ns.kubectl(&["create", "job", name, "--from=cronjob/shop-backup"])
            .ok();
        node.job_pod("backup")
    };

    // The dump comes first, and is slow.
    let brake = session(&node, "BEGIN; LOCK rows");
    let mut first = by_hand("first");
    let dump = first.start_next(&[]);
    node.wait_sql(0, WAITERS, "1");
    let sidecar = migration.start_next(&[]);
    sidecar
        .process
        .wait_log("to end it, run SELECT pg_terminate_backend(");
    assert_ne!(sidecar.probe("/startupProbe").code, 0);
    // The statement of a client that has gone is cancelled, so this frees the table.
    drop(brake);
    first.wait_for_end(dump);
    assert_has(first.finish(), "stored");
    wait("the migration's turn", || {
        sidecar.probe("/startupProbe").code == 0
    });

    // The migration comes first.
    let mut second = by_hand("second");
    let dump = second.start_next(&[]);
    dump.process.wait_log("waiting for a migration to end");
    node.sql(0, "SET lock_timeout = '30s'; ALTER TABLE rows ADD added int; CREATE INDEX CONCURRENTLY ON rows (n)");
    assert_lacks(dump.process.log(), "dumping");
    sidecar.stop();
    second.wait_for_end(dump);
    assert_has(second.finish(), "stored");
}

#[test]
fn the_statement_of_a_killed_migration_does_not_commit_later() {
    let (ns, _reconciler) = shop(database(json!({})));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows ()");
    let reader = session(&node, "BEGIN; TABLE rows");
    let mut psql = node.command("psql", &node.connection());
    let migration = Process::spawn(psql.args(["-c", "ALTER TABLE rows ADD added int"]));
    node.wait_sql(0, WAITERS, "1");

    drop(migration);
    node.wait_sql(0, WAITERS, "0");
    drop(reader);
    let columns = "LOCK rows; SELECT count(*) FROM pg_attribute WHERE attname = 'added'";
    assert_eq!(node.sql(0, &format!("BEGIN; {columns}")), "0");
}
