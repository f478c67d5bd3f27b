//! What backups and restores take, for `docs/performance.md`. Run with `scripts/bench-backup`.

#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use support::postgres::{Node, Pod, descendants};
use support::s3::S3;
use support::*;

/// How many megabytes of database one unit of pgbench's scale makes.
const MEGABYTES_A_SCALE: u32 = 15;
const ROUNDS: usize = 5;
/// A sample reads all of /proc, which takes from what is measured.
const SAMPLE_EVERY: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Usage {
    time: Duration,
    memory_kilobytes: u64,
    scratch_kilobytes: u64,
}

fn main() {
    let s3 = S3::start();
    if std::env::args().any(|it| it == "files") {
        return measure_files(&s3);
    }
    if std::env::args().any(|it| it == "rehearsal") {
        return measure(&s3, 1000, play_rehearsal);
    }
    let mut sizes: Vec<u32> = std::env::args().filter_map(|it| it.parse().ok()).collect();
    if sizes.is_empty() {
        sizes = vec![100, 1000];
    }
    for megabytes in sizes {
        measure(&s3, megabytes, play_round);
    }
}

type Round = for<'a> fn(&'a Node<'a>, &Pod, usize) -> Vec<(&'static str, Usage)>;

fn measure(s3: &S3, megabytes: u32, play: Round) {
    let ns = Ns::on(&WITH_JOBS);
    ns.create(
        "secrets",
        json!({"metadata": {"name": "login"}, "stringData": s3.login()}),
    );
    let backup = json!({"schedule": "@daily", "remote": "s3:backups", "secret": "login"});
    ns.app("shop", database(json!({"backup": backup})));
    let _reconciler = ns.start(Mode::Watch, &[]);
    let node = Node::new(&ns, "shop", 18);
    ns.synced("shop");
    ns.claim("shop", 0, "growing");
    let primary = start(&node);
    let client = |program: &str| node.command(program, &node.connection());
    let scale = megabytes.div_ceil(MEGABYTES_A_SCALE).to_string();
    run(client("pgbench").args(["-i", "-q", "-s", &scale]), b"").ok();
    // pgbench's own rows would compress to almost nothing.
    node.sql(
        0,
        "ALTER TABLE pgbench_accounts ALTER filler TYPE char(84) USING md5(aid::text)",
    );
    let size = node.sql(0, "SELECT pg_database_size(current_database()) >> 20");
    println!("## a database of {size} MiB");

    let mut results: BTreeMap<&str, Vec<Usage>> = BTreeMap::new();
    for round in 0..ROUNDS {
        for (name, usage) in play(&node, &primary, round) {
            results.entry(name).or_default().push(usage);
        }
        let accounts = node.sql(0, "SELECT count(*) / 100000 FROM pgbench_accounts");
        assert_eq!(accounts, scale);
    }
    for (name, mut usages) in results {
        usages.sort_by_key(|usage| usage.time);
        print_row(name, &usages);
    }
}

/// Only the step that runs restic is measured.
fn measure_files(s3: &S3) {
    let ns = Ns::on(&WITH_JOBS);
    ns.create(
        "secrets",
        json!({"metadata": {"name": "login"}, "stringData": s3.login()}),
    );
    let backup =
        json!({"schedule": "@daily", "remote": "s3:backups", "secret": "login", "verify": false});
    let volumes = json!({"volumes": [{"name": "media", "mountPath": "/data"}]});
    ns.app("shop", merged(database(json!({"backup": backup})), volumes));
    let _reconciler = ns.start(Mode::Watch, &[]);
    let node = Node::new(&ns, "shop", 18);
    ns.synced("shop");
    ns.claim("shop", 0, "growing");
    let _primary = start(&node);
    node.sql(0, "CREATE TABLE rows AS SELECT 1");
    let volume = node.claim("shop-volume-media");
    let in_volume = |script: &str| {
        run(
            Command::new("bash")
                .current_dir(&volume)
                .args(["-ec", script]),
            b"",
        )
        .ok()
    };
    in_volume(
        "for d in {1..100}; do mkdir $d; head -c 5000k /dev/urandom | split -b 50k - $d/; done",
    );

    let stored = || {
        s3.rclone(&[
            "size",
            "--json",
            &format!("s3:backups/{}/shop/files", ns.name),
        ])
        .json()["bytes"]
            .as_u64()
            .unwrap()
    };
    let measure_last_step = |name: &str, role: &str, earlier_steps: usize| {
        let before = stored();
        let mut pod = node.job_pod(role);
        (0..earlier_steps).for_each(|_| pod.run_next(&[]));
        come_to_rest(&node);
        let mut usage = Usage::default();
        let mut container = pod.start_next(&[]);
        usage.watch(&mut container.process, pod.volume("work"));
        pod.wait_for_end(container);
        pod.finish();
        let (time, memory) = (usage.time.as_secs_f64(), usage.memory_kilobytes >> 10);
        println!(
            "| {name} | {time:.1} s | {} bytes | {memory} MiB |",
            stored() - before
        );
    };
    println!("## {} files", in_volume("find . -type f | wc -l").trim());
    for name in ["the first backup", "the second", "the third"] {
        start_backup(&node);
        measure_last_step(name, "backup", 3);
    }

    in_volume("rm -r ./*");
    ns.patch(
        "persistentvolumeclaims/shop-volume-media",
        json!({"metadata": {"finalizers": null}}),
    );
    ns.delete("persistentvolumeclaims/shop-volume-media");
    ns.edit("shop", database(json!({"restore": {}})));
    node.run_job("restore-check");
    measure_last_step("a restore", "restore-files", 1);
    assert_eq!(in_volume("find . -type f | wc -l").trim(), "10000");
}

/// It ends with the app on a restored copy of its database.
fn play_round<'a>(node: &'a Node<'a>, primary: &Pod, round: usize) -> Vec<(&'static str, Usage)> {
    let ns = node.ns;
    let client = |program: &str| node.command(program, &node.connection());
    let dir = node.claim("plain");
    let dump = dir.join("dump");
    let plain = |command: &mut Command| {
        let mut usage = Usage::default();
        come_to_rest(node);
        usage.watch(&mut Process::spawn(command), &dir);
        usage
    };
    let mut results = vec![(
        "pg_dump",
        plain(client("pg_dump").arg("-Fc").arg("-f").arg(&dump)),
    )];
    for (name, verify) in [("unverified backup", false), ("verified backup", true)] {
        ns.edit("shop", database(json!({"backup": {"verify": verify}})));
        ns.synced("shop");
        start_backup(node);
        results.push((name, run_job(node, "backup")));
    }

    node.sql(0, "CREATE DATABASE plain");
    results.push((
        "pg_restore",
        plain(client("pg_restore").args(["-1", "-d", "plain"]).arg(&dump)),
    ));
    node.sql(0, "DROP DATABASE plain");
    let name = format!("restored_{round}");
    ns.edit("shop", database(json!({"dbname": name, "restore": {}})));
    ns.synced("shop");
    ns.roll_out("statefulsets/shop-statefulset");
    primary.refresh_login();
    node.run_job("restore-check");
    results.push(("restore", run_job(node, "restore")));
    ns.condition("shop", "DatabaseReady", "DatabaseReady");
    results
}

/// The migration takes no time of its own, and drops a column so that the release goes no further.
fn play_rehearsal<'a>(node: &'a Node<'a>, _: &Pod, round: usize) -> Vec<(&'static str, Usage)> {
    let ns = node.ns;
    start_backup(node);
    let backup = run_job(node, "backup");

    let command = ["psql", "-c", "ALTER TABLE pgbench_accounts DROP filler"];
    ns.edit(
        "shop",
        merged(
            image(&format!("shop:{round}")),
            json!({"migrate": {"command": command, "rehearse": true}}),
        ),
    );
    let mut pod = node.job_pod("rehearsal");
    come_to_rest(node);
    let mut rehearsal = Usage::default();
    let mut copy = pod.start_next(&[]);
    rehearsal.watch(&mut copy.process, pod.volume("app-reconciler-work"));
    pod.wait_for_end(copy);
    let began = Instant::now();
    pod.finish();
    rehearsal.time += began.elapsed();
    ns.condition("shop", "Migrated", "WouldBreak");
    vec![("verified backup", backup), ("rehearsal", rehearsal)]
}

/// `usages` are sorted by their time.
fn print_row(name: &str, usages: &[Usage]) {
    let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|it| usages[it].time.as_secs_f64());
    let peak = |of: fn(&Usage) -> u64| usages.iter().map(of).max().unwrap() >> 10;
    let (memory, scratch) = (
        peak(|it| it.memory_kilobytes),
        peak(|it| it.scratch_kilobytes),
    );
    println!("| {name} | {median:.1} s ({least:.1} to {most:.1}) | {memory} MiB | {scratch} MiB |");
}

/// What one step has left to write must not slow the next one down.
fn come_to_rest(node: &Node) {
    node.sql(0, "CHECKPOINT");
    run(&mut Command::new("sync"), b"").ok();
}

fn start<'a>(node: &'a Node<'a>) -> Pod<'a> {
    node.ns.synced("shop");
    let primary = node.start(0);
    node.ns.roll_out("statefulsets/shop-statefulset");
    primary
}

fn start_backup(node: &Node) {
    let job = format!("backup-{}", unique());
    node.ns
        .kubectl(&["create", "job", &job, "--from=cronjob/shop-backup"])
        .ok();
}

fn run_job<'a>(node: &'a Node<'a>, role: &str) -> Usage {
    let mut pod = node.job_pod(role);
    come_to_rest(node);
    let mut usage = Usage::default();
    for _ in 0..2 {
        let mut container = pod.start_next(&[]);
        usage.watch(&mut container.process, pod.volume("work"));
        pod.wait_for_end(container);
    }
    pod.finish();
    usage
}

impl Usage {
    /// Samples a process and its descendants until it has succeeded.
    fn watch(&mut self, process: &mut Process, scratch: &Path) {
        let began = Instant::now();
        let mut next_sample = began;
        while process.child.try_wait().unwrap().is_none() {
            sleep(Duration::from_millis(10));
            if Instant::now() < next_sample {
                continue;
            }
            next_sample += SAMPLE_EVERY;
            let processes = descendants(Pid::from_child(&process.child));
            let memory = processes.into_iter().map(own_memory).sum();
            self.memory_kilobytes = self.memory_kilobytes.max(memory);
            self.scratch_kilobytes = self.scratch_kilobytes.max(disk_usage(scratch));
        }
        self.time += began.elapsed();
        assert_eq!(process.exit_code(), Some(0), "{}", process.log());
    }
}

/// In kilobytes, without the pages of files, which the kernel can take back.
fn own_memory(process: Pid) -> u64 {
    let rollup = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
    let is_own = |line: &&str| line.starts_with("Pss_Anon:") || line.starts_with("Pss_Shmem:");
    rollup.lines().filter(is_own).map(first_number).sum()
}

fn disk_usage(dir: &Path) -> u64 {
    first_number(&run(Command::new("du").arg("-sk").arg(dir), b"").out)
}

fn first_number(line: &str) -> u64 {
    let mut words = line.split_whitespace();
    words.find_map(|word| word.parse().ok()).unwrap_or_default()
}
