//! Checks a file's Application with no server: against the CRD, and against this build's Kubernetes
//! types for the parts that the CRD leaves open.

use std::sync::LazyLock;

use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::api::core::v1::{
    LocalObjectReference, PodTemplateSpec, ResourceRequirements, ServiceSpec, Toleration,
};
use kube::{CustomResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

use super::suggest;
use super::yaml::Step;
use crate::api::Application;
use crate::objects::{entries, items};

static SCHEMA: LazyLock<Value> = LazyLock::new(full_schema);

/// The CRD's schema, with Kubernetes' own types in the places that it leaves open.
fn full_schema() -> Value {
    let mut validation = json!(Application::crd().spec.versions[0].schema);
    let mut schema = validation["openAPIV3Schema"].take();
    let mut types = schemars::SchemaGenerator::default();

    let root = &mut schema["properties"];
    root["apiVersion"] = json!({"type": "string"});
    root["kind"] = json!({"type": "string"});
    root["metadata"] = types.subschema_for::<ObjectMeta>().into();

    let spec = &mut root["spec"]["properties"];
    spec["template"] = types.subschema_for::<PodTemplateSpec>().into();
    spec["strategy"] = types.subschema_for::<DeploymentStrategy>().into();

    let service = &mut spec["expose"]["properties"]["service"]["properties"];
    service["spec"] = types.subschema_for::<ServiceSpec>().into();

    for list in ["workers", "cronJobs"] {
        let entry = &mut spec[list]["items"]["properties"];
        entry["resources"] = types.subschema_for::<ResourceRequirements>().into();
        entry["template"] = types.subschema_for::<PodTemplateSpec>().into();
    }
    let worker = &mut spec["workers"]["items"]["properties"];
    worker["strategy"] = types.subschema_for::<DeploymentStrategy>().into();
    spec["migrate"]["properties"]["template"] = types.subschema_for::<PodTemplateSpec>().into();

    let valkey = &mut spec["valkey"]["properties"];
    valkey["template"] = types.subschema_for::<PodTemplateSpec>().into();
    valkey["resources"] = types.subschema_for::<ResourceRequirements>().into();

    let database = &mut spec["database"]["properties"]["spec"]["properties"];
    database["template"] = types.subschema_for::<PodTemplateSpec>().into();
    database["backup"]["properties"]["template"] = types.subschema_for::<PodTemplateSpec>().into();
    database["resources"] = types.subschema_for::<ResourceRequirements>().into();
    database["tolerations"] = types.subschema_for::<Vec<Toleration>>().into();
    database["imagePullSecrets"] = types.subschema_for::<Vec<LocalObjectReference>>().into();

    schema["$defs"] = types.take_definitions(false).into();
    schema
}

pub struct Finding {
    pub path: Vec<Step>,
    pub message: String,
    pub severity: Severity,
}

#[derive(Clone, Copy)]
pub enum Severity {
    /// The file is refused.
    Error,
    /// The file is used as it is, because a newer Kubernetes may know the field.
    Note,
}

pub fn check(application: &Value) -> Vec<Finding> {
    let mut checker = Checker::default();
    checker.check(application, &SCHEMA);
    checker.findings
}

/// Who defines a part of the schema.
#[derive(Clone, Copy, PartialEq)]
enum DefinedBy {
    /// We know every field.
    Crd,
    /// The type may have gained fields since this build.
    Kubernetes,
}

/// A part of the schema, with its `$ref` followed.
struct Type<'a> {
    schema: &'a Value,
    defined_by: DefinedBy,
    /// Whether it takes both numbers and strings, as quantities and ports do.
    is_number_or_string: bool,
}

impl<'a> Type<'a> {
    fn resolve(schema: &'a Value) -> Self {
        let reference = schema["$ref"].as_str().unwrap_or_default();
        let (schema, defined_by) = match reference.strip_prefix("#/$defs/") {
            Some(name) => (&SCHEMA["$defs"][name], DefinedBy::Kubernetes),
            None => (schema, DefinedBy::Crd),
        };
        let is_quantity = reference.ends_with("Quantity");
        Self {
            schema,
            defined_by,
            is_number_or_string: is_quantity || schema["x-kubernetes-int-or-string"] == true,
        }
    }

    /// Completes "it must be ..." for a value that is not of this type.
    fn unmet_expectation(&self, value: &Value) -> Option<String> {
        if self.is_number_or_string {
            let fits = value.is_number() || value.is_string();
            return (!fits).then(|| "a number or a string".into());
        }

        let choices = items(&self.schema["enum"]).iter();
        let choices: Vec<&str> = choices.filter_map(Value::as_str).collect();
        if !choices.is_empty() {
            let fits = value.as_str().is_some_and(|text| choices.contains(&text));
            return (!fits).then(|| format!("one of {}", choices.join(", ")));
        }

        let expected = match self.schema["type"].as_str()? {
            "string" if value.is_number() || value.is_boolean() => "a string; put it in quotes",
            "string" if !value.is_string() => "a string",
            "integer" if !value.is_i64() => "a whole number, with no quotes",
            "boolean" if !value.is_boolean() => "true or false, with no quotes",
            "array" if !value.is_array() => "a list",
            "object" if !value.is_object() => "a map",
            _ => return None,
        };
        Some(expected.into())
    }

    /// Completes "it has ..." for a list or a text that is longer than the CRD allows.
    fn excess(&self, value: &Value) -> Option<String> {
        let (length, unit, limit) = match value {
            Value::Array(items) => (items.len(), "entries", &self.schema["maxItems"]),
            Value::String(text) => (
                text.chars().count(),
                "characters",
                &self.schema["maxLength"],
            ),
            _ => return None,
        };
        let limit = limit.as_u64().filter(|limit| length as u64 > *limit)?;
        Some(format!("{length} {unit}, and the limit is {limit}"))
    }
}

/// Walks a value beside its schema.
#[derive(Default)]
struct Checker {
    /// The way to the value that is being checked.
    path: Vec<Step>,
    /// The schemas of the maps on that way, each with its path as it is shown.
    maps: Vec<(String, &'static Value)>,
    findings: Vec<Finding>,
}

impl Checker {
    fn check(&mut self, value: &Value, schema: &'static Value) {
        if value.is_null() {
            return;
        }
        let expected = Type::resolve(schema);
        if let Some(expectation) = expected.unmet_expectation(value) {
            let message = format!("{} must be {expectation}", self.shown_path());
            self.report(Severity::Error, message);
            return;
        }

        if let Some(excess) = expected.excess(value) {
            let message = format!("{} has {excess}; shorten it", self.shown_path());
            return self.report(Severity::Error, message);
        }

        for (index, item) in items(value).iter().enumerate() {
            self.path.push(Step::Item(index));
            self.check(item, &expected.schema["items"]);
            self.path.pop();
        }
        self.maps.push((self.shown_path(), expected.schema));
        for (key, field) in entries(value) {
            self.path.push(Step::Field(key.clone()));
            self.check_field(key, field, &expected);
            self.path.pop();
        }
        self.maps.pop();
    }

    fn check_field(&mut self, key: &str, value: &Value, parent: &Type<'static>) {
        // YAML reads `{a:b}` as the key `a:b` with no value.
        if value.is_null() && key.contains(':') {
            let path = self.shown_path();
            let message = format!("{path} has no value; put a space after its colon");
            self.report(Severity::Error, message);
            return;
        }
        let Some(known_fields) = parent.schema["properties"].as_object() else {
            // The parent is a map, which takes any key.
            self.check(value, &parent.schema["additionalProperties"]);
            return;
        };
        match known_fields.get(key) {
            Some(schema) => self.check(value, schema),
            None => self.report_unknown_field(key, parent),
        }
    }

    fn report_unknown_field(&mut self, key: &str, parent: &Type) {
        let path = self.shown_path();
        if let Some(field) = suggest::near_miss(key, parent.schema) {
            let message = format!("unknown field {path}; did you mean {field}?");
            return self.report(Severity::Error, message);
        }
        let place = suggest::hint(key, &self.maps, &SCHEMA);
        match parent.defined_by {
            DefinedBy::Crd => {
                let fix = place.unwrap_or_else(|| "docs/fields.md lists the fields".into());
                self.report(Severity::Error, format!("unknown field {path}; {fix}"));
            }
            DefinedBy::Kubernetes => {
                let hint = place.map(|place| format!(" ({place})")).unwrap_or_default();
                let message = format!(
                    "{path} is not a field that this build knows{hint}; \
                     it is passed on for the server to judge"
                );
                self.report(Severity::Note, message);
            }
        }
    }

    fn report(&mut self, severity: Severity, message: String) {
        self.findings.push(Finding {
            path: self.path.clone(),
            message,
            severity,
        });
    }

    /// The path as in `spec.template.spec.containers[0].image`.
    fn shown_path(&self) -> String {
        let mut shown = String::new();
        for step in &self.path {
            match step {
                Step::Field(key) => {
                    // `{password:hunter2}` with no space is one key, value and all.
                    let name = key.split([':', '=', ' ']).next().unwrap_or_default();
                    shown += &format!(".{name}");
                }
                Step::Item(index) => shown += &format!("[{index}]"),
            }
        }
        shown.trim_start_matches('.').into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_field_gets_the_right_place_or_none() {
        const NONE: &str = "; docs/fields.md lists the fields";
        let database = |spec: Value| json!({"database": {"spec": spec}});
        for (spec, ending) in [
            (
                json!({"workers": [{"image": 1}]}),
                "at spec.workers[0].template.spec.containers[].image",
            ),
            (
                json!({"workers": [{"env": 1}]}),
                "at spec.workers[0].template.spec.containers[].env",
            ),
            (
                json!({"cronJobs": [{"nodeSelector": 1}]}),
                "at spec.cronJobs[0].template.spec.nodeSelector",
            ),
            (
                json!({"migrate": {"resources": 1}}),
                "at spec.migrate.template.spec.containers[].resources",
            ),
            (
                json!({"valkey": {"tolerations": 1}}),
                "at spec.valkey.template.spec.tolerations",
            ),
            (
                json!({"database": {"image": 1}}),
                "at spec.database.spec.image",
            ),
            (json!({"backup": 1}), NONE),
            (json!({"cronJobs": [{"suspend": 1}]}), NONE),
            (database(json!({"backup": {"disksize": 1}})), NONE),
            (database(json!({"restore": {"template": 1}})), NONE),
            (json!({"rehearse": 1}), "at spec.migrate.rehearse"),
            (json!({"valkey": {"size": 1}}), "did you mean disksize?"),
            (
                database(json!({"storageClass": 1})),
                "did you mean storageClassName?",
            ),
            (database(json!({"replicas": 1})), NONE),
            (json!({"valkey": {"replicas": 1}}), NONE),
            (json!({"workers": [{"schedule": 1}]}), NONE),
            (json!({"expose": {"replicas": 1}}), "at spec.replicas"),
        ] {
            let message = &check(&json!({"spec": spec}))[0].message;
            assert!(message.ends_with(ending), "{message}");
        }
    }
}
