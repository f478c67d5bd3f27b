//! Running the binary, and other programs.

use std::io::Write;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::*;

pub const BINARY: &str = env!("CARGO_BIN_EXE_app-reconciler");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Poll,
    Watch,
}

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Output {
    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).out
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "stdout:\n{}\nstderr:\n{}",
            self.out, self.err
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON: {self:?}"))
    }
}

pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let _ = child.stdin.take().unwrap().write_all(input);
    let output = child.wait_with_output().unwrap();
    Output {
        code: output.status.code().unwrap_or(-1),
        out: String::from_utf8_lossy(&output.stdout).into_owned(),
        err: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

/// The binary with an empty environment, so that it can find no cluster but the test's own.
pub fn binary() -> Command {
    let mut command = Command::new(BINARY);
    command.env_clear().env("HOME", "/nonexistent");
    command
}

/// The binary as a pod runs it, with the service account's files from the directory `files`.
pub fn in_a_pod(files: &Path, host: &str, port: u16) -> Command {
    // The files' path is fixed, so they are put there in a private mount namespace.
    let script = r#"
        set -e
        mount -t tmpfs none /var/run
        mkdir -p /var/run/secrets/kubernetes.io
        ln -s "$1" /var/run/secrets/kubernetes.io/serviceaccount
        shift
        exec "$@"
    "#;
    let mut command = Command::new("unshare");
    command
        .env_clear()
        .env("PATH", "/usr/bin:/bin")
        .env("HOME", "/nonexistent")
        .args(["-Urm", "sh", "-c", script, "sh"])
        .arg(files)
        .arg(BINARY);
    command.env("KUBERNETES_SERVICE_HOST", host);
    command.env("KUBERNETES_SERVICE_PORT", port.to_string());
    command
}

/// A process in the background, killed when dropped.
pub struct Process {
    pub child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        failure::remember();
        let log = NamedTempFile::new().unwrap();
        let sink = || {
            std::fs::OpenOptions::new()
                .append(true)
                .open(log.path())
                .unwrap()
        };
        let child = command
            .stdin(Stdio::null())
            .stdout(sink())
            .stderr(sink())
            .spawn()
            .unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log.path()).unwrap()).into()
    }

    #[track_caller]
    pub fn wait_log(&self, part: &str) {
        wait(&format!("{part:?} in the log"), || {
            self.log().contains(part)
        });
    }

    pub fn peak_memory(&self) -> f64 {
        peak_memory_of(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        wait_for("the process to exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            let log = self.log();
            let tail_start = log.floor_char_boundary(log.len().saturating_sub(5000));
            let tail = &log[tail_start..];
            eprintln!("--- log of process {}:\n{tail}", self.child.id());
            failure::repeat();
        }
    }
}

/// The loop, with its endpoints on a free port.
pub struct Reconciler {
    pub process: Process,
    pub address: String,
}

impl Reconciler {
    pub fn start(command: &mut Command, mode: Mode) -> Self {
        if !command.get_args().any(|argument| argument == "--interval") {
            command.args(["--interval", "200ms"]);
        }
        command.args(["--listen", "127.0.0.1:0"]);
        if mode == Mode::Watch {
            command.arg("--watch");
        }
        let mut process = Process::spawn(command);
        let address = wait_for("the reconciler to listen", || {
            assert!(process.child.try_wait().unwrap().is_none(), "it exited");
            let log = process.log();
            let (_, after_host) = log.split_once("127.0.0.1:")?;
            let port: String = after_host
                .chars()
                .take_while(char::is_ascii_digit)
                .collect();
            Some(format!("127.0.0.1:{port}"))
        });
        Self { process, address }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let ask = || {
            ureq::get(format!("http://{}{path}", self.address))
                .config()
                .http_status_as_error(false)
                .proxy(None)
                .build()
                .call()
        };
        // One reset connection proves nothing. A process that has died refuses the second too.
        let mut reply = ask().or_else(|_| ask()).unwrap();
        let body = reply.body_mut().read_to_string().unwrap();
        (reply.status().as_u16(), body)
    }

    /// The sum of the samples that start with `name`.
    pub fn metric(&self, name: &str) -> f64 {
        let (_, metrics) = self.get("/metrics");
        let name = format!("app_reconciler_{name}");
        metrics
            .lines()
            .filter(|line| line.starts_with(&name))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }

    /// Whether it has been able to read the cluster.
    pub fn is_ready(&self) -> bool {
        let (code, _) = self.get("/readyz");
        code == 200
    }

    /// Waits until it can read the cluster, and then for some whole ticks.
    #[track_caller]
    pub fn ticks(&self, count: u32) {
        wait("the first good list", || self.is_ready());
        let goal = self.metric("tick_duration_seconds_count") + f64::from(count + 1);
        wait("ticks", || {
            self.metric("tick_duration_seconds_count") >= goal
        });
    }
}

impl std::ops::Deref for Reconciler {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

/// The most memory that it has held, in MiB.
pub fn peak_memory_of(child: &Child) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    let (_, after_label) = status.split_once("VmHWM:").unwrap();
    let kibibytes = after_label.split_whitespace().next().unwrap();
    kibibytes.parse::<f64>().unwrap() / 1024.0
}
