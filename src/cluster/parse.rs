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

/// Which object, and which version of it, without the cost of reading the rest.
pub fn identity(json: &str) -> Option<Identity> {
    field(json, &["metadata"])
}

/// The value that these keys lead to. What follows it is neither read nor checked.
pub fn field<'a, T: Deserialize<'a>>(json: &'a str, keys: &[&str]) -> Option<T> {
    let mut found = None;
    let search = Search {
        keys,
        found: &mut found,
    };
    // To stop before the end is an error to serde.
    let _ = search.deserialize(&mut serde_json::Deserializer::from_str(json));
    found
}

struct Search<'a, T> {
    keys: &'a [&'a str],
    found: &'a mut Option<T>,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Search<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if !self.keys.is_empty() {
            return parser.deserialize_map(self);
        }
        *self.found = Some(T::deserialize(parser)?);
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Search<'_, T> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<&str>()? {
            if key == self.keys[0] {
                let keys = &self.keys[1..];
                return entries.next_value_seed(Search { keys, ..self });
            }
            entries.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_once_it_is_whole_whatever_follows() {
        for (json, expected) in [
            (r#"{"x": {"b": 1}, "a": {"x": [], "b": 22}}"#, Some(22)),
            (r#"{"a": {"b": 22, cut short"#, Some(22)),
            (r#"{"a": {"b": "text"}}"#, None),
            (r#"{"a": {}, "b": 22}"#, None),
            (r#"{"a": [22]}"#, None),
            (r#"{"a": {"b"#, None),
        ] {
            assert_eq!(field(json, &["a", "b"]), expected, "{json}");
        }
    }
}
