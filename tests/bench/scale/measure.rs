//! What the cases have in common.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::support::*;

/// As long as a watch lasts, so that each is renewed once.
const IDLE: Duration = Duration::from_secs(25);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

pub fn sixteen_at_a_time(count: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let worker = || {
        loop {
            let n = next.fetch_add(1, SeqCst);
            if n >= count {
                return;
            }
            work(n);
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(worker);
        }
    });
}

pub fn name(n: usize) -> String {
    format!("app-{n:05}")
}

pub fn populate(ns: &Ns, count: usize, spec: impl Fn() -> Value + Sync) {
    sixteen_at_a_time(count, |n| {
        ns.app(&name(n), spec());
    });
}

pub fn with_database() -> Value {
    database(json!({}))
}

/// The reconciler with its default interval.
pub fn start(ns: &Ns, mode: Mode, flags: &[&str]) -> Reconciler {
    let usual = ["--interval", "2s", "--secret-allow", "127.0.0.1"];
    ns.start(mode, &[&usual, flags].concat())
}

/// Waits until the namespace has so many objects of a kind, and returns the first one's name.
pub fn await_count(ns: &Ns, plural: &str, count: usize) -> String {
    let began = Instant::now();
    loop {
        let page = ns.get(&format!("{plural}?limit=1"));
        let more = page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0);
        let found = items(&page["items"]).len() + more as usize;
        if found >= count {
            return text(&page["items"][0]["metadata"]["name"]);
        }
        assert!(began.elapsed() < LONGEST_WAIT, "only {found} {plural}");
        // Asking costs the server something too, so it is seldom until the end is near.
        let missing = (count - found) as u64;
        sleep(Duration::from_millis((missing * 4).clamp(50, 1000)));
    }
}

/// Waits until nothing has been written for some seconds.
pub fn settle(ns: &Ns) {
    let began = Instant::now();
    loop {
        let from = ns.plane.audit_end();
        sleep(Duration::from_secs(3));
        if !ns
            .plane
            .audit_everywhere(from)
            .iter()
            .any(Request::is_write)
        {
            return;
        }
        assert!(began.elapsed() < LONGEST_WAIT, "the writes never end");
    }
}

pub fn idle(ns: &Ns, process: &Process) -> String {
    // An edit's status and event follow its Deployment, and would count as idle writes.
    settle(ns);
    let from = ns.plane.audit_end();
    let used = cpu(process);
    sleep(IDLE);
    let share = (cpu(process) - used) / IDLE.as_secs_f64() * 100.0;
    let mut requests = BTreeMap::new();
    for request in ns.plane.audit_everywhere(from) {
        let what = match request.verb.as_str() {
            "list" | "watch" => request.verb,
            verb => format!("{verb} {}", request.resource),
        };
        *requests.entry(what).or_insert(0) += 1;
    }
    format!(
        "{share:.1} % of a core, {requests:?} in {} s",
        IDLE.as_secs()
    )
}

/// Seconds, from the kernel's count in hundredths.
pub fn cpu(process: &Process) -> f64 {
    cpu_of(process.child.id())
}

pub fn cpu_of(pid: u32) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<&str> = stat.split(' ').collect();
    let user: f64 = fields[13].parse().unwrap();
    let system: f64 = fields[14].parse().unwrap();
    (user + system) / 100.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Starts the reconciler on what is there, and returns it once it has looked at everything.
pub fn restart(ns: &Ns, mode: Mode, flags: &[&str]) -> Reconciler {
    let began = Instant::now();
    let reconciler = start(ns, mode, flags);
    while !reconciler.is_ready() {
        sleep(Duration::from_millis(50));
    }
    let ready = began.elapsed().as_secs_f64();
    let mut used = 0.0;
    while cpu(&reconciler) - used > 0.4 {
        used = cpu(&reconciler);
        sleep(Duration::from_secs(2));
    }
    println!(
        "    restart, {mode:?} {flags:?}: ready in {ready:.1} s, peak memory {:.1} MiB",
        reconciler.peak_memory()
    );
    reconciler
}
