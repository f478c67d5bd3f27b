//! Objects as JSON. Typed structs would drop the fields that are newer than this build.

use std::{collections::BTreeMap, fmt};

use base64::{Engine, engine::general_purpose::STANDARD};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::{Hidden, names};
use super::{Kind, Ref, entries, items};

/// The decoded content of a Secret or ConfigMap.
pub type Data = Hidden<BTreeMap<String, Vec<u8>>>;

#[derive(Clone, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub json: Value,
}

impl Object {
    pub fn new(kind: Kind, mut json: Value) -> Self {
        if let Some(fields) = json.as_object_mut() {
            fields.insert("apiVersion".into(), kind.api_version().into());
            fields.insert("kind".into(), kind.to_string().into());
        }

        Self { kind, json }
    }

    /// Null where there is nothing. Unlike `Value::pointer` it takes no escapes, and so it
    /// allocates nothing.
    pub fn at(&self, pointer: &str) -> &Value {
        let mut value = &self.json;
        for step in pointer.split('/').skip(1) {
            value = match value {
                Value::Array(_) => &value[step.parse().unwrap_or(usize::MAX)],
                _ => &value[step],
            };
        }
        value
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    pub fn number(&self, pointer: &str) -> i64 {
        self.at(pointer).as_i64().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    pub fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    pub fn generation(&self) -> i64 {
        self.number("/metadata/generation")
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.text("/metadata/creationTimestamp").parse().ok()
    }

    pub fn to_ref(&self) -> Ref {
        Ref::new(self.kind, self.name())
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    /// The fields of its spec that are ours only because the Application's spec gives them.
    pub fn given_fields(&self) -> impl Iterator<Item = &str> {
        let list = self.annotation(names::OWN_FIELDS).unwrap_or_default();
        list.split_terminator(',')
    }

    /// Every object of some kinds does, and so does the Secret with the generated keys.
    pub fn holds_data(&self) -> bool {
        let has_keys =
            self.kind == Kind::Secret && self.label(names::ROLE) == Some(names::KEYS_ROLE);
        self.kind.holds_data() || has_keys
    }

    pub fn is_deleting(&self) -> bool {
        !self.at("/metadata/deletionTimestamp").is_null()
    }

    pub fn finalizers(&self) -> Vec<&str> {
        items(self.at("/metadata/finalizers"))
            .iter()
            .filter_map(Value::as_str)
            .collect()
    }

    pub fn owners(&self) -> &[Value] {
        items(self.at("/metadata/ownerReferences"))
    }

    pub fn controller(&self) -> Option<&Value> {
        self.owners()
            .iter()
            .find(|owner| owner["controller"] == true)
    }

    pub fn is_controlled_by(&self, owner: &Object) -> bool {
        self.controller()
            .is_some_and(|controller| controller["uid"] == owner.uid())
    }

    /// The name of the Application that controls this object.
    pub fn controlling_application(&self) -> Option<&str> {
        let owner = self.controller()?;
        let group = owner["apiVersion"].as_str()?.split('/').next()?;
        if group != names::GROUP || owner["kind"] != "Application" {
            return None;
        }
        owner["name"].as_str()
    }

    /// The Application under which a list of our objects shows this one. None if no list would.
    pub fn family(&self) -> Option<&str> {
        if self.kind == Kind::Application {
            return Some(self.name());
        }
        if self.kind.is_never_listed() || self.label(names::MANAGED_BY) != Some(names::PROGRAM) {
            return None;
        }
        self.controlling_application()
            .or(self.label(names::INSTANCE))
    }

    /// Null for a kind that runs no pods.
    pub fn pod_template(&self) -> &Value {
        match self.kind.row().pods {
            Some(pods) => self.at(pods.template),
            None => &Value::Null,
        }
    }

    /// None for a kind that runs no pods, and for a workload that is given no template.
    pub fn pod_template_mut(&mut self) -> Option<&mut Value> {
        self.json.pointer_mut(self.kind.row().pods?.template)
    }

    /// Such as "worker-mail". The app's own pods and the database's have none.
    pub fn role_label(&self) -> Option<&str> {
        self.pod_template()["metadata"]["labels"][names::ROLE].as_str()
    }

    /// The few words that `status NAME` prints beside the object's name.
    pub fn summary(&self) -> String {
        if self.is_deleting() {
            return "being deleted".into();
        }
        (self.kind.row().summary)(self)
    }

    /// Whether the object's own controller has reported on its current spec.
    pub fn is_observed(&self) -> bool {
        self.number("/status/observedGeneration") >= self.generation()
    }

    /// Whether its controller has reported on any spec. That there is a status does not tell: an
    /// Application's may hold only the CRD's default, or a placeholder record.
    pub fn was_ever_observed(&self) -> bool {
        self.number("/status/observedGeneration") > 0
    }

    pub fn data(&self) -> Data {
        let decode = |value: &Value| {
            let value = value.as_str().unwrap_or_default();
            if self.kind == Kind::Secret {
                STANDARD.decode(value).unwrap_or_default()
            } else {
                value.into()
            }
        };
        Hidden(
            entries(self.at("/data"))
                .map(|(key, value)| (key.clone(), decode(value)))
                .collect(),
        )
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name())
    }
}
