//! A YAML document as it is written: with its repeated keys, merge keys and tags, which `yaml.rs` judges.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, Tagged};

pub type Written = Spanned<Tagged<Form>>;

pub enum Form {
    Scalar(Value),
    /// It reads as a number that JSON does not have, as the hash `39e0819873` does.
    NotFinite,
    List(Vec<Written>),
    Map(Vec<(Written, Written)>),
}

impl<'de> Deserialize<'de> for Form {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FormVisitor)
    }
}

struct FormVisitor;

fn scalar<E>(value: impl Into<Value>) -> Result<Form, E> {
    Ok(Form::Scalar(value.into()))
}

impl<'de> Visitor<'de> for FormVisitor {
    type Value = Form;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Form, E> {
        scalar(())
    }

    fn visit_none<E>(self) -> Result<Form, E> {
        scalar(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Form, E> {
        scalar(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Form, E> {
        scalar(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Form, E> {
        scalar(value)
    }

    /// kubectl sends `2.0` as `2`.
    fn visit_f64<E>(self, value: f64) -> Result<Form, E> {
        if !value.is_finite() {
            Ok(Form::NotFinite)
        } else if value.fract() == 0.0 && value.abs() < 1e15 {
            scalar(value as i64)
        } else {
            scalar(value)
        }
    }

    fn visit_str<E>(self, value: &str) -> Result<Form, E> {
        scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Form, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        items.shrink_to_fit();
        Ok(Form::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Form, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = access.next_entry()? {
            entries.push(entry);
        }
        entries.shrink_to_fit();
        Ok(Form::Map(entries))
    }
}
