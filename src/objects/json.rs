//! Small helpers for the parts of objects that stay JSON.

use serde_json::Value;

use super::quantity::millis;

/// The elements of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of an object; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Takes the member at `pointer`, whose last step needs no escaping, out of its object.
pub fn remove(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(key)
}

/// Sets a member of an object. A null or empty `value` removes it, as the server would.
pub fn set(object: &mut Value, key: &str, value: Value) {
    let is_empty = match &value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    };
    if !is_empty {
        object[key] = value;
    } else if let Some(fields) = object.as_object_mut() {
        fields.remove(key);
    }
}

/// Whether `whole` says all that `part` does. Amounts may be spelled differently.
pub fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(_) => entries(part).all(|(key, value)| includes(&whole[key], value)),
        Value::Array(parts) => {
            let wholes = items(whole);
            wholes.len() == parts.len() && wholes.iter().zip(parts).all(|(a, b)| includes(a, b))
        }
        _ => whole == part || amount(part).is_some_and(|it| amount(whole) == Some(it)),
    }
}

fn amount(value: &Value) -> Option<i128> {
    match value {
        Value::String(text) => millis(text),
        Value::Number(number) => millis(&number.to_string()),
        _ => None,
    }
}
