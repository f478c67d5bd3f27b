//! Text from outside: decoding it, and making it safe to show.

use std::cmp::Reverse;

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT},
};
use serde_json::Value;

use crate::objects::{Kind, Object, entries};

/// The keys whose values are not scrubbed. They also occur in object names, which a message needs.
const PUBLIC_KEYS: [&str; 6] = [
    "POSTGRES_USER",
    "POSTGRES_DB",
    "PGUSER",
    "PGDATABASE",
    "PGHOST",
    "PGPORT",
];

/// Reads UTF-8, or UTF-16 with the byte-order mark that Windows gives it.
pub fn decode(bytes: &[u8]) -> Result<String, &'static str> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 with no mark can pass for UTF-8 that is full of NULs.
    if is_malformed || text.contains('\0') {
        return Err("is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8");
    }
    Ok(text.into())
}

/// Base64 as people and tools write it: wrapped or not, and padded or not.
pub fn from_base64(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    let mut unwrapped = text.as_ref().to_vec();
    unwrapped.retain(|byte| !byte.is_ascii_whitespace());
    STANDARD_PAD_INDIFFERENT.decode(unwrapped).ok()
}

/// Control and direction characters, which can make a terminal show something other than the text.
pub fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// One line, in which those characters are visible escapes.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if steers_terminal(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Those of the `names` that `given` may have been meant for, the nearest first.
pub fn near_names<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const MOST: usize = 3;
    let given = shorten(given, 300).to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&given, &name.to_lowercase());
    let mut near: Vec<&str> = names.into_iter().filter(|it| likeness(it) > 0.8).collect();
    near.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    near.dedup();
    near.truncate(MOST);
    near
}

/// At most `bytes` long.
pub fn shorten(text: &str, bytes: usize) -> String {
    const ELLIPSIS: &str = "...";
    if text.len() <= bytes {
        return text.into();
    }
    let end = text.floor_char_boundary(bytes - ELLIPSIS.len());
    format!("{}{ELLIPSIS}", &text[..end])
}

/// A server's message without the secret values of the object that it is about. Webhooks may echo
/// anything.
pub fn scrub(message: &str, about: &Object) -> String {
    let values = secret_values(about);
    let mut secrets: Vec<String> = values.iter().flat_map(|value| spellings(value)).collect();
    // A value of a letter or two would blank out the message, and be given away by where it did.
    secrets.retain(|secret| secret.len() > 2);
    // The longest go first, since one may contain another.
    secrets.sort_by_key(|secret| Reverse(secret.len()));

    let mut scrubbed = message.to_owned();
    for secret in &secrets {
        scrubbed = scrubbed.replace(secret, "***");
    }
    scrubbed
}

fn secret_values(object: &Object) -> Vec<String> {
    if object.kind != Kind::Application {
        return data_values(&object.json);
    }
    let mut values = vec![object.text("/spec/externalsecret/url").to_owned()];
    values.extend(data_values(object.at("/spec/database/spec/secret")));
    values.extend(data_values(object.at("/spec/database/spec/configmap")));
    values
}

/// The values in a Secret or a ConfigMap, as they are written and decoded from base64.
fn data_values(settings: &Value) -> Vec<String> {
    let mut values = Vec::new();
    for (key, value) in entries(&settings["data"]).chain(entries(&settings["stringData"])) {
        if PUBLIC_KEYS.contains(&key.as_str()) {
            continue;
        }
        let Some(value) = value.as_str() else {
            continue;
        };
        values.extend(from_base64(value).and_then(|it| String::from_utf8(it).ok()));
        values.push(value.into());
    }
    values
}

/// The ways in which a message may quote a value: as it is, escaped for JSON, and in base64.
fn spellings(value: &str) -> [String; 3] {
    let json_string = Value::from(value).to_string();
    let escaped = json_string.trim_matches('"');
    [value.into(), escaped.into(), STANDARD.encode(value)]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn control_characters_become_escapes() {
        assert_eq!(
            printable("a\x1b[2J\n\u{9b}\u{202E}é"),
            "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é"
        );
    }

    #[test]
    fn shortening_keeps_characters_whole() {
        assert_eq!(shorten("ééééé", 8), "éé...");
    }

    #[test]
    fn scrubbing_removes_a_value_in_each_form() {
        let encoded = STANDARD.encode("hun\"ter2");
        let data = json!({"A": encoded, "PGUSER": STANDARD.encode("shop")});
        let secret = Object::new(Kind::Secret, json!({"data": data}));
        let message = format!(r#"shop: hun"ter2, "hun\"ter2", {encoded}"#);
        assert_eq!(scrub(&message, &secret), r#"shop: ***, "***", ***"#);
    }

    #[test]
    fn scrubbing_removes_an_applications_password_and_url() {
        let spec = json!({
            "database": {"spec": {"secret": {"stringData": {"A": "hunter2"}}}},
            "externalsecret": {"url": "http://u:p@h"},
        });
        let application = Object::new(Kind::Application, json!({"spec": spec}));
        assert_eq!(scrub("hunter2 at http://u:p@h", &application), "*** at ***");
    }
}
