//! An action as it is shown: with its diff, and a warning if it stops pods or endangers data.

use super::tidy::tidy;
use super::{data, diff};
use crate::objects::{AppId, Kind, Object, Ref, Role, Verb};
use crate::plan::{Action, Effect, View};

pub struct Change {
    pub verb: Verb,
    pub target: Ref,
    pub reason: String,
    pub warning: Option<String>,
    pub diff: String,
}

impl Change {
    /// `after` is the action's object, or what the server's dry run made of it.
    pub fn new(view: &View, action: &Action, after: Option<&Object>) -> Self {
        let before = action.before.as_ref();
        let happens = |effect: &Effect| match (before, after) {
            (Some(before), Some(after)) => effect.happens(&tidied(before), &tidied(after)),
            _ => true,
        };
        let warnings = [
            action
                .effect
                .filter(happens)
                .map(|effect| effect.to_string()),
            after
                .and_then(|after| image_warning(before, after))
                .map(String::from),
            data::warning(view, action),
        ];
        let warnings: Vec<String> = warnings.into_iter().flatten().collect();
        Self {
            verb: action.verb,
            target: action.target.clone(),
            reason: action.reason.clone(),
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
            diff: diff::unified(&view.id.name, action, after),
        }
    }

    /// The deletion of a stored Application, which is for the user's own tool to make.
    pub fn pruning(id: &AppId) -> Self {
        Self {
            verb: Verb::Delete,
            target: id.to_ref(),
            reason: "it is not in the files".into(),
            warning: None,
            diff: String::new(),
        }
    }
}

fn image_warning(before: Option<&Object>, after: &Object) -> Option<&'static str> {
    let pointer = match after.kind {
        Kind::StatefulSet if after.has_role(Role::Database) => {
            "/spec/template/spec/containers/0/image"
        }
        Kind::Cluster => "/spec/imageName",
        _ => return None,
    };
    let image = after.text(pointer);
    let is_new = before.is_none_or(|before| before.text(pointer) != image);
    let name_and_tag = image.rsplit('/').next().unwrap_or_default();
    (is_new && name_and_tag.contains("alpine"))
        .then_some("the database does not work on an Alpine image, so give a Debian-based one")
}

/// Without the server's defaults, which an object that it has not checked lacks.
fn tidied(object: &Object) -> Object {
    Object::new(object.kind, tidy(object))
}
