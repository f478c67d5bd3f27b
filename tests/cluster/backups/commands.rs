//! `history`, `backups`, `rollback`, `run` and `psql`, with the roles that we ship for users.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use super::*;
use crate::support::postgres::{Kubelet, tool};

/// A person with `app-reconciler-plan` and `app-reconciler-operate`.
pub fn operator(ns: &Ns<'static>) -> Kubelet {
    ns.create("serviceaccounts", json!({"metadata": {"name": "operator"}}));
    let account = format!("--serviceaccount={}:operator", ns.name);
    for role in ["app-reconciler-plan", "app-reconciler-operate"] {
        ns.kubectl(&[
            "create",
            "rolebinding",
            role,
            "--clusterrole",
            role,
            &account,
        ])
        .ok();
    }
    Kubelet::new(ns, &ns.plane.token_of(&ns.name, "operator"))
}

pub fn command(kubelet: &Kubelet, arguments: &[&str]) -> Command {
    let mut command = binary();
    command
        .env("KUBECONFIG", &kubelet.kubeconfig)
        .args(arguments);
    command
}

/// Runs a command that starts a pod of this role, which has to be gone afterwards.
fn in_a_pod<'a>(
    node: &'a Node<'a>,
    kubelet: &Kubelet,
    role: &str,
    arguments: &[&str],
    input: &str,
) -> Output {
    let output = std::thread::scope(|threads| {
        let person = threads.spawn(|| run(&mut command(kubelet, arguments), input.as_bytes()));
        let pod = node.job_pod(role);
        kubelet.start(node.ns, &pod);
        kubelet.serve(&pod, || person.is_finished());
        person.join().unwrap()
    });
    assert_gone(node.ns, role);
    output
}

#[track_caller]
fn assert_gone(ns: &Ns, role: &str) {
    let selector = format!("?labelSelector=example.delivion.de/role={role}");
    assert_eq!(ns.list(&format!("jobs{selector}")).len(), 0);
    wait("the pod to go", || {
        ns.list(&format!("pods{selector}")).is_empty()
    });
}

#[test]
fn after_a_failed_migration_one_command_brings_the_rows_back_and_psql_shows_them() {
    let (ns, _reconciler) = shop(database(merged(
        backup(json!({"verify": false})),
        json!({"dbname": "shop"}),
    )));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 'müller' AS name");
    start_app(&ns);
    ns.edit(
        "shop",
        merged(image("web:2"), json!({"migrate": {"args": ["migrate"]}})),
    );
    node.run_job("backup");
    node.sql(0, "DELETE FROM rows");
    end_migration(&node, 1);
    ns.condition("shop", "Migrated", "MigrationFailed");
    let kubelet = operator(&ns);
    let as_operator = |arguments: &[&str]| run(&mut command(&kubelet, arguments), b"");

    let history = as_operator(&["history", "shop", "-o", "json"]).json()["releases"].take();
    assert_eq!(
        (&history[0]["state"], &history[1]["serving"]),
        (&json!("Failed"), &json!(true))
    );
    let backup = text(&history[0]["backup"]);
    let table = as_operator(&["history", "shop"]).ok();
    assert!(
        table.lines().nth(1).unwrap().ends_with(&backup)
            && table.lines().nth(2).unwrap().starts_with("1 *"),
        "{table}"
    );
    assert_has(
        as_operator(&["rollback", "shpo"]).exits(1).err,
        "but there is shop",
    );

    let spec = ns.get("applications/shop")["spec"].take();
    let plan = as_operator(&["rollback", "shop", "--with-data"]).ok();
    for part in [
        "dbname: \"shop_r3\"",
        &backup,
        "is left behind",
        "create Job shop-restore",
        "Nothing was changed",
    ] {
        assert_has(&plan, part);
    }
    let planner = ns.kubeconfig_for(&ns.plane.url, &ns.account("app-reconciler-plan"));
    let denied = run(
        binary()
            .env("KUBECONFIG", planner)
            .args(["rollback", "shop", "--with-data", "--yes"]),
        b"",
    );
    assert_has(
        denied.exits(1).err,
        "cannot update resource \"applications\"",
    );
    assert_eq!(ns.get("applications/shop")["spec"], spec);

    let done = std::thread::scope(|threads| {
        let person = threads.spawn(|| as_operator(&["rollback", "shop", "--with-data", "--yes"]));
        wait("the edit", || ns.get("applications/shop")["spec"] != spec);
        let_primary_see(&ns, &primary);
        node.run_job("restore-check");
        let restoring = node.job_pod("restore");
        for refused in [["run", "shop", "--", "true"], ["psql", "shop", "--", "-l"]] {
            assert_has(as_operator(&refused).exits(1).err, "Restoring");
        }
        restoring.finish();
        end_migration(&node, 0);
        start_app(&ns);
        person.join().unwrap()
    });
    assert_has(&done.err, "note: waiting: Restoring");
    assert_has(done.ok(), "Make the same one in Git");
    assert_eq!(ns.first_container(APP)["image"], "web:1");

    let rows = in_a_pod(
        &node,
        &kubelet,
        "psql",
        &["psql", "shop", "--", "-At"],
        "SELECT name, current_database() FROM rows; mistyped; SELECT 'too late'",
    );
    assert_eq!(rows.exits(3).out, "müller|shop_r3\n");
    assert_lacks(plan, &ns.password("shop"));
}

#[test]
fn backups_lists_what_is_stored_and_downloads_it_while_the_database_is_down() {
    let s3 = S3::start();
    for place in [backup(json!({})), to_s3()] {
        let keys = json!({"generatedSecrets": [{"name": "KEY"}]});
        let (ns, _reconciler) = shop(merged_all([
            database(place),
            keys,
            database(json!({"backup": {"keys": "Include", "verify": false}})),
        ]));
        give_login(&ns, &s3);
        let node = Node::new(&ns, "shop", 18);
        let primary = start_database(&node);
        let kubelet = operator(&ns);
        if ns.has("persistentvolumeclaims/shop-backups") {
            assert_has(
                run(&mut command(&kubelet, &["backups", "shop"]), b"").ok(),
                "has no backups",
            );
            ns.bind("persistentvolumeclaims/shop-backups");
        }
        node.sql(0, "CREATE TABLE rows AS SELECT md5(n::text) FROM generate_series(1, 20000) AS n; ALTER ROLE CURRENT_USER SET a.b = 'MARKER'");
        let [first, second] = [back_up(&node).0, back_up(&node).0];
        primary.stop();
        let backups = |arguments: &[&str]| {
            in_a_pod(
                &node,
                &kubelet,
                "storage",
                &[&["backups", "shop"], arguments].concat(),
                "",
            )
        };

        let listed = backups(&["-o", "json"]).json()["backups"].take();
        assert_eq!(
            [
                &listed[0]["name"],
                &listed[1]["name"],
                &listed[1]["record"]["reason"]
            ],
            [&second, &first, "manual"]
        );
        assert_no_marker(&listed.to_string());
        assert_has(backups(&[]).ok(), &format!("{first}  manual"));

        let folder = tempfile::tempdir().unwrap();
        let to = folder.path().to_str().unwrap();
        assert_has(
            backups(&["--download", &first.replace("Z.", "."), "--to", to])
                .exits(1)
                .err,
            &format!("but it has {first}"),
        );
        let said = backups(&["--download", &first, "--to", to]).ok();
        let dump = folder.path().join(first.rsplit('/').next().unwrap());
        let rows = run(
            Command::new(tool("postgresql-18").join("pg_restore"))
                .arg("-af-")
                .arg(&dump),
            b"",
        )
        .ok();
        assert!(rows.lines().filter(|it| it.len() == 32).count() >= 20000);
        let key = dump.with_extension("keys").join("KEY");
        assert_eq!(
            std::fs::read_to_string(&key).unwrap(),
            ns.secret("shop-generated")["KEY"]
        );
        assert_eq!(
            [&dump, &key].map(|it| it.metadata().unwrap().permissions().mode() & 0o777),
            [0o600; 2]
        );
        assert_lacks(said, &ns.secret("shop-generated")["KEY"]);
        assert_has(
            backups(&["--download", &first, "--to", to]).exits(1).err,
            "exists already",
        );

        if !ns.has("persistentvolumeclaims/shop-backups") {
            ns.patch(
                "secrets/s3-login",
                json!({"stringData": {"RCLONE_CONFIG_S3_SECRET_ACCESS_KEY": "wrong"}}),
            );
            assert_has(backups(&[]).exits(1).err, "the storage refuses the login");
        }
    }
}

fn version(name: &str) -> Value {
    let container = json!({"name": "web", "image": format!("web:{name}"), "env": [{"name": "VERSION", "value": name}]});
    pod_spec(json!({"containers": [container]}))
}

#[test]
fn run_uses_the_version_that_serves_and_passes_on_its_streams_and_its_code() {
    let (ns, _reconciler) = shop(version("1"));
    let node = Node::new(&ns, "shop", 18);
    start_app(&ns);
    ns.edit("shop", version("2"));
    wait("a pod of the next version", || app_pods(&ns) == 2);
    let script = r#"echo "$VERSION $0"; cat >&2; exit 7"#;
    let output = in_a_pod(
        &node,
        &operator(&ns),
        "run",
        &["run", "shop", "--", "sh", "-c", script, "$(A) &b=c"],
        "typed",
    )
    .exits(7);
    assert_eq!(output.out, "1 $(A) &b=c\n");
    assert!(output.err.ends_with("typed"), "{}", output.err);
}

#[test]
fn no_way_of_ending_run_leaves_its_pod() {
    let (ns, _reconciler) = shop(json!({}));
    let node = Node::new(&ns, "shop", 18);
    start_app(&ns);
    let kubelet = operator(&ns);
    let start = || {
        let person = Process::spawn(&mut command(&kubelet, &["run", "shop", "--", "true"]));
        (person, node.job_pod("run"))
    };
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::HUP, 129)] {
        let (mut person, _pod) = start();
        person.signal(signal);
        assert_eq!(person.exit_code(), Some(code));
        assert_gone(&ns, "run");
    }

    let (mut person, pod) = start();
    kubelet.start(&ns, &pod);
    kubelet.hang_up();
    assert_eq!(person.exit_code(), Some(1));
    assert_has(person.log(), "the connection was lost");
    assert_gone(&ns, "run");

    let (mut person, pod) = start();
    let waiting = json!({"waiting": {"reason": "ErrImagePull", "message": "no \u{1b}[2J image"}});
    let status = json!({"containerStatuses": [merged(ended_container("web", 0, ""), json!({"state": null}))]});
    let mut status = json!({"status": status});
    status["status"]["containerStatuses"][0]["state"] = waiting;
    ns.patch(
        &format!("pods/{}/status", text(&pod.object()["metadata"]["name"])),
        status,
    );
    assert_eq!(person.exit_code(), Some(1));
    assert!(
        person.log().contains("ErrImagePull") && !person.log().contains('\u{1b}'),
        "{}",
        person.log()
    );
    assert_gone(&ns, "run");

    // A process that is killed can delete nothing. It only stops putting the deadline off.
    let (person, pod) = start();
    let job = format!(
        "jobs/{}",
        text(&pod.object()["metadata"]["ownerReferences"][0]["name"])
    );
    wait("a later deadline", || {
        ns.get(&job)["spec"]["activeDeadlineSeconds"].as_u64() > Some(120)
    });
    person.signal(Signal::KILL);
    assert_eq!(ns.get(&job)["spec"]["ttlSecondsAfterFinished"], 30);
    ns.patch(&job, json!({"spec": {"activeDeadlineSeconds": 1}}));
    wait("the pod to go", || {
        ns.list("pods?labelSelector=example.delivion.de/role=run")
            .is_empty()
    });
}

#[test]
fn a_permission_that_is_missing_is_named() {
    let (ns, _reconciler) = shop(json!({}));
    let node = Node::new(&ns, "shop", 18);
    start_app(&ns);
    let planner = Kubelet::new(&ns, &ns.account("app-reconciler-plan"));
    let refused = run(&mut command(&planner, &["run", "shop", "--", "true"]), b"")
        .exits(1)
        .err;
    assert!(
        refused.contains("cannot create resource \"jobs\"")
            && refused.contains("app-reconciler-operate"),
        "{refused}"
    );

    // The reconciler's own role may make Jobs, and may not enter their pods.
    let output = in_a_pod(
        &node,
        &Kubelet::new(&ns, &ns.plane.token),
        "run",
        &["run", "shop", "--", "true"],
        "",
    );
    assert_has(output.exits(1).err, "\"pods/exec\"");
}
