//! Valkey's pod. A change here restarts every user's server, and so does one to the default image.

use serde_json::{Value, json};

use super::PORT;
use super::secret::PASSWORD;
use crate::api::{Valkey, given};
use crate::objects::{Kind, names, set};
use crate::plan::model::pod;
use crate::plan::model::shape::shape;
use crate::plan::parts::{self, unexpanded};

const DEFAULT_IMAGE: &str = "valkey/valkey:9.1.0";
const DATA: &str = "/data";

/// The user's parameters come after these, and so win.
const FOR_A_QUEUE: [(&str, &str); 2] = [("appendonly", "yes"), ("maxmemory-policy", "noeviction")];

/// The server forks in order to rewrite its log, and may then need its memory twice over. Only the
/// kubelet knows the limit for certain, since a LimitRange may have set it.
const START: &str = r#"exec valkey-server --maxmemory "$((MEMORY_LIMIT / 2))" "$@" --requirepass "$REDIS_PASSWORD""#;

/// It answers otherwise while it loads its data, and while it cannot write its log.
const PING: &str = r#"answer=$(REDISCLI_AUTH=$REDIS_PASSWORD valkey-cli -h "$0" ping); echo "$answer"; [ "$answer" = PONG ]"#;

/// `content` is a hash of the Secret, since the server reads its password only when it starts.
pub fn pods(app: &str, spec: &Valkey, content: &str) -> Value {
    let claim = names::valkey(app, Kind::PersistentVolumeClaim);
    let template = json!({
        "metadata": {
            "labels": pod::role_labels(app, names::VALKEY_ROLE),
            "annotations": {names::CONTENT: content},
        },
        "spec": {
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": parts::pod_security(parts::UID),
            "containers": [server(app, spec)],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim.name}}],
        },
    });
    shape(template, spec.template.as_deref())
}

/// It has no liveness probe, which would kill a server that is loading a long log.
fn server(app: &str, spec: &Valkey) -> Value {
    let image = given(&spec.image).unwrap_or(DEFAULT_IMAGE);
    let mut arguments = vec!["--dir".to_owned(), DATA.into()];
    let ours = FOR_A_QUEUE.map(|(name, value)| (name, value.to_owned()));
    for (name, value) in ours.into_iter().chain(spec.parameters()) {
        arguments.extend([format!("--{name}"), unexpanded(&value)]);
    }
    let mut server = json!(parts::container(names::VALKEY_CONTAINER, image));
    server["command"] = json!(["sh", "-c", unexpanded(START), "valkey"]);
    server["args"] = json!(arguments);
    server["env"] = json!([
        parts::from_secret(PASSWORD, &names::valkey(app, Kind::Secret), PASSWORD),
        {"name": "MEMORY_LIMIT", "valueFrom": {"resourceFieldRef": {"resource": "limits.memory"}}},
    ]);
    server["ports"] = json!([{"name": "redis", "containerPort": PORT}]);
    server["volumeMounts"] = json!([parts::mount("data", DATA)]);
    server["readinessProbe"] = json!({
        "exec": {"command": ["sh", "-c", PING, "127.0.0.1"]},
        "periodSeconds": 5,
        "timeoutSeconds": 10,
    });
    set(&mut server, "resources", json!(spec.resources));
    server
}

/// For a rehearsal: a sidecar that keeps nothing, and that only its own pod can reach.
pub fn scratch_server(spec: &Valkey, address: &str, password: &str) -> Value {
    let image = given(&spec.image).unwrap_or(DEFAULT_IMAGE);
    let mut server = json!(parts::container("scratch-valkey", image));
    server["command"] = json!([
        "valkey-server",
        "--save",
        "",
        "--bind",
        address,
        "--requirepass",
        password
    ]);
    server["restartPolicy"] = "Always".into();
    server["startupProbe"] = json!({
        "exec": {"command": ["valkey-cli", "-h", address, "ping"]},
        "periodSeconds": 2,
        "timeoutSeconds": 10,
        "failureThreshold": 60,
    });
    let mut security = json!(parts::pod_security(parts::UID));
    for field in ["runAsNonRoot", "runAsUser", "seccompProfile"] {
        server["securityContext"][field] = security[field].take();
    }
    set(&mut server, "resources", json!(spec.resources));
    server
}
