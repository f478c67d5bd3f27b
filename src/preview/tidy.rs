//! An object without what the server would add by itself. For display only: a wrong entry here can
//! hide a line of a diff, and can never skip a write.

use serde_json::{Value, json};

use crate::objects::{Kind, Object, entries, items, quantity, set};

/// Parent field, field, and its default as JSON. `*` is any parent.
const DEFAULTS: &[(&str, &str, &str)] = &[
    ("spec", "restartPolicy", r#""Always""#),
    ("spec", "dnsPolicy", r#""ClusterFirst""#),
    ("spec", "schedulerName", r#""default-scheduler""#),
    ("spec", "terminationGracePeriodSeconds", "30"),
    ("spec", "revisionHistoryLimit", "10"),
    ("spec", "progressDeadlineSeconds", "600"),
    ("spec", "sessionAffinity", r#""None""#),
    ("spec", "internalTrafficPolicy", r#""Cluster""#),
    ("spec", "externalTrafficPolicy", r#""Cluster""#),
    ("spec", "allocateLoadBalancerNodePorts", "true"),
    ("spec", "ipFamilyPolicy", r#""SingleStack""#),
    ("spec", "volumeMode", r#""Filesystem""#),
    ("spec", "hostNetwork", "false"),
    ("strategy", "type", r#""RollingUpdate""#),
    ("updateStrategy", "type", r#""RollingUpdate""#),
    ("rollingUpdate", "maxSurge", r#""25%""#),
    ("rollingUpdate", "maxUnavailable", r#""25%""#),
    ("rollingUpdate", "partition", "0"),
    ("*", "terminationMessagePath", r#""/dev/termination-log""#),
    ("*", "terminationMessagePolicy", r#""File""#),
    ("*", "initialDelaySeconds", "0"),
    ("*", "timeoutSeconds", "1"),
    ("*", "periodSeconds", "10"),
    ("*", "successThreshold", "1"),
    ("*", "failureThreshold", "3"),
    ("*", "defaultMode", "420"),
    ("ports", "protocol", r#""TCP""#),
    ("httpGet", "scheme", r#""HTTP""#),
    ("httpGet", "path", r#""/""#),
    ("grpc", "service", r#""""#),
    ("hostPath", "type", r#""""#),
    ("env", "value", r#""""#),
    ("volumeMounts", "readOnly", "false"),
    ("fieldRef", "apiVersion", r#""v1""#),
    ("resourceFieldRef", "divisor", r#""0""#),
    ("serviceAccountToken", "expirationSeconds", "3600"),
    ("volumeClaimTemplates", "apiVersion", r#""v1""#),
    ("volumeClaimTemplates", "kind", r#""PersistentVolumeClaim""#),
];
/// Parent field and field, for those whose value the server chooses.
const ASSIGNED: [(&str, &str); 7] = [
    ("spec", "clusterIP"),
    ("spec", "clusterIPs"),
    ("spec", "ipFamilies"),
    ("spec", "healthCheckNodePort"),
    ("spec", "serviceAccount"),
    ("ports", "nodePort"),
    ("volumeClaimTemplates", "status"),
];
const MEANINGLESS_IF_EMPTY: &[&str] = &[
    "resources",
    "securityContext",
    "metadata",
    "labels",
    "annotations",
    "strategy",
    "updateStrategy",
    "rollingUpdate",
    "nodeSelector",
    "externalsecret",
    "spec",
];

/// These maps hold the user's keys, which may happen to be spelled like a field.
const USERS_MAPS: [&str; 5] = [
    "data",
    "binaryData",
    "labels",
    "annotations",
    "nodeSelector",
];
/// The suffixes of amounts with their sizes, the largest first.
const UNITS: [(&str, i128); 7] = [
    ("Ti", 1 << 40),
    ("Gi", 1 << 30),
    ("G", 1_000_000_000),
    ("Mi", 1 << 20),
    ("M", 1_000_000),
    ("Ki", 1 << 10),
    ("", 1),
];

pub fn tidy(object: &Object) -> Value {
    let mut shown = if object.kind == Kind::Application {
        shown_of_application(object)
    } else {
        shown_of_child(object)
    };
    remove_noise("", &mut shown);
    shown
}

/// Puts back what the server usually chooses, within the fields that the spec gives.
pub fn show_given(tidied: &mut Value, object: &Object, given: &[&str]) {
    let spec = object.at("/spec");
    for field in given {
        if ASSIGNED.contains(&("spec", field)) {
            set(&mut tidied["spec"], field, spec[field].clone());
        }
    }
    if given.contains(&"ports")
        && let Some(Value::Array(shown)) = tidied.pointer_mut("/spec/ports")
    {
        for (shown, port) in shown.iter_mut().zip(items(&spec["ports"])) {
            set(shown, "nodePort", port["nodePort"].clone());
        }
    }
}

/// Only the fields that we write. The rest may hold a password.
fn shown_of_application(application: &Object) -> Value {
    json!({
        "metadata": {"finalizers": application.at("/metadata/finalizers")},
        "spec": {"externalsecret": {"reload": application.at("/spec/externalsecret/reload")}},
    })
}

fn shown_of_child(child: &Object) -> Value {
    let owners: Value = child
        .owners()
        .iter()
        .map(|owner| json!({"kind": owner["kind"], "name": owner["name"]}))
        .collect();
    let mut annotations = child.at("/metadata/annotations").clone();
    if let Some(annotations) = annotations.as_object_mut() {
        annotations.remove("deployment.kubernetes.io/revision");
    }
    json!({
        "metadata": {
            "labels": child.at("/metadata/labels"),
            "annotations": annotations,
            "finalizers": child.at("/metadata/finalizers"),
            "ownerReferences": owners,
        },
        "data": child.at("/data"),
        "binaryData": child.at("/binaryData"),
        "spec": child.at("/spec"),
    })
}

/// `parent` is the name of the field that holds `value`, or the list that it is in.
fn remove_noise(parent: &str, value: &mut Value) {
    let pull_policy = value["image"].as_str().map(default_pull_policy);
    match value {
        Value::Array(items) => {
            for item in items {
                remove_noise(parent, item);
            }
        }
        Value::Object(fields) if !USERS_MAPS.contains(&parent) => {
            for (key, field) in fields.iter_mut() {
                remove_noise(key, field);
                if is_amount(parent, key) {
                    respell_amount(field);
                }
            }
            if fields.get("imagePullPolicy").and_then(Value::as_str) == pull_policy {
                fields.remove("imagePullPolicy");
            }
            fields.retain(|key, field| !is_noise(parent, key, field));
        }
        _ => {}
    }
}

fn is_noise(parent: &str, key: &str, field: &Value) -> bool {
    is_empty(key, field) || ASSIGNED.contains(&(parent, key)) || is_default(parent, key, field)
}

fn is_empty(key: &str, field: &Value) -> bool {
    match field {
        Value::Null => true,
        Value::Array(items) if items.is_empty() => true,
        _ => MEANINGLESS_IF_EMPTY.contains(&key) && entries(field).next().is_none(),
    }
}

fn is_default(parent: &str, key: &str, field: &Value) -> bool {
    DEFAULTS
        .iter()
        .filter(|(within, name, _)| *name == key && [parent, "*"].contains(within))
        .filter_map(|(_, _, default)| serde_json::from_str::<Value>(default).ok())
        .any(|default| default == *field)
}

fn default_pull_policy(image: &str) -> &'static str {
    let has_digest = image.contains('@');
    let without_digest = image.split('@').next().unwrap_or_default();
    // Only the last segment, since a registry's port also follows a colon.
    let name_and_tag = without_digest.rsplit('/').next().unwrap_or_default();
    let has_tag = name_and_tag.contains(':');

    let implies_latest = !has_tag && !has_digest;
    if implies_latest || name_and_tag.ends_with(":latest") {
        "Always"
    } else {
        "IfNotPresent"
    }
}

fn is_amount(parent: &str, key: &str) -> bool {
    matches!(parent, "limits" | "requests") || key == "sizeLimit"
}

/// Gives each amount one spelling, so that `1024Mi` and `1Gi` make no diff.
fn respell_amount(amount: &mut Value) {
    let written = match amount.as_str() {
        Some(text) => text.to_owned(),
        None => amount.to_string(),
    };
    if let Some(millis) = quantity::millis(&written) {
        *amount = in_largest_whole_unit(millis).into();
    }
}

fn in_largest_whole_unit(millis: i128) -> String {
    if millis == 0 {
        return "0".into();
    }
    for (suffix, size) in UNITS {
        let unit_in_millis = size * 1000;
        if millis % unit_in_millis == 0 {
            return format!("{}{suffix}", millis / unit_in_millis);
        }
    }
    format!("{millis}m")
}
