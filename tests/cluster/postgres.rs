//! The database's own scripts and probes, on real PostgreSQL 18 and 15.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::postgres::{Node, Pod, thaw};
use crate::support::*;

on_both_versions!(
    the_app_connects_and_standbys_follow_through_a_crash,
    any_login_can_be_changed_to,
    a_new_password_applies_before_the_pod_is_replaced,
    a_password_that_changes_during_recovery_is_applied,
    a_mounted_login_that_differs_from_the_start_waits_for_the_kubelet,
    a_standby_that_needs_more_wal_to_open_gets_it,
    the_data_outlives_the_application,
    an_interrupted_start_or_clone_recovers,
    scaling_loses_nothing_and_a_lagging_standby_clones_again,
    a_standby_keeps_its_data_from_an_empty_primary,
    a_standby_keeps_its_data_from_an_older_primary,
);

const ROWS: &str = "SELECT count(*) FROM rows";
const SLEEPERS: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
const STREAMING: &str = "SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'";
/// A number that no instance has, for a volume that only the test uses.
const SPARE: u32 = 9;

fn shop(spec: Value) -> Ns<'static> {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(merged(json!({"clustersize": 3}), spec)));
    ns.once();
    ns
}

fn insert(node: &Node, count: u32) {
    node.sql(0, "CREATE TABLE IF NOT EXISTS rows (n int)");
    let rows = format!("INSERT INTO rows SELECT generate_series(1, {count})");
    node.sql(0, &rows);
}

/// Moves the WAL on by many segments, with the limits lowered so that the old ones go.
fn churn(node: &Node) {
    let lower_the_limits = "
        ALTER SYSTEM SET wal_keep_size = '32MB';
        ALTER SYSTEM SET max_wal_size = '48MB';
        SELECT pg_reload_conf();";
    let next_segment = "
        SELECT pg_logical_emit_message(false, 'a', 'b');
        SELECT pg_switch_wal();
        CHECKPOINT;";
    node.sql(0, lower_the_limits);
    node.sql(0, &next_segment.repeat(12));
}

/// Runs shell as in the app's container.
fn app_shell(node: &Node, script: &str) -> Output {
    let mut bash = node.command("bash", &node.app_env());
    run(bash.args(["-c", script]), b"")
}

/// A client that runs `sql` and then keeps its session busy.
fn sleeping_client(node: &Node, sql: &str) -> Process {
    let mut psql = node.command("psql", &node.app_env());
    psql.args(["-c", &format!("{sql} SELECT pg_sleep(300)")]);
    let client = Process::spawn(&mut psql);
    node.wait_sql(0, SLEEPERS, "1");
    client
}

fn the_app_connects_and_standbys_follow_through_a_crash(major: u32) {
    // Settings meant for the app must not mislead the database's own tools.
    let data = json!({
        "PGDATA": "/nonexistent",
        "PGOPTIONS": "-c default_transaction_read_only=off",
        "PGSSLMODE": "prefer",
        "POSTGRES_INITDB_ARGS": "--locale='C'",
    });
    let configmap = json!({"metadata": {"name": "config"}, "data": data});
    let ns = shop(json!({"dbname": "shop", "configmap": configmap}));
    let node = Node::new(&ns, "shop", major);
    // The standbys start first, and have to wait for the primary.
    let standbys = [node.spawn(1), node.spawn(2)];
    let primary = node.start(0);
    let _standbys = standbys.map(Pod::ready);
    assert_the_app_connects(&node);
    let version = node.sql(0, "SHOW server_version");
    assert!(version.starts_with(&major.to_string()));

    insert(&node, 1);
    for standby in [1, 2] {
        node.wait_sql(standby, ROWS, "1");
        let write = node.try_sql(standby, "INSERT INTO rows VALUES (1)");
        assert_has(write.err, "read-only transaction");
    }

    let committed = crash_under_load(&node, primary);
    assert!(committed >= 198);
    remount_with_fs_group(&node);
    let primary = node.start(0);
    assert_has(primary.process.log(), "automatic recovery");
    let recovered: u32 = node.sql(0, ROWS).parse().unwrap();
    assert!(recovered > committed);
    insert(&node, 1);
    let rows = node.sql(0, ROWS);
    for standby in [1, 2] {
        node.wait_sql(standby, ROWS, &rows);
    }

    let frozen = primary.freeze();
    assert_ne!(primary.probe("/readinessProbe").code, 0);
    thaw(frozen);

    // A client that stays does not turn a stop into a crash.
    let _client = sleeping_client(&node, "");
    primary.stop();
    let primary = node.start(0);
    assert!(!primary.process.log().contains("automatic recovery"));
}

fn assert_the_app_connects(node: &Node) {
    let by_variables = app_shell(node, "psql -Atc 'SELECT current_database()'");
    assert_eq!(by_variables.ok(), "shop\n");

    let only_the_url = r#"env -i PATH="$PATH" psql "$DATABASE_URL" -Atc 'SELECT current_user'"#;
    assert_eq!(app_shell(node, only_the_url).ok(), "postgres\n");

    let refused = app_shell(node, "PGPASSWORD=wrong psql -c ''").exits(2);
    assert_has(refused.err, "password authentication failed");
}

/// Kills the primary while two clients insert rows. Returns how many commits they were told of.
fn crash_under_load(node: &Node, primary: Pod) -> u32 {
    let script = node.directory(node.volume(SPARE)).join("insert.sql");
    fs::write(&script, "INSERT INTO rows VALUES (1)").unwrap();
    let mut pgbench = node.command("pgbench", &node.app_env());
    pgbench
        .args(["-n", "-c", "2", "-T", "80", "-f"])
        .arg(script);
    let mut load = Process::spawn(&mut pgbench);
    node.wait_sql(0, "SELECT count(*) > 200 FROM rows", "t");
    drop(primary);

    load.exit_code();
    let report = load.log();
    let (_, rest) = report.split_once("actually processed: ").unwrap();
    let count = rest.split_whitespace().next().unwrap();
    count.parse().unwrap()
}

/// The kubelet can leave the primary's data group-writable.
fn remount_with_fs_group(node: &Node) {
    let data = node.volume(0).join("pgdata");
    run(Command::new("chmod").args(["-R", "g+rwX"]).arg(data), b"").ok();
}

fn any_login_can_be_changed_to(major: u32) {
    let ns = shop(login("login", "first-password"));
    let node = Node::new(&ns, "shop", major);
    let (mut primary, mut standby) = (node.start(0), node.start(1));
    insert(&node, 3);
    let odd = "MARK it's \"$(touch x)\" `id` $HOME \\ %41 :'a' é✓\nline; -- \n";
    for (user, password, name) in [
        ("shop", odd, "shop"),
        ("shop", "md5aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "shop"),
        ("O'Odd \"user\" é;\\", "MARK$$", "host=x a/b?\"'% é"),
    ] {
        let mut with_old_password = node.app_env();
        with_old_password.insert("PGUSER".into(), user.into());
        let new_login = json!({
            "POSTGRES_USER": user,
            "POSTGRES_PASSWORD": password,
            "POSTGRES_DB": name,
        });
        ns.edit(
            "shop",
            database(json!({"secret": {"stringData": new_login}})),
        );
        ns.once();
        // From the highest ordinal down, as the StatefulSet rolls.
        standby.stop();
        standby = node.start(1);
        primary.stop();
        primary = node.start(0);

        let session = node.sql(0, "SELECT current_user, current_database()");
        assert_eq!(session, format!("{user}|{name}"));

        let url = &node.app_env()["DATABASE_URL"];
        let mut by_url = node.command("psql", &Default::default());
        run(by_url.args([url, "-wc", ""]), b"").ok();

        let mut outdated = node.command("psql", &with_old_password);
        let refused = run(outdated.args(["-wc", ""]), b"").exits(2);
        assert_has(refused.err, "password authentication failed");

        node.wait_sql(0, STREAMING, "1");
        node.wait_sql(1, &format!("\\c shop\n{ROWS}"), "3");
        for pod in [&primary, &standby] {
            assert!(!pod.process.log().contains("MARK"), "a password was logged");
        }
    }
}

fn a_new_password_applies_before_the_pod_is_replaced(major: u32) {
    let ns = shop(login("login", "first-password"));
    let node = Node::new(&ns, "shop", major);
    let primary = node.start(0);
    // With no standby to confirm, an ordinary commit would now wait for ever.
    node.sql(0, "ALTER SYSTEM SET synchronous_standby_names = '*'");
    node.sql(0, "ALTER SYSTEM SET log_statement = 'all'");
    primary.stop();
    let primary = node.start(0);
    ns.edit("shop", database(login("login", " MARK 'second'\n")));
    ns.once();
    node.try_sql(0, "").exits(2);
    primary.refresh_login();
    node.wait_sql(0, "SELECT 1", "1");
    assert!(!primary.process.log().contains("ALTER ROLE"));
}

fn a_password_that_changes_during_recovery_is_applied(major: u32) {
    let ns = shop(login("login", "first-password"));
    let node = Node::new(&ns, "shop", major);
    let primary = node.start(0);
    // The next start recovers from an archive, which does not answer until the test says so.
    let slow_archive = "touch ../recovering; until [ -e ../go-on ]; do sleep 0.1; done; false";
    node.sql(
        0,
        &format!("ALTER SYSTEM SET restore_command = '{slow_archive}'"),
    );
    node.sql(0, "ALTER SYSTEM SET hot_standby = off");
    primary.stop();
    fs::write(node.volume(0).join("pgdata/recovery.signal"), "").unwrap();

    let primary = node.spawn(0);
    wait("the recovery", || {
        node.volume(0).join("recovering").exists()
    });
    ns.edit("shop", database(login("login", "second-password")));
    ns.once();
    primary.refresh_login();
    fs::write(node.volume(0).join("go-on"), "").unwrap();
    let primary = primary.ready();
    node.wait_sql(0, "SELECT 1", "1");

    ns.edit("shop", database(login("login", "first-password")));
    ns.once();
    primary.refresh_login();
    node.wait_sql(0, "SELECT 1", "1");
}

fn a_mounted_login_that_differs_from_the_start_waits_for_the_kubelet(major: u32) {
    let ns = shop(login("login", "mounted-password"));
    let stateful_set = "statefulsets/shop-statefulset";
    let variable = "POSTGRES_PASSWORD=other-password";
    ns.kubectl(&["set", "env", stateful_set, variable]).ok();
    let node = Node::new(&ns, "shop", major);

    // The mount may be the older of the two, so it must not undo the environment's password.
    let primary = node.start(0);
    let for_two_looks_at_the_mount = "psql -c 'SELECT pg_sleep(5)' && psql -c ''";
    let with_the_other = format!("export PGPASSWORD=other-password; {for_two_looks_at_the_mount}");
    app_shell(&node, &with_the_other).ok();
    primary.stop();

    // Once the kubelet has had its time, the mount is the truth.
    let script = text(&ns.get("configmaps/shop-scripts")["data"]["primary.sh"]);
    let impatient = script.replace("longest_mount_lag=120", "longest_mount_lag=3");
    ns.patch(
        "configmaps/shop-scripts",
        json!({"data": {"primary.sh": impatient}}),
    );
    let _primary = node.start(0);
    node.wait_sql(0, "SELECT 1", "1");
}

fn a_standby_that_needs_more_wal_to_open_gets_it(major: u32) {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", major);
    let primary = node.start(0);
    insert(&node, 1);
    // While a transaction has more than 64 savepoints, a new standby accepts no connections.
    let savepoints = "SAVEPOINT a; INSERT INTO rows VALUES (1);".repeat(70);
    let _open = sleeping_client(&node, &format!("BEGIN; {savepoints}"));
    let standby = node.spawn(1);
    standby.process.wait_log("started streaming");
    assert_ne!(standby.probe("/readinessProbe").code, 0);
    drop(standby);
    primary.stop();
    let (_primary, _standby) = (node.start(0), node.start(1));
    node.wait_sql(1, ROWS, "1");
}

fn the_data_outlives_the_application(major: u32) {
    let ns = shop(json!({"dbname": "shop"}));
    let node = Node::new(&ns, "shop", major);
    let pods = [node.start(0), node.start(1)];
    insert(&node, 5);
    node.recipe("docs/restoring.md", "backup");
    node.sql(0, "DROP TABLE rows");
    node.recipe("docs/restoring.md", "restore");
    node.recipe("docs/database.md", "connect");
    pods.into_iter().for_each(Pod::stop);

    let disable_and_enable = || {
        ns.edit("shop", json!({"database": {"enable": false}}));
        ns.once();
        ns.edit("shop", json!({"database": {"enable": true}}));
    };
    let re_create = || {
        ns.delete("applications/shop");
        ns.app("shop", database(json!({"dbname": "shop"})));
    };
    let new_password = || node.recipe("docs/database.md", "password");
    let changes: [&dyn Fn(); 3] = [&disable_and_enable, &re_create, &new_password];
    for change in changes {
        let old = ns.password("shop");
        change();
        ns.once();
        assert_ne!(ns.password("shop"), old);
        let pods = [node.start(0), node.start(1)];
        assert_eq!(node.sql(0, ROWS), "5");
        node.wait_sql(0, STREAMING, "1");
        pods.into_iter().for_each(Pod::stop);
    }

    let other_major = if major == 18 { 15 } else { 18 };
    let node = node.with_major(other_major);
    let mut wrong = node.spawn(0);
    assert_eq!(wrong.process.exit_code(), Some(1));
    assert_has(
        wrong.process.log(),
        &format!("the data is PostgreSQL {major}'s"),
    );
    assert!(node.volume(0).join("pgdata/base").exists());
}

/// Starts an instance, and kills it as soon as `file` is in its volume.
fn interrupt(node: &Node, ordinal: u32, file: &str) {
    let pod = node.spawn(ordinal);
    let began = Instant::now();
    // `wait` polls too seldom to catch the moment.
    while !node.volume(ordinal).join(file).exists() {
        assert!(began.elapsed().as_secs() < 60, "{file} did not appear");
        std::thread::sleep(Duration::from_millis(1));
    }
    drop(pod);
}

fn an_interrupted_start_or_clone_recovers(major: u32) {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", major);
    interrupt(&node, 0, "incomplete/base/1");
    assert!(!node.volume(0).join("pgdata").exists());
    interrupt(&node, 0, "pgdata/postmaster.pid");
    let _primary = node.start(0);
    insert(&node, 500_000);

    interrupt(&node, 1, "incomplete/base/1");
    assert!(!node.volume(1).join("pgdata").exists());
    let _standby = node.start(1);
    node.wait_sql(1, ROWS, "500000");
    assert!(node.volume(0).join("lost+found").exists());
}

/// Sets `clustersize`, and stops or starts pods as the StatefulSet's controller would.
fn scale<'a>(node: &'a Node<'a>, pods: &mut Vec<Pod<'a>>, instances: u32) {
    let ns = node.ns;
    ns.edit("shop", database(json!({"clustersize": instances})));
    ns.once();
    let stateful_set = ns.get("statefulsets/shop-statefulset");
    let replicas = stateful_set["spec"]["replicas"].as_u64().unwrap() as usize;
    while pods.len() > replicas {
        pods.pop().unwrap().stop();
    }
    while pods.len() < replicas {
        pods.push(node.start(pods.len() as u32));
    }
}

/// Inserts a row, and waits until each of the first `instances` has `total` rows.
fn replicate_a_row(node: &Node, instances: u32, total: &str) {
    insert(node, 1);
    for ordinal in 0..instances {
        node.wait_sql(ordinal, ROWS, total);
    }
}

fn scaling_loses_nothing_and_a_lagging_standby_clones_again(major: u32) {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", major);
    let mut pods = Vec::new();
    scale(&node, &mut pods, 3);
    replicate_a_row(&node, 3, "1");

    // Standbys that are away do not make the primary keep their WAL.
    scale(&node, &mut pods, 1);
    replicate_a_row(&node, 1, "2");
    let wal_is_bounded =
        "SELECT setting::int BETWEEN 64 AND 1024 FROM pg_settings WHERE name = 'wal_keep_size'";
    assert_eq!(node.sql(0, wal_is_bounded), "t");
    churn(&node);
    assert_eq!(node.sql(0, "SELECT count(*) <= 6 FROM pg_ls_waldir()"), "t");
    assert_eq!(
        node.sql(0, "SELECT count(*) FROM pg_replication_slots"),
        "0"
    );

    // So they clone again when they come back.
    scale(&node, &mut pods, 3);
    replicate_a_row(&node, 3, "3");
    assert_has(pods[2].process.log(), "the primary no longer has the WAL");

    // One that missed nothing keeps its copy.
    scale(&node, &mut pods, 0);
    scale(&node, &mut pods, 2);
    replicate_a_row(&node, 2, "4");
    assert!(!pods[1].process.log().contains("cloning"));

    // A standby can also fall behind while it runs.
    let frozen = pods[1].freeze();
    let disconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_replication";
    node.sql(0, disconnect);
    churn(&node);
    insert(&node, 1);
    thaw(frozen);
    node.wait_sql(1, ROWS, "5");
    assert_has(pods[1].process.log(), "cloning");
}

fn a_standby_keeps_its_data_from_an_empty_primary(major: u32) {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", major);
    let (primary, standby) = (node.start(0), node.start(1));
    insert(&node, 7);
    node.wait_sql(1, ROWS, "7");
    drop(primary);
    fs::remove_dir_all(node.volume(0)).unwrap();
    let _primary = node.start(0);
    churn(&node);
    standby.process.wait_log("may hold the last copy");
    standby.stop();
    let standby = node.spawn(1);
    wait("the probe to say why", || {
        let probe = standby.probe("/readinessProbe");
        probe.out.contains("may hold the last copy")
    });
    standby.probe("/readinessProbe").exits(1);

    node.recipe("docs/restoring.md", "rescue");
    assert_eq!(node.sql(0, ROWS), "7");
    standby.stop();
    fs::remove_dir_all(node.volume(1)).unwrap();
    let _standby = node.start(1);
    node.wait_sql(1, ROWS, "7");
}

fn a_standby_keeps_its_data_from_an_older_primary(major: u32) {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", major);
    let (primary, standby) = (node.start(0), node.start(1));
    insert(&node, 1);
    let snapshot = node.volume(SPARE);
    let frozen = primary.freeze();
    node.copy(&node.volume(0), &snapshot);
    thaw(frozen);
    insert(&node, 1);
    node.wait_sql(1, ROWS, "2");

    // The restored primary writes past the standby's position before the standby sees it.
    let frozen = standby.freeze();
    drop(primary);
    node.copy(&snapshot, &node.volume(0));
    let primary = node.start(0);
    insert(&node, 5000);
    thaw(frozen);
    standby.process.wait_log("an older copy of this one");
    churn(&node);
    drop(standby);
    let standby = node.spawn(1);
    standby.process.wait_log("an older copy of this one");
    assert_eq!(node.sql(1, ROWS), "2");

    // A copy of the standby's volume makes a primary that it follows again.
    standby.stop();
    drop(primary);
    node.copy(&node.volume(1), &node.volume(0));
    let (_primary, _standby) = (node.start(0), node.start(1));
    insert(&node, 1);
    node.wait_sql(1, ROWS, "3");
}
