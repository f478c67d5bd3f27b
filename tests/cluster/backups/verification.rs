//! A good dump passes its verification, and the record and the status say what a restore will need.

use super::*;

on_both_versions!(
    what_restores_with_this_spec_is_stored_and_comes_back,
    what_only_works_in_its_own_order_is_stored_and_comes_back
);

fn what_restores_with_this_spec_is_stored_and_comes_back(major: u32) {
    let parameters =
        json!({"app.rate": "it's 3", "shared_buffers": "16MB", "statement_timeout": "1h"});
    let settings = json!({"dbname": "shop", "superuser": false, "extensions": ["unaccent"], "parameters": parameters});
    let (ns, _reconciler) = shop(database(merged(settings, backup(json!({})))));
    let node = Node::new(&ns, "shop", major);
    let primary = start_database(&node);
    start_app(&ns);
    node.sql(
        0,
        r"CREATE FUNCTION plain(t text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN unaccent(t); END';
        CREATE TABLE people (name text CHECK (name ~ '^\w+$'), plain text GENERATED ALWAYS AS (plain(name)) STORED);
        INSERT INTO people VALUES ('müller'), ('Zorn'), ('ärger');
        CREATE MATERIALIZED VIEW rate AS SELECT current_setting('app.rate')",
    );
    let (name, _) = back_up(&node);
    assert_eq!(ns.condition("shop", "BackupReady", "BackupReady"), "");
    let record = record_of(&node, &name);
    let size = std::fs::metadata(node.claim("shop-backups").join(&name))
        .unwrap()
        .len();
    let expected = json!({
        "name": name, "reason": "manual", "release": 1, "images": ["web:1"], "bytes": size, "verified": true,
        "locale": {"collate": "en_US.utf8", "ctype": "en_US.utf8"},
    });
    assert_eq!(merged(record.clone(), expected), record);
    assert!(text(&record["server"]).starts_with(&format!("{major}.")));

    // A mistyped name stops nothing, and the status says which there are.
    let mistyped = name.replace("/20", "/19");
    ns.edit(
        "shop",
        database(json!({"dbname": "second", "restore": {"backup": mistyped}})),
    );
    let_primary_see(&ns, &primary);
    node.run_job("restore-check");
    assert_has(
        ns.condition("shop", "DatabaseReady", "RestoreFailed"),
        &name,
    );
    assert_eq!(
        (ns.replicas(APP), &*node.connection()["PGDATABASE"]),
        (json!(1), "shop")
    );

    ns.edit("shop", database(json!({"restore": {"backup": name}})));
    restore(&node);
    wait_for_result(&ns, &format!("restored from {name}"));
    let all =
        "SELECT current_database(), string_agg(plain, ' ' ORDER BY name), (TABLE rate) FROM people";
    assert_eq!(node.sql(0, all), "second|arger muller Zorn|it's 3");
    assert_eq!(notices(&ns), "");
}

fn what_only_works_in_its_own_order_is_stored_and_comes_back(major: u32) {
    let (ns, _reconciler) = shop(database(merged(
        json!({"extensions": ["citext"]}),
        backup(json!({})),
    )));
    let node = Node::new(&ns, "shop", major);
    let primary = start_database(&node);
    node.sql(
        0,
        "CREATE SCHEMA apart; ALTER EXTENSION citext SET SCHEMA apart;
        CREATE TEXT SEARCH CONFIGURATION mine (COPY = simple);
        ALTER DATABASE postgres SET default_text_search_config = 'public.mine';
        CREATE TABLE rows (name apart.citext) PARTITION BY LIST (name);
        CREATE TABLE all_rows PARTITION OF rows DEFAULT; INSERT INTO rows VALUES ('Running');
        CREATE ROLE clerk; CREATE ROLE dba SUPERUSER; CREATE POLICY all_of_it ON rows TO dba USING (true);
        COMMENT ON POLICY all_of_it ON rows IS 'kept';
        CREATE MATERIALIZED VIEW words AS SELECT to_tsvector(name) FROM rows;
        CREATE MATERIALIZED VIEW stale AS TABLE rows; ALTER MATERIALIZED VIEW stale OWNER TO clerk;
        SELECT lo_create(5000); ALTER LARGE OBJECT 5000 OWNER TO clerk",
    );
    back_up(&node);

    ns.edit("shop", database(json!({"dbname": "second", "restore": {}})));
    let_primary_see(&ns, &primary);
    restore(&node);
    assert_has(
        ns.wait_for_warning("NotRestored"),
        "could not fill the materialized view \"public.stale\";",
    );
    let all = "SELECT (TABLE words), lomowner::regrole, obj_description(pg_policy.oid) FROM pg_largeobject_metadata, pg_policy";
    assert_eq!(node.sql(0, all), "'running':1|clerk|kept");

    // This error's own message has the row.
    node.sql(0, "CREATE MATERIALIZED VIEW queries AS SELECT to_tsquery(name) FROM rows; INSERT INTO rows VALUES ('MARKER two')");
    assert_fails(&ns, try_backup(&node), "the dump does not restore");
}

#[test]
fn a_backup_warns_of_too_few_locks_and_of_other_databases() {
    let parameters = json!({"max_connections": 20, "max_locks_per_transaction": 10});
    let (ns, _reconciler) = shop(database(merged(
        json!({"dbname": "earlier", "parameters": parameters}),
        backup(json!({})),
    )));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows ()");
    wait("its use", || {
        ns.get("applications/shop")["status"]["ledger"]["databases"].is_array()
    });
    ns.edit("shop", database(json!({"dbname": "shop"})));
    primary.stop();
    let _primary = start_database(&node);
    node.sql(
        0,
        r#"SELECT format('CREATE TABLE t%s (id text PRIMARY KEY)', n) FROM generate_series(1, 100) n \gexec
        CREATE DATABASE empty; CREATE DATABASE "side=job";
        \c "dbname='side=job'"
        CREATE TABLE rows ()"#,
    );
    let (name, _) = back_up(&node);
    let locks = record_of(&node, &name)["needsLocksPerTransaction"].take();
    let warning = ns.condition("shop", "BackupReady", "BackupReady");
    assert_has(
        &warning,
        &format!("set max_locks_per_transaction to {locks} "),
    );
    assert!(
        warning.ends_with(r#"are in no backup: "side=job""#),
        "{warning}"
    );
}

#[test]
fn a_restore_from_a_mistyped_bucket_says_so_and_an_unverified_dump_is_taken_only_by_its_name() {
    let s3 = S3::start();
    let (ns, _reconciler) = shop(database(to_s3()));
    give_login(&ns, &s3);
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    // It restores only where this role exists, which no catalog tells.
    node.sql(
        0,
        "CREATE ROLE clerk;
        CREATE TABLE rows (n int CHECK (pg_has_role('clerk', 'USAGE')));
        INSERT INTO rows VALUES (1)",
    );
    assert_fails(&ns, try_backup(&node), "the dump is kept as");
    let kept = without_records(s3.files())
        .remove(0)
        .replacen("all/", "", 1);

    let restore_with = |restore: Value, cause: &str| {
        ns.edit(
            "shop",
            database(json!({"dbname": "second", "restore": restore})),
        );
        let_primary_see(&ns, &primary);
        node.run_job("restore-check");
        wait(cause, || {
            ns.condition("shop", "DatabaseReady", "RestoreFailed")
                .contains(cause)
        });
    };
    restore_with(
        json!({"remote": "s3:mistyped/all"}),
        "the bucket does not exist",
    );
    restore_with(json!({"remote": null}), "no such backup");
    ns.edit("shop", database(json!({"restore": {"backup": kept}})));
    restore(&node);
    wait_for_result(&ns, &format!("restored from {kept}"));
    assert_eq!(node.sql(0, ROWS), "1");
}
