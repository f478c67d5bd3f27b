//! A migration on a copy, by the reconciler and by `rehearse`.

use rustix::process::{Signal, kill_process};

use super::*;

const KEYS: &str =
    "CREATE TABLE keys (id int, token text); INSERT INTO keys VALUES (1, 'a-token'), (2, NULL)";
const DROP: &str = "ALTER TABLE keys DROP token";

pub fn spec() -> Value {
    merged_all([
        database(json!({"dbname": "shop", "superuser": false})),
        sql_migration("web:1", ""),
        json!({"replicas": 1, "migrate": {"rehearse": true}}),
    ])
}

pub fn sql_migration(tag: &str, sql: &str) -> Value {
    let script = r#"psql -Xq -v ON_ERROR_STOP=1 "$DATABASE_URL" <<<"$0""#;
    shell_migration(tag, script, sql)
}

fn shell_migration(tag: &str, script: &str, argument: &str) -> Value {
    let command = ["bash", "-ec", script, argument].map(|it| it.replace('$', "$$"));
    merged(image(tag), json!({"migrate": {"command": command}}))
}

/// The first version finds no tables, and so is not rehearsed. It then serves with these.
pub fn serving<'a>(node: &'a Node<'a>, tables: &str) -> Pod<'a> {
    let primary = start_database(node);
    assert_has(node.run_job("rehearsal"), "needs no rehearsal");
    end_migration(node, 0);
    start_app(node.ns);
    node.sql(0, tables);
    primary
}

/// Those of the newest release, each with its fields but for the time.
pub fn findings(ns: &Ns) -> Vec<String> {
    let status = ns.get("applications/shop")["status"].take();
    let line = |finding: &Value| {
        let fields = ["change", "name", "rows", "total", "becomes"].map(|it| &finding[it]);
        let words = fields.iter().filter(|it| !it.is_null());
        Vec::from_iter(words.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from)))
            .join(" ")
    };
    items(&status["releases"][0]["rehearsal"]["findings"])
        .iter()
        .map(line)
        .collect()
}

fn wait_until_nothing_is_left(ns: &Ns) {
    wait("the stand-ins to go", || {
        let all = [ns.list("secrets"), ns.list("configmaps")].concat();
        all.iter()
            .all(|it| !text(&it["metadata"]["name"]).starts_with("shop-rehearsal"))
    });
}

#[test]
fn a_failure_or_a_break_stops_the_release_with_the_rows_untouched_and_accept_goes_on() {
    let (ns, _reconciler) = shop(spec());
    let node = Node::new(&ns, "shop", 18);
    let _primary = serving(&node, KEYS);
    let first_migration = ns.uid("jobs/shop-migrate");

    ns.edit(
        "shop",
        sql_migration("web:2", &format!("{DROP}; CREATE TABLE keys ()")),
    );
    node.run_job("rehearsal");
    let message = ns.condition("shop", "Migrated", "RehearsalFailed");
    assert_has(&message, "exit code 3, after PostgreSQL's error 42P07");
    assert_has(&message, "job/shop-rehearse -c web");

    // The superuser's rights that a restore may have needed are not the migration's.
    ns.edit("shop", sql_migration("web:3", "CREATE ROLE other"));
    node.run_job("rehearsal");
    wait("the failure", || {
        ns.condition("shop", "Migrated", "RehearsalFailed")
            .contains("42501")
    });

    ns.edit("shop", shell_migration("web:4", "true", ""));
    node.run_job("rehearsal");
    wait("the failure", || {
        ns.condition("shop", "Migrated", "RehearsalFailed")
            .contains("never connected")
    });

    ns.edit("shop", sql_migration("web:5", DROP));
    node.run_job("rehearsal");
    assert_has(
        ns.condition("shop", "Migrated", "WouldBreak"),
        "drops keys.token",
    );
    assert_has(
        ns.run(&["status", "shop"]).out,
        "keys.token   1 row has a value",
    );
    assert_eq!(
        node.sql(0, "SELECT token FROM keys WHERE id = 1"),
        "a-token"
    );
    assert_eq!(ns.first_container(APP)["image"], "web:1");
    assert_eq!(ns.uid("jobs/shop-migrate"), first_migration);
    assert_lacks(ns.get("applications/shop")["status"].to_string(), "a-token");
    wait_until_nothing_is_left(&ns);

    let rehearsal = ns.uid("jobs/shop-rehearse");
    ns.edit(
        "shop",
        json!({"migrate": {"accept": {"image": "web:5", "changes": ["keys.token"]}}}),
    );
    end_migration(&node, 0);
    wait("the new version", || {
        ns.first_container(APP)["image"] == "web:5"
    });
    assert_eq!(ns.uid("jobs/shop-rehearse"), rehearsal);
}

#[test]
fn the_command_gets_the_keys_and_a_scratch_valkey_and_nothing_else_that_is_real() {
    let own = |name: &str| json!({"secretRef": {"name": name}});
    let (ns, _reconciler) = shop(spec());
    for name in ["mail", "licence"] {
        ns.create("secrets", json!({"metadata": {"name": name}, "stringData": {name.to_uppercase(): format!("real-{name}")}}));
    }
    let node = Node::new(&ns, "shop", 18);
    let foreign =
        "CREATE EXTENSION postgres_fdw; CREATE SERVER real FOREIGN DATA WRAPPER postgres_fdw;
        CREATE USER MAPPING FOR PUBLIC SERVER real OPTIONS (password 'real-foreign')";
    ns.edit("shop", database(json!({"superuser": true})));
    let _primary = serving(&node, &format!("{KEYS}; {foreign}"));

    let script = format!(
        r#"env; ls "$MEDIA"; psql -XAtc 'TABLE pg_user_mappings'; {} -u "${{REDIS_URL/:\/\//://default}}" set job 1"#,
        crate::support::postgres::tool("valkey-cli").display()
    );
    let container = json!({"name": "web", "image": "web:2", "envFrom": [own("mail"), own("licence")], "env": [{"name": "MEDIA", "value": "/media"}]});
    ns.edit(
        "shop",
        merged(
            shell_migration("web:2", &script, ""),
            json!({
                "template": {"spec": {"containers": [container]}},
                "generatedSecrets": [{"name": "KEY"}],
                "volumes": [{"name": "media", "mountPath": "/media"}],
                "valkey": {"enable": true},
                "migrate": {"rehearsalSecrets": ["licence"]},
            }),
        ),
    );
    std::fs::write(node.claim("shop-volume-media").join("real-upload"), "").unwrap();
    ns.wait_for("statefulsets/shop-valkey");
    ns.roll_out("statefulsets/shop-valkey");
    let log = node.run_job("rehearsal");
    for given in [
        "LICENCE=real-licence",
        "MAIL=withheld",
        "\nOK\n",
        &ns.secret("shop-generated")["KEY"],
    ] {
        assert_has(&log, given);
    }
    let passwords = [
        &node.connection()["PGPASSWORD"],
        &ns.secret("shop-valkey")["REDIS_PASSWORD"],
    ]
    .map(String::clone);
    for real in [
        "real-mail",
        "real-upload",
        "real-foreign",
        &passwords[0],
        &passwords[1],
    ] {
        assert_lacks(&log, real);
    }
    end_migration(&node, 0);
}

#[test]
fn a_killed_server_stops_the_release_with_its_cause_and_a_retry_goes_on() {
    let (ns, _reconciler) = shop(spec());
    let node = Node::new(&ns, "shop", 18);
    let _primary = serving(&node, KEYS);
    ns.edit("shop", sql_migration("web:2", "SELECT"));
    let mut pod = node.job_pod("rehearsal");
    pod.run_next(&[]);
    pod.run_next(&[]);
    let pid = std::fs::read_to_string(
        pod.volume("app-reconciler-work")
            .join("scratch/postmaster.pid"),
    )
    .unwrap();
    let server = rustix::process::Pid::from_raw(pid.lines().next().unwrap().parse().unwrap());
    kill_process(server.unwrap(), Signal::KILL).unwrap();
    wait("the sidecar to notice", || {
        pod.sidecar(0).process.log().contains("has stopped")
    });
    let copy = pod.volume("app-reconciler-work").join("scratch");
    pod.finish();
    assert_has(
        ns.condition("shop", "Migrated", "RehearsalFailed"),
        "server was killed",
    );
    assert!(!copy.exists());
    wait_until_nothing_is_left(&ns);

    ns.kubectl(&["delete", "job", "shop-rehearse"]).ok();
    node.run_job("rehearsal");
    end_migration(&node, 0);
}

#[test]
fn a_copy_that_does_not_fit_says_so() {
    let (ns, _reconciler) = shop(spec());
    let node = Node::new(&ns, "shop", 18);
    let _primary = serving(
        &node,
        "CREATE TABLE rows AS SELECT md5(n::text) FROM generate_series(1, 20000) n",
    );
    ns.edit("shop", sql_migration("web:2", "SELECT"));
    let pod = node.job_pod("rehearsal");
    let launcher = failures::with_no_room_in(pod.volume("app-reconciler-work"));
    pod.finish_through(&launcher);
    assert_has(
        ns.condition("shop", "Migrated", "RehearsalFailed"),
        "the copy does not fit",
    );
}

#[test]
fn rehearse_tries_a_file_that_is_not_applied_and_changes_nothing() {
    let (ns, _reconciler) = shop(spec());
    let node = Node::new(&ns, "shop", 18);
    let _primary = serving(&node, KEYS);
    let kubelet = commands::operator(&ns);
    let stored = ns.get("applications/shop");
    let file = |change: Value| {
        let spec = merged_all([
            stored["spec"].clone(),
            change,
            json!({"migrate": {"rehearse": false}, "files": {"/settings": "new"}}),
        ]);
        json!({"apiVersion": stored["apiVersion"], "kind": "Application", "metadata": {"name": "shop"}, "spec": spec}).to_string()
    };
    let rehearse = |change: Value, format: &str| {
        let mut command = commands::command(&kubelet, &["rehearse", "-f", "-", "-o", format]);
        let file = file(change);
        std::thread::scope(|threads| {
            let person = threads.spawn(|| run(&mut command, file.as_bytes()));
            let pod = wait_for("the pod", || {
                ns.list("pods?labelSelector=example.delivion.de/role=rehearsal&fieldSelector=status.phase=Pending").pop()
            });
            let last = format!(
                "secrets/{}",
                text(&pod["spec"]["containers"][0]["envFrom"][0]["secretRef"]["name"])
            );
            ns.wait_for(&last);
            wait("its ConfigMaps", || {
                ns.list("configmaps")
                    .iter()
                    .filter(|it| it["metadata"]["ownerReferences"][0]["kind"] == "Job")
                    .count()
                    == 2
            });
            node.run_job("rehearsal");
            let output = person.join().unwrap();
            wait_until_nothing_is_left(&ns);
            output
        })
    };

    let breaks = rehearse(sql_migration("web:2", DROP), "text");
    assert_eq!(breaks.code, 1);
    assert_has(
        &breaks.out,
        "web:2 migrates a copy of shop in 0 s, and would break web:1\n  drops      keys.token   1 row has a value\n",
    );
    let harmless: Value =
        serde_json::from_str(&rehearse(sql_migration("web:2", "DELETE FROM keys"), "json").ok())
            .unwrap();
    assert_eq!(
        harmless["rehearsals"][0]["findings"],
        json!([{"change": "Deletes", "name": "keys", "rows": 2, "total": 2}])
    );
    let fails = rehearse(
        sql_migration("web:2", "SELECT token::int FROM keys"),
        "markdown",
    );
    assert_eq!(fails.code, 1);
    assert_has(&fails.out, "would stop with RehearsalFailed");
    assert_lacks(fails.out + &fails.err, "a-token");

    assert_eq!(
        ns.get("applications/shop")["metadata"]["generation"],
        stored["metadata"]["generation"]
    );
    assert_eq!(node.sql(0, "SELECT count(token) FROM keys"), "1");
    assert_eq!(
        ns.list("jobs?labelSelector=example.delivion.de/role=rehearsal")
            .len(),
        0
    );
    let same = ns.get("applications/shop").to_string();
    assert_has(
        run(
            &mut commands::command(&kubelet, &["rehearse", "-f", "-"]),
            same.as_bytes(),
        )
        .ok(),
        "needs no rehearsal",
    );
}
