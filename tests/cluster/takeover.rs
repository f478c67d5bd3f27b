//! Taking over from the Go controller.

use std::collections::BTreeMap;

use rustix::process::Signal;

use crate::credentials::env_from;
use crate::support::postgres::Node;
use crate::support::server::Source;
use crate::support::*;

const APP: &str = "deployments/shop-deployment";
const OLD_DATABASE: [&str; 4] = [
    "statefulsets/shop-statefulset",
    "services/shop-service",
    "configmaps/config",
    "secrets/login",
];

/// An Application as that controller rewrote it, and its children: no labels, no owners, shared
/// selectors.
fn leave_behind(ns: &Ns, app: &str, secret: &str, url: &str) {
    let config = json!({"POSTGRES_DB": "orders"});
    let login = json!({"POSTGRES_PASSWORD": "password"});
    let sources = json!([{"configMapRef": {"name": "config"}}, {"secretRef": {"name": secret}}]);
    let mut pod = json!({"containers": [{
        "name": "web",
        "image": "web:1",
        "resources": {},
        "ports": [{"containerPort": 80}],
        "envFrom": sources,
    }]});
    if !url.is_empty() {
        pod["containers"][0]["volumeMounts"] =
            json!([{"name": "externalsecret", "mountPath": "/external-secret"}]);
    }

    let named = |name: &str| json!({"name": name, "creationTimestamp": null});
    let database = json!({
        "clustersize": 1,
        "dbname": "",
        "disksize": "1Gi",
        "configmap": {"metadata": named("config"), "data": config},
        "secret": {"metadata": named(secret), "stringData": login},
    });
    let mut manifest = application(app, json!({}));
    manifest["spec"] = json!({
        "replicas": 2,
        "template": {"spec": pod},
        "database": {"enable": true, "spec": database},
        "externalsecret": {"url": url, "reload": false},
        "deploymentstatus": {"status": {}},
    });
    ns.create("applications?fieldValidation=Strict", manifest);

    if !url.is_empty() {
        let name = format!("{app}-externalsecret");
        pod["volumes"] = json!([{"name": "externalsecret", "secret": {"secretName": name}}]);
        let fetched = json!({"metadata": {"name": name}, "stringData": {"API_KEY": "1e+06"}});
        ns.create("secrets", fetched);
    }
    let deployment = old_workload(format!("{app}-deployment"), "trial", pod);
    ns.create("deployments", deployment);

    let postgres = json!({"name": "postgres", "image": "postgres:13", "envFrom": sources});
    let database_pod = json!({"containers": [postgres]});
    let statefulset = old_workload(format!("{app}-statefulset"), "postgres", database_pod);
    ns.create("statefulsets", statefulset);
    let service = json!({
        "metadata": {"name": format!("{app}-service")},
        "spec": {"selector": {"app": "postgres"}, "ports": [{"name": "postgres", "port": 5432}]},
    });
    ns.create("services", service);
    if !ns.has("configmaps/config") {
        ns.create(
            "configmaps",
            json!({"metadata": {"name": "config"}, "data": config}),
        );
        ns.create(
            "secrets",
            json!({"metadata": {"name": secret}, "stringData": login}),
        );
    }
}

fn old_workload(name: String, label: &str, pod: Value) -> Value {
    json!({
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": label}},
            "template": {"metadata": {"labels": {"app": label}}, "spec": pod},
        },
    })
}

fn adopt(ns: &Ns) -> Output {
    ns.run(&["--once", "--adopt", "--secret-allow", "127.0.0.1"])
}

fn sources(ns: &Ns) -> Vec<String> {
    env_from(&ns.first_container(APP))
}

#[test]
fn adoption_takes_the_app_and_never_touches_the_old_database() {
    let ns = Ns::on(&BARE);
    let source = Source::new(r#"{"API_KEY": 1000000}"#);
    leave_behind(&ns, "shop", "login", &source.server.url);
    let before = ns.children();
    ns.run(&["--once", "--secret-allow", "127.0.0.1"]).exits(1);
    assert_has(ns.condition("shop", "Synced", "Conflict"), "--adopt");
    assert_has(
        ns.run(&["--dry-run", "--adopt"]).ok(),
        "update Deployment shop-deployment: adopted from the Go controller",
    );
    assert_eq!(ns.children(), before);
    assert_eq!(source.fetches(), 0);

    adopt(&ns).ok();
    assert_has(
        ns.condition("shop", "DatabaseReady", "LegacyDatabase"),
        "has no volume",
    );
    let new_login = database(login("login", "not-yet"));
    ns.edit(
        "shop",
        merged(json!({"expose": {}, "replicas": 5}), new_login),
    );
    ns.once();
    let live = ns.get(APP);
    assert_eq!(live["metadata"]["uid"], before[APP]["metadata"]["uid"]);
    assert_eq!(live["spec"]["selector"], before[APP]["spec"]["selector"]);
    assert_eq!(live["spec"]["replicas"], 5);
    assert_eq!(
        live["spec"]["template"]["metadata"]["labels"],
        json!({"app": "trial", "example.delivion.de/app": "shop"})
    );
    assert_eq!(
        ns.get("services/shop")["spec"]["selector"],
        json!({"example.delivion.de/app": "shop"})
    );
    assert_eq!(sources(&ns), ["config", "login"]);
    assert_eq!(items(&ns.first_container(APP)["volumeMounts"]).len(), 1);
    assert_eq!(ns.secret("shop-externalsecret")["API_KEY"], "1000000");

    let all_off = json!({
        "database": {"enable": false, "spec": {"deletionPolicy": "Delete"}},
        "externalsecret": {"url": ""},
    });
    ns.edit("shop", all_off);
    adopt(&ns).ok();
    assert!(sources(&ns).is_empty());
    assert_lacks(ns.template(APP).to_string(), "externalsecret");
    ns.delete("applications/shop");
    adopt(&ns).ok();
    let mut old_database = before;
    old_database.retain(|name, _| OLD_DATABASE.contains(&name.as_str()));
    assert_eq!(old_database.len(), OLD_DATABASE.len());
    assert_eq!(ns.children(), old_database);
}

#[test]
fn what_has_another_owner_or_another_database_is_not_adopted() {
    let ns = Ns::on(&BARE);
    for app in ["shop", "other", "owned"] {
        leave_behind(&ns, app, "login", "");
    }
    let owner = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "name": "config",
        "uid": ns.uid("configmaps/config"),
    });
    let owned = ns.patch(
        "deployments/owned-deployment",
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    ns.delete("statefulsets/shop-statefulset");
    let shared = ns.get("secrets/login");
    adopt(&ns).exits(1);
    assert_has(
        ns.condition("owned", "Synced", "Conflict"),
        "belongs to ConfigMap config",
    );
    assert_has(
        ns.condition("shop", "Synced", "Conflict"),
        "is used by StatefulSet other-statefulset",
    );
    assert_eq!(ns.get("deployments/owned-deployment"), owned);
    assert_eq!(ns.get("secrets/login"), shared);
}

#[test]
fn entries_that_it_wrote_into_the_spec_go_with_the_child() {
    let ns = Ns::on(&BARE);
    leave_behind(&ns, "shop", "login", "");
    ns.delete("statefulsets/shop-statefulset");
    adopt(&ns).ok();
    assert_eq!(sources(&ns), ["config", "login", "shop-connection"]);
    ns.edit(
        "shop",
        database(json!({"secret": {"metadata": {"name": "renamed"}}, "configmap": null})),
    );
    for _ in 0..2 {
        ns.once();
        assert_eq!(sources(&ns), ["renamed", "shop-connection"]);
        assert!(!ns.has("secrets/login"));
        assert!(!ns.has("configmaps/config"));
    }
    // The name is the user's again once they make an object with it.
    ns.create("configmaps", json!({"metadata": {"name": "config"}}));
    ns.once();
    assert_eq!(sources(&ns), ["renamed", "shop-connection", "config"]);
}

#[test]
fn its_spellings_of_nothing_are_accepted() {
    let ns = Ns::on(&BARE);
    let off = "
    enable: False
    spec:
      clustersize: 0
      dbname: ''
      disksize: ''
      configmap: {metadata: {creationTimestamp: null}}
      secret: {metadata: {creationTimestamp: null}}";
    let filled = "
    enable: False
    spec:
      secret:
        apiVersion: v1
        kind: Secret
        type: Opaque
        metadata: {name: s, namespace: x}
        stringData: {A: b}";
    let bare = "
    enable: True
    spec:
      disksize: ''
      configmap: {metadata: {creationTimestamp: null}}";
    let template = image("web:1")["template"].take();
    for (name, database) in [("off", off), ("filled", filled), ("bare", bare)] {
        let manifest = format!(
            "\
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata:
  name: '{name}'
spec:
  replicas: 1
  database:{database}
  externalsecret: {{url: '', reload: False}}
  deploymentstatus: {{status: {{}}}}
  template: {template}
"
        );
        ns.apply(&manifest).ok();
        run(binary().args(["render", "-f", "-"]), manifest.as_bytes()).ok();
    }
    ns.once();
    let mut others = ns.names();
    others.retain(|name| !name.contains("/bare-"));
    assert_eq!(
        others,
        [
            "deployments/filled-deployment",
            "deployments/off-deployment"
        ]
    );
    assert!(ns.has("statefulsets/bare-statefulset"));
}

#[test]
fn the_documented_dump_and_restore_ends_with_the_same_rows_and_password() {
    let ns = Ns::on(&BARE);
    leave_behind(&ns, "shop", "shop-dbdefaultsecret", "");
    // The old database: what the official image makes of these variables, on an older version.
    let node = Node::new(&ns, "shop", 15);
    let dir = node.directory(node.volume(9)).display().to_string();
    let env = BTreeMap::from([
        ("PGDATA".into(), format!("{dir}/data")),
        ("SOCKET_DIR".into(), dir.clone()),
        ("PGHOST".into(), dir.clone()),
        ("POSTGRES_DB".into(), "orders".into()),
    ]);
    run(node.command("initdb", &env).args(["-U", "postgres"]), b"").ok();
    let mut old = Process::spawn(node.command("postgres", &env).args(["-k", &dir, "-h", ""]));
    let fill = "CREATE DATABASE orders;\n\
        \\c orders\n\
        CREATE TABLE rows AS SELECT generate_series(1, 42) AS n;";
    wait("the old database", || {
        let mut psql = node.command("psql", &env);
        let filled = run(psql.args(["-U", "postgres"]), fill.as_bytes());
        filled.code == 0
    });
    node.allow_exec(0, &env);

    node.recipe("docs/from-the-go-controller.md", "adopt");
    node.recipe("docs/from-the-go-controller.md", "dump");
    node.recipe("docs/from-the-go-controller.md", "replace");
    old.signal(Signal::INT);
    old.exit_code();
    let node = node.with_major(18);
    let _primary = node.start(0);
    node.recipe("docs/from-the-go-controller.md", "restore");
    ns.once();
    assert_eq!(node.sql(0, "SELECT sum(n) FROM rows"), "903");
    assert_eq!(ns.password("shop"), "password");
    assert_eq!(ns.get(APP)["spec"]["replicas"], 2);
    assert!(ns.template("statefulsets/shop-statefulset")["metadata"]["labels"]["app"].is_null());

    let stored = ns.get("applications/shop")["spec"]["database"].take();
    node.recipe("docs/database.md", "password");
    ns.once();
    assert_eq!(ns.password("shop"), "a new password");
    ns.edit("shop", json!({"database": stored}));
    ns.once();

    // The password stays when the user's original manifest, which has none, is put back.
    ns.edit("shop", database(json!({"secret": null})));
    ns.once();
    assert_eq!(ns.password("shop"), "password");
}
