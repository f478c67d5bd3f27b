//! What a backup that goes wrong says and leaves, and what pruning deletes.

use std::fs;

use super::*;
use crate::support::postgres::as_unknown_user;

const TOO_LARGE_FOR_NO_ROOM: &str =
    "CREATE TABLE rows AS SELECT md5(n::text) FROM generate_series(1, 20000) n";

/// Runs a container with the directory `dir` as a file system of 64 KB, which only it can see.
pub fn with_no_room_in(dir: &Path) -> Vec<String> {
    let script = r#"mount -t tmpfs -o size=64k tmpfs "$0"
        "$@"; code=$?
        echo "left: $(find "$0" -type f)."
        exit $code"#;
    let words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script];
    let mut words = Vec::from(words.map(String::from));
    words.push(dir.display().to_string());
    words
}

#[test]
fn a_backup_that_fails_says_why_leaves_nothing_and_prunes_nothing() {
    let (ns, reconciler) = shop(database(backup(json!({"keep": 1}))));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, TOO_LARGE_FOR_NO_ROOM);
    let (good, time) = back_up(&node);
    ns.condition("shop", "BackupReady", "BackupReady");

    let mut locker = node.command("psql", &node.connection());
    let locker = Process::spawn(locker.args(["-c", "BEGIN; LOCK rows; SELECT pg_sleep(80)"]));
    let sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    node.wait_sql(0, &format!("SELECT count(*) {sleepers}"), "1");
    let killed = back_up_by(&node, || {
        let mut pod = node.job_pod("backup");
        let dump = pod.start_next(&[]);
        node.wait_sql(0, "SELECT count(*) FROM pg_locks WHERE NOT granted", "1");
        pod.kill(dump);
        pod.finish()
    });
    assert_fails(&ns, killed, "it was killed");
    node.sql(0, &format!("SELECT pg_terminate_backend(pid) {sleepers}"));
    drop(locker);

    let full = back_up_by(&node, || {
        let mut pod = node.job_pod("backup");
        pod.run_next(&[]);
        let launcher = with_no_room_in(pod.volume("backups"));
        let log = pod.finish_through(&launcher);
        assert_has(&log, "left: .");
        log
    });
    assert_fails(&ns, full, "the storage is full");

    // The rows of a constraint that is NOT VALID in all but name.
    node.sql(
        0,
        "CREATE FUNCTION known(text) RETURNS bool IMMUTABLE RETURN true;
        CREATE TABLE checked (word text CHECK (known(word)));
        INSERT INTO checked VALUES ('MARKER-row');
        CREATE OR REPLACE FUNCTION known(text) RETURNS bool IMMUTABLE RETURN false",
    );
    assert_fails(&ns, try_backup(&node), "rows break a constraint");
    node.sql(
        0,
        "CREATE OR REPLACE FUNCTION known(text) RETURNS bool LANGUAGE plpgsql
        AS $$ BEGIN RAISE 'bad %', $1 USING errcode = 'undefined_column'; END $$",
    );
    assert_fails(&ns, try_backup(&node), "the dump is kept as");
    let files = files_in(&node.claim("shop-backups"));
    let [_, kept] = &files[..] else {
        panic!("{files:?}")
    };
    assert!(kept.ends_with(".unverified") && record_of(&node, kept)["verified"] == false);
    wait("the newest", || {
        ns.condition("shop", "BackupReady", "BackupFailed")
            .contains(kept)
    });
    let status = ns.get("applications/shop")["status"].take();
    assert_no_marker(&status.to_string());
    assert_eq!(status["database"]["lastBackupTime"], time);
    assert_eq!(files[0], good);
    ns.condition("shop", "DatabaseReady", "DatabaseReady");
    assert_has(
        ns.run(&["status", "shop"]).ok(),
        &format!("Last backup: {time}"),
    );

    // The failure stands when its Job is gone, until a backup succeeds.
    ns.kubectl(&["delete", "jobs", "--all"]).ok();
    reconciler.ticks(3);
    ns.condition("shop", "BackupReady", "BackupFailed");
    ns.edit("shop", database(json!({"backup": {"verify": false}})));
    let (unverified, time) = back_up(&node);
    ns.condition("shop", "BackupReady", "BackupReady");
    assert_eq!(
        files_in(&node.claim("shop-backups")),
        [kept.as_str(), &unverified]
    );

    let seconds = time
        .parse::<k8s_openapi::jiff::Timestamp>()
        .unwrap()
        .as_second();
    let metric = || reconciler.metric("last_backup_timestamp_seconds");
    wait("the metric", || metric() == seconds as f64);
    ns.delete("applications/shop");
    wait("the metric to go", || metric() == 0.0);
}

#[test]
fn a_remote_that_refuses_says_why_and_shows_no_key() {
    let s3 = S3::start();
    let odd = "s3:backups/it's $(HOME) `id` * \"x\"";
    let settings = merged(to_s3(), backup(json!({"keep": 1, "remote": odd})));
    let (ns, reconciler) = shop(database(settings));
    give_login(&ns, &s3);
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, TOO_LARGE_FOR_NO_ROOM);
    back_up(&node);
    let (kept, _) = back_up(&node);
    let files = [format!(
        "{}/{kept}",
        odd.strip_prefix("s3:backups/").unwrap()
    )];
    assert_eq!(without_records(s3.files()), files);

    let wrong_key = json!({"RCLONE_CONFIG_S3_SECRET_ACCESS_KEY": "MARKER-wrong"});
    ns.patch("secrets/s3-login", json!({"stringData": wrong_key}));
    assert_fails(&ns, try_backup(&node), "the storage refuses the login");
    let no_type = json!({"RCLONE_CONFIG_S3_TYPE": null});
    ns.patch("secrets/s3-login", json!({"data": no_type}));
    assert_fails(&ns, try_backup(&node), "does not define the remote");
    assert_eq!(without_records(s3.files()), files);

    ns.patch("secrets/s3-login", json!({"stringData": s3.login()}));
    ns.edit(
        "shop",
        database(json!({"backup": {"remote": "s3:mistyped/all"}})),
    );
    assert_fails(&ns, try_backup(&node), "the bucket does not exist");

    // A remote that has files, and not objects.
    let dir = node.claim("elsewhere");
    let local = json!({"RCLONE_CONFIG_S3_TYPE": "local"});
    ns.patch("secrets/s3-login", json!({"stringData": local}));
    let remote = format!("s3:{}", dir.display());
    ns.edit("shop", database(json!({"backup": {"remote": remote}})));
    let full = back_up_by(&node, || {
        let mut pod = node.job_pod("backup");
        pod.run_next(&[]);
        let log = pod.finish_through(&with_no_room_in(&dir));
        assert_has(&log, "left: .");
        log
    });
    assert_fails(&ns, full, "the storage is full");
    let (name, _) = back_up(&node);
    assert_eq!(files_in(&dir), [name]);

    assert_no_marker(&reconciler.log());
    assert_no_marker(&ns.run(&["status", "shop"]).ok());
}

#[test]
fn pruning_touches_only_this_databases_own_backups() {
    let (ns, _reconciler) = shop(database(backup(json!({"keep": 2}))));
    let node = Node::new(&ns, "shop", 15);
    let primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let unknown_user = || node.job_pod("backup").finish_through(&as_unknown_user());
    back_up_by(&node, unknown_user).ok();
    let claim = node.claim("shop-backups");
    let mut kept = files_in(&claim);

    // An empty replacement is not backed up, whatever its extensions have.
    ns.edit("shop", database(json!({"dbname": "empty"})));
    primary.stop();
    let _primary = start_database(&node);
    node.sql(
        0,
        "CREATE EXTENSION cube; CREATE TABLE its (); ALTER EXTENSION cube ADD TABLE its",
    );
    assert_has(try_backup(&node).exits(1).err, "has no tables");
    ns.condition("shop", "BackupReady", "NoBackupYet");
    assert_eq!(files_in(&claim), kept);

    node.sql(0, "CREATE TABLE rows AS SELECT 2");
    let (rotated_away, _) = back_up(&node);
    let (folder, _) = rotated_away.rsplit_once('/').unwrap();
    for other in [
        "notes.txt",
        "20200101T000000Z.dump.gpg",
        "mine.dump",
        "29990101T000000Z.a.partial",
    ] {
        kept.push(format!("{folder}/{other}"));
        fs::write(claim.join(folder).join(other), "").unwrap();
    }
    let abandoned = "20200101T000000Z.shop-backup-1-abcde.partial";
    fs::write(claim.join(folder).join(abandoned), "").unwrap();
    kept.extend([back_up(&node).0, back_up(&node).0]);
    kept.sort();
    assert_eq!(files_in(&claim), kept);
}

#[test]
fn a_migration_does_not_start_while_its_backup_fails() {
    let migrate = json!({"migrate": {"command": ["migrate"], "backupFirst": true}});
    let (ns, _reconciler) = shop(merged(database(to_s3()), migrate));
    ns.create("secrets", json!({"metadata": {"name": "s3-login"}}));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    node.run_job("backup");
    let failure = ns.condition("shop", "Migrated", "MigrationFailed");
    assert_has(
        failure,
        "the backup before the migration failed: the secret does not define",
    );
    assert!(!ns.has("jobs/shop-migrate"));

    ns.edit(
        "shop",
        database(json!({"backup": {"remote": null, "secret": null}})),
    );
    node.run_job("backup");
    ns.condition("shop", "Migrated", "Running");

    // A second try gets a backup of its own, and the release goes on naming the first.
    let first = files_in(&node.claim("shop-backups")).remove(0);
    end_migration(&node, 1);
    ns.condition("shop", "Migrated", "MigrationFailed");
    ns.kubectl(&["delete", "job", "shop-migrate"]).ok();
    std::thread::sleep(std::time::Duration::from_secs(1));
    node.run_job("backup");
    ns.condition("shop", "Migrated", "Running");
    let files = files_in(&node.claim("shop-backups"));
    assert_eq!(files.iter().filter(|it| it.ends_with(".dump")).count(), 2);
    assert_eq!(
        ns.get("applications/shop")["status"]["releases"][0]["backup"],
        first
    );
}

#[test]
fn a_slow_backup_does_not_prune_a_newer_one_and_hidden_rows_fail_it() {
    let settings = backup(json!({"keep": 1, "verify": false}));
    let (ns, _reconciler) = shop(database(merged(json!({"superuser": false}), settings)));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let (first, _) = back_up(&node);
    let newer = format!(
        "{}/29990101T000000Z.dump",
        first.rsplit_once('/').unwrap().0
    );
    let claim = node.claim("shop-backups");
    fs::write(claim.join(&newer), "").unwrap();
    let (slow, _) = back_up(&node);
    assert_eq!(files_in(&claim), [slow, newer]);

    node.sql(
        0,
        "ALTER TABLE rows ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    assert_fails(&ns, try_backup(&node), "hides rows from the login");
}

#[test]
fn deploys_and_retries_rotate_away_neither_the_scheduled_backup_nor_the_one_to_go_back_to() {
    let (ns, _reconciler) = shop(database(backup(json!({"keep": 1, "verify": false}))));
    let node = Node::new(&ns, "shop", 18);
    let _primary = start_database(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let dumps = || {
        let mut files = files_in(&node.claim("shop-backups"));
        files.retain(|file| file.ends_with(".dump"));
        files
    };
    let (scheduled, _) = back_up(&node);

    ns.edit(
        "shop",
        merged(image("web:2"), json!({"migrate": {"command": ["migrate"]}})),
    );
    let mut taken = Vec::new();
    for _ in 0..3 {
        std::thread::sleep(std::time::Duration::from_secs(1));
        node.run_job("backup");
        taken.push(dumps().pop().unwrap());
        end_migration(&node, 1);
        let failed = ns.uid("jobs/shop-migrate");
        wait("the failure", || {
            ns.get("applications/shop")["status"]["blockedBy"][0]["uid"] == failed
        });
        ns.kubectl(&["delete", "job", "shop-migrate"]).ok();
    }
    assert_eq!(dumps(), [&*scheduled, &taken[0], &taken[2]]);

    ns.edit("shop", json!({"migrate": null}));
    wait("the last backup's pod to go", || {
        ns.list("pods?labelSelector=job-name=shop-backup-first")
            .is_empty()
    });
    ns.wait_gone("jobs/shop-backup-first");
    let (next, _) = back_up(&node);
    assert_eq!(dumps(), [&*taken[0], &taken[2], &next]);
    assert!(
        node.claim("shop-backups")
            .join(&taken[0])
            .with_extension("pin")
            .exists()
    );
    let first = record_of(&node, &taken[0]);
    assert_eq!(
        (&first["reason"], &first["beforeRelease"]),
        (&json!("migration"), &json!(2))
    );
}
