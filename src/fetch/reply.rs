//! From a reply's body to a Secret's data. Values stay text throughout, so numbers keep their
//! digits.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;

use crate::objects::{Data, names};
use crate::scan::Scanner;
use crate::text;

const MAX_DEPTH: usize = 64;
const MAX_KEYS: usize = 10_000;

/// An object's members, in alphabetical order, with their values as they were written.
type Members<'a> = BTreeMap<String, &'a RawValue>;

/// The members of the object at `path`, which is a JSON pointer.
pub fn read(body: &[u8], path: &str) -> Result<Data, String> {
    let text = text::decode(body).map_err(|cause| format!("the reply {cause}"))?;
    let whole = parse(&text)?;
    check_depth(whole)?;
    let Some(chosen) = follow_pointer(whole, path) else {
        return Err(format!(
            "the reply has nothing at {path}; check externalsecret.path"
        ));
    };

    let members = members(chosen, path)?;
    if members.len() > MAX_KEYS {
        return Err(format!(
            "the reply has more than {MAX_KEYS} keys; choose a part with externalsecret.path"
        ));
    }
    let mut data = Data::default();
    for (index, (key, value)) in members.into_iter().enumerate() {
        // A key may be secret too, so messages give its position.
        let position = format!("key number {} in alphabetical order", index + 1);
        if !names::is_valid_secret_key(&key) {
            return Err(format!(
                "{position} is one that a Secret cannot have: \
                 use up to 253 letters, digits, '-', '_' and '.'"
            ));
        }
        let Some(text) = stored_text(value) else {
            return Err(format!("the value of {position} is not valid Unicode"));
        };
        data.0.insert(key, text.into_bytes());
    }
    Ok(data)
}

/// Decodes the values of `keys`. These come from the spec, so a message may name them.
pub fn decode_base64(mut data: Data, keys: &BTreeSet<String>) -> Result<Data, String> {
    const FIX: &str = "or take it out of externalsecret.base64Keys";
    for key in keys {
        let Some(value) = data.0.get_mut(key) else {
            return Err(format!(
                "the reply has no key {key}; add it at the source, {FIX}"
            ));
        };
        *value = text::from_base64(&value).ok_or_else(|| {
            format!("the value of {key} is not base64; encode it at the source, {FIX}")
        })?;
    }
    Ok(data)
}

fn parse(text: &str) -> Result<&RawValue, String> {
    serde_json::from_str(text).map_err(|error| {
        format!(
            "the reply of {} bytes is not valid JSON at line {}, column {}; the URL must answer with a JSON object, \
             and not with HTML or an empty body",
            text.len(),
            error.line(),
            error.column()
        )
    })
}

fn follow_pointer<'a>(mut value: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    for step in pointer.split('/').skip(1) {
        let unescaped = step.replace("~1", "/").replace("~0", "~");
        value = item_or_member(value, &unescaped)?;
    }
    Some(value)
}

fn item_or_member<'a>(value: &'a RawValue, step: &str) -> Option<&'a RawValue> {
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(value.get()) {
        let index: usize = step.parse().ok()?;
        return items.get(index).copied();
    }
    let members: Members = serde_json::from_str(value.get()).ok()?;
    members.get(step).copied()
}

fn members<'a>(value: &'a RawValue, path: &str) -> Result<Members<'a>, String> {
    if let Ok(members) = serde_json::from_str(value.get()) {
        return Ok(members);
    }
    let subject = match path {
        "" => "the reply".into(),
        _ => format!("the value at {path}"),
    };
    let complaint = match value.get().chars().next() {
        Some('{') => "has a key that is not valid Unicode",
        Some('[') => "is an array, not an object; point externalsecret.path at an object",
        _ => "is not an object; point externalsecret.path at one",
    };
    Err(format!("{subject} {complaint}"))
}

/// What a Secret holds for a value. None for a string that is not valid Unicode.
fn stored_text(value: &RawValue) -> Option<String> {
    match value.get() {
        "null" => Some(String::new()),
        string if string.starts_with('"') => serde_json::from_str(string).ok(),
        _ => without_white_space(value),
    }
}

/// The parser has no limit for a value that stays text, and each step of a pointer reads all below it.
fn check_depth(value: &RawValue) -> Result<(), String> {
    let mut scanner = Scanner::default();
    let mut depth = 0;
    for byte in value.get().bytes() {
        if !scanner.is_structure(byte) {
            continue;
        }
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Err(format!(
                "the reply is nested more than {MAX_DEPTH} levels deep"
            ));
        }
    }
    Ok(())
}

/// The value without white space between its tokens.
fn without_white_space(value: &RawValue) -> Option<String> {
    let mut scanner = Scanner::default();
    let bytes = value.get().bytes();
    let kept = bytes.filter(|byte| !(scanner.is_structure(*byte) && byte.is_ascii_whitespace()));
    String::from_utf8(kept.collect()).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    fn value(body: &str, path: &str, key: &str) -> String {
        let data = read(body.as_bytes(), path).unwrap();
        String::from_utf8(data[key].clone()).unwrap()
    }

    #[test]
    fn values_are_exact() {
        for (json, stored) in [
            (r#""a\n\u00e9 \"""#, "a\né \""),
            ("12345678901234567890", "12345678901234567890"),
            ("1000000", "1000000"),
            ("1.10", "1.10"),
            ("-1E+999", "-1E+999"),
            ("true", "true"),
            ("null", ""),
            (
                r#"{ "z" : [1.0, "a \" b\\"], "a": { } }"#,
                r#"{"z":[1.0,"a \" b\\"],"a":{}}"#,
            ),
        ] {
            let body = format!(r#"{{"k": {json} }}"#);
            assert_eq!(value(&body, "", "k"), stored);
        }
    }

    #[test]
    fn the_path_is_a_json_pointer() {
        let body = r#"{"a/b": [0, {"~": {"k": 1}}]}"#;
        assert_eq!(value(body, "/a~1b/1/~0", "k"), "1");
    }

    #[test]
    fn a_bad_reply_gets_its_cause_and_is_not_quoted() {
        let deep = format!(
            r#"{{"MARK": {}{}}}"#,
            "[".repeat(100_000),
            "]".repeat(100_000)
        );
        for (body, path, cause) in [
            ("", "", "of 0 bytes"),
            ("<html>MARK", "", "HTML"),
            (r#"["MARK"]"#, "", "an array"),
            (r#""MARK""#, "", "not an object"),
            (r#"{"a": MARK}"#, "", "line 1, column 7"),
            (r#"{"a": 1} MARK"#, "", "not valid JSON"),
            (r#"{"A": 1, "MARK/": 1}"#, "", "key number 2"),
            (r#"{"..MARK": 1}"#, "", "cannot have"),
            (r#"{"a": "MARK\ud800"}"#, "", "not valid Unicode"),
            (r#"{"a": "MARK"}"#, "/b", "nothing at /b"),
            ("{\0\"\0M\0", "", "save it as UTF-8"),
            (&deep, "", "64 levels"),
        ] {
            let message = read(body.as_bytes(), path).unwrap_err();
            assert!(message.contains(cause), "{message} lacks {cause}");
            assert!(!message.contains("MARK"), "{message} quotes the reply");
        }
    }

    /// An object with the key `k`, followed by pieces of JSON that may or may not make a value.
    fn any_reply() -> impl Strategy<Value = String> {
        let punctuation = ["{", "}", "[", "]", ",", ":", " ", "\n"];
        let strings = [r#""MARK":"#, r#""k":"#, r#""MARK""#, r#""\\""#, r#"" \" ""#];
        let others = ["\"", "\\", "1", "-0.5", "null", "é", "\u{feff}"];
        let openings = [r#"{"k":"#, "[1, "];
        let pieces = [&punctuation[..], &strings, &others, &openings].concat();
        prop::collection::vec(prop::sample::select(pieces), 0..9)
            .prop_map(|chosen| format!(r#"{{"k":{}}}"#, chosen.concat()))
    }

    #[test]
    fn the_number_of_keys_is_limited() {
        let with_keys = |count: usize| {
            let members: BTreeMap<String, u8> = (0..count).map(|n| (n.to_string(), 0)).collect();
            read(&serde_json::to_vec(&members).unwrap(), "")
        };
        assert_eq!(with_keys(MAX_KEYS).unwrap().len(), MAX_KEYS);
        assert!(with_keys(MAX_KEYS + 1).unwrap_err().contains("10000 keys"));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn any_reply_is_read_like_plain_json_or_refused_unquoted(body in any_reply()) {
            let plain = serde_json::from_str::<Value>(&body);
            let data = match read(body.as_bytes(), "") {
                Ok(data) => data,
                Err(message) => {
                    prop_assert!(plain.is_err(), "valid JSON was refused: {}", message);
                    prop_assert!(!message.contains("MARK"), "{}", message);
                    return Ok(());
                }
            };
            let stored = &data["k"];
            match plain.unwrap()["k"].take() {
                Value::Null => prop_assert!(stored.is_empty()),
                Value::String(text) => prop_assert_eq!(stored, text.as_bytes()),
                expected => {
                    let read_back: Value = serde_json::from_slice(stored).unwrap();
                    prop_assert_eq!(read_back, expected);
                }
            }
        }
    }
}
