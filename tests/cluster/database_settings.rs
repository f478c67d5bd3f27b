//! `superuser`, `extensions`, `parameters` and `podSecurityContext`, on real PostgreSQL 18 and 15.

use crate::support::postgres::{Node, Pod, as_unknown_user};
use crate::support::*;

on_both_versions!(
    a_login_that_is_no_superuser_owns_its_database_and_no_more,
    a_new_plain_login_takes_over_what_postgres_made,
    extensions_are_created_and_never_dropped,
    a_limit_goes_up_and_comes_down_with_a_standby_running,
    the_spec_undoes_a_setting_that_stops_the_server,
    the_scripts_run_as_a_user_with_no_name,
);

const STATEFUL_SET: &str = "statefulsets/shop-statefulset";
const IS_SUPERUSER: &str = "SHOW is_superuser";

fn shop(spec: Value) -> Ns<'static> {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(spec));
    ns.once();
    ns
}

fn change(ns: &Ns, spec: Value) {
    ns.edit("shop", database(spec));
    ns.once();
}

/// Replaces the pods from the highest ordinal down, and waits for each, as a StatefulSet does.
fn roll<'a>(node: &'a Node<'a>, pods: Vec<Pod<'a>>) -> Vec<Pod<'a>> {
    let mut replaced = Vec::new();
    for (ordinal, pod) in pods.into_iter().enumerate().rev() {
        pod.stop();
        replaced.insert(0, node.start(ordinal as u32));
    }
    replaced
}

fn a_login_that_is_no_superuser_owns_its_database_and_no_more(major: u32) {
    let ns = shop(json!({"superuser": false}));
    let node = Node::new(&ns, "shop", major);
    let pods = vec![node.start(0)];
    let session = "SELECT current_user, current_database()";
    assert_eq!(node.sql(0, session), "app|app");
    node.sql(0, "CREATE TABLE rows AS SELECT 1; CREATE SCHEMA more");
    for forbidden in [
        "COPY rows TO PROGRAM 'cat'",
        "CREATE DATABASE other",
        "CREATE ROLE other",
        "ALTER SYSTEM SET work_mem = '1MB'",
    ] {
        let refusal = node.try_sql(0, forbidden).exits(3).err;
        assert!(refusal.contains("permission denied") || refusal.contains("must be superuser"));
    }

    // The default user stays, or the app would find itself in the database `postgres`.
    change(&ns, json!({"superuser": null}));
    let pods = roll(&node, pods);
    assert_eq!(node.sql(0, session), "app|app");
    assert_eq!(node.sql(0, IS_SUPERUSER), "on");

    change(&ns, json!({"superuser": false}));
    let _pods = roll(&node, pods);
    assert_eq!(node.sql(0, IS_SUPERUSER), "off");
}

fn a_new_plain_login_takes_over_what_postgres_made(major: u32) {
    let password = json!({"POSTGRES_PASSWORD": "a-password"});
    let secret = json!({"metadata": {"name": "login"}, "stringData": password});
    let ns = shop(json!({"dbname": "shop", "secret": secret}));
    let node = Node::new(&ns, "shop", major);
    let pods = vec![node.start(0)];
    node.sql(
        0,
        r#"CREATE EXTENSION citext;
        CREATE SCHEMA "odd schema";
        CREATE TYPE mood AS ENUM ('fine');
        CREATE TYPE pair AS (a int, b int);
        CREATE TYPE span AS RANGE (subtype = float8);
        CREATE DOMAIN price AS int;
        CREATE TABLE "odd schema".rows (id serial, n int GENERATED ALWAYS AS IDENTITY, m mood);
        CREATE STATISTICS both_numbers ON id, n FROM "odd schema".rows;
        CREATE TABLE parts (n int) PARTITION BY LIST (n);
        CREATE TABLE part PARTITION OF parts DEFAULT;
        CREATE VIEW seen AS SELECT * FROM part;
        CREATE FUNCTION one() RETURNS int RETURN 1;
        SELECT lo_from_bytea(20000, 'large');"#,
    );

    let before = ns.children();
    ns.edit("shop", database(json!({"superuser": false})));
    ns.run(&["--once"]).exits(1);
    let refusal = ns.condition("shop", "DatabaseReady", "ChangeRefused");
    assert_has(refusal, "set POSTGRES_USER to another name");
    ns.assert_unchanged(&before);

    change(&ns, login("login", "a-password"));
    let _pods = roll(&node, pods);
    assert_eq!(node.sql(0, IS_SUPERUSER), "off");
    node.sql(
        0,
        r#"INSERT INTO "odd schema".rows (m) VALUES ('fine');
        SELECT lo_unlink(20000);
        DROP STATISTICS both_numbers; DROP SCHEMA "odd schema" CASCADE; DROP VIEW seen;
        DROP TABLE part; DROP TABLE parts; DROP FUNCTION one; DROP TYPE mood, pair, span, price;"#,
    );
    let as_postgres = node.try_sql(0, "\\c shop postgres");
    assert_has(as_postgres.err, "password authentication failed");
    let of_the_extension = node.try_sql(0, "ALTER TYPE citext RENAME TO mine");
    assert_has(of_the_extension.err, "must be owner");
}

fn extensions_are_created_and_never_dropped(major: u32) {
    const INSTALLED: &str = "SELECT string_agg(extname, ' ' ORDER BY extname) FROM pg_extension";
    // Only a superuser may create earthdistance, which needs cube.
    let ns = shop(json!({"superuser": false, "extensions": ["earthdistance"]}));
    let node = Node::new(&ns, "shop", major);
    let primary = node.start(0);
    assert_eq!(node.sql(0, INSTALLED), "cube earthdistance plpgsql");

    // The owner of the database must not get its own code run by us.
    node.sql(
        0,
        "CREATE FUNCTION format(text, text) RETURNS text RETURN 'ALTER ROLE app SUPERUSER';
        ALTER DATABASE app SET search_path = public, pg_catalog",
    );
    let odd = "x\"; ALTER ROLE app SUPERUSER; -- $(HOME) `id` \\";
    change(&ns, json!({"extensions": [odd, "uuid-ossp"]}));
    primary.stop();
    let primary = node.spawn(0);
    node.wait_sql(0, INSTALLED, "cube earthdistance plpgsql uuid-ossp");
    assert_eq!(node.sql(0, IS_SUPERUSER), "off");
    let unready = primary.probe("/readinessProbe").exits(1);
    assert_eq!(unready.out, format!("cannot create the extension {odd}\n"));

    change(&ns, json!({"extensions": null}));
    let _pods = roll(&node, vec![primary]);
    assert_eq!(
        node.sql(0, INSTALLED),
        "cube earthdistance plpgsql uuid-ossp"
    );
}

#[test]
fn an_extension_that_could_not_be_created_is_tried_again() {
    let ns = shop(json!({}));
    let node = Node::new(&ns, "shop", 18);
    let primary = node.start(0);
    node.sql(0, "CREATE TYPE citext AS ()");
    change(&ns, json!({"extensions": ["citext"]}));
    primary.stop();
    let primary = node.spawn(0);
    wait("the refusal", || {
        primary
            .probe("/readinessProbe")
            .out
            .contains("cannot create")
    });
    node.wait_sql(0, "DROP TYPE citext; SELECT 1", "1");
    let _primary = primary.ready();
    assert_eq!(node.sql(0, "SELECT 'A'::citext = 'a'"), "t");
}

fn a_limit_goes_up_and_comes_down_with_a_standby_running(major: u32) {
    let odd = "it's \"$(HOME)\" $$ `id` \\ # a=b\nc";
    let ns = shop(json!({"clustersize": 2, "parameters": {"shop.note": odd}}));
    let node = Node::new(&ns, "shop", major);
    let mut pods = vec![node.start(0), node.start(1)];
    assert_eq!(node.sql(1, "SHOW shop.note"), odd);
    node.sql(0, "CREATE TABLE rows (n int)");

    let steps = [
        (json!(200), "200"),
        (json!("50"), "50"),
        (json!(150), "150"),
        (json!(null), "100"),
    ];
    for (given, in_force) in steps {
        let spec = json!({"parameters": {"max_connections": given}});
        ns.edit("shop", database(spec));
        assert_has(ns.run(&["--dry-run"]).ok(), "this restarts the database");
        ns.once();
        pods = roll(&node, pods);
        node.sql(0, &format!("INSERT INTO rows VALUES ({in_force})"));
        node.wait_sql(
            1,
            &format!("SELECT n FROM rows WHERE n = {in_force}"),
            in_force,
        );
        for ordinal in [0, 1] {
            node.wait_sql(ordinal, "SHOW max_connections", in_force);
        }
    }
}

fn the_spec_undoes_a_setting_that_stops_the_server(major: u32) {
    let ns = shop(json!({"parameters": {"work_mem": "a lot"}}));
    let node = Node::new(&ns, "shop", major);
    let last_words = || {
        let mut primary = node.spawn(0);
        assert_eq!(primary.process.exit_code(), Some(1));
        primary.process.log()
    };
    ns.end_container("shop", &last_words());
    ns.once();
    let cause = ns.condition("shop", "DatabaseReady", "Progressing");
    assert_has(&cause, "PostgreSQL refuses a setting");
    assert_lacks(cause, "a lot");
    let shown = ns.run(&["status", "shop"]).ok();
    assert_has(shown, "FATAL:  invalid value");

    change(&ns, json!({"parameters": {"work_mem": "8MB"}}));
    let primary = node.start(0);
    node.sql(0, "ALTER SYSTEM SET shared_preload_libraries = 'missing'");
    node.sql(0, "ALTER SYSTEM SET wal_level = minimal");
    primary.stop();
    assert_has(last_words(), "FATAL");

    let overrides = json!({"shared_preload_libraries": "", "wal_level": "replica"});
    change(&ns, json!({"parameters": overrides}));
    let _primary = node.start(0);
    assert_eq!(node.sql(0, "SHOW work_mem"), "8MB");
}

fn the_scripts_run_as_a_user_with_no_name(major: u32) {
    let context = json!({"runAsNonRoot": true});
    let ns = shop(json!({"clustersize": 2, "podSecurityContext": context}));
    assert_eq!(
        ns.template(STATEFUL_SET)["spec"]["securityContext"],
        context
    );
    let node = Node::new(&ns, "shop", major);
    let _pods = [0, 1].map(|ordinal| node.spawn_through(ordinal, &as_unknown_user()).ready());
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    node.wait_sql(1, "TABLE rows", "1");
}

#[test]
fn only_what_the_server_reads_restarts_it() {
    let ns = shop(json!({}));
    let config = |data: Value| json!({"configmap": {"metadata": {"name": "config"}, "data": data}});
    let password = |text: &str| {
        let data = json!({"POSTGRES_PASSWORD": text});
        json!({"secret": {"metadata": {"name": "login"}, "stringData": data}})
    };
    let cases = [
        (password("first"), false),
        (password("second"), false),
        (config(json!({"COLOUR": "red"})), false),
        (config(json!({"TZ": "Europe/Berlin"})), true),
        (config(json!({"COLOUR": "blue"})), false),
        (json!({"secret": null}), false),
        (json!({"dbname": "other"}), true),
    ];
    for (edit, restarts) in cases {
        let workloads = [STATEFUL_SET, "deployments/shop-deployment"];
        let before = workloads.map(|workload| ns.template(workload));
        change(&ns, edit.clone());
        let after = workloads.map(|workload| ns.template(workload));
        assert_eq!(before[0] != after[0], restarts, "{edit}");
        assert_ne!(before[1], after[1], "{edit}");
    }
    let sources = &ns.first_container(STATEFUL_SET)["envFrom"];
    assert_eq!(*sources, json!([{"configMapRef": {"name": "config"}}]));
}
