//! What the writer of an unknown field may have meant.

use serde_json::Value;

use crate::objects::entries;

const MOST_TYPOS: usize = 2;
/// In a short name, two edits make another word: `host` is no typo of `port`.
const CHARS_PER_TYPO: usize = 3;
/// How much of an unknown name is compared, which bounds the work for a huge one.
const MOST_COMPARED_CHARS: usize = 100;
/// Where below a map its writer may have meant a field to go, the likeliest first.
const BELOW: [&str; 9] = [
    "template.spec.containers[]",
    "template.spec",
    "spec.containers[]",
    "spec",
    "template.metadata",
    "containers[]",
    "metadata",
    "resources",
    "securityContext",
];
/// They have pods of their own, so a field in them is seldom meant for those around them.
const OTHER_PODS: [&str; 7] = [
    "workers", "cronJobs", "migrate", "database", "backup", "restore", "valkey",
];

/// The field of `parent` that `key` is a typo of.
pub fn near_miss<'a>(key: &str, parent: &'a Value) -> Option<&'a str> {
    let key: String = key.chars().take(MOST_COMPARED_CHARS).collect();
    let key = key.to_lowercase();
    let edits_to = |field: &str| strsim::damerau_levenshtein(&key, &field.to_lowercase());
    let fields = entries(&parent["properties"]);
    let (edits, field) = fields.map(|(field, _)| (edits_to(field), field)).min()?;
    (edits <= MOST_TYPOS.min(field.len() / CHARS_PER_TYPO)).then_some(field)
}

/// What to do with `key`, which the last of `maps` lacks. They are the schemas on the way to it, each
/// with its path as it is shown. A doubtful hint is worse than none.
pub fn hint(key: &str, maps: &[(String, &Value)], root: &Value) -> Option<String> {
    let ((path, parent), outer) = maps.split_last()?;
    let belongs_at = |path: &str| format!("it belongs at {path}.{key}");
    // Everything has a name.
    let has_it = |schema: &Value| key != "name" && schema["properties"].get(key).is_some();

    if let Some(way) = BELOW.iter().find(|way| has_it(below(parent, way, root))) {
        return Some(belongs_at(&format!("{path}.{way}")));
    }
    let longer = longer_names(key, parent);
    if !longer.is_empty() {
        return Some(format!("did you mean {}?", longer.join(" or ")));
    }
    if let [only] = &our_places(key, parent, path)[..] {
        return Some(belongs_at(only));
    }
    let (place, _) = outer.iter().rfind(|(_, schema)| has_it(schema))?;
    let mut left_behind = path.strip_prefix(place)?.split(['.', '[']);
    let leaves_its_pods = left_behind.any(|step| OTHER_PODS.contains(&step));
    // A CronJob has a `suspend` too, and ours stops far more.
    let is_unique =
        our_places(key, &root["properties"]["spec"], "spec").len() == 1 && key != "suspend";
    (!place.is_empty() && (is_unique || !leaves_its_pods)).then(|| belongs_at(place))
}

/// Null if there is no such way.
fn below<'a>(mut schema: &'a Value, way: &str, root: &'a Value) -> &'a Value {
    for step in way.split('.') {
        let field = &schema["properties"][step.trim_end_matches("[]")];
        let field = field.get("items").unwrap_or(field);
        let reference = field["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
        schema = reference.and_then(|it| root.pointer(it)).unwrap_or(field);
    }
    schema
}

/// As `disksize` is for `size`.
fn longer_names<'a>(key: &str, parent: &'a Value) -> Vec<&'a str> {
    let key = key.to_lowercase();
    let fields = entries(&parent["properties"]).map(|(field, _)| field.as_str());
    fields
        .filter(|field| key.len() > CHARS_PER_TYPO && field.to_lowercase().contains(&key))
        .collect()
}

/// The paths of the maps in `schema` that have the field. Kubernetes' own types are not entered.
fn our_places(key: &str, schema: &Value, path: &str) -> Vec<String> {
    let mut places = Vec::new();
    for (name, field) in entries(&schema["properties"]) {
        if name == key {
            places.push(path.into());
        }
        places.extend(match field.get("items") {
            Some(item) => our_places(key, item, &format!("{path}.{name}[]")),
            None => our_places(key, field, &format!("{path}.{name}")),
        });
    }
    places
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_near_miss_is_offered() {
        let parent = json!({"properties": {"env": {}, "port": {}, "externalsecret": {}}});
        for (key, expected) in [
            ("evn", Some("env")),
            ("ports", Some("port")),
            ("externalSecrets", Some("externalsecret")),
            ("host", None),
            ("minReadySeconds", None),
        ] {
            assert_eq!(near_miss(key, &parent), expected, "{key}");
        }
    }
}
