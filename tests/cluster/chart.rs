//! The Helm chart, with real Helm.

use std::collections::BTreeMap;
use std::process::Command;

use crate::support::*;

const IMAGE: &str = "--set=image.repository=registry.invalid/app-reconciler";
const CRD: &str =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/applications.example.delivion.de";

fn chart() -> String {
    format!("{ROOT}/manifests/chart")
}

fn helm(plane: &Plane, arguments: &[&str]) -> Output {
    let mut command = Command::new("helm");
    command.env("KUBECONFIG", plane.dir.join("kubeconfig"));
    for home in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
        command.env(home, plane.dir.join("helm"));
    }
    run(command.args(arguments), b"")
}

/// The objects in manifests, by kind, namespace and name, without what keeps the CRD.
fn objects(manifests: &str) -> BTreeMap<String, Value> {
    let documents: Vec<Value> = serde_saphyr::from_str_multiple(manifests).unwrap();
    let entry = |object: Value| {
        let metadata = &object["metadata"];
        let name = [&object["kind"], &metadata["namespace"], &metadata["name"]].map(text);
        let object = merged(object, json!({"metadata": {"annotations": null}}));
        (name.join("/"), object)
    };
    documents.into_iter().map(entry).collect()
}

fn kustomized(plane: &Plane, directory: &str) -> BTreeMap<String, Value> {
    let directory = format!("{ROOT}/{directory}");
    let mut objects = objects(&plane.kubectl(&["kustomize", &directory], "").ok());
    objects.retain(|_, object| object["kind"] != "Namespace");
    objects
}

#[track_caller]
fn assert_same(of_helm: &BTreeMap<String, Value>, of_kustomize: &BTreeMap<String, Value>) {
    assert!(
        of_helm.keys().eq(of_kustomize.keys()),
        "{:#?}",
        of_helm.keys()
    );
    for (name, object) in of_helm {
        assert!(*object == of_kustomize[name], "{name} differs: {object:#}");
    }
}

#[test]
fn the_charts_files_are_copies_and_its_version_is_the_programs() {
    for (copy, original) in [
        ("crd.yaml", "crd.yaml"),
        ("role.yaml", "base/role.yaml"),
        ("user-roles.yaml", "user-roles.yaml"),
    ] {
        let [copy, original] = [
            format!("manifests/chart/files/{copy}"),
            format!("manifests/{original}"),
        ];
        assert!(
            project_file(&copy) == project_file(&original),
            "run: cp {original} {copy}"
        );
    }
    let version = format!("appVersion: {}\n", env!("CARGO_PKG_VERSION"));
    assert_has(project_file("manifests/chart/Chart.yaml"), &version);
}

#[test]
fn helm_installs_what_kustomize_does_updates_the_crd_and_leaves_the_apps() {
    let plane = Plane::start("garbagecollector");
    let ns = Ns::on(&plane);
    let release = |arguments: &[&str]| {
        let common = ["--namespace", "app-reconciler"];
        helm(&plane, &[arguments, &common].concat()).ok()
    };
    let knows_migrations = || {
        plane.ok("GET", CRD, &Value::Null)["spec"]
            .to_string()
            .contains("backupFirst")
    };
    ns.app("shop", database(json!({"deletionPolicy": "Delete"})));
    ns.once();
    let children = ns.children();
    let expected = kustomized(&plane, "manifests");
    for object in expected
        .values()
        .filter(|it| it["kind"] != "CustomResourceDefinition")
    {
        plane
            .kubectl(&["delete", "-f", "-"], &object.to_string())
            .ok();
    }

    // A chart with an earlier CRD takes over the one that kubectl applied.
    let earlier = tempfile::tempdir().unwrap();
    let mut copy = Command::new("cp");
    run(copy.arg("-rT").arg(chart()).arg(earlier.path()), b"").ok();
    let crd = project_file("tests/released/0.1.0/crd.yaml");
    std::fs::write(earlier.path().join("files/crd.yaml"), crd).unwrap();
    let earlier = earlier.path().to_str().unwrap();
    release(&[
        "install",
        "app-reconciler",
        earlier,
        IMAGE,
        "--take-ownership",
        "--force-conflicts",
    ]);
    assert!(!knows_migrations());

    release(&["upgrade", "app-reconciler", &chart(), IMAGE]);
    assert!(knows_migrations());
    let installed = release(&["get", "manifest", "app-reconciler"]);
    assert_same(&objects(&installed), &expected);
    plane.kubectl(&["get", "-f", "-"], &installed).ok();

    release(&["uninstall", "app-reconciler"]);
    let left = plane.kubectl(
        &["get", "--ignore-not-found", "-o=name", "-f", "-"],
        &installed,
    );
    assert_eq!(left.ok().lines().count(), 1, "only the CRD stays");
    assert_eq!(
        plane.ok("GET", CRD, &Value::Null)["metadata"]["deletionTimestamp"],
        Value::Null
    );
    assert_eq!(
        ns.get("applications/shop")["metadata"]["deletionTimestamp"],
        Value::Null
    );
    ns.assert_unchanged(&children);
}

#[test]
fn the_scope_namespace_is_the_namespaced_overlay() {
    let values = "--set=scope=namespace,clusterResources=false";
    let arguments = [
        "template",
        "app-reconciler",
        &chart(),
        "-n=default",
        IMAGE,
        values,
    ];
    let rendered = objects(&helm(&BARE, &arguments).ok());
    assert_same(&rendered, &kustomized(&BARE, "manifests/namespaced"));
}

#[test]
fn a_second_release_works_in_its_namespaces_and_brings_its_monitoring() {
    BARE.serve("monitoring.coreos.com", "PodMonitor");
    BARE.serve("monitoring.coreos.com", "PrometheusRule");
    let [mut home, a, b] = std::array::from_fn(|_| Ns::on(&BARE));
    let values = json!({
        "scope": [a.name, b.name],
        "clusterResources": false,
        "replicas": 2,
        "flags": ["--selector=tier in (a,b)"],
        "podMonitor": {"enabled": true, "labels": {"release": "metrics"}},
        "alerts": {"enabled": true},
    });
    let values = home.file("values.json", values.to_string());
    let values = values.to_str().unwrap();
    helm(
        &BARE,
        &[
            "install",
            "second",
            &chart(),
            "-n",
            &home.name,
            IMAGE,
            "-f",
            values,
        ],
    )
    .ok();

    let deployment = home.get("deployments/second");
    assert_eq!(deployment["spec"]["replicas"], 2);
    let container = home.first_container("deployments/second");
    let flags = items(&container["args"]).iter().map(text);
    let flags = flags.filter(|flag| !flag.starts_with("--listen"));
    home.kubeconfig = home.kubeconfig_for(&BARE.url, &BARE.token_of(&home.name, "second"));
    let _reconciler = Reconciler::start(home.command(&[]).args(flags), Mode::Poll);
    for ns in [&a, &b] {
        let labels = json!({"metadata": {"labels": {"tier": "a"}}});
        ns.create(
            "applications",
            merged(application("web", json!({})), labels),
        );
        ns.synced("web");
    }
    assert!(home.has("leases/second"));

    let monitoring = |plural: &str| {
        let group = "/apis/monitoring.coreos.com/v1";
        let path = format!("{group}/namespaces/{}/{plural}/second", home.name);
        BARE.ok("GET", &path, &Value::Null)
    };
    let monitor = monitoring("podmonitors");
    assert_eq!(monitor["metadata"]["labels"]["release"], "metrics");
    assert_eq!(monitor["spec"]["selector"], deployment["spec"]["selector"]);
    let port = &monitor["spec"]["podMetricsEndpoints"][0]["port"];
    assert_eq!(*port, container["ports"][0]["name"]);
    const ANY_LEADER: &str = "absent(app_reconciler_leader";
    let our_leader = format!("{ANY_LEADER}{{job=\"{}/second\"}}", home.name);
    // Another test loads the documented alerts into Prometheus.
    let documented = [
        ("docs/operations.md", "alerts"),
        ("docs/backups.md", "alert"),
    ]
    .map(|(page, name)| {
        let rules: Value =
            serde_saphyr::from_str(&documented(page, name).replace(ANY_LEADER, &our_leader))
                .unwrap();
        rules["groups"][0].clone()
    });
    assert_eq!(
        items(&monitoring("prometheusrules")["spec"]["groups"]),
        documented
    );
}

#[test]
fn it_renders_as_a_dependency_with_a_condition_and_places_its_pods() {
    let parent = tempfile::tempdir().unwrap();
    let write = |file: &str, content: Value| {
        std::fs::write(parent.path().join(file), content.to_string()).unwrap()
    };
    let dependency =
        json!({"name": "app-reconciler", "version": "*", "condition": "app-reconciler.enabled"});
    write(
        "Chart.yaml",
        json!({"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [dependency]}),
    );
    let placement = json!({
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"operator": "Exists"}],
        "affinity": {"podAntiAffinity": {}},
        "priorityClassName": "high",
    });
    let more = json!({
        "enabled": true,
        "image": {"repository": "a"},
        "podAnnotations": {"scrape": "true"},
        "podLabels": {"team": "a", "app.kubernetes.io/name": "other"},
    });
    write(
        "values.yaml",
        json!({"app-reconciler": merged(more, placement.clone())}),
    );
    let charts = parent.path().join("charts");
    std::fs::create_dir(&charts).unwrap();
    run(Command::new("cp").arg("-r").arg(chart()).arg(charts), b"").ok();

    let rendered = helm(
        &BARE,
        &["template", "all", parent.path().to_str().unwrap(), "-n=ns"],
    )
    .ok();
    let pod = &objects(&rendered)["Deployment/ns/all"]["spec"]["template"];
    assert_eq!(merged(pod["spec"].clone(), placement), pod["spec"]);
    let labels = json!({"team": "a", "app.kubernetes.io/name": "all"});
    assert_eq!(
        pod["metadata"],
        json!({"labels": labels, "annotations": {"scrape": "true"}})
    );
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (value, named) in [
        ("--set=image.repository=", "name it in image.repository"),
        ("--set=scope=all", "scope"),
        ("--set=replicas=-1", "replicas"),
        ("--set=clusterResources=null", "clusterResources"),
        ("--set=podMonitor.enable=true", "enable"),
    ] {
        let refused = helm(&BARE, &["template", &chart(), IMAGE, value]).exits(1);
        assert_has(refused.err, named);
    }
}
