//! Checks the parts of the user's pod template that are read or added to. The server judges the
//! rest.

use serde_json::Value;

use crate::objects::{items, names};

pub fn check(template: &Value) -> Result<(), String> {
    let metadata = &template["metadata"];
    let pod = &template["spec"];
    if items(&pod["containers"]).is_empty() {
        return Err(must_be(
            "spec.containers",
            "a list of at least one container",
        ));
    }
    check_map("metadata", metadata)?;
    check_map("metadata.labels", &metadata["labels"])?;
    check_map("metadata.annotations", &metadata["annotations"])?;
    check_map("spec.securityContext", &pod["securityContext"])?;
    check_map("spec.affinity", &pod["affinity"])?;
    check_map("spec.affinity.podAffinity", &pod["affinity"]["podAffinity"])?;
    check_list("spec.volumes", &pod["volumes"])?;
    for group in ["initContainers", "containers"] {
        check_list(&format!("spec.{group}"), &pod[group])?;
        for (index, container) in items(&pod[group]).iter().enumerate() {
            for field in ["envFrom", "volumeMounts", "ports"] {
                check_list(&format!("spec.{group}[{index}].{field}"), &container[field])?;
            }
        }
    }
    if !metadata["labels"][names::DATABASE_POD].is_null() {
        let label = names::DATABASE_POD;
        let expected = format!("without {label}, which selects database pods");
        return Err(must_be("metadata.labels", &expected));
    }
    Ok(())
}

fn check_map(path: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Null | Value::Object(_) => Ok(()),
        _ => Err(must_be(path, "a map")),
    }
}

fn check_list(path: &str, value: &Value) -> Result<(), String> {
    match value {
        Value::Null => Ok(()),
        Value::Array(items) if items.iter().all(Value::is_object) => Ok(()),
        _ => Err(must_be(path, "a list of maps")),
    }
}

fn must_be(path: &str, expected: &str) -> String {
    format!("spec.template.{path} must be {expected}")
}
