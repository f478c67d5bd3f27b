//! Real servers for the tests and the benchmark. Everything listens on loopback.
#![allow(
    dead_code,
    unused_imports,
    reason = "the tests and the benchmark each use a part"
)]

pub mod certificates;
mod failure;
mod namespace;
mod plane;
pub mod postgres;
mod process;
pub mod proxy;
pub mod relay;
pub mod s3;
pub mod server;
pub mod webhook;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use base64::prelude::*;

pub use namespace::*;
pub use plane::*;
pub use process::*;
pub use serde_json::{Value, json};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Polls until `check` gives a value. The limit only ends a test that has failed.
#[track_caller]
pub fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(
            began.elapsed() < Duration::from_secs(90),
            "gave up waiting for: {what}"
        );
        std::thread::sleep(Duration::from_millis(50) + began.elapsed() / 30);
    }
}

#[track_caller]
pub fn wait(what: &str, mut check: impl FnMut() -> bool) {
    wait_for(what, || check().then_some(()));
}

/// Tells another thread that something has happened. Its clones share the answer.
#[derive(Clone, Default)]
pub struct Flag(Arc<AtomicBool>);

impl Flag {
    pub fn set(&self) {
        self.0.store(true, SeqCst);
    }

    /// Sets it, and says whether this call was the first to do so.
    pub fn set_first(&self) -> bool {
        !self.0.swap(true, SeqCst)
    }

    pub fn is_set(&self) -> bool {
        self.0.load(SeqCst)
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
}

/// Tests put MARKER in secret values. It must not show, as it is or in base64.
#[track_caller]
pub fn assert_no_marker(text: &str) {
    assert_lacks(text, "MARKER");
    assert_lacks(text, &BASE64_STANDARD.encode("MARKER"));
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A JSON merge patch.
pub fn merged(base: Value, patch: Value) -> Value {
    let Value::Object(changes) = patch else {
        return patch;
    };
    let mut fields = match base {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    for (key, value) in changes {
        let old = fields.remove(&key).unwrap_or_default();
        if !value.is_null() {
            fields.insert(key, merged(old, value));
        }
    }
    Value::Object(fields)
}

/// Merges each part over those before it. A null survives only in the first part, so to build a
/// patch that removes a field, put the removal first.
pub fn merged_all(parts: impl IntoIterator<Item = Value>) -> Value {
    parts.into_iter().reduce(merged).unwrap_or_default()
}

/// The part of an Application's spec that holds this pod spec.
pub fn pod_spec(pod: Value) -> Value {
    json!({"template": {"spec": pod}})
}

pub fn image(image: &str) -> Value {
    let container = json!({"name": "web", "image": image, "ports": [{"containerPort": 8080}]});
    pod_spec(json!({"containers": [container]}))
}

pub fn database(spec: Value) -> Value {
    json!({"database": {"enable": true, "spec": spec}})
}

pub fn login(name: &str, password: &str) -> Value {
    json!({"secret": {
        "metadata": {"name": name},
        "stringData": {"POSTGRES_USER": "shop", "POSTGRES_PASSWORD": password},
    }})
}

/// An Application with one container, and `spec` merged over that.
pub fn application(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "example.delivion.de/v1alpha1",
        "kind": "Application",
        "metadata": {"name": name},
        "spec": merged_all([image("web:1"), json!({"replicas": 1}), spec]),
    })
}

/// The text of a file, by its path in the repository.
pub fn project_file(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).expect(path)
}

/// Every file at or below a path in the repository.
pub fn project_files(path: impl AsRef<Path>) -> Vec<PathBuf> {
    let path = Path::new(ROOT).join(path);
    if path.is_file() {
        return vec![path];
    }
    let entries = std::fs::read_dir(path).unwrap();
    entries
        .flat_map(|entry| project_files(entry.unwrap().path()))
        .collect()
}

/// A loopback address for a program that cannot be told to choose its own port.
pub fn free_address() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap()
}

/// The first fenced block after `<!-- tested: NAME -->` in one of the docs.
pub fn documented(page: &str, name: &str) -> String {
    let page = project_file(page);
    let mark = format!("<!-- tested: {name} -->");
    let (_, after_mark) = page.split_once(&mark).expect(name);
    let block = after_mark.split("```").nth(1).unwrap();
    let (_language, content) = block.split_once('\n').unwrap();
    content.into()
}

/// Makes each `fn name(mode: Mode)` into two tests.
#[macro_export]
macro_rules! in_both_modes {
    ($($name:ident),* $(,)?) => {
        mod polling { $(#[test] fn $name() { super::$name($crate::support::Mode::Poll) })* }
        mod watching { $(#[test] fn $name() { super::$name($crate::support::Mode::Watch) })* }
    };
}

/// Makes each `fn name(major: u32)` into a test for each version of PostgreSQL.
#[macro_export]
macro_rules! on_both_versions {
    ($($name:ident),* $(,)?) => {
        mod v18 { $(#[test] fn $name() { super::$name(18) })* }
        mod v15 { $(#[test] fn $name() { super::$name(15) })* }
    };
}
