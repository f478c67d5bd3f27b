//! Reads objects from the server's JSON. It gives no errors, because serde's quote the input.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use crate::objects::{Kind, Object};
use crate::scan;

/// A JSON object whose values are not parsed yet.
type Fields<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
    #[serde(default)]
    pub labels: Labels,
}

#[derive(Default, Deserialize)]
pub struct Labels {
    #[serde(rename = "app.kubernetes.io/instance")]
    pub instance: Option<String>,
}

/// Which object, and which version of it, without the cost of parsing the rest.
pub fn identity(json: &str) -> Option<Identity> {
    #[derive(Deserialize)]
    struct Item {
        metadata: Identity,
    }
    let item: Item = serde_json::from_str(json).ok()?;
    Some(item.metadata)
}

/// The version in a bookmark, which has no name.
pub fn version(json: &str) -> Option<String> {
    let bookmark: Value = serde_json::from_str(json).ok()?;
    let version = bookmark["metadata"]["resourceVersion"].as_str()?;
    Some(version.into())
}

/// A version as something to compare. It grows with every write, until etcd is restored.
pub fn version_number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}

/// Skips `managedFields`, which is half of an object and which an update may leave out.
pub fn object(kind: Kind, json: &[u8]) -> Option<Object> {
    let mut fields: Fields = serde_json::from_slice(json).ok()?;
    let metadata = fields.remove("metadata")?;
    let mut metadata: Fields = serde_json::from_str(metadata.get()).ok()?;
    metadata.remove("managedFields");

    let mut json = values(kind, fields)?;
    json["metadata"] = values(kind, metadata)?;
    let object = Object::new(kind, json);
    if object.name().is_empty() {
        return None;
    }
    Some(object)
}

fn values(kind: Kind, fields: Fields) -> Option<Value> {
    let mut values = Map::new();
    for (key, raw) in fields {
        let value = if kind == Kind::Application && key == "spec" {
            spec_or_null(raw)
        } else {
            serde_json::from_str(raw.get()).ok()?
        };
        values.insert(key, value);
    }
    Some(values.into())
}

/// An Application whose spec is too heavy or too deep to be read is still present.
fn spec_or_null(raw: &RawValue) -> Value {
    if scan::is_too_heavy_a_spec(raw.get()) {
        return Value::Null;
    }
    serde_json::from_str(raw.get()).unwrap_or_default()
}
