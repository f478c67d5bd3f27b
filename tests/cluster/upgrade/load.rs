//! Puts a recording into a control plane.
//!
//! The objects go straight into its etcd, because the API would give them new UIDs. A migration's
//! version and a restore's Jobs hold a hash of the UID of a claim or a Cluster, and a Job finds its
//! pods by its own.

use base64::prelude::*;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use k8s_openapi::jiff::Timestamp;

use super::*;

/// The namespace that the specs and the backups' paths name, on a plane that serves every kind.
pub fn recorded_namespace(plane: &Plane) -> Ns<'_> {
    plane.serve_http_routes();
    plane.serve_cloud_native_pg();
    let mut ns = Ns::on(plane);
    ns.name = "recorded".into();
    let namespace = json!({"metadata": {"name": ns.name}});
    plane.ok("POST", "/api/v1/namespaces", &namespace);
    ns.kubeconfig = ns.kubeconfig_for(&plane.url, &plane.token);
    ns
}

/// Stores recorded objects with their status, as if their release had only just written them.
pub fn load(ns: &Ns, objects: &[Value]) {
    let mut objects = objects.to_vec();
    // A Cluster's status holds the version of a Secret, which only etcd can choose.
    objects.sort_by_key(|object| object["kind"] == "Cluster");
    let mut new_versions = BTreeMap::new();
    for object in &mut objects {
        let recorded_version = text(&object["metadata"]["resourceVersion"]);
        remove(&mut object["metadata"], &["resourceVersion"]);
        object["metadata"]["namespace"] = json!(ns.name);
        restart_clocks(object);
        follow_secrets(object, &new_versions);
        new_versions.insert(recorded_version, put(ns.plane, object));
    }
    for object in &objects {
        // That version asks the server's cache, which learns of etcd's changes a little later.
        let path = format!("{}/{}?resourceVersion=0", plural(object), name_of(object));
        let stored = ns.wait_for(&path);
        assert_eq!(stored["metadata"]["uid"], object["metadata"]["uid"]);
    }
}

/// Otherwise a `refreshInterval` would be over, and so would the deadline of a Job that runs.
fn restart_clocks(object: &mut Value) {
    if let Some(time) = object.pointer_mut("/status/lastFetchTime") {
        *time = json!(MicroTime(Timestamp::now()));
    }
    if object["kind"] == "Job" && object["status"]["active"] == 1 {
        object["status"]["startTime"] = json!(Time(Timestamp::now()));
    }
}

fn follow_secrets(object: &mut Value, new_versions: &BTreeMap<String, Value>) {
    let passwords = object.pointer_mut("/status/managedRolesStatus/passwordStatus");
    if let Some(Value::Object(passwords)) = passwords {
        for applied in passwords.values_mut() {
            applied["resourceVersion"] = new_versions[&text(&applied["resourceVersion"])].clone();
        }
    }
}

fn plural(object: &Value) -> String {
    match text(&object["kind"]).to_lowercase().as_str() {
        "ingress" => "ingresses".into(),
        kind => format!("{kind}s"),
    }
}

/// Where kube-apiserver keeps the object.
fn key(object: &Value) -> String {
    let api_version = text(&object["apiVersion"]);
    let group = api_version.split('/').next().unwrap();
    let folder = match plural(object).as_str() {
        "services" => "services/specs".into(),
        "ingresses" => "ingress".into(),
        custom @ ("applications" | "httproutes" | "clusters" | "databases") => {
            format!("{group}/{custom}")
        }
        built_in => built_in.into(),
    };
    let namespace = text(&object["metadata"]["namespace"]);
    format!("/registry/{folder}/{namespace}/{}", name_of(object))
}

/// Returns the object's new `resourceVersion`. The server reads JSON also where it writes protobuf.
fn put(plane: &Plane, object: &Value) -> Value {
    // `scripts/control-plane` gives etcd the port after kube-apiserver's.
    let (_, port) = plane.url.rsplit_once(':').unwrap();
    let port = port.parse::<u16>().unwrap() + 1;
    let entry = json!({
        "key": BASE64_STANDARD.encode(key(object)),
        "value": BASE64_STANDARD.encode(object.to_string()),
    });
    let request = plane
        .agent
        .post(format!("http://127.0.0.1:{port}/v3/kv/put"));
    let mut reply = request.send(entry.to_string()).unwrap();
    let body = reply.body_mut().read_to_string().unwrap();
    assert_eq!(reply.status(), 200, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["header"]["revision"].take()
}
