//! Where the real scheduler puts the pods, on nodes that have no kubelet.

use std::collections::BTreeSet;
use std::process::Command;

use crate::support::postgres::tool;
use crate::support::*;

fn add_node(plane: &Plane, name: &str) {
    let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
    let room = json!({"cpu": "8", "memory": "32Gi", "pods": "100"});
    plane.ok(
        "POST",
        "/api/v1/nodes",
        &json!({"metadata": metadata, "status": {"allocatable": room}}),
    );
    plane.ok(
        "PATCH",
        &format!("/api/v1/nodes/{name}"),
        &json!({"spec": {"taints": null}}),
    );
}

/// As a provisioner would, to a volume that any node can reach.
fn bind(ns: &Ns, claim: &str) {
    let (path, volume) = (
        format!("persistentvolumeclaims/{claim}"),
        format!("{}-{claim}", ns.name),
    );
    let modes = ns.wait_for(&path)["spec"]["accessModes"].take();
    let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": modes, "hostPath": {"path": "/data"}});
    ns.plane.ok(
        "POST",
        "/api/v1/persistentvolumes",
        &json!({"metadata": {"name": volume}, "spec": spec}),
    );
    let annotations = json!({"pv.kubernetes.io/bind-completed": "yes"});
    ns.patch(
        &path,
        json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume}}),
    );
    ns.bind(&path);
}

/// Waits until so many pods are placed.
#[track_caller]
fn nodes_of(ns: &Ns, count: usize) -> BTreeSet<String> {
    wait_for(&format!("{count} pods to be placed"), || {
        let nodes: Vec<String> = ns
            .list("pods")
            .iter()
            .map(|it| text(&it["spec"]["nodeName"]))
            .filter(|it| !it.is_empty())
            .collect();
        (nodes.len() == count).then(|| nodes.into_iter().collect())
    })
}

#[test]
fn all_pods_of_a_volume_that_one_node_can_mount_go_to_one_node() {
    let plane = Plane::start("serviceaccount,deployment,replicaset,job");
    for name in ["a", "b", "c"] {
        add_node(&plane, name);
    }
    let mut scheduler = Command::new(tool("kube-scheduler"));
    scheduler.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]);
    let _scheduler = Process::spawn(scheduler.arg(plane.dir.join("kubeconfig")));
    let report =
        json!({"cronJobs": [{"name": "report", "schedule": "@daily", "args": ["report"]}]});
    let run_job = |ns: &Ns, name: &str, cron_job: &str| {
        ns.kubectl(&["create", "job", name, &format!("--from=cronjob/{cron_job}")])
            .ok()
    };

    for (mode, expected) in [("ReadWriteOnce", 1), ("ReadWriteMany", 3)] {
        let ns = Ns::on(&plane);
        let volumes = json!([{"name": "media", "mountPath": "/data", "accessMode": mode}]);
        let spec = json!({"replicas": 3, "volumes": volumes, "workers": [{"name": "mail", "replicas": 2}]});
        let backup = database(json!({"backup": {"schedule": "@daily", "remote": "s3:backups"}}));
        ns.app("shop", merged_all([spec, report.clone(), backup]));
        ns.once();
        bind(&ns, "shop-volume-media");
        run_job(&ns, "report", "shop-cron-report");
        run_job(&ns, "backup", "shop-backup");
        assert_eq!(nodes_of(&ns, 7).len(), expected, "{mode}");
    }

    // With a claim of the user's own, the Jobs follow the app, whose pods stay as they are.
    let ns = Ns::on(&plane);
    let request =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.create(
        "persistentvolumeclaims",
        json!({"metadata": {"name": "own"}, "spec": request}),
    );
    bind(&ns, "own");
    let volumes = pod_spec(
        json!({"volumes": [{"name": "own", "persistentVolumeClaim": {"claimName": "own"}}]}),
    );
    ns.app(
        "shop",
        merged_all([json!({"replicas": 1}), volumes, report]),
    );
    ns.once();
    nodes_of(&ns, 1);
    assert_eq!(
        ns.template("deployments/shop-deployment")["spec"]["affinity"],
        Value::Null
    );
    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    ns.patch(
        &format!(
            "pods/{}/status",
            text(&ns.list("pods")[0]["metadata"]["name"])
        ),
        json!({"status": ready}),
    );
    wait("the app to be available", || {
        ns.get("deployments/shop-deployment")["status"]["availableReplicas"] == 1
    });
    for name in ["one", "two"] {
        run_job(&ns, name, "shop-cron-report");
    }
    ns.edit("shop", json!({"migrate": {"args": ["migrate"]}}));
    ns.once();
    assert_eq!(nodes_of(&ns, 4).len(), 1);
}
