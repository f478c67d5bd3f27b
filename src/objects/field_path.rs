//! Where two versions of an object differ, and who wrote there. A path holds names and no values.

use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use serde_json::Value;

use super::names;
use super::{Object, entries, items};

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Field(String),
    /// The element of a list that has this `name`.
    Named(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldPath(Vec<Step>);

impl FieldPath {
    /// The first difference in the spec, the data, the labels or the annotations.
    pub fn first_difference(a: &Object, b: &Object) -> Option<Self> {
        let parts = [
            "/spec",
            "/data",
            "/binaryData",
            "/metadata/labels",
            "/metadata/annotations",
        ];
        let part = parts.into_iter().find(|part| a.at(part) != b.at(part))?;
        let fields = part.split('/').skip(1);
        let mut steps: Vec<Step> = fields.map(|field| Step::Field(field.into())).collect();
        // The keys of a fetched Secret are part of a reply, which no message may show.
        if !matches!(part, "/data" | "/binaryData") {
            descend(a.at(part), b.at(part), &mut steps);
        }
        Some(Self(steps))
    }

    /// Who, besides us, last wrote this field. Nobody owns a field that was removed.
    pub fn manager<'a>(&self, managed_fields: &'a [ManagedFieldsEntry]) -> Option<&'a str> {
        let owns_it = |entry: &&ManagedFieldsEntry| {
            let fields = entry.fields_v1.as_ref();
            fields.is_some_and(|fields| covers(&fields.0, &self.0))
        };
        managed_fields
            .iter()
            .filter(|entry| entry.manager.as_deref() != Some(names::PROGRAM))
            .filter(owns_it)
            .max_by_key(|entry| &entry.time)?
            .manager
            .as_deref()
    }
}

/// Adds the steps that lead to the first difference between two values.
fn descend(a: &Value, b: &Value, steps: &mut Vec<Step>) {
    let keys: BTreeSet<&String> = entries(a).chain(entries(b)).map(|(key, _)| key).collect();
    if let Some(key) = keys.into_iter().find(|key| a[key] != b[key]) {
        steps.push(Step::Field(key.clone()));
        return descend(&a[key], &b[key], steps);
    }
    let elements = items(a).iter().chain(items(b));
    let mut names = elements.filter_map(|element| element["name"].as_str());
    if let Some(name) = names.find(|name| named(a, name) != named(b, name)) {
        steps.push(Step::Named(name.into()));
        // An element that only one side has is the difference as a whole.
        if let (Some(a), Some(b)) = (named(a, name), named(b, name)) {
            descend(a, b, steps);
        }
    }
}

fn named<'a>(list: &'a Value, name: &str) -> Option<&'a Value> {
    items(list).iter().find(|element| element["name"] == name)
}

/// Whether a manager's set of fields reaches the end of `steps`, or owns something above it whole.
fn covers(fields: &Value, steps: &[Step]) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        return true;
    };
    let leads_there = |key: &str| match step {
        Step::Field(field) => key.strip_prefix("f:") == Some(field),
        Step::Named(name) => key.strip_prefix("k:").is_some_and(|key| {
            // Some lists, such as ports, are keyed by other fields than the name.
            let key: Value = serde_json::from_str(key).unwrap_or_default();
            key["name"].is_null() || key["name"] == *name
        }),
    };
    let mut below = entries(fields).filter(|(key, _)| leads_there(key));
    below.any(|(_, inner)| entries(inner).next().is_none() || covers(inner, rest))
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(field) if index == 0 => write!(f, "{field}")?,
                Step::Field(field) => write!(f, ".{field}")?,
                Step::Named(name) => write!(f, "[{name}]")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::objects::Kind;

    #[test]
    fn a_path_leads_to_the_difference_and_shows_no_value_and_no_key_of_data() {
        let env = |env: Value| json!({"spec": {"containers": [{"name": "web", "env": env}]}});
        let cases = [
            (
                json!({"spec": {"paused": true, "replicas": 1}}),
                json!({"spec": {"paused": true, "replicas": 2}}),
                "spec.replicas",
            ),
            (
                env(json!([{"name": "A", "value": "MARK"}])),
                env(Value::Null),
                "spec.containers[web].env[A]",
            ),
            (
                env(json!([{"name": "A", "value": "MARK"}])),
                env(json!([{"name": "A", "value": "b"}])),
                "spec.containers[web].env[A].value",
            ),
            (json!({"data": {"MARK": "a"}}), json!({}), "data"),
        ];
        for (a, b, expected) in cases {
            let [a, b] = [a, b].map(|json| Object::new(Kind::Secret, json));
            let path = FieldPath::first_difference(&a, &b).unwrap();
            assert_eq!(path.to_string(), expected);
        }
    }
}
