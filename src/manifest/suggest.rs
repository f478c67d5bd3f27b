//! What the writer of an unknown field may have meant.

use serde_json::Value;

use super::yaml::Step;
use crate::objects::entries;

const MOST_TYPOS: usize = 2;
/// In a short name, two edits make another word: `host` is no typo of `port`.
const CHARS_PER_TYPO: usize = 3;
/// How much of an unknown name is compared, which bounds the work for a huge one.
const MOST_COMPARED_CHARS: usize = 100;
/// A field that is further than this from the unknown one probably just shares its name.
const FURTHEST_MOVE: usize = 4;

/// The field of `parent` that `key` is a typo of.
pub fn near_miss<'a>(key: &str, parent: &'a Value) -> Option<&'a str> {
    let key: String = key.chars().take(MOST_COMPARED_CHARS).collect();
    let key = key.to_lowercase();
    let edits_to = |field: &str| strsim::damerau_levenshtein(&key, &field.to_lowercase());
    let fields = entries(&parent["properties"]);
    let (edits, field) = fields.map(|(field, _)| (edits_to(field), field)).min()?;
    (edits <= MOST_TYPOS.min(field.len() / CHARS_PER_TYPO)).then_some(field)
}

/// The nearest place in the spec that has a field of this very name. `path` leads to `key`.
pub fn proper_place(key: &str, path: &[Step], root: &Value) -> Option<String> {
    let given: Vec<&str> = path.iter().filter_map(field_name).collect();
    let mut places = Vec::new();
    let spec = &root["properties"]["spec"];
    find(key, spec, root, &mut vec!["spec".into()], &mut places);

    let moves_to = |place: &Vec<String>| {
        let pairs = place.iter().zip(&given);
        let shared = pairs
            .take_while(|(a, b)| a.trim_end_matches("[]") == **b)
            .count();
        (place.len() - shared) + (given.len() - 1).saturating_sub(shared)
    };
    // At the top of the spec, `image` or `resources` is meant for the app and not for its database.
    let is_the_apps = |place: &Vec<String>| place.get(1).is_some_and(|step| step == "template");
    if given.len() == 2
        && places
            .iter()
            .any(|it| is_the_apps(it) && moves_to(it) <= FURTHEST_MOVE)
    {
        places.retain(is_the_apps);
    }
    let nearest = places.iter().min_by_key(|place| moves_to(place))?;
    (moves_to(nearest) <= FURTHEST_MOVE).then(|| format!("{}.{key}", nearest.join(".")))
}

fn field_name(step: &Step) -> Option<&str> {
    match step {
        Step::Field(name) => Some(name),
        Step::Item(_) => None,
    }
}

/// Collects the path of every map below `schema` that has the field `key`.
fn find(
    key: &str,
    schema: &Value,
    root: &Value,
    path: &mut Vec<String>,
    places: &mut Vec<Vec<String>>,
) {
    let reference = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
    let schema = reference.and_then(|it| root.pointer(it)).unwrap_or(schema);
    for (name, field) in entries(&schema["properties"]) {
        if name == key {
            places.push(path.clone());
        }
        let (step, inner) = match field.get("items") {
            Some(item) => (format!("{name}[]"), item),
            None => (name.clone(), field),
        };
        path.push(step);
        find(key, inner, root, path, places);
        path.pop();
    }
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
