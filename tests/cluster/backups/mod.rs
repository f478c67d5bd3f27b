//! Backups and restores: the real Job controller makes the pods, and their very commands run against
//! real PostgreSQL, rclone and an S3 server.

mod answers;
mod children;
mod commands;
mod external;
mod failures;
mod files;
mod keys;
mod lost_data;
mod recipes;
mod rehearsal;
mod rehearsed_changes;
mod restores;
mod turns;
mod verification;

use std::path::Path;
use std::process::Command;

use crate::support::postgres::{Node, Pod};
use crate::support::s3::S3;
use crate::support::*;

const APP: &str = "deployments/shop-deployment";
const ROWS: &str = "SELECT count(*) FROM rows";

/// `backup`, with `more` merged over it.
pub fn backup(more: Value) -> Value {
    json!({"backup": merged(json!({"schedule": "0 3 * * *"}), more)})
}

fn to_s3() -> Value {
    backup(json!({"remote": "s3:backups/all", "secret": "s3-login"}))
}

fn give_login(ns: &Ns, s3: &S3) {
    let secret = json!({"metadata": {"name": "s3-login"}, "stringData": s3.login()});
    ns.create("secrets", secret);
}

/// The Application "shop" in a namespace of its own, with a reconciler running.
fn shop(spec: Value) -> (Ns<'static>, Reconciler) {
    let ns = Ns::on(&WITH_JOBS);
    ns.app("shop", spec);
    let reconciler = ns.start(Mode::Watch, &["-vv"]);
    (ns, reconciler)
}

/// Starts the primary, and reports it as the StatefulSet's controller would.
fn start_database<'a>(node: &'a Node<'a>) -> Pod<'a> {
    let ns = node.ns;
    ns.synced("shop");
    let primary = node.start(0);
    if !ns.has("persistentvolumeclaims/data-shop-statefulset-0") {
        ns.claim("shop", 0, "growing");
    }
    ns.roll_out("statefulsets/shop-statefulset");
    primary
}

/// Runs `app-reconciler backup`, while `kubelet` runs the pod that this makes.
fn back_up_by(node: &Node, kubelet: impl FnOnce() -> String) -> Output {
    let ns = node.ns;
    ns.synced("shop");
    // Backups are named by the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    std::thread::scope(|threads| {
        let command = threads.spawn(|| ns.run(&["backup", "shop", "--timeout", "80s"]));
        assert_no_marker(&kubelet());
        command.join().unwrap()
    })
}

fn try_backup<'a>(node: &'a Node<'a>) -> Output {
    back_up_by(node, || node.run_job("backup"))
}

/// Returns the backup's path below its place, and its time.
#[track_caller]
fn back_up<'a>(node: &'a Node<'a>) -> (String, String) {
    let said = try_backup(node).ok();
    let words = said
        .strip_prefix("Stored ")
        .unwrap()
        .trim_end_matches(".\n");
    let (name, time) = words.split_once(", as of ").unwrap();
    (name.into(), time.into())
}

/// Runs both Jobs of a restore into an empty database, and returns the second's log.
#[track_caller]
fn restore<'a>(node: &'a Node<'a>) -> String {
    node.run_job("restore-check");
    node.run_job("restore")
}

/// Reports the end of the migration's container, which is the user's and does not run here.
fn end_migration(node: &Node, exit_code: i32) {
    let ns = node.ns;
    let migrations =
        "pods?labelSelector=example.delivion.de/role=migration&fieldSelector=status.phase=Pending";
    let pod = wait_for("the migration", || ns.list(migrations).pop());
    let phase = if exit_code == 0 {
        "Succeeded"
    } else {
        "Failed"
    };
    let status =
        json!({"phase": phase, "containerStatuses": [ended_container("web", exit_code, "")]});
    ns.patch(
        &format!("pods/{}/status", text(&pod["metadata"]["name"])),
        json!({"status": status}),
    );
}

/// Gives the second namespace the first one's backups, in the claim "copied".
fn copy_backups(from: &Node, to: &Node) {
    to.copy(&from.claim("shop-backups"), &to.claim("copied"));
    let request =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    to.ns.create(
        "persistentvolumeclaims",
        json!({"metadata": {"name": "copied"}, "spec": request}),
    );
}

fn database_status(ns: &Ns) -> Value {
    ns.get("applications/shop")["status"]["database"].take()
}

#[track_caller]
fn wait_for_result(ns: &Ns, result: &str) {
    wait(result, || database_status(ns)["restore"] == result);
}

/// Without the records of the dumps that are there.
fn without_records(mut files: Vec<String>) -> Vec<String> {
    let all = files.clone();
    let has_its_dump = |stem: &str| {
        ["dump", "unverified"]
            .iter()
            .any(|end| all.contains(&format!("{stem}.{end}")))
    };
    files.retain(|file| !file.strip_suffix(".json").is_some_and(has_its_dump));
    files
}

fn record_of(node: &Node, name: &str) -> Value {
    let file = node.claim("shop-backups").join(name).with_extension("json");
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// The messages of the status's notices, as one text.
fn notices(ns: &Ns) -> String {
    let status = ns.get("applications/shop")["status"].take();
    items(&status["notices"])
        .iter()
        .map(|it| text(&it["message"]))
        .collect()
}

#[track_caller]
fn assert_fails(ns: &Ns, command: Output, cause: &str) {
    assert_has(command.exits(1).err.replace('\n', " "), cause);
    wait(cause, || {
        ns.condition("shop", "BackupReady", "BackupFailed")
            .contains(cause)
    });
}

/// Has the running primary make the database that the spec now names.
fn let_primary_see(ns: &Ns, primary: &Pod) {
    ns.synced("shop");
    ns.roll_out("statefulsets/shop-statefulset");
    primary.refresh_login();
}

fn files_in(dir: &Path) -> Vec<String> {
    let mut find = Command::new("find");
    let found = run(find.arg(dir).args(["-type", "f", "-printf", "%P\n"]), b"").ok();
    let mut files: Vec<String> = found.lines().map(String::from).collect();
    files.sort();
    without_records(files)
}

/// Reports the app's pods as ready, and waits until their release serves.
fn start_app(ns: &Ns) {
    wait("a release to serve", || {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        for pod in ns.list(
            "pods?labelSelector=example.delivion.de/app=shop&fieldSelector=status.phase=Pending",
        ) {
            ns.patch(
                &format!("pods/{}/status", text(&pod["metadata"]["name"])),
                json!({"status": status}),
            );
        }
        ns.get("applications/shop")["status"]["releases"][0]["state"] == "Serving"
    });
}

fn app_pods(ns: &Ns) -> usize {
    ns.list("pods?labelSelector=example.delivion.de/app=shop")
        .len()
}

/// One of each thing that a dump has to carry, and pgbench's tables.
fn fill(node: &Node) {
    node.sql(
        0,
        r#"CREATE EXTENSION IF NOT EXISTS pg_trgm;
        CREATE SCHEMA "other schema";
        CREATE TABLE "other schema".notes (id serial, body text, file oid);
        CREATE INDEX ON "other schema".notes USING gin (body gin_trgm_ops);
        INSERT INTO "other schema".notes (body, file) VALUES ('café', lo_from_bytea(0, 'large'));
        GRANT SELECT ON "other schema".notes TO pg_monitor;"#,
    );
    let mut pgbench = node.command("pgbench", &node.connection());
    run(pgbench.args(["-i", "-q", "--foreign-keys"]), b"").ok();
}

/// Takes a backup while pgbench writes.
fn back_up_under_load<'a>(node: &'a Node<'a>) -> (String, String) {
    let mut pgbench = node.command("pgbench", &node.connection());
    let mut load = Process::spawn(pgbench.args(["-c", "2", "-R", "100", "-T", "300"]));
    node.wait_sql(0, "SELECT count(*) > 20 FROM pgbench_history", "t");
    let backup = back_up(node);
    assert_eq!(load.child.try_wait().unwrap(), None, "{}", load.log());
    backup
}

/// All that `fill` made is there, and is the login's. Each of pgbench's transactions is whole.
#[track_caller]
fn assert_filled(node: &Node) {
    let books_balance = "SELECT count(*) > 20, sum(delta) = ALL (ARRAY[
        (SELECT sum(abalance) FROM pgbench_accounts),
        (SELECT sum(tbalance) FROM pgbench_tellers),
        (SELECT sum(bbalance) FROM pgbench_branches)]) FROM pgbench_history";
    assert_eq!(node.sql(0, books_balance), "t|t");
    let note = r#"SELECT body, similarity(body, body), convert_from(lo_get(file), 'UTF8'),
        nextval('"other schema".notes_id_seq'), relowner = current_user::regrole, relacl::text ~ 'pg_monitor=r'
        FROM "other schema".notes, pg_class WHERE relname = 'notes'"#;
    assert_eq!(node.sql(0, note), "café|1|large|2|t|t");
}
