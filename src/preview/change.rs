//! An action as it is shown: with its diff, and a warning if it stops pods or endangers data.

use serde_json::Value;

use super::tidy::tidy;
use super::{data, diff};
use crate::objects::cloudnativepg::is_hibernated;
use crate::objects::{AppId, Kind, Object, Ref, Verb, names, remove};
use crate::plan::{Action, View};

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
        let of_the_action = match (action.verb, before, after) {
            (Verb::Create, _, Some(after)) => creation_warning(after),
            (Verb::Delete, Some(before), _) => deletion_warning(before),
            (Verb::Update, Some(before), Some(after)) => update_warning(before, after),
            _ => None,
        };
        let warnings = [
            of_the_action.map(String::from),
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
        Kind::StatefulSet => "/spec/template/spec/containers/0/image",
        Kind::Cluster => "/spec/imageName",
        _ => return None,
    };
    let image = after.text(pointer);
    let is_new = before.is_none_or(|before| before.text(pointer) != image);
    let name_and_tag = image.rsplit('/').next().unwrap_or_default();
    (is_new && name_and_tag.contains("alpine"))
        .then_some("the database does not work on an Alpine image, so give a Debian-based one")
}

fn creation_warning(object: &Object) -> Option<&'static str> {
    match object.role()? {
        names::MIGRATION_ROLE => Some("this runs the migration"),
        names::RESTORE_ROLE => Some("this restores a backup, if the database has no tables"),
        _ => None,
    }
}

fn deletion_warning(object: &Object) -> Option<&'static str> {
    if object.kind == Kind::Cluster {
        return Some("this destroys the database, with all its volumes");
    }
    if object.kind.holds_data() {
        return Some("this destroys the data on the volume");
    }
    match object.kind {
        Kind::Deployment if is_worker(object) => Some("this stops the worker"),
        Kind::Deployment => Some("this stops the app"),
        Kind::StatefulSet => Some("this stops the database"),
        Kind::CronJob if object.role() == Some(names::BACKUP_ROLE) => {
            Some("this ends the backups; those that exist are kept")
        }
        Kind::Pod => Some("this restarts a database instance"),
        _ => None,
    }
}

fn update_warning(before: &Object, after: &Object) -> Option<&'static str> {
    match after.kind {
        Kind::StatefulSet if scales_to_zero(before, after) => Some("this stops the database"),
        Kind::StatefulSet if changes_pods(before, after) => Some("this restarts the database"),
        Kind::Cluster if is_hibernated(after) && !is_hibernated(before) => {
            Some("this stops the database")
        }
        Kind::Cluster if changes_instances(before, after) => {
            Some("this may restart the database's instances")
        }
        Kind::Deployment if is_worker(after) && scales_to_zero(before, after) => {
            Some("this stops the worker")
        }
        Kind::Deployment if is_worker(after) && changes_pods(before, after) => {
            Some("this restarts the worker's pods")
        }
        Kind::Deployment if scales_to_zero(before, after) => Some("this stops the app"),
        Kind::Deployment if changes_pods(before, after) => Some("this restarts the app's pods"),
        _ if deletes_volumes(after) && !deletes_volumes(before) => {
            Some("from now on, deleting the Application destroys its data")
        }
        _ => None,
    }
}

fn is_worker(deployment: &Object) -> bool {
    deployment.role().is_some()
}

fn scales_to_zero(before: &Object, after: &Object) -> bool {
    const REPLICAS: &str = "/spec/replicas";
    after.number(REPLICAS) == 0 && before.at(REPLICAS) != after.at(REPLICAS)
}

fn changes_pods(before: &Object, after: &Object) -> bool {
    tidy_pod_template(before) != tidy_pod_template(after)
}

/// Whether a Cluster changes in more than what the operator applies to running instances.
fn changes_instances(before: &Object, after: &Object) -> bool {
    let rest = |cluster: &Object| {
        let mut spec = tidy(cluster)["spec"].take();
        for field in ["/instances", "/storage", "/managed"] {
            remove(&mut spec, field);
        }
        spec
    };
    rest(before) != rest(after)
}

fn tidy_pod_template(object: &Object) -> Option<Value> {
    let pods = object.kind.row().pods?;
    tidy(object).pointer(pods.template).cloned()
}

fn deletes_volumes(application: &Object) -> bool {
    application.finalizers().contains(&names::FINALIZER)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scaling_to_zero_is_warned_of_and_other_scaling_is_not() {
        let warning = |kind: Kind, from: u32, to: u32| {
            let with = |replicas| Object::new(kind, json!({"spec": {"replicas": replicas}}));
            update_warning(&with(from), &with(to))
        };
        assert_eq!(warning(Kind::Deployment, 2, 0), Some("this stops the app"));
        assert_eq!(warning(Kind::Deployment, 2, 1), None);
        assert_eq!(warning(Kind::Deployment, 0, 0), None);
        assert!(warning(Kind::StatefulSet, 1, 0).is_some());
    }
}
