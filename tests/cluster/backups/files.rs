//! The files on the app's volumes, with real restic.

use super::*;
use crate::support::postgres::tool;

const CLAIM: &str = "persistentvolumeclaims/shop-volume-media";
const USER: u32 = 1000;

/// A database with these backups, and a volume of an app that runs as [`USER`].
pub fn with_media(database_spec: Value) -> Value {
    let volumes = json!({"volumes": [{"name": "media", "mountPath": "/data"}]});
    let user = pod_spec(json!({"securityContext": {"runAsUser": USER}}));
    merged_all([database(database_spec), volumes, user])
}

/// Runs shell in the volume, as the app.
#[track_caller]
pub fn in_media(node: &Node, script: &str) -> String {
    use std::os::unix::process::CommandExt;
    let dir = node.claim("shop-volume-media");
    run(Command::new("chmod").arg("2775").arg(&dir), b"").ok();
    let mut shell = node.command("bash", &Default::default());
    if rustix::process::geteuid().is_root() {
        shell.uid(USER);
    }
    run(shell.current_dir(dir).args(["-ec", script]), b"").ok()
}

/// Each entry with its type, mode, owner, link and content.
fn listing(node: &Node) -> String {
    in_media(
        node,
        r"find . -mindepth 1 -printf '%p %y %m %U %l\n' | sort; find . -type f -exec cksum {} + | sort",
    )
}

/// The tags of the snapshots in the claim.
fn snapshots(node: &Node) -> Vec<String> {
    let repository = node
        .claim("shop-backups")
        .join(&node.ns.name)
        .join("shop/files");
    let mut restic = Command::new(tool("restic"));
    restic.args([
        "snapshots",
        "--json",
        "--no-lock",
        "--no-cache",
        "--insecure-no-password",
        "-r",
    ]);
    let listed = run(restic.arg(repository), b"").json();
    items(&listed)
        .iter()
        .map(|it| text(&it["tags"][0]))
        .collect()
}

fn stem(name: &str) -> &str {
    name.splitn(3, '/')
        .last()
        .unwrap()
        .trim_end_matches(".dump")
}

#[test]
fn keys_rows_and_files_come_back_from_s3_before_the_app_starts() {
    let s3 = S3::start();
    let keys = json!({"generatedSecrets": [{"name": "SECRET_KEY"}, {"name": "GIVEN"}]});
    let spec = merged_all([
        with_media(to_s3()),
        keys,
        database(json!({"backup": {"keys": "Include"}})),
    ]);
    let ns = Ns::on(&WITH_JOBS);
    let given = json!({"GIVEN": "MARKER ü\n'$x\n", "RETIRED": "MARKER-2"});
    ns.create(
        "secrets",
        json!({"metadata": {"name": "shop-generated"}, "stringData": given}),
    );
    ns.create(
        "secrets",
        json!({"metadata": {"name": "s3-login"}, "stringData": s3.confined_login()}),
    );
    ns.app("shop", spec.clone());
    let _reconciler = ns.start(Mode::Watch, &["-vv"]);
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    in_media(
        &node,
        r#"mkdir -p 'a b/empty' closed; echo 1 >'a b/müller *'; echo 2 >$'-line\nbreak'; echo 3 >.hidden
        echo 4 >private; chmod 600 private; echo 5 >closed/run; chmod 755 closed/run; chmod 555 closed
        ln -s /etc/passwd link; ln private twin"#,
    );
    let (name, _) = back_up(&node);

    let copy = Ns::on(&WITH_JOBS);
    give_login(&copy, &s3);
    copy.app(
        "shop",
        merged(
            spec,
            database(json!({"restore": {"from": format!("{}/shop", ns.name)}})),
        ),
    );
    let reconciler = copy.start(Mode::Watch, &["-vv"]);
    let other = Node::new(&copy, "shop", 18);
    let _primary = start_database(&other);
    assert!(!copy.has("secrets/shop-generated"));
    let mut log = restore(&other);
    let files = other.job_pod("restore-files");
    wait("the status to say so", || {
        copy.condition("shop", "DatabaseReady", "Restoring")
            .contains("files")
    });
    assert!(!copy.has(APP));
    log += &files.finish();
    copy.wait_for(APP);

    assert_eq!(copy.secret("shop-generated"), ns.secret("shop-generated"));
    assert_eq!(other.sql(0, ROWS), "1");
    assert_eq!(listing(&other), listing(&node));
    wait_for_result(&copy, &format!("restored from {name}"));
    assert_lacks(notices(&copy), "after the restore");
    let everything = copy
        .kubectl(&["get", "pods,jobs,events,appr,pvc", "-o", "json"])
        .ok()
        + &log
        + &reconciler.log();
    assert_no_marker(&everything);
    assert_lacks(everything, &ns.secret("shop-generated")["SECRET_KEY"]);
    copy.assert_idle(&reconciler);
    in_media(&node, "chmod 755 closed");
    in_media(&other, "chmod 755 closed");
}

#[test]
fn a_restore_adds_the_files_of_its_own_time_and_changes_none_and_a_snapshot_goes_with_its_dump() {
    let (ns, _reconciler) = shop(with_media(backup(json!({"keep": 2, "verify": false}))));
    let node = Node::new(&ns, "shop", 18);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    in_media(
        &node,
        "head -c 2000000 /dev/urandom >large; head -c 1000000 /dev/urandom >early",
    );
    let stored = || {
        let size = run(
            Command::new("du").arg("-sb").arg(
                node.claim("shop-backups")
                    .join(&ns.name)
                    .join("shop/files/data"),
            ),
            b"",
        )
        .ok();
        size.split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            / 1_000_000
    };
    back_up(&node);
    let with_early = stored();
    in_media(
        &node,
        "rm early; mkdir in was-a-folder; echo old | tee edited in/deleted was-a-folder/file one; ln one two",
    );
    let (wanted, _) = back_up(&node);
    assert_eq!(stored(), with_early);
    in_media(&node, "echo later >later");
    let (newest, _) = back_up(&node);
    assert_eq!(snapshots(&node), [stem(&wanted), stem(&newest)]);
    assert_eq!(stored(), with_early - 1);

    in_media(
        &node,
        "rm -r later in/deleted two was-a-folder; echo new | tee edited added was-a-folder; chmod 500 in
        # As a killed restore leaves it.
        mkdir -p .app-reconciler-restore/in; echo half >.app-reconciler-restore/in/deleted",
    );
    ns.edit(
        "shop",
        database(json!({"dbname": "back", "restore": {"backup": wanted}})),
    );
    let_primary_see(&ns, &primary);
    restore(&node);
    let files = node.job_pod("restore-files");
    assert_eq!(app_pods(&ns), 0);
    files.finish();
    wait("the app to start", || ns.replicas(APP) != 0);
    assert_eq!(
        in_media(
            &node,
            "ls -A; grep -H . added edited in/deleted two was-a-folder; stat -c %a in"
        ),
        "added\nedited\nin\nlarge\none\ntwo\nwas-a-folder\n\
         added:new\nedited:new\nin/deleted:old\ntwo:old\nwas-a-folder:new\n2500\n"
    );
    in_media(&node, "chmod 700 in");
}

#[test]
fn a_lost_volume_costs_no_snapshot_and_a_restore_fills_it_though_the_database_has_tables() {
    let (ns, _reconciler) = shop(with_media(backup(json!({"keep": 1, "verify": false}))));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    in_media(&node, "echo picture >upload");
    // As a backup leaves it that is killed while it makes the repository.
    let false_start = format!(
        "umask 002; mkdir -p {0}/shop/files/keys; touch {0}/shop/files/keys/{1}",
        ns.name,
        "a".repeat(64)
    );
    run(
        node.command("sh", &Default::default())
            .current_dir(node.claim("shop-backups"))
            .args(["-ec", &false_start]),
        b"",
    )
    .ok();
    back_up(&node);

    in_media(&node, "rm upload");
    ns.patch(CLAIM, json!({"metadata": {"finalizers": null}}));
    ns.delete(CLAIM);
    assert_has(
        ns.condition("shop", "Synced", "DataLost"),
        "add restore: {}",
    );
    assert_has(
        ns.wait_for_warning("DataLost"),
        "shop-volume-media was deleted",
    );
    std::thread::sleep(std::time::Duration::from_secs(1));
    ns.kubectl(&["create", "job", "by-hand", "--from=cronjob/shop-backup"])
        .ok();
    assert_has(node.run_job("backup"), "deleting");

    ns.edit("shop", database(json!({"restore": {}})));
    node.run_job("restore-check");
    let files = node.job_pod("restore-files");
    assert_eq!(app_pods(&ns), 0);
    files.finish();
    assert_has(ns.wait_for_warning("NotRestored"), "older than the rows");
    ns.synced("shop");
    assert_eq!(in_media(&node, "cat upload"), "picture\n");
    assert_eq!(ns.replicas(APP), 1);
}

#[test]
fn trouble_with_the_files_costs_no_dump_and_a_dump_that_does_not_restore_costs_no_files() {
    let (ns, _reconciler) = shop(with_media(backup(json!({}))));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1 AS n");
    in_media(&node, "echo 1 >closed; chmod 0 closed");
    let failed = try_backup(&node);
    assert_has(failed.err.replace('\n', " "), "the dump is stored as");
    assert_fails(&ns, failed, "may not read or write some of the files");
    assert!(database_status(&ns)["lastBackupTime"].is_string());
    assert!(snapshots(&node)[0].ends_with("+incomplete"));

    in_media(&node, "chmod 600 closed");
    node.sql(
        0,
        "CREATE FUNCTION fits(int) RETURNS bool IMMUTABLE RETURN true;
        ALTER TABLE rows ADD CHECK (public.fits(n));
        CREATE OR REPLACE FUNCTION fits(int) RETURNS bool IMMUTABLE RETURN false",
    );
    assert_fails(&ns, try_backup(&node), "rows break a constraint");
    assert_has(
        ns.condition("shop", "BackupReady", "BackupFailed"),
        ".unverified",
    );
    assert_eq!(snapshots(&node).len(), 2);
}
