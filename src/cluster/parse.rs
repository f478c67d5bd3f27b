//! Reads objects from the server's JSON. It gives no errors, because serde's quote the input.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, value::RawValue};

use crate::objects::{Kind, Object};
use crate::scan;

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

pub fn object(kind: Kind, json: &[u8]) -> Option<Object> {
    let mut parser = serde_json::Deserializer::from_slice(json);
    let fields = Fields(kind).deserialize(&mut parser).ok()?;
    parser.end().ok()?;
    let object = Object::new(kind, fields);
    (!object.name().is_empty()).then_some(object)
}

/// Reads the fields of an object or of its metadata, in one pass over the text.
#[derive(Clone, Copy)]
struct Fields(Kind);

impl<'de> DeserializeSeed<'de> for Fields {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let value = match key.as_str() {
                // It is half of an object, and an update may leave it out.
                "managedFields" => {
                    entries.next_value::<IgnoredAny>()?;
                    continue;
                }
                "metadata" => entries.next_value_seed(self)?,
                "spec" if self.0 == Kind::Application => spec_or_null(entries.next_value()?),
                _ => entries.next_value()?,
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}

/// An Application whose spec is too heavy or too deep to be read is still present.
fn spec_or_null(raw: &RawValue) -> Value {
    if scan::is_too_heavy_a_spec(raw.get()) {
        return Value::Null;
    }
    serde_json::from_str(raw.get()).unwrap_or_default()
}
