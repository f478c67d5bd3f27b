//! What an action changes, as a unified diff with no secret value in it.

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::masking::{MASK, annotation_pointers, is_hash, is_secret, may_hold_a_copy};
use super::tidy::{show_given, tidy};
use crate::format;
use crate::objects::{Kind, Object, entries, items, names};
use crate::plan::Action;

const CONTEXT_LINES: usize = 2;

/// `app` is the Application's name. `after` is the action's object, or what the server made of it.
pub fn unified(app: &str, action: &Action, after: Option<&Object>) -> String {
    let before = action.before.as_ref();
    let Some(object) = before.or(after) else {
        return String::new();
    };
    let mut sides = Sides {
        old: before.map(tidy).unwrap_or_default(),
        new: after.map(tidy).unwrap_or_default(),
    };
    // From what is sent, since a run would not be assigned the same as the server's dry run.
    if let Some(sent) = &action.after {
        sides.show_given(before, sent);
    }
    sides.mask_all(app, object);
    let old = as_yaml(&sides.old);
    let new = as_yaml(&sides.new);
    let is_update = before.is_some() && after.is_some();

    let diff = TextDiff::from_lines(&old, &new);
    let mut text = String::new();
    for hunk in diff
        .unified_diff()
        .context_radius(CONTEXT_LINES)
        .iter_hunks()
    {
        let mut header = hunk.header().to_string();
        // A hunk of an update shows only a few lines, so its header says where they are.
        let first_edit = hunk
            .iter_changes()
            .find(|line| line.tag() != ChangeTag::Equal);
        if is_update && let Some(edit) = first_edit {
            let path = match edit.old_index() {
                Some(line) => path_to(&old, line),
                None => path_to(&new, edit.new_index().unwrap_or_default()),
            };
            header += &format!(" {path}");
        }
        text += header.trim_end();
        text.push('\n');
        for line in hunk.iter_changes() {
            text += &format!("{}{}", line.tag(), line.value());
        }
    }
    text
}

/// An object before and after an action. A side where it does not exist is null.
struct Sides {
    old: Value,
    new: Value,
}

impl Sides {
    /// A field that the spec gives on either side is shown on both.
    fn show_given(&mut self, before: Option<&Object>, sent: &Object) {
        let both = before.into_iter().chain([sent]);
        let given: Vec<&str> = both.flat_map(Object::given_fields).collect();
        if let Some(before) = before {
            show_given(&mut self.old, before, &given);
        }
        show_given(&mut self.new, sent, &given);
    }

    /// Masks secrets. Scripts go too because they are long, and hashes because they say nothing.
    fn mask_all(&mut self, app: &str, object: &Object) {
        let kind = object.kind;
        let holds_scripts =
            [names::scripts(app), names::backup_scripts(app)].contains(&object.to_ref());
        for pointer in ["/data", "/binaryData"] {
            if holds_scripts {
                self.mask(pointer, "script", |_| true);
            } else {
                self.mask(pointer, MASK, |key| is_secret(kind, key));
            }
        }
        for pointer in annotation_pointers(kind) {
            self.mask(&pointer, "hash", is_hash);
            self.mask(&pointer, MASK, |key| may_hold_a_copy(kind, key));
        }
        let Some(pods) = kind.row().pods else {
            return;
        };
        let [old, new] =
            [&self.old, &self.new].map(|side| secret_variables(kind, side, pods.template));
        for (side, own, others, label) in [
            (&mut self.old, &old, &new, "before"),
            (&mut self.new, &new, &old, "after"),
        ] {
            for variable in own {
                let differs = others
                    .iter()
                    .any(|it| it.names == variable.names && it.value != variable.value);
                let mask = if differs {
                    format!("{MASK} ({label})")
                } else {
                    MASK.into()
                };
                *side
                    .pointer_mut(&variable.pointer)
                    .expect("it was just found") = mask.into();
            }
        }
    }

    /// Replaces the chosen values of the map at `pointer`, so that only whether they differ shows.
    fn mask(&mut self, pointer: &str, mask: &str, is_chosen: impl Fn(&str) -> bool) {
        let old_map = self.old.pointer(pointer).cloned().unwrap_or_default();
        let new_map = self.new.pointer(pointer).cloned().unwrap_or_default();

        let mask_side = |side: &mut Value, other_map: &Value, label: &str| {
            let Some(Value::Object(map)) = side.pointer_mut(pointer) else {
                return;
            };
            for (key, value) in map.iter_mut().filter(|(key, _)| is_chosen(key)) {
                let other = &other_map[key];
                let differs = !other.is_null() && other != value;
                *value = if differs {
                    format!("{mask} ({label})").into()
                } else {
                    mask.into()
                };
            }
        };
        mask_side(&mut self.old, &new_map, "before");
        mask_side(&mut self.new, &old_map, "after");
    }
}

/// A variable whose value is written into a pod template.
struct Variable {
    /// Its container's and its own.
    names: [Value; 2],
    value: Value,
    pointer: String,
}

/// Those that are taken for secrets by their names.
fn secret_variables(kind: Kind, side: &Value, template: &str) -> Vec<Variable> {
    let mut found = Vec::new();
    for group in ["initContainers", "containers"] {
        let group = format!("{template}/spec/{group}");
        for (place, container) in side.pointer(&group).into_iter().flat_map(items).enumerate() {
            for (index, variable) in items(&container["env"]).iter().enumerate() {
                if variable["value"].is_string()
                    && is_secret(kind, variable["name"].as_str().unwrap_or_default())
                {
                    found.push(Variable {
                        names: [container["name"].clone(), variable["name"].clone()],
                        value: variable["value"].clone(),
                        pointer: format!("{group}/{place}/env/{index}/value"),
                    });
                }
            }
        }
    }
    found
}

/// No lines at all for a side with no fields, where YAML would have `null` or `{}`.
fn as_yaml(side: &Value) -> String {
    if entries(side).next().is_none() {
        return String::new();
    }
    format::yaml(side)
}

/// The fields that enclose a line of YAML, such as `spec.template.spec.containers`.
fn path_to(yaml: &str, line_index: usize) -> String {
    struct Field<'a> {
        indent: usize,
        key: &'a str,
    }
    let mut enclosing: Vec<Field> = Vec::new();
    for line in yaml.lines().take(line_index + 1) {
        let content = line.trim_start_matches([' ', '-']);
        let indent = line.len() - content.len();
        let key = content.split(':').next().unwrap_or_default();
        enclosing.retain(|outer| outer.indent < indent);
        enclosing.push(Field { indent, key });
    }
    // The last one is the line itself.
    enclosing.pop();
    let keys: Vec<&str> = enclosing.iter().map(|field| field.key).collect();
    keys.join(".")
}
