//! Takes from the migration's pod every way into what is real, apart from its Secrets and variables.

use serde_json::{Value, json};

use crate::objects::{entries, items, names, remove};
use crate::plan::model::pod;

/// A webhook may give a pod credentials for its service account, or for an annotation.
const OF_THE_REAL_POD: [&str; 10] = [
    "/metadata",
    "/spec/serviceAccountName",
    "/spec/serviceAccount",
    "/spec/hostNetwork",
    "/spec/hostPID",
    "/spec/hostIPC",
    "/spec/shareProcessNamespace",
    // These two are for the claims, or for labels that the pod no longer has.
    "/spec/affinity/podAffinity",
    "/spec/topologySpreadConstraints",
    "/spec/containers/0/lifecycle",
];

/// Any other kind of volume becomes an empty one.
const HARMLESS_VOLUMES: [&str; 6] = [
    "configMap",
    "secret",
    "projected",
    "downwardAPI",
    "emptyDir",
    "image",
];

pub fn isolated(app: &str, mut template: Value) -> Value {
    for field in OF_THE_REAL_POD {
        remove(&mut template, field);
    }
    template["metadata"] = json!({"labels": pod::role_labels(app, names::REHEARSAL_ROLE)});
    let spec = &mut template["spec"];
    spec["automountServiceAccountToken"] = false.into();
    spec["enableServiceLinks"] = false.into();
    spec["volumes"] = items(&spec["volumes"]).iter().map(without_data).collect();

    // The command becomes an init container, and those that run beside it have to start before it.
    let (command, others) = items(&spec["containers"])
        .split_first()
        .expect("a pod has a container");
    let as_sidecar = |container: &Value| {
        let mut container = container.clone();
        container["restartPolicy"] = "Always".into();
        container
    };
    let mut first = items(&spec["initContainers"]).to_vec();
    first.extend(others.iter().map(as_sidecar));
    let mut command = command.clone();
    for probe in [
        "/livenessProbe",
        "/readinessProbe",
        "/startupProbe",
        "/resizePolicy",
    ] {
        remove(&mut command, probe);
    }
    // What it prints may quote rows, and so must not reach its pod's status.
    command["terminationMessagePolicy"] = "File".into();
    spec["containers"] = json!([command]);
    spec["initContainers"] = first.into();
    template
}

fn without_data(volume: &Value) -> Value {
    let is_harmless = entries(volume)
        .all(|(field, _)| field == "name" || HARMLESS_VOLUMES.contains(&field.as_str()));
    // The copy has no TLS, and the certificate's Secret holds more than that.
    if !is_harmless || volume["name"] == names::AUTHORITY_VOLUME {
        return json!({"name": volume["name"], "emptyDir": {}});
    }
    let mut volume = volume.clone();
    if let Some(Value::Array(sources)) = volume.pointer_mut("/projected/sources") {
        sources.retain(|it| it["serviceAccountToken"].is_null() && it["podCertificate"].is_null());
    }
    volume
}
