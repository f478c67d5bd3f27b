//! Plays a scenario: once undisturbed, and then once for each fault.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use rustix::process::Signal;

use super::end_state::end_state;
use super::interference::{FAULTS, Fault, Injection, Interference, interfere};
use super::invariants::{Allowed, BYSTANDER, Invariants};
use crate::support::proxy::Proxy;
use crate::support::server::Source;
use crate::support::*;

const MODES: [Mode; 2] = [Mode::Poll, Mode::Watch];

/// What the user or another controller does, given the namespace and the URL of a secret source.
type Change = fn(&Ns, &str);

pub struct Scenario {
    /// The spec before the change, or None if the Application does not exist yet.
    spec: Option<Value>,
    /// What has happened to that spec before the faults begin.
    history: &'static [Change],
    /// Each is made once the writes for the one before it have ended.
    steps: Vec<Change>,
    allowed: Allowed,
    sampled_faults: &'static [Fault],
}

/// One run with a fault.
#[derive(Clone, Copy)]
struct Case {
    mode: Mode,
    injection: Injection,
}

struct Outcome {
    /// The state after each step.
    states: Vec<Value>,
    writes: usize,
}

impl Scenario {
    pub fn new(spec: Value, change: Change) -> Self {
        Self {
            spec: Some(spec),
            ..Self::from_nothing(change)
        }
    }

    pub fn from_nothing(change: Change) -> Self {
        Self {
            spec: None,
            history: &[],
            steps: vec![change],
            allowed: Allowed::default(),
            sampled_faults: &FAULTS,
        }
    }

    pub fn after(mut self, history: &'static [Change]) -> Self {
        self.history = history;
        self
    }

    pub fn then(mut self, step: Change) -> Self {
        self.steps.push(step);
        self
    }

    /// Narrows the seeded sample. `scripts/faults` still runs every fault.
    pub fn sampling(mut self, faults: &'static [Fault]) -> Self {
        self.sampled_faults = faults;
        self
    }

    pub fn allowing_claim_writes(mut self, methods: &'static [&'static str]) -> Self {
        self.allowed.claim_writes = methods;
        self
    }

    pub fn allowing_new_passwords(mut self, count: usize) -> Self {
        self.allowed.new_passwords = count;
        self
    }

    pub fn check(&self) {
        let source = Source::new(r#"{"a": "b"}"#);
        let undisturbed = self.play(&source, Mode::Poll, None, None);
        let writes = undisturbed.writes;
        assert!(writes >= 5, "only {writes} writes");

        let cases = match std::env::var_os("ALL_FAULTS") {
            Some(_) => chosen_cases(writes),
            None => sampled_cases(writes, self.sampled_faults),
        };
        let play_in_turn = |cases: &[Case]| {
            let expected = Some(undisturbed.states.as_slice());
            for case in cases {
                self.play(&source, case.mode, Some(case.injection), expected);
            }
        };
        // A hang is mostly waiting, so those run beside the rest.
        let (hangs, others): (Vec<Case>, Vec<Case>) = cases
            .iter()
            .partition(|case| case.injection.fault == Fault::Hang);
        std::thread::scope(|threads| {
            for batch in hangs.chunks(8) {
                threads.spawn(move || play_in_turn(batch));
            }
            play_in_turn(&others);
        });
        let thread = std::thread::current();
        let name = thread.name().unwrap_or_default();
        let runs = cases.len();
        println!("{name}: {runs} runs with a fault, over {writes} writes");
    }

    /// A new namespace, as it is before the change.
    fn prepare(&self, source: &Source) -> Ns<'static> {
        let ns = Ns::on(&BARE);
        // Two, so that some list always has a second page.
        ns.claim("shop", 0, "growing");
        ns.claim("shop", 5, "growing");
        let bystander = json!({"metadata": {"name": BYSTANDER}, "stringData": {"a": "b"}});
        ns.create("secrets", bystander);
        if let Some(spec) = &self.spec {
            ns.app("shop", spec.clone());
            ns.once();
        }
        for change in self.history {
            change(&ns, &source.server.url);
            ns.once();
        }
        ns
    }

    /// Takes each step, and waits for the writes to end in its `expected` state, if one is given.
    fn play(
        &self,
        source: &Source,
        mode: Mode,
        injection: Option<Injection>,
        expected: Option<&[Value]>,
    ) -> Outcome {
        let mut ns = self.prepare(source);
        let case = format!("{mode:?} with {injection:?} in {}", ns.name);
        let direct_kubeconfig = ns.kubeconfig.clone();
        let invariants = Invariants::new(ns.clone(), self.allowed);
        let interference = Arc::new(Mutex::new(Interference::new(injection, invariants)));
        let shared = interference.clone();
        let _proxy = Proxy::before(&mut ns, move |exchange| interfere(exchange, &shared));
        let interference = || interference.lock().unwrap();

        let flags = ["--secret-allow", "127.0.0.1", "--interval", "150ms"];
        let mut reconciler = ns.start(mode, &flags);
        wait("the first list", || reconciler.is_ready());
        let mut states = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let case = format!("step {} of {case}", index + 1);
            let expected = expected.map(|states| &states[index]);
            // Frozen, so that the change is one step however many requests it takes. The lock
            // keeps a write that is already on its way from landing in the middle of it.
            let no_writes = interference();
            reconciler.signal(Signal::STOP);
            step(&ns, &source.server.url);
            drop(no_writes);
            reconciler.signal(Signal::CONT);

            // With no state to wait for, only a long silence shows that the run has ended.
            let quiet_ticks = if expected.is_some() { 1 } else { 10 };
            let began = Instant::now();
            let mut state = Value::Null;
            wait(&case, || {
                interference().invariants.assert_held(&case);
                assert!(
                    began.elapsed() < Duration::from_secs(80),
                    "{case} ended in\n{state:#}\nrather than\n{:#}",
                    expected.unwrap_or(&Value::Null)
                );
                if interference().kill_is_due {
                    reconciler.process.child.kill().unwrap();
                    reconciler.process.exit_code();
                    interference().kill_is_due = false;
                    reconciler = ns.start(mode, &flags);
                }
                let writes_before = interference().writes;
                reconciler.ticks(quiet_ticks);
                state = end_state(&ns);
                let is_quiet = interference().is_quiet_since(writes_before);
                is_quiet && expected.is_none_or(|expected| *expected == state)
            });
            states.push(state);
        }

        assert_nothing_is_planned(&direct_kubeconfig);
        interference().invariants.assert_held(&case);
        Outcome {
            states,
            writes: interference().writes,
        }
    }
}

fn all_cases(writes: usize) -> Vec<Case> {
    let mut cases = Vec::new();
    for fault in FAULTS {
        for at_write in 1..=writes {
            let injection = Injection { fault, at_write };
            for mode in MODES {
                cases.push(Case { mode, injection });
            }
        }
    }
    cases
}

/// All cases of the faults and the modes that `scripts/faults` was given.
fn chosen_cases(writes: usize) -> Vec<Case> {
    let mode_name = |mode: Mode| format!("{mode:?}").to_lowercase();
    let faults = chosen("ONLY_FAULTS", &FAULTS.map(Fault::name));
    let modes = chosen("ONLY_MODES", &MODES.map(mode_name));
    let mut cases = all_cases(writes);
    cases.retain(|case| faults.contains(&case.injection.fault.name()));
    cases.retain(|case| modes.contains(&mode_name(case.mode)));
    cases
}

/// The names that an environment variable lists, or all of them if it is not set.
fn chosen(variable: &str, all: &[String]) -> Vec<String> {
    let Ok(list) = std::env::var(variable) else {
        return all.to_vec();
    };
    let names: Vec<String> = list.split(',').map(String::from).collect();
    for name in &names {
        assert!(
            all.contains(name),
            "{name:?} is unknown; choose from {all:?}"
        );
    }
    names
}

/// One case for each fault but the hang, which takes 15 s and has tests of its own.
fn sampled_cases(writes: usize, faults: &[Fault]) -> Vec<Case> {
    let mut cases = all_cases(writes);
    cases.shuffle(&mut StdRng::seed_from_u64(writes as u64));
    let first_case_of = |fault| cases.iter().find(|case| case.injection.fault == fault);
    faults
        .iter()
        .copied()
        .filter(|fault| *fault != Fault::Hang)
        .filter_map(first_case_of)
        .copied()
        .collect()
}

fn assert_nothing_is_planned(kubeconfig: &Path) {
    let mut dry_run = binary();
    dry_run.env("KUBECONFIG", kubeconfig);
    dry_run.args(["--dry-run", "--exit-code"]);
    run(&mut dry_run, b"").ok();
}
