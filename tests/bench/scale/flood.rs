//! Many Applications with a database each, created from nothing.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::floor::{Floor, Recording};
use crate::kro::Kro;
use crate::measure::*;
use crate::support::*;

#[derive(Clone, Copy)]
enum Operator<'a> {
    Ours(Mode),
    Kro(&'a Kro),
}

/// What one run measured. Times are in seconds.
struct Run {
    seconds: f64,
    cpu: f64,
    reads_each: f64,
    edit_meanwhile: f64,
    edit_afterwards: f64,
    peak_memory: f64,
}

/// Each round runs the floor and then every operator, so that a change in the machine's speed meets
/// them all. The last one also measures idling and restarts.
pub fn compare(count: usize) {
    let rounds = std::env::var("ROUNDS").map_or(3, |rounds| rounds.parse().unwrap());
    let recording = Recording::make();
    let kro = Kro::from_env(&recording);
    let mut operators = vec![Operator::Ours(Mode::Poll), Operator::Ours(Mode::Watch)];
    operators.extend(kro.as_ref().map(Operator::Kro));

    let mut floors = Vec::new();
    let mut runs: Vec<Vec<Run>> = operators.iter().map(|_| Vec::new()).collect();
    for round in 1..=rounds {
        let floor = recording.replay(count);
        println!(
            "{count} Applications, round {round}\n  floor: {:.1} s, {:.1} s of CPU",
            floor.seconds, floor.cpu
        );
        floors.push(floor);
        for (operator, runs) in operators.iter().zip(&mut runs) {
            runs.push(operator.run(count, floor, round == rounds));
        }
    }

    let floor_cpu = median(floors.iter().map(|it| it.cpu));
    println!(
        "Medians\n  floor: {:.1} s, {floor_cpu:.1} s of CPU",
        median(floors.iter().map(|it| it.seconds))
    );
    for (operator, runs) in operators.iter().zip(&runs) {
        let of = |figure: fn(&Run) -> f64| median(runs.iter().map(figure));
        let medians = Run {
            seconds: of(|run| run.seconds),
            cpu: of(|run| run.cpu),
            reads_each: of(|run| run.reads_each),
            edit_meanwhile: of(|run| run.edit_meanwhile),
            edit_afterwards: of(|run| run.edit_afterwards),
            peak_memory: of(|run| run.peak_memory),
        };
        let multiples = runs
            .iter()
            .zip(&floors)
            .map(|(run, floor)| run.seconds / floor.seconds);
        operator.print(&medians, median(multiples), floor_cpu);
    }
}

/// The short form, for sizes at which the whole would take hours.
pub fn overload(count: usize) {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    populate(&ns, count, with_database);
    let began = Instant::now();
    let reconciler = start(&ns, Mode::Watch, &[]);
    await_count(&ns, "deployments", count);
    let seconds = began.elapsed().as_secs_f64();
    settle(&ns);
    println!(
        "{count} Applications, created with --watch: {seconds:.0} s, peak memory {:.0} MiB",
        reconciler.peak_memory()
    );
    drop(reconciler);
    for mode in [Mode::Watch, Mode::Poll] {
        let reconciler = restart(&ns, mode, &[]);
        println!("    idle: {}", idle(&ns, &reconciler));
        let milliseconds = Operator::Ours(mode).median_edit(&ns, count, 3) * 1000.0;
        println!("    an edit: {milliseconds:.0} ms");
        println!("    peak memory: {:.0} MiB", reconciler.peak_memory());
    }
    restart(&ns, Mode::Watch, &["--selector", "shard=empty"]);
}

impl Operator<'_> {
    fn run(self, count: usize, floor: Floor, in_detail: bool) -> Run {
        let plane = Plane::start("");
        let ns = Ns::on(&plane);
        match self {
            Self::Ours(_) => populate(&ns, count, with_database),
            Self::Kro(kro) => kro.populate(&ns, count),
        }
        ns.requests();
        let began = Instant::now();
        let process = match self {
            Self::Ours(mode) => start(&ns, mode, &[]).process,
            Self::Kro(kro) => kro.start(&ns),
        };
        let edited = await_count(&ns, "deployments", 1).replace("-deployment", "");
        let is_over = Flag::default();
        let (seconds, used, edits) = std::thread::scope(|threads| {
            let edits = threads.spawn(|| self.edit_until(&ns, &edited, &is_over));
            await_count(&ns, "deployments", count);
            is_over.set();
            let seconds = began.elapsed().as_secs_f64();
            (seconds, cpu(&process), edits.join().unwrap())
        });
        settle(&ns);

        let is_read = |request: &&Request| request.verb == "get" && !request.name.contains(&edited);
        let reads = ns.requests().iter().filter(is_read).count();
        let run = Run {
            seconds,
            cpu: used,
            reads_each: reads as f64 / (count - 1) as f64,
            edit_meanwhile: median(edits),
            edit_afterwards: self.median_edit(&ns, count, 15),
            peak_memory: process.peak_memory(),
        };
        self.print(&run, seconds / floor.seconds, floor.cpu);
        if in_detail {
            println!("    idle: {}", idle(&ns, &process));
            drop(process);
            if let Self::Ours(mode) = self {
                restart(&ns, mode, &[]);
                restart(&ns, mode, &["--selector", "shard=empty"]);
            }
        }
        run
    }

    fn print(self, run: &Run, multiple: f64, floor_cpu: f64) {
        let label = match self {
            Self::Ours(mode) => format!("{mode:?}"),
            Self::Kro(_) => "kro".into(),
        };
        println!(
            "  {label}: {:.1} s, {multiple:.2} x the floor, {:.1} s of CPU, {:.1} x the floor's, {:.2} reads each, \
             an edit meanwhile {:.0} ms and afterwards {:.0} ms, peak memory {:.1} MiB",
            run.seconds,
            run.cpu,
            run.cpu / floor_cpu,
            run.reads_each,
            run.edit_meanwhile * 1000.0,
            run.edit_afterwards * 1000.0,
            run.peak_memory
        );
    }

    fn edit_until(self, ns: &Ns, app: &str, is_over: &Flag) -> Vec<f64> {
        let mut times = Vec::new();
        loop {
            sleep(Duration::from_secs(2) + spread(times.len()));
            if is_over.is_set() {
                return times;
            }
            times.push(self.edit(ns, app));
        }
    }

    fn median_edit(self, ns: &Ns, count: usize, samples: usize) -> f64 {
        let sample = |n: usize| {
            sleep(spread(n));
            self.edit(ns, &name(n * 37 % count))
        };
        median((1..=samples).map(sample))
    }

    /// Seconds from asking for another image until the Deployment has it.
    fn edit(self, ns: &Ns, app: &str) -> f64 {
        let tag = format!("web:edit-{}", unique());
        let deployment = format!("deployments/{app}-deployment");
        let began = Instant::now();
        match self {
            Self::Ours(_) => ns.edit(app, image(&tag)),
            Self::Kro(_) => ns.patch(&format!("webapps/{app}"), json!({"spec": {"image": tag}})),
        };
        while ns.first_container(&deployment)["image"] != tag {
            sleep(Duration::from_millis(3) + began.elapsed() / 30);
        }
        began.elapsed().as_secs_f64()
    }
}

/// Pauses that make edits fall all over the interval.
fn spread(n: usize) -> Duration {
    Duration::from_millis(n as u64 * 619 % 2000)
}
