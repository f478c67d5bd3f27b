//! Running in a cluster: the manifests, identities, the Lease and the endpoints.

use std::process::Command;

use rustix::process::Signal;

use crate::cloudnativepg::on_cluster;
use crate::support::proxy::Proxy;
use crate::support::server::{Incoming, Source};
use crate::support::*;

/// Installs the one-namespace overlay, and makes its service account the namespace's reconciler.
fn confined(plane: &'static Plane) -> (Ns<'static>, String) {
    let mut ns = Ns::on(plane);
    let manifests = plane
        .kubectl(&["kustomize", &format!("{ROOT}/manifests/namespaced")], "")
        .ok();
    assert_lacks(&manifests, "ClusterRole");
    assert_lacks(&manifests, "*");
    let here = format!("namespace: {}", ns.name);
    ns.apply(&manifests.replace("namespace: default", &here))
        .ok();
    let token = plane.token_of(&ns.name, "app-reconciler");
    ns.kubeconfig = ns.kubeconfig_for(&plane.url, &token);
    (ns, token)
}

fn leads(reconciler: &Reconciler) -> bool {
    reconciler.metric("leader") == 1.0
}

#[test]
fn the_shipped_pod_is_admitted_and_its_arguments_work() {
    let path = "/api/v1/namespaces/app-reconciler";
    let pod = wait_for("the pod", || {
        let pods = FULL.ok("GET", &format!("{path}/pods"), &Value::Null);
        items(&pods["items"]).first().cloned()
    });
    let namespace = FULL.ok("GET", path, &Value::Null);
    let labels = &namespace["metadata"]["labels"];
    assert_eq!(labels["pod-security.kubernetes.io/enforce"], "restricted");

    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let mut home = Ns::on(&plane);
    home.name = "app-reconciler".into();
    home.kubeconfig = home.kubeconfig_for(&plane.url, &plane.token);
    let arguments: Vec<String> = items(&pod["spec"]["containers"][0]["args"])
        .iter()
        .map(text)
        .filter(|flag| !flag.starts_with("--listen"))
        .collect();
    let reconciler = Reconciler::start(home.command(&[]).args(arguments), Mode::Poll);
    ns.app("web", json!({}));
    ns.synced("web");
    assert!(home.has("leases/app-reconciler"));

    reconciler.wait_log("create Deployment");
    let log = reconciler.log();
    let lines: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let web = format!("{}/web", ns.name);
    let about_web = lines.iter().filter(|line| line["application"] == web);
    assert_eq!(about_web.count(), 1);
    reconciler.ticks(5);
    assert_eq!(reconciler.log(), log, "an idle reconciler is silent");
}

/// Each resource and verb that the namespace's Roles grant.
fn grants(ns: &Ns) -> Vec<(String, String)> {
    let roles = ns.kubectl(&["get", "roles", "-o=json"]).exits(0).json();
    let rules = items(&roles["items"])
        .iter()
        .flat_map(|role| items(&role["rules"]));
    let mut grants = Vec::new();
    for rule in rules {
        for resource in items(&rule["resources"]) {
            for verb in items(&rule["verbs"]) {
                grants.push((text(resource), text(verb)));
            }
        }
    }
    grants
}

#[test]
fn with_the_overlay_every_feature_works_and_every_rule_is_used() {
    let (ns, _) = confined(&FULL);
    FULL.serve_http_routes();
    FULL.serve_cloud_native_pg();
    let source = Source::new(r#"{"a": "b"}"#);
    let reconciler = ns.start(
        Mode::Watch,
        &["--leader-elect", "--secret-allow", "127.0.0.1"],
    );
    let mistyped_database = database(json!({
        "storageClassName": "growing",
        "deletionPolicy": "Delete",
        "image": "postgers:18",
        "clustersize": 2,
        "configmap": {"metadata": {"name": "a"}, "data": {"A": "1"}},
    }));
    let rest = json!({
        "expose": {},
        "disruptionBudget": {"minAvailable": 1},
        "externalsecret": {"url": source.server.url, "reload": true},
    });
    ns.app("shop", merged(mistyped_database, rest));
    ns.condition("shop", "ExternalSecretReady", "ExternalSecretReady");
    ns.wait_for("pods/shop-statefulset-1");
    let claim = ns.bind(&crate::volumes::claim(0));
    let change = json!({
        "disksize": "2Gi",
        "clustersize": 3,
        "image": null,
        "dbname": "b",
        "configmap": {"data": {"A": "2"}},
    });
    let rest = json!({"expose": {"port": 80}, "disruptionBudget": {"minAvailable": 2}});
    ns.edit("shop", merged(database(change), rest));
    wait("the stuck pod to be replaced", || {
        ns.get("pods/shop-statefulset-0")["spec"]["containers"][0]["image"] == "postgres:18-trixie"
    });
    assert_eq!(
        ns.get(&claim)["spec"]["resources"]["requests"]["storage"],
        "2Gi"
    );
    for gateway in [Value::Null, json!({"name": "edge"})] {
        for host in ["a.example.com", "b.example.com"] {
            ns.edit(
                "shop",
                json!({"expose": {"hosts": [host], "gateway": gateway}}),
            );
            ns.synced("shop");
            reconciler.ticks(2);
        }
    }
    ns.edit("shop", json!({"expose": {"hosts": null, "gateway": null}}));
    ns.synced("shop");
    ns.run(&["status", "shop"]).ok();
    let jobs = json!({
        "migrate": {"command": ["migrate"]},
        "cronJobs": [{"name": "a", "schedule": "@daily", "command": ["a"]}],
    });
    ns.app("jobs", jobs);
    ns.wait_for("jobs/jobs-migrate");
    ns.end_job("jobs/jobs-migrate", 0);
    ns.wait_for("cronjobs/jobs-cron-a");
    ns.patch(
        "jobs/jobs-migrate",
        json!({"metadata": {"ownerReferences": null}}),
    );
    wait("the Job to be taken back", || {
        ns.get("jobs/jobs-migrate")["metadata"]["ownerReferences"].is_array()
    });
    ns.edit("jobs", merged(json!({"migrate": null}), image("web:2")));
    ns.synced("jobs");
    ns.edit("jobs", json!({"cronJobs": null}));
    ns.synced("jobs");
    ns.delete("applications/jobs");
    ns.app("big", on_cluster(json!({"deletionPolicy": "Delete"})));
    let edits = [
        json!({}),
        json!({"clustersize": 2, "extensions": ["cube"]}),
        json!({"dbname": "other"}),
    ];
    for edit in edits {
        ns.edit("big", database(edit));
        ns.synced("big");
        reconciler.ticks(2);
    }
    ns.delete("applications/big");
    let less = json!({"database": {"enable": false}, "disruptionBudget": null});
    ns.edit("shop", less);
    ns.synced("shop");
    ns.delete("applications/shop");
    wait("everything to go", || {
        ns.names() == ["deployments/app-reconciler"]
    });
    wait("a renewal", || {
        let lease = ns.get("leases/app-reconciler")["spec"].take();
        lease["renewTime"] != lease["acquireTime"]
    });
    assert!(!reconciler.log().contains("forbidden"));

    let requests = ns.requests();
    assert!(requests.iter().all(|request| request.code != 403));
    for (resource, verb) in grants(&ns) {
        let is_checked_by_admission = resource == "applications/finalizers";
        let garbage_collector_is_faster = resource == "deployments" && verb == "delete";
        if is_checked_by_admission || garbage_collector_is_faster {
            continue;
        }
        let is_used = requests
            .iter()
            .any(|request| request.resource == resource && request.verb == verb);
        assert!(is_used, "{verb} {resource} is not used");
    }
}

#[test]
fn edit_may_work_with_applications_and_view_may_not_read_their_passwords() {
    let ns = Ns::on(&FULL);
    let edit = ns.account("edit");
    let view = ns.account("view");
    let app = application("web", database(login("login", "a-password")));
    wait("the aggregation", || {
        let (code, _) = FULL.request_as(&edit, "POST", &ns.path("applications"), &app);
        code == 201
    });
    let code = |token: &str, path: &str| {
        let (code, _) = FULL.request_as(token, "GET", &ns.path(path), &Value::Null);
        code
    };
    wait("the aggregation", || {
        code(&view, "applications/web/scale") == 200
    });
    assert_eq!(code(&view, "applications"), 403);
    assert_eq!(code(&view, "applications/web"), 403);
    assert_eq!(code(&view, "applications/web/status"), 403);
    assert_eq!(
        code(&ns.account("app-reconciler-read"), "applications"),
        200
    );
}

#[test]
fn a_namespace_that_may_not_be_read_does_not_stop_the_others() {
    for mode in [Mode::Poll, Mode::Watch] {
        let (ns, _) = confined(&BARE);
        let closed = Ns::on(&BARE);
        let flags = ["-n", &closed.name, "-n", &ns.name];
        ns.app("once", json!({}));
        assert_has(
            ns.run(&[&flags[..], &["--once"]].concat()).exits(1).err,
            &format!("in the namespace \"{}\"; a person needs", closed.name),
        );
        ns.synced("once");
        let reconciler = ns.start(mode, &flags);
        ns.app("web", json!({}));
        ns.synced("web");
        reconciler.wait_log(&format!("namespace={}", closed.name));
    }
}

#[test]
fn the_service_account_is_used_and_its_rotated_token_is_picked_up() {
    let ns = Ns::on(&BARE);
    let files = tempfile::tempdir().unwrap();
    let write =
        |file: &str, content: String| std::fs::write(files.path().join(file), content).unwrap();
    write("token", ns.account("app-reconciler"));
    write("namespace", ns.name.clone());
    write(
        "ca.crt",
        std::fs::read_to_string(BARE.dir.join("certs/apiserver.crt")).unwrap(),
    );
    let (_, port) = BARE.url.rsplit_once(':').unwrap();
    let mut command = in_a_pod(files.path(), "127.0.0.1", port.parse().unwrap());
    let reconciler = Reconciler::start(command.args(["--interval", "1s"]), Mode::Poll);
    ns.app("web", json!({}));
    ns.synced("web");

    ns.kubectl(&["delete", "rolebindings", "--all"]).ok();
    reconciler.wait_log("forbidden");
    write("token", ns.account("app-reconciler"));
    reconciler.wait_log("listing works again");
}

#[test]
fn only_the_leader_writes_and_a_standby_takes_over() {
    let (ns, _) = confined(&BARE);
    let start = || ns.start(Mode::Watch, &["--leader-elect"]);
    let mut first = start();
    wait("a leader", || leads(&first));
    let second = start();
    wait("the standby to be ready", || second.is_ready());
    ns.app("a", json!({}));
    ns.synced("a");
    assert_eq!(first.metric("actions_total"), 1.0);
    assert_eq!(second.metric("actions_total"), 0.0);

    // On SIGTERM the Lease is given up, rather than left to expire.
    let holder = || ns.get("leases/app-reconciler")["spec"].take();
    let held = holder();
    first.signal(Signal::TERM);
    assert_eq!(first.process.exit_code(), Some(0));
    assert_ne!(holder()["holderIdentity"], held["holderIdentity"]);
    wait("the hand-over", || leads(&second));

    let third = start();
    third.wait_log("standing by");
    drop(second);
    let last = holder();
    wait("the take-over", || leads(&third));
    let time = |time: &Value| humantime::parse_rfc3339(&text(time)).unwrap();
    let gap = time(&holder()["acquireTime"])
        .duration_since(time(&last["renewTime"]))
        .unwrap();
    assert!((15..20).contains(&gap.as_secs()), "{gap:?}");
    ns.app("b", json!({}));
    ns.synced("b");
}

#[test]
fn a_leader_frozen_past_its_lease_starts_no_write() {
    let (mut ns, token) = confined(&BARE);
    let direct = ns.kubeconfig.clone();
    let has_read = Flag::default();
    let frozen = Flag::default();
    let is_lease = |request: &Incoming| request.path.contains("leases");
    // It is frozen between its last read and its first write, and never hears of the Lease again.
    let proxy = Proxy::before(&mut ns, {
        let has_read = has_read.clone();
        let frozen = frozen.clone();
        move |exchange| {
            if exchange.is("GET", "applications/web") && has_read.set_first() {
                let reply = exchange.upstream();
                wait("the freeze", || frozen.is_set());
                exchange.answer(reply);
            } else if is_lease(&exchange.request) && has_read.is_set() {
                exchange.fail(500, "");
            } else {
                exchange.forward();
            }
        }
    });
    ns.kubeconfig = ns.kubeconfig_for(&proxy.server.url, &token);
    let old = ns.start(Mode::Poll, &["--leader-elect"]);
    ns.app("web", json!({}));
    wait("the last read", || has_read.is_set());
    old.signal(Signal::STOP);
    frozen.set();

    ns.kubeconfig = direct;
    let mut new = ns.start(Mode::Poll, &["--leader-elect"]);
    ns.synced("web");
    new.signal(Signal::TERM);
    new.process.exit_code();
    ns.delete("deployments/web-deployment");
    old.signal(Signal::CONT);
    old.wait_log("cannot take or renew the Lease");
    wait("it to know", || !leads(&old));
    let attempts = || proxy.server.seen().into_iter().filter(is_lease).count();
    let so_far = attempts();
    wait("more attempts", || attempts() > so_far + 1);
    for request in proxy.server.seen() {
        assert!(
            request.method == "GET" || is_lease(&request),
            "{} {}",
            request.method,
            request.path
        );
    }
}

#[test]
fn two_shards_leave_each_others_children_alone() {
    let (ns, _) = confined(&BARE);
    let start_shard = |shard: &str| {
        let mut app = application(shard, database(json!({})));
        app["metadata"]["labels"] = json!({"shard": shard});
        ns.create("applications", app);
        let selector = format!("shard={shard}");
        ns.start(
            Mode::Watch,
            &["--leader-elect", "--lease-name", shard, "-l", &selector],
        )
    };
    let shard_a = start_shard("a");
    let shard_b = start_shard("b");
    ns.synced("a");
    ns.synced("b");
    ns.delete("applications/a");
    ns.wait_gone("secrets/a-internal");
    shard_a.ticks(3);
    shard_b.ticks(3);
    assert!(leads(&shard_a));
    assert!(leads(&shard_b));
    // Each created eight children, and the first deleted its own again.
    assert_eq!(shard_a.metric("actions_total"), 16.0);
    assert_eq!(shard_b.metric("actions_total"), 8.0);
    for object in ["leases/a", "leases/b", "secrets/b-internal"] {
        assert!(ns.has(object), "{object}");
    }
}

#[test]
fn prometheus_scrapes_the_metrics_and_loads_the_alerts() {
    let ns = Ns::on(&BARE);
    let source = Source::new("{}");
    let dir = tempfile::tempdir().unwrap();
    let external = json!({"externalsecret": {"url": source.server.url}});
    ns.app(
        "web",
        merged(external, database(crate::backups::backup(json!({})))),
    );
    let reconciler = ns.start(Mode::Poll, &["--secret-allow", "127.0.0.1"]);
    ns.wait_for("deployments/web-deployment");
    let rules = [
        ("docs/operations.md", "alerts"),
        ("docs/backups.md", "alert"),
    ]
    .map(|(page, name)| ns.file("rules.yaml", documented(page, name)));
    let scrape = json!({
        "job_name": "app-reconciler",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [reconciler.address]}],
    });
    let config = ns.file(
        "prometheus.json",
        json!({"global": {"evaluation_interval": "1s"}, "rule_files": rules, "scrape_configs": [scrape]}).to_string(),
    );
    let address = free_address();
    let flags = [
        format!("--config.file={}", config.display()),
        format!("--web.listen-address={address}"),
    ];
    let _prometheus = Process::spawn(
        Command::new("prometheus")
            .args(flags)
            .current_dir(dir.path()),
    );

    let wait_for_answer = |path: &str, part: &str| {
        wait_for(part, || {
            let request = ureq::get(format!("http://{address}/api/v1/{path}"));
            let mut reply = request.config().proxy(None).build().call().ok()?;
            let answer = reply.body_mut().read_to_string().ok()?;
            answer.contains(part).then_some(answer)
        })
    };
    // There has been no backup yet.
    let alerts = wait_for_answer("alerts", "BackupIsStale");
    assert_has(alerts, r#""application":"web""#);
    let scraped = wait_for_answer("label/__name__/values", "app_reconciler_");
    let page = project_file("docs/operations.md");
    let documented: Vec<&str> = page
        .lines()
        .filter_map(|line| line.strip_prefix("| `app_reconciler_"))
        .filter_map(|row| row.split(['`', '{']).next())
        .collect();
    let (_, served) = reconciler.get("/metrics");
    assert_eq!(documented.len(), served.matches("# TYPE").count());
    for name in documented {
        assert_has(&scraped, &format!("app_reconciler_{name}"));
    }
}
