//! The recipes of `docs/backups.md` and `docs/restoring.md`, as they are written there.

use super::*;

on_both_versions!(a_bad_migration_is_undone_with_one_edit);

/// A part of a spec from the docs.
fn recipe(name: &str) -> Value {
    let page = match name {
        "claim" | "remote" => "docs/backups.md",
        _ => "docs/restoring.md",
    };
    serde_saphyr::from_str(&documented(page, name)).unwrap()
}

fn succeed_migration(node: &Node, image: &str) {
    let ns = node.ns;
    let migrations =
        "pods?labelSelector=example.delivion.de/role=migration&fieldSelector=status.phase=Pending";
    let pod = wait_for("the migration", || ns.list(migrations).pop());
    assert_eq!(pod["spec"]["containers"][0]["image"], image);
    let status = json!({"status": {"phase": "Succeeded"}});
    ns.patch(
        &format!("pods/{}/status", text(&pod["metadata"]["name"])),
        status,
    );
    wait(image, || {
        ns.has(APP) && ns.first_container(APP)["image"] == image
    });
}

/// Makes the app's pod one that is slow to stop, and returns it.
fn hold_the_apps_pod(ns: &Ns) -> String {
    let pods = "pods?labelSelector=example.delivion.de/app=shop";
    let pod = wait_for("the app's pod", || ns.list(pods).pop());
    let pod = format!("pods/{}", text(&pod["metadata"]["name"]));
    ns.patch(&pod, json!({"metadata": {"finalizers": ["test/slow"]}}));
    pod
}

fn a_bad_migration_is_undone_with_one_edit(major: u32) {
    let version = |tag: &str| image(&format!("registry.example/shop:{tag}"));
    let settings = json!({"dbname": "shop", "superuser": false, "extensions": ["earthdistance"]});
    let (ns, reconciler) = shop(merged_all([
        crate::migrations::whole_app(),
        version("1.4"),
        database(settings),
        recipe("claim"),
        json!({"migrate": {"command": ["./manage.py", "migrate"]}}),
    ]));
    let node = Node::new(&ns, "shop", major);
    let primary = start_database(&node);
    assert_has(node.run_job("backup"), "has no tables");
    succeed_migration(&node, "registry.example/shop:1.4");
    start_app(&ns);
    fill(&node);
    back_up_under_load(&node);

    // The next version's migration does not start before its backup has succeeded.
    let first_migration = ns.uid("jobs/shop-migrate");
    ns.edit("shop", version("1.5"));
    let backup = node.job_pod("backup");
    assert_has(ns.condition("shop", "Migrated", "Waiting"), "for a backup");
    assert_eq!(ns.uid("jobs/shop-migrate"), first_migration);
    std::thread::sleep(std::time::Duration::from_secs(1));
    backup.finish();
    succeed_migration(&node, "registry.example/shop:1.5");
    node.sql(
        0,
        r#"CREATE TABLE added (aid int REFERENCES pgbench_accounts); DELETE FROM "other schema".notes"#,
    );
    back_up(&node);

    // The page leaves the container's port out.
    let mut going_back = merged(recipe("go-back"), version("1.4"));
    let backup = ns.get("applications/shop")["status"]["releases"][0]["backup"].take();
    going_back["database"]["spec"]["restore"]["backup"] = backup;
    let old_pod = hold_the_apps_pod(&ns);
    let server = ns.template("statefulsets/shop-statefulset");
    ns.edit("shop", going_back);
    let_primary_see(&ns, &primary);
    let check = node.job_pod("restore-check");
    assert_eq!(ns.replicas(APP), 1);
    check.finish();
    wait("the app to stop", || {
        ns.condition("shop", "DatabaseReady", "Restoring")
            .contains("have no pods")
    });
    reconciler.ticks(3);
    assert_eq!(ns.secret("shop-connection")["PGDATABASE"], "shop");
    assert_eq!(ns.replicas("deployments/shop-worker-mail"), 0);
    assert_eq!(ns.get("cronjobs/shop-cron-report")["spec"]["suspend"], true);

    ns.patch(&old_pod, json!({"metadata": {"finalizers": null}}));
    let last_migration = ns.uid("jobs/shop-migrate");
    node.run_job("restore");
    // The record says that this version has migrated these rows.
    wait("the old version", || {
        ns.first_container(APP)["image"] == "registry.example/shop:1.4"
    });
    assert_eq!(ns.uid("jobs/shop-migrate"), last_migration);
    assert_eq!(ns.template("statefulsets/shop-statefulset"), server);
    assert_eq!(ns.replicas(APP), 1);
    wait("the worker", || {
        ns.replicas("deployments/shop-worker-mail") == 1
    });
    wait("the CronJob", || {
        ns.get("cronjobs/shop-cron-report")["spec"]["suspend"] == false
    });

    assert_eq!(
        node.sql(0, "SELECT current_database(), to_regclass('added')"),
        "shop_2|"
    );
    assert_filled(&node);
    assert_eq!(node.sql(0, "\\c shop\nSELECT count(*) FROM added"), "0");
}

/// Production is on PostgreSQL 15. Its copies are on 18, under another user.
#[test]
fn backups_on_s3_make_a_staging_copy_and_bring_a_lost_namespace_back() {
    let s3 = S3::start();
    let in_git = merged(database(json!({"dbname": "shop"})), recipe("remote"));
    let (production, reconciler) = shop(in_git.clone());
    production.create(
        "secrets",
        json!({"metadata": {"name": "s3-login"}, "stringData": s3.confined_login()}),
    );
    let node = Node::new(&production, "shop", 15);
    let primary = start_database(&node);
    fill(&node);
    let (name, _) = back_up_under_load(&node);
    assert_eq!(without_records(s3.files()), [format!("all/{name}")]);

    let from_production = |name: &str| {
        let from = json!({"restore": {"from": format!("{}/shop", production.name)}});
        merged(recipe(name), database(from))
    };
    for copy in ["staging", "upgrade"] {
        let login = database(merged(
            json!({"superuser": false}),
            login("login", "a-password"),
        ));
        let (ns, _reconciler) = shop(merged(login, from_production(copy)));
        give_login(&ns, &s3);
        let node = Node::new(&ns, "shop", 18);
        let _primary = start_database(&node);
        assert_no_marker(&restore(&node));
        wait_for_result(&ns, &format!("restored from {name}"));
        assert_filled(&node);
        // Its own backups are newer, and share the remote.
        node.sql(0, r#"DELETE FROM "other schema".notes"#);
        back_up(&node);
    }

    // All of production is lost, but for its login to the remote.
    drop(primary);
    std::fs::remove_dir_all(node.volume(0)).unwrap();
    let old_pod = hold_the_apps_pod(&production);
    production.delete("applications/shop");
    let claim = "persistentvolumeclaims/data-shop-statefulset-0";
    production.delete(claim);
    production.patch(claim, json!({"metadata": {"finalizers": null}}));
    production.wait_gone(APP);
    production.app("shop", merged(in_git, recipe("recover")));
    // A pod that outlives its Application must not find the new, empty database.
    assert_has(
        production.condition("shop", "DatabaseReady", "Restoring"),
        "have no pods",
    );
    assert!(!production.has("statefulsets/shop-statefulset"));
    production.patch(&old_pod, json!({"metadata": {"finalizers": null}}));
    let _primary = start_database(&node);
    restore(&node);
    wait_for_result(&production, &format!("restored from {name}"));
    assert_filled(&node);

    assert_no_marker(&reconciler.log());
    assert_no_marker(&production.run(&["status", "shop"]).ok());
    assert_no_marker(&production.get("applications/shop")["status"].to_string());
}
