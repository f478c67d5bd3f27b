//! A null in the spec means absent. Tools differ in whether they store it, and that must not look
//! like a change. The exception is a template that is merged over ours, where a null deletes.

use serde_json::Value;

use super::shapes;
use crate::objects::{Object, entries, items, names};

/// The spec with nulls in those templates, and nowhere else.
pub fn resolved(application: &Object) -> Value {
    let stored = application.at("/spec");
    let mut spec = stored.clone();
    drop_nulls(&mut spec);
    let pointers = shapes::pointers(stored);
    if pointers.is_empty() {
        return spec;
    }
    // `kubectl apply` never stores a null. Only its copy of the user's file still has them.
    let applied = application
        .annotation(names::LAST_APPLIED)
        .unwrap_or_default();
    let applied: Value = serde_json::from_str(applied).unwrap_or_default();
    for pointer in pointers {
        let (Some(template), Some(given)) = (spec.pointer_mut(&pointer), stored.pointer(&pointer))
        else {
            continue;
        };
        *template = given.clone();
        let owner = pointer.replace("/template", "/name");
        if let Some(in_the_file) = applied["spec"].pointer(&pointer)
            && applied["spec"].pointer(&owner) == stored.pointer(&owner)
        {
            put_back_nulls(template, in_the_file);
        }
    }
    spec
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// What someone has stored since the file was applied wins.
fn put_back_nulls(stored: &mut Value, in_the_file: &Value) {
    match stored {
        Value::Object(fields) => {
            for (key, given) in entries(in_the_file) {
                match fields.get_mut(key) {
                    Some(value) => put_back_nulls(value, given),
                    None if given.is_null() => drop(fields.insert(key.clone(), Value::Null)),
                    None => {}
                }
            }
        }
        Value::Array(list) => {
            for (item, given) in list.iter_mut().zip(items(in_the_file)) {
                if item["name"] == given["name"] {
                    put_back_nulls(item, given);
                }
            }
        }
        _ => {}
    }
}
