//! The CPU that an idle database takes, for `docs/performance.md`. Run with `scripts/bench-database`.

#[path = "../support/mod.rs"]
mod support;

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use support::postgres::{Node, Pod};
use support::*;

const SETTLING: Duration = Duration::from_secs(10);
const SECONDS: u64 = 120;
const PROBE: &str = "/readinessProbe";
/// Linux counts CPU time in hundredths of a second.
const MILLISECONDS_A_TICK: f64 = 10.0;

fn main() {
    let wrapper = fs::canonicalize("/usr/bin/pg_isready").unwrap_or_default();
    assert!(
        wrapper.ends_with("pg_wrapper"),
        "the official image's layout needs Debian's wrapper: install postgresql-15"
    );
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    ns.app("shop", database(json!({"clustersize": 2})));
    ns.once();

    let node = Node::new(&ns, "shop", 15).with_wrappers_in(Path::new("/usr/bin"));
    let pods = [node.start(0), node.start(1)];
    node.wait_sql(0, "SELECT state FROM pg_stat_replication", "streaming");
    sleep(SETTLING);

    let container = ns.first_container("statefulsets/shop-statefulset");
    let before = pods.each_ref().map(container_ticks);
    let began = Instant::now();
    let mut probe_ticks = [0, 0];
    let period = container.pointer(PROBE).unwrap()["periodSeconds"]
        .as_u64()
        .unwrap();
    for round in 1..=SECONDS / period {
        sleep(Duration::from_secs(round * period).saturating_sub(began.elapsed()));
        for (pod, ticks) in pods.iter().zip(&mut probe_ticks) {
            *ticks += run_probe(pod, PROBE);
        }
    }

    let seconds = began.elapsed().as_secs_f64();
    let millicores = |ticks: u64| ticks as f64 * MILLISECONDS_A_TICK / seconds;
    for (index, role) in ["primary", "standby"].into_iter().enumerate() {
        let own = millicores(container_ticks(&pods[index]) - before[index]);
        let probes = millicores(probe_ticks[index]);
        let total = own + probes;
        println!("{role}: {total:.1}m (server and script {own:.1}m, probes {probes:.1}m)");
    }
}

/// The user and system time of a process.
#[derive(Default)]
struct Ticks {
    own: u64,
    /// Of the children that have ended, and of theirs.
    children: u64,
}

fn ticks(process: &str) -> Ticks {
    let Ok(stat) = fs::read_to_string(format!("/proc/{process}/stat")) else {
        return Ticks::default();
    };
    let (_, after_name) = stat.rsplit_once(") ").unwrap();
    let times = after_name.split(' ').skip(11).take(4);
    let times: Vec<u64> = times.map(|time| time.parse().unwrap()).collect();
    Ticks {
        own: times[0] + times[1],
        children: times[2] + times[3],
    }
}

fn container_ticks(pod: &Pod) -> u64 {
    let processes = pod.processes().into_iter();
    let each = processes.map(|pid| ticks(&pid.to_string()));
    each.map(|it| it.own + it.children).sum()
}

fn run_probe(pod: &Pod, probe: &str) -> u64 {
    let before = ticks("self").children;
    pod.probe(probe).ok();
    ticks("self").children - before
}
