//! How a user's `template` is merged over a pod template of ours.
//!
//! Maps merge by key. Containers, variables and volumes merge by name, and mounts by path. Any other
//! list is replaced, and `null` deletes.

use serde_json::Value;

use super::pod;
use crate::objects::{entries, items, names};

/// Of these, the server takes only one in a probe or a hook.
const HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];

/// `ours` with the user's `patch` merged over it. Our own labels and annotations stay.
pub fn shape(ours: Value, patch: Option<&Value>) -> Value {
    let Some(patch) = patch else {
        return ours;
    };
    let mut shaped = ours.clone();
    merge("", &mut shaped, patch);
    for group in ["labels", "annotations"] {
        for (key, value) in entries(&ours["metadata"][group]) {
            if key.starts_with(names::PREFIX) {
                shaped["metadata"][group][key] = value.clone();
            }
        }
    }
    shaped
}

/// [`shape`] for a patch that serves several pods. What it says of a container that is among
/// `of_any_pod`, and that this pod lacks, is left out.
pub fn shape_one_of_several(ours: Value, patch: Option<&Value>, of_any_pod: &[&str]) -> Value {
    let Some(mut patch) = patch.cloned() else {
        return ours;
    };
    let is_of_another_pod = |container: &Value| {
        let name = container["name"].as_str().unwrap_or_default();
        of_any_pod.contains(&name) && pod::containers(&ours).all(|it| it["name"] != name)
    };
    for group in ["/spec/initContainers", "/spec/containers"] {
        if let Some(Value::Array(containers)) = patch.pointer_mut(group) {
            containers.retain(|container| !is_of_another_pod(container));
        }
    }
    shape(ours, Some(&patch))
}

/// What tells the items of a list apart, if the list is merged.
pub fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        _ => None,
    }
}

/// `field` is the name that `base`, or the list that holds it, has in its parent.
fn merge(field: &str, base: &mut Value, patch: &Value) {
    match (patch, merge_key(field)) {
        (Value::Object(_), _) => merge_maps(field, base, patch),
        (Value::Array(patches), Some(key)) => merge_lists(field, key, base, patches),
        _ => *base = patch.clone(),
    }
}

fn merge_maps(field: &str, base: &mut Value, patch: &Value) {
    let mut merged = match base.take() {
        Value::Object(fields) => fields,
        _ => serde_json::Map::new(),
    };
    // A volume has one source, and a probe one handler. So the user's choice takes the place of ours.
    let mut given = entries(patch).filter(|(_, value)| !value.is_null());
    if given.any(|(key, _)| is_an_alternative(field, key)) {
        merged.retain(|key, _| !is_an_alternative(field, key) || !patch[key].is_null());
    }
    for (key, value) in entries(patch) {
        if value.is_null() {
            merged.remove(key);
        } else {
            merge(key, merged.entry(key).or_insert(Value::Null), value);
        }
    }
    *base = merged.into();
}

fn is_an_alternative(field: &str, key: &str) -> bool {
    match field {
        "env" | "volumes" => key != "name",
        "valueFrom" => true,
        "livenessProbe" | "readinessProbe" | "startupProbe" | "postStart" | "preStop" => {
            HANDLERS.contains(&key)
        }
        _ => false,
    }
}

fn merge_lists(field: &str, key: &str, base: &mut Value, patches: &[Value]) {
    let mut merged = items(base).to_vec();
    for patch in patches {
        let position = merged.iter().position(|item| item[key] == patch[key]);
        let position = position.unwrap_or_else(|| {
            merged.push(Value::Null);
            merged.len() - 1
        });
        merge(field, &mut merged[position], patch);
    }
    *base = merged.into();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_part_of_a_template_merges_by_its_own_rule() {
        let web = |mut fields: Value| {
            fields["name"] = "web".into();
            json!({"containers": [fields]})
        };
        let mount = |name: &str, path: &str| json!({"name": name, "mountPath": path});
        let from_secret = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}});
        let cases = [
            (
                "maps by key, and null deletes",
                json!({"nodeSelector": {"a": "1", "b": "2"}, "hostname": "h"}),
                json!({"nodeSelector": {"b": null, "c": "3"}, "hostname": null}),
                json!({"nodeSelector": {"a": "1", "c": "3"}}),
            ),
            (
                "containers by name",
                web(json!({"image": "web:1", "args": ["a", "b"]})),
                json!({"containers": [{"name": "x", "tty": null}, {"name": "web", "args": ["c"]}]}),
                json!({"containers": [{"name": "web", "image": "web:1", "args": ["c"]}, {"name": "x"}]}),
            ),
            (
                "a value takes the place of a reference",
                web(json!({"env": [from_secret, {"name": "B", "value": "b"}]})),
                web(json!({"env": [{"name": "A", "value": "a"}]})),
                web(json!({"env": [{"name": "A", "value": "a"}, {"name": "B", "value": "b"}]})),
            ),
            (
                "mounts by path",
                web(json!({"volumeMounts": [mount("v", "/a")]})),
                web(json!({"volumeMounts": [mount("v", "/b"), mount("w", "/a")]})),
                web(json!({"volumeMounts": [mount("w", "/a"), mount("v", "/b")]})),
            ),
            (
                "a volume keeps one source",
                json!({"volumes": [{"name": "v", "emptyDir": {}}]}),
                json!({"volumes": [{"name": "v", "ephemeral": {}}]}),
                json!({"volumes": [{"name": "v", "ephemeral": {}}]}),
            ),
            (
                "a probe keeps one handler",
                web(json!({"livenessProbe": {"exec": {}, "periodSeconds": 5}})),
                web(json!({"livenessProbe": {"tcpSocket": {"port": 1}}})),
                web(json!({"livenessProbe": {"tcpSocket": {"port": 1}, "periodSeconds": 5}})),
            ),
            (
                "other lists are replaced",
                json!({"tolerations": [{"key": "a"}]}),
                json!({"tolerations": [{"key": "b"}]}),
                json!({"tolerations": [{"key": "b"}]}),
            ),
        ];
        for (case, ours, patch, expected) in cases {
            let shaped = shape(json!({"spec": ours}), Some(&json!({"spec": patch})));
            assert_eq!(shaped["spec"], expected, "{case}");
        }
    }

    #[test]
    fn our_labels_outlast_a_deletion_of_all_labels() {
        let ours = json!({"metadata": {"labels": {names::ROLE: "backup", "tier": "web"}}});
        let shaped = shape(ours, Some(&json!({"metadata": null})));
        assert_eq!(shaped["metadata"]["labels"], json!({names::ROLE: "backup"}));
    }
}
