//! Applications that ask for more than usual.

use std::time::Instant;

use rand::distr::{Alphanumeric, SampleString};

use crate::measure::*;
use crate::support::server::Source;
use crate::support::*;

/// Text that does not compress.
fn noise(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}

fn report(what: &str, began: Instant, reconciler: &Reconciler) {
    println!(
        "{what}: {:.1} s, {:.1} s of CPU, peak memory {:.1} MiB",
        began.elapsed().as_secs_f64(),
        cpu(reconciler),
        reconciler.peak_memory()
    );
}

/// There are no controllers and no kubelet, so this makes each database's claim, and reports the
/// database and Valkey as ready, and the backup and the migration as done.
pub fn every_feature(count: usize) {
    let source = Source::new(r#"{"API_KEY": "a-value"}"#);
    let spec = json!({
        "commonMetadata": {"labels": {"team": "a"}},
        "migrate": {"command": ["./migrate"]},
        "workers": [{"name": "mail", "command": ["./worker"], "replicas": 2}],
        "cronJobs": [{"name": "report", "schedule": "0 6 * * *", "command": ["./report"]}],
        "expose": {"hosts": ["shop.example.com"], "ingress": {"tlsSecret": "shop-tls"}},
        "disruptionBudget": {"maxUnavailable": 1},
        "generatedSecrets": [{"name": "SECRET_KEY"}],
        "files": {"/app/settings.ini": "debug = false"},
        "volumes": [{"name": "media", "mountPath": "/data", "size": "1Gi"}],
        "valkey": {"enable": true},
        "externalsecret": {"url": source.server.url, "env": true},
        "database": {"enable": true, "spec": {
            "superuser": false,
            "extensions": ["pg_trgm"],
            "parameters": {"max_connections": "200"},
            "backup": {"schedule": "0 3 * * *", "keys": "Omit"},
        }},
    });
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    ns.create("serviceaccounts", json!({"metadata": {"name": "default"}}));
    populate(&ns, count, || spec.clone());
    let began = Instant::now();
    let reconciler = start(&ns, Mode::Watch, &[]);
    await_count(&ns, "statefulsets", 2 * count);
    sixteen_at_a_time(count, |n| {
        ns.claim(&name(n), 0, "standard");
        ns.roll_out(&format!("statefulsets/{}-statefulset", name(n)));
        ns.roll_out(&format!("statefulsets/{}-valkey", name(n)));
    });
    await_count(&ns, "jobs", count);
    sixteen_at_a_time(count, |n| {
        let backup = format!("jobs/{}-backup-first", name(n));
        ns.succeed_job(&backup, "stored ns/app/1-2/20260301T140000Z.dump");
    });
    sixteen_at_a_time(count, |n| {
        let migration = format!("jobs/{}-migrate", name(n));
        ns.wait_for(&migration);
        ns.end_job(&migration, 0);
    });
    await_count(&ns, "cronjobs", 2 * count);
    report(&format!("{count} with every feature"), began, &reconciler);
    println!("    idle: {}", idle(&ns, &reconciler));
    println!("    peak memory: {:.1} MiB", reconciler.peak_memory());
}

/// Runs the reconciler on `count` Applications until there are that many `deployments` for each.
fn create(what: &str, count: usize, deployments: usize, spec: impl Fn() -> Value + Sync) {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    populate(&ns, count, spec);
    let began = Instant::now();
    let reconciler = start(&ns, Mode::Watch, &[]);
    if deployments == 0 {
        for n in 0..count {
            ns.condition(&name(n), "Synced", "InvalidSpec");
        }
    } else {
        await_count(&ns, "deployments", count * deployments);
    }
    report(&format!("{count} {what}"), began, &reconciler);
    settle(&ns);
    drop(reconciler);
    restart(&ns, Mode::Watch, &[]);
}

/// A pod whose variables each have a value of this length.
fn with_variables(count: usize, length: usize) -> Value {
    let variable = |n| json!({"name": format!("V{n}"), "value": noise(length)});
    let env: Vec<Value> = (0..count).map(variable).collect();
    let container = json!({"name": "web", "image": "web:1", "env": env});
    merged(
        with_database(),
        pod_spec(json!({"containers": [container]})),
    )
}

pub fn sizes(count: usize) {
    create("with a template of 2 KiB", count, 1, || {
        with_variables(30, 40)
    });
    create("with a template of 20 KiB", count, 1, || {
        with_variables(300, 40)
    });
}

/// What one tenant can do to the memory that all share.
pub fn tenants() {
    create("with 2,000 containers, refused", 16, 0, || {
        let container = |n| json!({"name": format!("c{n}"), "image": "a"});
        let containers: Vec<Value> = (0..2000).map(container).collect();
        merged(with_database(), pod_spec(json!({"containers": containers})))
    });
    create("just within the limits", 16, 4, || {
        let workers = json!([{"name": "a"}, {"name": "b"}, {"name": "c"}]);
        merged(with_variables(4400, 1), json!({"workers": workers}))
    });
    let source = Source::new(&json!({"key": noise(1_000_000)}).to_string());
    create(
        "with a fetched secret of 1 MB",
        230,
        1,
        || json!({"externalsecret": {"url": source.server.url}}),
    );
}
