//! How the database's pod behaves when it idles, waits, cannot stream or runs out of room.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::postgres::{Node, Pod};
use crate::support::*;

const DB: &str = "statefulsets/shop-statefulset";
const ROWS: &str = "SELECT count(*) FROM rows";
const CANNOT_STREAM: &str = "cannot stream from the primary: ";
/// Longer than a standby that cannot stream stays ready.
const BEYOND_PATIENCE: Duration = Duration::from_secs(40);

fn shop() -> Ns<'static> {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(json!({"clustersize": 2})));
    ns.once();
    ns
}

#[track_caller]
fn replicate_a_row(node: &Node, total: &str) {
    node.sql(0, "CREATE TABLE IF NOT EXISTS rows (n int)");
    node.sql(0, "INSERT INTO rows VALUES (1)");
    node.wait_sql(1, ROWS, total);
}

/// Waits until the readiness probe fails with a reason that begins with `beginning`.
#[track_caller]
fn unready_reason(pod: &Pod, beginning: &str) -> String {
    wait_for(&format!("the probe to say {beginning:?}"), || {
        let probe = pod.probe("/readinessProbe");
        (probe.code == 1 && probe.out.starts_with(beginning)).then_some(probe.out)
    })
}

fn disconnect_standbys(node: &Node) {
    node.sql(
        0,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_replication",
    );
}

#[test]
fn an_idle_standby_asks_nothing_and_no_wrapper_runs() {
    let wrappers = tempfile::tempdir().unwrap();
    fs::set_permissions(&wrappers, Permissions::from_mode(0o755)).unwrap();
    for tool in ["psql", "pg_isready", "pg_basebackup"] {
        let path = wrappers.path().join(tool);
        fs::write(&path, "#!/bin/sh\necho a wrapper ran >&2\nexit 2\n").unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
    }
    let ns = shop();
    let node = Node::new(&ns, "shop", 15).with_wrappers_in(wrappers.path());
    let (primary, standby) = (node.start(0), node.start(1));
    replicate_a_row(&node, "1");

    node.sql(1, "ALTER SYSTEM SET log_connections = on");
    node.sql(1, "SELECT pg_reload_conf()");
    sleep(Duration::from_secs(10));
    let log = standby.process.log();
    assert_has(&log, "\"log_connections\" changed");
    // One look is two connections.
    assert!(log.matches("connection received").count() <= 4, "{log}");
    assert_lacks(log + &primary.process.log(), "a wrapper ran");
}

#[test]
fn a_standby_waits_quietly_and_stays_ready_while_the_primary_is_down() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let standby = node.spawn(1);
    unready_reason(&standby, "waiting for the primary");
    sleep(Duration::from_secs(3));
    let log = standby.process.log();
    assert_eq!(log.lines().count(), 1, "{log}");

    let primary = node.start(0);
    let standby = standby.ready();
    replicate_a_row(&node, "1");
    primary.stop();
    let before = standby.process.log().len();
    sleep(BEYOND_PATIENCE);
    let logged = &standby.process.log()[before..];
    assert!(logged.lines().count() <= 15, "{logged}");
    standby.probe("/readinessProbe").ok();

    // The script wakes the server, which by itself would try only once a minute.
    let _primary = node.start(0);
    replicate_a_row(&node, "2");
    assert_has(&standby.process.log()[before..], "received SIGHUP");
    assert_lacks(standby.process.log(), CANNOT_STREAM);
}

#[test]
fn a_refused_standby_says_so_until_the_primary_takes_the_new_replication_password() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let (primary, standby) = (node.start(0), node.start(1));
    replicate_a_row(&node, "1");
    let password = || ns.secret("shop-internal")["REPLICATION_PASSWORD"].clone();
    let old = password();
    // A kubelet would not notice that an immutable Secret was made again.
    assert_eq!(ns.get("secrets/shop-internal")["immutable"], Value::Null);
    ns.delete("secrets/shop-internal");
    ns.once();
    assert_ne!(password(), old);
    assert!(!node.app_env().values().any(|it| it.contains(&password())));

    // The standby rolls first.
    standby.stop();
    let standby = node.start(1);
    let reason = unready_reason(&standby, CANNOT_STREAM);
    assert_has(reason, "refuses the replication password");
    assert_eq!(standby.process.log().matches(CANNOT_STREAM).count(), 1);

    primary.refresh_replication_password();
    let standby = standby.ready();
    replicate_a_row(&node, "2");

    // A standby that keeps running follows a new password too.
    let edit = json!({"stringData": {"REPLICATION_PASSWORD": "MARKER:\\ edited"}});
    ns.patch("secrets/shop-internal", edit);
    primary.stop();
    let primary = node.start(0);
    standby.refresh_replication_password();
    replicate_a_row(&node, "3");
    let logs = primary.process.log() + &standby.process.log();
    assert_no_marker(&logs);
    assert_lacks(logs, &old);
}

#[test]
fn a_standby_whose_stream_alone_is_refused_turns_unready_and_recovers() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 15);
    let (_primary, standby) = (node.start(0), node.start(1));
    replicate_a_row(&node, "1");
    node.sql(0, "ALTER ROLE app_reconciler_stream NOLOGIN");
    disconnect_standbys(&node);
    standby.probe("/readinessProbe").ok();

    let reason = unready_reason(&standby, CANNOT_STREAM);
    assert_has(reason, "see this pod's log");
    assert_has(standby.process.log(), "is not permitted to log in");

    node.sql(0, "ALTER ROLE app_reconciler_stream LOGIN");
    let _standby = standby.ready();
    replicate_a_row(&node, "2");
}

#[test]
fn a_server_that_exits_fails_its_container_and_has_the_last_word() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let pods = [(1, node.spawn(1)), (0, node.start(0))];
    for (ordinal, pod) in pods {
        let mut pod = pod.ready();
        let lock = fs::read_to_string(node.volume(ordinal).join("pgdata/postmaster.pid")).unwrap();
        let server = lock.lines().next().unwrap().parse().unwrap();
        kill_process(Pid::from_raw(server).unwrap(), Signal::INT).unwrap();
        assert_eq!(pod.process.exit_code(), Some(1));
        let log = pod.process.log();
        assert!(log.ends_with("database system is shut down\n"), "{log}");
    }
}

/// The primary's volume as a file system of a set size, which only a private namespace can see.
struct SmallVolume<'a> {
    node: &'a Node<'a>,
    /// Keeps the namespace, and so the files.
    holder: Process,
}

impl<'a> SmallVolume<'a> {
    fn new(node: &'a Node<'a>, size: &str) -> Self {
        let script = r#"mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec sleep 600"#;
        let mut unshare = node.command("unshare", &Default::default());
        unshare.args(["--map-root-user", "--mount", "sh", "-c", script, "sh", size]);
        let holder = Process::spawn(unshare.arg(node.directory(node.volume(0))));
        holder.wait_log("mounted");
        Self { node, holder }
    }

    fn enter(&self) -> String {
        let holder = self.holder.child.id();
        format!("nsenter --target {holder} --user --mount --preserve-credentials")
    }

    fn spawn_primary(&self) -> Pod<'a> {
        // PostgreSQL refuses to run as root.
        let launcher = self.enter() + " unshare --map-user=65534 --map-group=65534";
        let words: Vec<String> = launcher.split(' ').map(String::from).collect();
        self.node.spawn_through(0, &words)
    }

    /// Runs shell where the volume is mounted, with its path as `$0`.
    fn shell(&self, script: &str) -> Output {
        let enter = self.enter();
        let mut command = self.node.command("env", &Default::default());
        command.args(enter.split(' ')).args(["sh", "-c", script]);
        run(command.arg(self.node.volume(0)), b"")
    }

    fn grow(&self, size: &str) {
        let script = format!(r#"mount --options-mode ignore -o remount,size={size} "$0""#);
        self.shell(&script).ok();
    }
}

#[test]
fn a_small_volume_is_mostly_for_rows_and_starts_again_once_it_has_grown() {
    const A_MEGABYTE: &str =
        "INSERT INTO rows SELECT repeat('x', 1000) FROM generate_series(1, 896)";
    const WAL_MEGABYTES: &str = "SELECT sum(size)::bigint >> 20 FROM pg_ls_waldir()";
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    // What ext4 leaves of a claim of 200Mi.
    let volume = SmallVolume::new(&node, "170m");
    let primary = volume.spawn_primary().ready();
    let _standby = node.start(1);
    node.sql(0, "CREATE TABLE rows (filler text)");

    let mut megabytes = 0;
    let mut most_wal: u32 = 0;
    while node.try_sql(0, A_MEGABYTE).code == 0 {
        megabytes += 1;
        let wal = node.try_sql(0, WAL_MEGABYTES).out;
        most_wal = most_wal.max(wal.trim().parse().unwrap_or(0));
    }
    println!("full after {megabytes} MB of rows, with at most {most_wal} MB of WAL");
    assert!(megabytes >= 85, "full after {megabytes} MB of rows");
    assert!((4..=48).contains(&most_wal), "{most_wal} MB of WAL");
    assert_has(primary.process.log(), "No space left on device");

    // Whatever a start on the full volume leaves behind must not stop the next one.
    drop(primary);
    volume
        .shell(r#"rm -f "$0/pgdata/postmaster.pid"; cat /dev/zero >"$0/rest""#)
        .exits(1);
    let mut full = volume.spawn_primary();
    assert_eq!(full.process.exit_code(), Some(1));
    assert_has(full.process.log(), "No space left on device");

    volume.grow("400m");
    let _primary = volume.spawn_primary().ready();
    assert_eq!(node.sql(0, "SHOW max_wal_size"), "50MB");
    let rows: u32 = node.sql(0, ROWS).parse().unwrap();
    assert!(rows >= megabytes * 896);
    node.sql(0, A_MEGABYTE);
    node.wait_sql(1, ROWS, &(rows + 896).to_string());
}

#[test]
fn a_primary_that_stays_up_on_a_full_volume_says_so_and_still_answers() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let volume = SmallVolume::new(&node, "170m");
    let primary = volume.spawn_primary().ready();
    node.sql(0, "CREATE TABLE rows AS SELECT 1");

    volume.shell(r#"cat /dev/zero >"$0/rest""#).exits(1);
    let refusal = primary.probe("/readinessProbe").exits(1);
    assert_has(refusal.out, "No space left on device");
    assert_eq!(node.sql(0, ROWS), "1");
    let service = ns.get("services/shop-service");
    assert_eq!(service["spec"]["publishNotReadyAddresses"], true);

    volume.grow("400m");
    primary.probe("/readinessProbe").ok();
}

/// The autoscaler's rule: a volume on the node's disk pins its pod, unless the annotation names it.
#[test]
fn no_volume_keeps_the_autoscaler_from_evicting_an_instance() {
    let template = shop().template(DB);
    let annotations = &template["metadata"]["annotations"];
    let named = text(&annotations["cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"]);
    let volumes = items(&template["spec"]["volumes"]).iter();
    let local = volumes.filter(|volume| volume["emptyDir"].is_object());
    let local: Vec<String> = local.map(|volume| text(&volume["name"])).collect();
    assert_eq!(local.join(","), named);
    assert!(!named.is_empty());
}

#[test]
fn the_recipe_pins_the_image_to_the_release_that_runs() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let _primary = node.spawn(0);
    node.recipe("docs/database.md", "pin");
    // Here, the container's system is this machine's.
    let system = fs::read_to_string("/etc/os-release").unwrap();
    let mut lines = system.lines();
    let release = lines.find_map(|line| line.strip_prefix("VERSION_CODENAME="));
    let release = release.unwrap_or_default().trim_matches('"');
    let spec = &ns.get("applications/shop")["spec"]["database"]["spec"];
    assert_eq!(spec["image"], format!("postgres:18-{release}"));
}

#[test]
fn a_primary_says_that_its_image_sorts_otherwise_until_the_recipe_has_run() {
    let ns = shop();
    let node = Node::new(&ns, "shop", 18);
    let restart = |primary: Pod| {
        primary.stop();
        node.spawn(0)
    };
    let primary = node.start(0);
    node.sql(
        0,
        "UPDATE pg_database SET datcollversion = '2.19' WHERE datname = current_database()",
    );
    let primary = restart(primary).ready();

    node.sql(0, "CREATE TABLE rows (name text PRIMARY KEY)");
    let primary = restart(primary);
    unready_reason(&primary, "the collation version has changed");
    node.wait_sql(0, ROWS, "0");
    node.sql(0, &documented("docs/database.md", "reindex"));
    let primary = primary.ready();

    node.sql(0, "CREATE COLLATION own (locale = 'en_US.utf8', version = '2.19'); CREATE INDEX ON rows (name COLLATE own)");
    let primary = restart(primary);
    unready_reason(&primary, "the collation version has changed");
    node.wait_sql(0, ROWS, "0");
    node.sql(0, &documented("docs/database.md", "reindex"));
    primary.ready();
}
