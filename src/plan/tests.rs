//! Tables and properties over the whole planner.

mod app;
mod backups;
mod bad_nights;
mod cluster;
mod database;
mod external_database;
mod external_secret;
mod generated;
mod lost_data;
mod migration;
mod neighbours;
mod properties;
mod rehearsal;
mod releases;
mod restore;
mod revision;
mod rollback;
mod settings;
mod shapes;
mod storage;
mod under_way;
mod valkey;
mod volumes;
pub mod world;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::api::Reason;
use crate::objects::names;
use world::{World, container, database, database_with_secret};

/// The Rust files in a folder and below it, without the tests.
fn source_files(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.file_stem().is_some_and(|name| name == "tests") {
            continue;
        }
        if path.is_dir() {
            files.extend(source_files(&path));
        } else if path.extension().is_some_and(|end| end == "rs") {
            files.push(path);
        }
    }
    files
}

#[test]
fn the_planner_has_no_io_clock_or_randomness() {
    const IMPURE: [&str; 12] = [
        "crate::", "async ", "tokio", "kube::", "ureq", "rand::", "::now(", "std::fs", "std::env",
        "std::net", "tracing", "HashMap",
    ];
    let files = source_files(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/plan")));
    assert!(files.iter().any(|it| it.ends_with("builtin/volumes.rs")));
    for path in files {
        let mut source = fs::read_to_string(&path).unwrap();
        for pure in [
            "crate::api",
            "crate::objects",
            "crate::plan",
            "crate::scan",
            "crate::text",
        ] {
            source = source.replace(pure, "");
        }
        for word in IMPURE {
            assert!(!source.contains(word), "{} uses {word}", path.display());
        }
    }
}

/// Each part may use only those before it.
#[test]
fn the_planners_imports_run_one_way() {
    const ORDER: [&str; 24] = [
        "model",
        "converge",
        "spec",
        "diagnosis",
        "authority",
        "parts",
        "resize",
        "claims",
        "job",
        "keys",
        "external_secret",
        "database",
        "generated",
        "valkey",
        "volumes",
        "files",
        "backup",
        "app",
        "rehearsal",
        "release",
        "services",
        "session",
        "lifecycle",
        "status",
    ];
    let root = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src/plan"));
    for path in source_files(root)
        .into_iter()
        .filter(|it| *it != root.join("mod.rs"))
    {
        let below = path.strip_prefix(root).unwrap().with_extension("");
        let part = below.iter().next().unwrap();
        let place = ORDER
            .iter()
            .position(|it| *it == part)
            .expect("a place in the order");
        let source = fs::read_to_string(&path).unwrap();
        let imports = source.split("use crate::plan::").skip(1);
        for import in imports.filter_map(|rest| rest.split(';').next()) {
            let first = import.split("::").next().unwrap();
            let mut names = first
                .split(|c: char| !c.is_alphanumeric() && c != '_')
                .filter(|it| !it.is_empty());
            let is_allowed = names.all(|name| ORDER[..=place].contains(&name));
            assert!(is_allowed, "{} imports {import}", path.display());
        }
    }
}

fn with_every_feature() -> Value {
    let config = json!({"metadata": {"name": "config", "labels": {"a": "b"}}, "data": {"A": "b"}});
    let mut spec = database(json!({"configmap": config}));
    spec["expose"] = json!({"port": 80});
    spec["externalsecret"] = json!({"url": "https://vault.example/"});
    spec
}

/// A change to this snapshot restarts every user's pods at their next upgrade, or strands what they
/// stored.
#[test]
fn what_is_stored_stays_the_same_from_release_to_release() {
    let world = World::of_first_release(with_every_feature());
    insta::assert_snapshot!("stored", stored(world));
}

/// Once this is released, the same holds for it. Improve a template under a new revision.
#[test]
fn what_a_new_application_stores_stays_the_same() {
    let mut world = World::new(with_every_feature());
    world.sync();
    insta::assert_snapshot!("stored_at_revision_3", stored(world));
}

fn stored(mut world: World) -> String {
    // The scripts may change, since no pod restarts for them.
    let scripts = names::scripts("shop");
    world.view.objects.remove(&scripts);
    let mut records = world
        .get(&world.application())
        .at("/status/children")
        .clone();
    records[scripts.to_string()].take();

    let children: Vec<&Value> = world.children().map(|child| &child.json).collect();
    let stored = json!({"children": children, "records": records});
    serde_saphyr::to_string(&stored).unwrap()
}

#[test]
fn an_invalid_spec_names_its_field_and_no_value() {
    let secret = |secret: Value| database(json!({"secret": secret}));
    let login = |key: &str, value: &str| database_with_secret("a", json!({key: value}));
    let parameters = |parameters: Value| database(json!({"parameters": parameters}));
    let restore = |restore: Value| database(json!({"restore": restore}));
    let backup = |mut backup: Value| {
        let fields = backup.as_object_mut().unwrap();
        fields.entry("schedule").or_insert("@daily".into());
        database(json!({"backup": backup}))
    };
    let external = |spec: Value| json!({"externalsecret": spec});
    let pod_labels = |labels: Value| json!({"template": {"metadata": {"labels": labels}}});
    let mut quoted_port = container(json!({"ports": [{"containerPort": "80"}]}));
    quoted_port["expose"] = json!({});
    let key = |key: Value| json!({"generatedSecrets": [{"name": "A"}, key]});
    let volume = |name: &str, path: &str| json!({"volumes": [{"name": "a", "mountPath": "/a"}, {"name": name, "mountPath": path}]});
    let file = |path: &str| json!({"files": {"/etc/a": "SECRET", path: "SECRET"}});
    let valkey = |mut spec: Value| {
        spec["enable"] = true.into();
        json!({"valkey": spec})
    };
    let with = |mut spec: Value, more: Value| {
        json_patch::merge(&mut spec, &more);
        spec
    };
    let own_mount = with(
        container(json!({"volumeMounts": [{"name": "own", "mountPath": "/own/"}]})),
        json!({"template": {"spec": {"volumes": [{"name": "own", "configMap": {"name": "own"}}]}}}),
    );
    let path = |path: &str| {
        with(
            container(json!({"ports": [{"containerPort": 80}]})),
            json!({"expose": {"path": path}}),
        )
    };
    let cases = [
        (
            key(json!({"name": "a-b"})),
            "generatedSecrets[1].name: give a variable's",
        ),
        (
            key(json!({"name": ""})),
            "generatedSecrets[1].name: give a variable's",
        ),
        (
            key(json!({"name": "A"})),
            "generatedSecrets[1].name: A is repeated",
        ),
        (
            key(json!({"name": "B", "bytes": 0})),
            "generatedSecrets[1].bytes",
        ),
        (
            key(json!({"name": "B", "prefix": "SECRET\n"})),
            "generatedSecrets[1].prefix",
        ),
        (
            with(key(json!({"name": "PGPASSWORD"})), database(json!({}))),
            "from their server",
        ),
        (
            with(key(json!({"name": "B"})), backup(json!({}))),
            "backup.keys is required",
        ),
        (
            with(
                key(json!({"name": "B"})),
                database_with_secret("shop-generated", Value::Null),
            ),
            "another child",
        ),
        (volume("B", "/b"), "volumes[1].name: use up to"),
        (volume("a", "/b"), "volumes[1].name: a is repeated"),
        (
            volume("externalsecret", "/b"),
            "volumes[1].name: the reconciler",
        ),
        (volume("b", "b"), "volumes[1].mountPath: give an absolute"),
        (volume("b", "/"), "volumes[1].mountPath: give an absolute"),
        (
            volume("b", "/b/../a"),
            "volumes[1].mountPath: give an absolute",
        ),
        (volume("b", "/a/"), "volumes[1].mountPath: the volume a"),
        (volume("b", "/proc/b"), "volumes[1].mountPath: nothing"),
        (
            with(volume("b", "/own"), own_mount.clone()),
            "spec.template mounts own",
        ),
        (
            with(volume("own", "/b"), own_mount.clone()),
            "spec.template has a volume own",
        ),
        (
            json!({"volumes": [{"name": "a", "mountPath": "/a", "size": "1GB"}]}),
            "volumes[0].size: use",
        ),
        (file("a.conf"), "files[\"a.conf\"]: give an absolute"),
        (file("/etc/b/"), "give an absolute"),
        (file("/etc/a/b"), "so it is a folder"),
        (
            with(file("/a"), volume("b", "/b")),
            "the volume a is mounted",
        ),
        (with(file("/own/a"), own_mount), "no file can be added"),
        (valkey(json!({"disksize": "0"})), "valkey.disksize: use"),
        (
            json!({"migrate": {"args": ["a"], "rehearse": true}}),
            "needs a database to copy",
        ),
        (
            json!({"database": {"enable": true}, "migrate": {"args": ["a"], "rehearse": true, "rehearsalSecrets": ["API_KEY"]}}),
            "not that of its key",
        ),
        (
            valkey(json!({"disksize": 20})),
            "20 is less than a megabyte",
        ),
        (
            valkey(json!({"resources": {"limits": {"memory": "512m"}}})),
            "memory: 512m is less than",
        ),
        (
            json!({"volumes": [{"name": "a", "mountPath": "/a", "size": "20m"}]}),
            "size: 20m is less than",
        ),
        (
            valkey(json!({"parameters": {"appendonly": "no"}})),
            "the reconciler decides",
        ),
        (
            valkey(json!({"parameters": {"RequirePass": "SECRET"}})),
            "the reconciler decides",
        ),
        (
            valkey(json!({"parameters": {"save": "SECRET\nport 1"}})),
            "one line",
        ),
        (
            valkey(json!({"parameters": {"a b": "SECRET"}})),
            "no parameter's name",
        ),
        (
            valkey(
                json!({"template": {"spec": {"containers": [{"name": "valkey", "args": null}]}}}),
            ),
            "use parameters",
        ),
        (
            valkey(json!({"template": {"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}})),
            "the volume data",
        ),
        (path("api"), "expose.path: give a prefix"),
        (path("/api/*"), "expose.path: give a prefix"),
        (
            json!({"replicas": "SECRET"}),
            "spec.replicas cannot be read",
        ),
        (
            secret(json!({"stringData": "SECRET"})),
            "spec.database.spec.secret.stringData cannot be read",
        ),
        (
            secret(json!({"stringData": {"A": "SECRET"}})),
            "give it a name",
        ),
        (
            secret(json!({"metadata": {"name": "a"}, "data": {"A": "SECRET!"}})),
            "data.A is not base64",
        ),
        (
            secret(json!({"metadata": {"name": "../a"}})),
            "not a valid name",
        ),
        (
            secret(json!({"metadata": {"name": "shop-internal"}})),
            "another child",
        ),
        (login("POSTGRES_PASSWORD", "SECRET\0"), "no NUL"),
        (login("POSTGRES_USER", "app_reconciler_stream"), "reserved"),
        (login("POSTGRES_DB", &"é".repeat(32)), "63 bytes"),
        (database(json!({"disksize": "big"})), "disksize"),
        (database(json!({"extensions": [""]})), "extensions[0]"),
        (parameters(json!({"a-b": "SECRET"})), "no parameter's name"),
        (parameters(json!({"PORT": 1})), "parameters.PORT: the rec"),
        (parameters(json!({"wal_level": "SECRET"})), "or \"logical\""),
        (parameters(json!({"a.b": 1, "A.b": 2})), "given twice"),
        (
            backup(json!({"schedule": "daily"})),
            "backup.schedule: give",
        ),
        (backup(json!({"keep": 0})), "backup.keep"),
        (backup(json!({"size": "big"})), "backup.size"),
        (backup(json!({"remote": "/mnt/SECRET"})), "such as s3:"),
        (backup(json!({"remote": "s3://SECRET"})), "such as s3:"),
        (backup(json!({"remote": "--SECRET:a"})), "such as s3:"),
        (
            backup(json!({"remote": ":s3,key=SECRET:a"})),
            "into the secret",
        ),
        (backup(json!({"remote": ":local:/a"})), "keeps nothing"),
        (restore(json!({"before": "2026-03-01"})), "with its zone"),
        (restore(json!({"from": "shop"})), "NAMESPACE/NAME"),
        (restore(json!({"from": "../shop"})), "NAMESPACE/NAME"),
        (
            restore(json!({"from": "other/shop"})),
            "another namespace's",
        ),
        (
            json!({"migrate": {"args": ["a"], "backupFirst": true}}),
            "needs a database with a backup",
        ),
        (external(json!({"url": "SECRET"})), "externalsecret.url"),
        (
            external(json!({"url": "file:///SECRET"})),
            "must start with https://",
        ),
        (
            external(json!({"url": "http://a", "path": "data"})),
            "JSON Pointer",
        ),
        (
            external(json!({"url": "http://a", "refreshInterval": "5"})),
            "such as 5m",
        ),
        (json!({"expose": {}}), "no port to expose"),
        (quoted_port, "containerPort, as a whole number"),
        (pod_labels(json!([])), "metadata.labels must be a map"),
        (
            pod_labels(json!({names::DATABASE_POD: "other"})),
            "selects database pods",
        ),
        (
            container(json!({"envFrom": ["SECRET"]})),
            "containers[0].envFrom must be a list of maps",
        ),
    ];
    for (spec, cause) in cases {
        let plan = World::new(spec).plan();
        let message = &plan.problems[0].message;
        assert_eq!(plan.problems[0].reason, Reason::InvalidSpec, "{message}");
        assert!(message.contains(cause), "{message}");
        assert!(!message.contains("SECRET"), "{message}");
        assert!(plan.actions.iter().all(|it| !it.target.kind.is_workload()));
    }
}
