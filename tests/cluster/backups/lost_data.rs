//! A database that the app has used comes back empty, and logins that it no longer uses.

use super::*;

const DB: &str = "statefulsets/shop-statefulset";

fn wait_until_guarded(ns: &Ns) {
    wait("the guard", || {
        ns.get("configmaps/shop-scripts")["data"]["used-databases"].is_string()
    });
}

/// Starts a primary whose data is gone, as often as a kubelet would, until it may make a database.
fn start_without_data<'a>(node: &'a Node<'a>) -> Pod<'a> {
    let ns = node.ns;
    let mut refusing = node.spawn(0);
    assert_eq!(refusing.process.exit_code(), Some(1));
    ns.patch(
        &format!("{DB}/status"),
        json!({"status": {"readyReplicas": 0, "availableReplicas": 0}}),
    );
    ns.end_container("shop", &refusing.process.log());
    ns.wait_gone("pods/shop-statefulset-0");
    assert_eq!(app_pods(ns), 0);
    start_database(node)
}

#[test]
fn the_app_waits_for_an_emptied_volume_until_someone_has_loaded_all_its_tables() {
    let (ns, reconciler) = shop(database(backup(json!({}))));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    wait_until_guarded(&ns);

    drop(primary);
    std::fs::remove_dir_all(node.volume(0)).unwrap();
    let _primary = start_without_data(&node);
    assert_has(ns.wait_for_warning("DataLost"), "has come back empty");
    node.run_job("restore-check");
    let mut watch = node.job_pod("data-watch");
    let watching = watch.start_next(&[]);
    ns.condition("shop", "Ready", "DataLost");
    assert_has(ns.run(&["backup", "shop"]).exits(1).err, "is not backed up");
    ns.assert_idle(&reconciler);

    let mut psql = node.command("psql", &node.connection());
    let steps = [
        "CREATE TABLE rows (n int)",
        "SELECT pg_sleep(7)",
        "INSERT INTO rows VALUES (1)",
    ];
    let _load = Process::spawn(psql.args(steps.iter().flat_map(|step| ["-c", step])));
    watch.wait_for_end(watching);
    assert_eq!(
        node.sql(0, ROWS),
        "1",
        "the watch ended in the middle of the load"
    );
    watch.finish();
    ns.condition("shop", "DatabaseReady", "DatabaseReady");
    wait("the app", || ns.replicas(APP) == 1);
}

/// The last loss is that of the whole namespace, so only the storage knows what came after `before`.
#[test]
fn a_recovery_takes_the_newest_backup_though_before_has_stayed_in_the_spec() {
    let (ns, _reconciler) = shop(database(merged(
        json!({"dbname": "shop"}),
        backup(json!({"verify": false})),
    )));
    let node = Node::new(&ns, "shop", 15);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let (_, before) = back_up(&node);

    ns.edit(
        "shop",
        database(json!({"dbname": "shop_2", "restore": {"before": before}})),
    );
    let_primary_see(&ns, &primary);
    restore(&node);
    wait_until_guarded(&ns);
    ns.condition("shop", "DatabaseReady", "DatabaseReady");
    node.sql(0, "INSERT INTO rows VALUES (2)");
    let (newest, _) = back_up(&node);

    node.sql(0, "\\c shop\nDROP DATABASE shop_2");
    primary.stop();
    let primary = start_without_data(&node);
    restore(&node);
    wait_for_result(&ns, &format!("restored from {newest}"));
    assert_eq!(node.sql(0, ROWS), "2");

    drop(primary);
    std::fs::remove_dir_all(node.volume(0)).unwrap();
    let spec = ns.get("applications/shop")["spec"].take();
    ns.delete("applications/shop");
    let claim = "persistentvolumeclaims/data-shop-statefulset-0";
    ns.delete(claim);
    ns.patch(claim, json!({"metadata": {"finalizers": null}}));
    ns.wait_gone(DB);
    ns.app("shop", spec);
    let _primary = start_database(&node);
    restore(&node);
    wait_for_result(&ns, &format!("restored from {newest}"));
    assert_eq!(node.sql(0, ROWS), "2");
}

#[test]
fn an_earlier_login_stops_working_and_one_that_an_earlier_release_left_is_named() {
    let (ns, reconciler) = shop(database(json!({"dbname": "shop"})));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, r#"CREATE ROLE "left 'behind" SUPERUSER LOGIN PASSWORD 'a'; CREATE ROLE reader LOGIN PASSWORD 'a'"#);
    let first_login = node.connection();
    let first_works = || run(node.command("psql", &first_login).args(["-wc", ""]), b"").code == 0;

    ns.edit("shop", database(login("login", "second")));
    primary.stop();
    let primary = start_database(&node);
    reconciler.ticks(3);
    primary.refresh_scripts();
    assert!(first_works(), "a pod of the old version still has it");

    for pod in ns.list("pods?labelSelector=example.delivion.de/app=shop") {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        ns.patch(
            &format!("pods/{}/status", text(&pod["metadata"]["name"])),
            json!({"status": status}),
        );
    }
    wait("the first login to stop working", || {
        primary.refresh_scripts();
        !first_works()
    });
    node.sql(0, "SELECT");

    // As 0.2.0 left it: with no history and no ledger.
    drop(reconciler);
    ns.patch(
        "applications/shop/status",
        json!({"status": {"releases": null, "ledger": null}}),
    );
    for keeper in [
        "secrets/shop-connection",
        "persistentvolumeclaims/data-shop-statefulset-0",
    ] {
        ns.patch(
            keeper,
            json!({"metadata": {"annotations": {"example.delivion.de/ledger": null}}}),
        );
    }
    let _reconciler = ns.start(Mode::Watch, &[]);
    node.run_job("logins");
    let named = ns.wait_for_warning("OldLogins");
    assert_has(&named, r#"their passwords: "left 'behind"; "#);

    node.sql(0, r#"ALTER ROLE "left 'behind" NOLOGIN"#);
    ns.run_suggested_command(&named);
    node.run_job("logins");
    ns.wait_gone("jobs/shop-logins");
    assert_lacks(ns.run(&["status", "shop"]).ok(), "Note:");
}
