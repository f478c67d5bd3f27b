//! The database's ConfigMap and Secrets, and how they reach the app.

use crate::support::*;

in_both_modes!(
    the_generated_password_is_stable,
    a_reference_is_only_read_and_heals,
    a_change_of_content_rolls_once
);

const APP: &str = "deployments/shop-deployment";
const DB: &str = "statefulsets/shop-statefulset";

pub fn env_from(container: &Value) -> Vec<String> {
    items(&container["envFrom"])
        .iter()
        .map(|source| text(&source["secretRef"]["name"]) + &text(&source["configMapRef"]["name"]))
        .collect()
}

fn sources(ns: &Ns) -> Vec<String> {
    env_from(&ns.first_container(APP))
}

#[test]
fn enabling_makes_the_children_and_disabling_removes_them() {
    let ns = Ns::on(&BARE);
    let own = json!({
        "name": "web",
        "image": "web:1",
        "envFrom": [{"secretRef": {"name": "own"}}],
        "env": [{"name": "PGPORT", "value": "1"}],
    });
    let migrate = json!({"name": "migrate", "image": "web:1"});
    let config = json!({
        "metadata": {"name": "config", "labels": {"a": "b"}},
        "data": {"POSTGRES_DB": "a b"},
    });
    let spec = merged_all([
        pod_spec(json!({"containers": [own], "initContainers": [migrate]})),
        database(json!({"dbname": "unused", "configmap": config})),
        database(login("login", "p@ss/word")),
    ]);
    ns.app("shop", spec);
    ns.once();
    assert_eq!(
        ns.actions(),
        [
            "secrets/shop-internal",
            "services/shop-service",
            "services/shop-read",
            "configmaps/shop-scripts",
            "configmaps/config",
            "secrets/login",
            "secrets/shop-connection",
            DB,
            APP
        ]
        .map(|child| format!("create {child}"))
    );
    assert_eq!(
        ns.secret("shop-connection")["DATABASE_URL"],
        "postgresql://shop:p%40ss%2Fword@shop-service:5432/a%20b?sslmode=disable"
    );
    let pod = ns.template(APP)["spec"].take();
    assert_eq!(
        env_from(&pod["containers"][0]),
        ["config", "login", "shop-connection", "own"]
    );
    assert_eq!(
        env_from(&pod["initContainers"][0]),
        ["config", "login", "shop-connection"]
    );
    assert_eq!(pod["containers"][0]["env"][0]["value"], "1");
    assert_eq!(
        ns.get("services/shop-service")["spec"]["selector"]["statefulset.kubernetes.io/pod-name"],
        "shop-statefulset-0"
    );
    assert_eq!(
        ns.get("services/shop-read")["spec"]["selector"],
        ns.template(DB)["metadata"]["labels"]
    );
    ns.condition("shop", "DatabaseReady", "Progressing");

    let renamed_and_unlabelled = json!({
        "secret": {"metadata": {"name": "renamed"}},
        "configmap": {"metadata": {"labels": null}},
    });
    ns.edit("shop", database(renamed_and_unlabelled));
    ns.once();
    let expected = [
        "update configmaps/config",
        "create secrets/renamed",
        &format!("update {DB}"),
        &format!("update {APP}"),
        "delete secrets/login",
    ];
    assert_eq!(ns.actions(), expected);
    assert!(ns.get("configmaps/config")["metadata"]["labels"]["a"].is_null());

    ns.edit(
        "shop",
        database(json!({"secret": null, "configmap": null, "clustersize": 0})),
    );
    ns.once();
    assert_eq!(
        sources(&ns),
        ["shop-dbdefaultsecret", "shop-connection", "own"]
    );
    assert_eq!(ns.secret("shop-connection")["PGDATABASE"], "unused");
    ns.condition("shop", "DatabaseReady", "Stopped");

    ns.edit("shop", json!({"database": {"enable": false}}));
    ns.once();
    assert_eq!(ns.names(), [APP]);
    assert_eq!(sources(&ns), ["own"]);
}

fn the_generated_password_is_stable(mode: Mode) {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(json!({})));
    ns.app("other", database(json!({})));
    let reconciler = ns.start(mode, &[]);
    ns.synced("shop");
    ns.synced("other");
    let password = ns.password("shop");
    let template = ns.template(APP);
    assert_eq!(password.len(), 32);
    assert_ne!(password, ns.password("other"));
    let intact = || {
        ns.password("shop") == password
            && ns.secret("shop-dbdefaultsecret").get("POSTGRES_PASSWORD") == Some(&password)
    };

    ns.patch(
        "secrets/shop-dbdefaultsecret",
        json!({"stringData": {"POSTGRES_PASSWORD": "edited"}}),
    );
    wait("the edit to be undone", intact);
    for secret in ["secrets/shop-dbdefaultsecret", "secrets/shop-connection"] {
        ns.delete(secret);
        wait("it to come back", intact);
    }
    ns.assert_idle(&reconciler);
    assert_eq!(ns.template(APP), template);
    drop(reconciler);

    ns.delete("secrets/shop-internal");
    ns.delete("secrets/shop-dbdefaultsecret");
    ns.once();
    assert!(intact());
}

#[test]
fn the_generated_password_lasts_as_long_as_the_internal_secret() {
    let source = server::Source::new(r#"{"a": "b"}"#);
    let ns = Ns::on(&BARE);
    ns.app("shop", database(json!({"dbname": "shop"})));
    ns.once();
    let survives = |there: Value, back: Value| {
        let before = ns.password("shop");
        for edit in [there, back] {
            ns.edit("shop", edit);
            ns.once();
        }
        assert_eq!(ns.password("shop").len(), 32);
        ns.password("shop") == before
    };
    let instances = |count: u32| database(json!({"clustersize": count}));
    let enable = |enable: bool| json!({"database": {"enable": enable}});
    let no_login = json!({"database": {"spec": {"secret": null}}});

    assert!(survives(instances(0), instances(1)));
    assert!(survives(database(login("login", "own")), no_login));
    assert!(!survives(enable(false), enable(true)));
    ns.edit(
        "shop",
        json!({"externalsecret": {"url": source.server.url}}),
    );
    assert!(survives(enable(false), enable(true)));
}

fn a_reference_is_only_read_and_heals(mode: Mode) {
    let ns = Ns::on(&BARE);
    ns.app(
        "shop",
        database(json!({"secret": {"metadata": {"name": "mine"}}})),
    );
    let reconciler = ns.start(mode, &[]);
    assert_has(
        ns.condition("shop", "DatabaseReady", "MissingReference"),
        "Secret mine does not exist",
    );
    for child in [APP, DB, "secrets/shop-dbdefaultsecret"] {
        assert!(!ns.has(child), "{child}");
    }
    let create = |password: &str| {
        ns.create(
            "secrets",
            json!({"metadata": {"name": "mine"}, "stringData": {"POSTGRES_PASSWORD": password}}),
        )
    };
    create("first");
    ns.condition("shop", "DatabaseReady", "Progressing");
    assert_eq!(ns.password("shop"), "first");
    ns.assert_idle(&reconciler);

    // While it is missing, credentials and pods stay as they are, and scaling works.
    let app_template = ns.template(APP);
    let database_template = ns.template(DB);
    ns.delete("secrets/mine");
    let edit = merged_all([
        image("web:2"),
        json!({"replicas": 3}),
        database(json!({"clustersize": 2})),
    ]);
    ns.edit("shop", edit);
    ns.condition("shop", "DatabaseReady", "MissingReference");
    assert_eq!(ns.template(APP), app_template);
    assert_eq!(ns.template(DB), database_template);
    assert_eq!(ns.password("shop"), "first");
    assert_eq!(ns.replicas(APP), 3);
    assert_eq!(ns.replicas(DB), 2);
    create("second");
    ns.condition("shop", "DatabaseReady", "Progressing");

    let mine = ns.patch(
        "secrets/mine",
        json!({"stringData": {"POSTGRES_PASSWORD": "third"}}),
    );
    wait("the change to be noticed", || {
        ns.password("shop") == "third"
    });
    ns.delete("applications/shop");
    wait("the children to go", || ns.names() == ["secrets/mine"]);
    assert_eq!(ns.get("secrets/mine"), mine);
}

#[test]
fn a_child_that_becomes_a_reference_is_released() {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(login("login", "kept-password")));
    ns.once();
    ns.requests();
    ns.edit("shop", database(json!({"secret": {"stringData": null}})));
    ns.once();
    assert_eq!(ns.actions(), ["update secrets/login"]);
    let metadata = ns.get("secrets/login")["metadata"].take();
    assert!(metadata["ownerReferences"].is_null(), "{metadata}");
    assert!(metadata["labels"].is_null(), "{metadata}");
    ns.delete("applications/shop");
    ns.once();
    assert_eq!(ns.names(), ["secrets/login"]);
    assert_eq!(ns.secret("login")["POSTGRES_PASSWORD"], "kept-password");
}

fn a_change_of_content_rolls_once(mode: Mode) {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(login("login", "MARKER-one")));
    let reconciler = ns.start(mode, &["-vv"]);
    ns.synced("shop");
    ns.edit("shop", database(login("login", "MARKER-two")));
    ns.synced("shop");
    ns.assert_idle(&reconciler);
    assert_eq!(ns.get(APP)["metadata"]["generation"], 2);
    assert_eq!(ns.get(DB)["metadata"]["generation"], 1);

    // The same content gives another mark elsewhere, so the mark confirms no guess.
    let twin = Ns::on(&BARE);
    twin.app("shop", database(login("login", "MARKER-two")));
    twin.once();
    assert_ne!(
        twin.template(APP)["metadata"]["annotations"],
        ns.template(APP)["metadata"]["annotations"]
    );
    let records =
        |ns: &Ns| ns.get("applications/shop")["status"]["children"]["Secret login"].take();
    assert_ne!(records(&twin), records(&ns));
    for child in ns.children().values() {
        assert_no_marker(&child["metadata"].to_string());
        assert_no_marker(&child["spec"].to_string());
    }
    assert_no_marker(&reconciler.log());
    assert_no_marker(&ns.get("events").to_string());
    assert_no_marker(&ns.get("applications/shop")["status"].to_string());
}

#[test]
fn one_run_satisfies_a_reference_to_another_applications_secret() {
    let ns = Ns::on(&BARE);
    ns.app(
        "early",
        database(json!({"secret": {"metadata": {"name": "shared"}}})),
    );
    ns.app("late", database(login("shared", "a-password")));
    ns.run(&["--once", "--concurrency", "1"]).ok();
    assert_eq!(ns.password("early"), "a-password");
}
