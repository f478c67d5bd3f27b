//! The Secrets, ConfigMaps and claims that are in the same files as the Applications. They are other people's
//! objects, so what we cannot read in one is a note and not an error.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use crate::objects::{Kind, Object, Ref, entries, set};
use crate::text::from_base64;

use crate::objects::names::LAST_APPLIED;

/// By namespace and name.
#[derive(Debug, Default)]
pub struct Settings(BTreeMap<(String, Ref), Object>);

/// An object as applying its file would leave it.
pub struct Applied {
    pub object: Object,
    /// Where the plan has to guess.
    pub notes: Vec<String>,
}

/// None for an object of any other kind.
pub(super) fn read(manifest: &Value) -> Option<Object> {
    let kind: Kind = manifest["kind"].as_str()?.parse().ok()?;
    let is_named_by_pods = kind.holds_settings() || kind == Kind::PersistentVolumeClaim;
    let is_settings = is_named_by_pods && manifest["apiVersion"] == kind.api_version();
    is_settings.then(|| Object::new(kind, manifest.clone()))
}

impl Settings {
    /// As with kubectl, the later of two of one name wins.
    pub(super) fn insert(&mut self, namespace: &str, file: Object) {
        self.0.insert((namespace.into(), file.to_ref()), file);
    }

    pub fn has(&self, namespace: &str, target: &Ref) -> bool {
        self.0.contains_key(&(namespace.into(), target.clone()))
    }

    /// None if no file has the object. Of a claim, it only counts that it is there.
    pub fn applied(
        &self,
        namespace: &str,
        target: &Ref,
        stored: Option<&Object>,
    ) -> Option<Applied> {
        let file = self
            .0
            .get(&(namespace.into(), target.clone()))
            .filter(|it| it.kind.holds_settings())?;
        let new = json!({"metadata": {"namespace": namespace, "name": target.name}});
        let mut object = stored.cloned().unwrap_or(Object::new(target.kind, new));
        for (key, value) in entries(file.at("/metadata/labels")) {
            object.json["metadata"]["labels"][key] = value.clone();
        }
        let notes = if file.at("/sops").is_object() {
            vec![format!(
                "the file for {target} is encrypted, so its values are not in this plan"
            )]
        } else {
            apply_data(file, &mut object)
        };
        Some(Applied { object, notes })
    }
}

fn apply_data(file: &Object, object: &mut Object) -> Vec<String> {
    let target = file.to_ref();
    let mut notes = Vec::new();
    let last_applied = object.annotation(LAST_APPLIED).unwrap_or_default();
    let last_applied: Value = serde_json::from_str(last_applied).unwrap_or_default();
    let mut data = object.at("/data").clone();
    // kubectl removes a key of `data` that it applied before. Other tools leave no such record.
    for (key, _) in entries(&last_applied["data"]) {
        set(&mut data, key, Value::Null);
    }
    let is_in_file = |key: &str| {
        file.json["data"]
            .get(key)
            .or(file.json["stringData"].get(key))
            .is_some()
    };
    for (key, _) in entries(&data).filter(|(key, _)| !is_in_file(key)) {
        notes.push(format!(
            "the file for {target} lacks its stored key {key}; this plan assumes that it stays"
        ));
    }

    for field in ["data", "stringData"] {
        for (key, value) in entries(&file.json[field]) {
            match stored_form(file.kind, field, value) {
                Ok(text) => data[key] = text.into(),
                Err(fix) => notes.push(format!(
                    "the server will refuse {field}.{key} of {target}; {fix}"
                )),
            }
        }
    }
    set(&mut object.json, "data", data);
    for (key, value) in entries(file.at("/binaryData")) {
        object.json["binaryData"][key] = value.clone();
    }
    notes
}

/// A value as the server keeps it in `data`.
fn stored_form(kind: Kind, field: &str, value: &Value) -> Result<String, &'static str> {
    let text = match value {
        Value::Null => "",
        _ => value.as_str().ok_or("put its value in quotes")?,
    };
    match (kind, field) {
        (Kind::Secret, "data") => from_base64(text)
            .map(|it| STANDARD.encode(it))
            .ok_or("encode its value as base64, or use stringData"),
        (Kind::Secret, _) => Ok(STANDARD.encode(text)),
        (_, "data") => Ok(text.into()),
        _ => Err("a ConfigMap takes only data"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_applied_as_kubectl_would_and_each_guess_gets_a_note() {
        let last_applied = json!({"data": {"REMOVED": "YQ=="}}).to_string();
        let stored = json!({
            "metadata": {"name": "login", "annotations": {LAST_APPLIED: last_applied}},
            "data": {"REMOVED": "YQ==", "THEIRS": "YQ=="},
        });
        let file = json!({
            "metadata": {"name": "login"},
            "data": {"WRAPPED": "Y\nQ==\n", "PLAIN": "MARKER!"},
            "stringData": {"TEXT": "a", "NUMBER": 123},
        });
        let [stored, file] = [stored, file].map(|json| Object::new(Kind::Secret, json));
        let mut settings = Settings::default();
        settings.insert("ns", file);

        let applied = settings
            .applied("ns", &stored.to_ref(), Some(&stored))
            .unwrap();
        let expected = json!({"TEXT": "YQ==", "THEIRS": "YQ==", "WRAPPED": "YQ=="});
        assert_eq!(*applied.object.at("/data"), expected);
        assert_eq!(applied.notes.len(), 3);
        for (note, key) in applied
            .notes
            .iter()
            .zip(["THEIRS", "data.PLAIN", "stringData.NUMBER"])
        {
            assert!(note.contains(key) && !note.contains("MARKER"), "{note}");
        }
    }
}
