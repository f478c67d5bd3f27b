//! What a write does to pods or to data, for the plan's warnings and for the log.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::objects::cloudnativepg::is_hibernated;
use crate::objects::{Kind, Object, Role, items, names, remove};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Effect {
    #[strum(to_string = "this runs the migration")]
    RunsMigration,
    #[strum(to_string = "this restores a backup, if the database has no tables")]
    Restores,
    #[strum(to_string = "this restores the files that the volumes lack, and changes no other")]
    RestoresFiles,
    #[strum(to_string = "this stops Valkey; its claim is kept")]
    StopsValkey,
    #[strum(to_string = "this restarts Valkey")]
    RestartsValkey,
    #[strum(to_string = "this destroys the generated keys")]
    DestroysKeys,
    #[strum(to_string = "this stops the app")]
    StopsApp,
    #[strum(to_string = "this stops the worker")]
    StopsWorker,
    #[strum(to_string = "this stops the database")]
    StopsDatabase,
    #[strum(to_string = "this restarts the app's pods")]
    RestartsApp,
    #[strum(
        to_string = "this restarts the app's pods with another claim in place of one that has their files"
    )]
    SwapsVolume,
    #[strum(to_string = "this restarts the worker's pods")]
    RestartsWorker,
    #[strum(to_string = "this restarts the database")]
    RestartsDatabase,
    #[strum(to_string = "this restarts a database instance")]
    RestartsInstance,
    #[strum(to_string = "this may restart the database's instances")]
    ReconfiguresCluster,
    #[strum(to_string = "this ends the backups; those that exist are kept")]
    EndsBackups,
    #[strum(to_string = "this destroys the data on the volume")]
    DestroysVolume,
    #[strum(to_string = "this destroys the database, with all its volumes")]
    DestroysCluster,
    #[strum(to_string = "from now on, deleting the Application destroys its data")]
    ArmsDeletion,
}

impl Effect {
    pub(super) fn of_creating(object: &Object) -> Option<Self> {
        match Role::of(object)? {
            Role::Migration => Some(Effect::RunsMigration),
            Role::Restore if object.role_label() == Some(names::RESTORE_FILES_ROLE) => {
                Some(Effect::RestoresFiles)
            }
            Role::Restore => Some(Effect::Restores),
            _ => None,
        }
    }

    pub(super) fn of_deleting(object: &Object) -> Option<Self> {
        match (object.kind, Role::of(object)) {
            (Kind::Cluster, _) => Some(Effect::DestroysCluster),
            (kind, _) if kind.holds_data() => Some(Effect::DestroysVolume),
            _ if object.holds_data() => Some(Effect::DestroysKeys),
            (Kind::Pod, Some(Role::Valkey)) => Some(Effect::RestartsValkey),
            (Kind::CronJob, Some(Role::Backup)) => Some(Effect::EndsBackups),
            (Kind::Pod, Some(Role::Database)) => Some(Effect::RestartsInstance),
            (_, role) => Self::of_stopping(role?),
        }
    }

    pub(super) fn of_updating(before: &Object, after: &Object) -> Option<Self> {
        let has_finalizer = |object: &Object| object.finalizers().contains(&names::FINALIZER);
        if has_finalizer(after) && !has_finalizer(before) {
            return Some(Effect::ArmsDeletion);
        }
        let role = Role::of(after)?;
        if is_stopped(after) && !is_stopped(before) {
            return Self::of_stopping(role);
        }
        if for_pods(before) == for_pods(after) {
            return None;
        }
        match role {
            Role::App if swaps_a_claim(before, after) => Some(Effect::SwapsVolume),
            Role::App => Some(Effect::RestartsApp),
            Role::Worker => Some(Effect::RestartsWorker),
            Role::Valkey => Some(Effect::RestartsValkey),
            Role::Database if after.kind == Kind::Cluster => Some(Effect::ReconfiguresCluster),
            Role::Database => Some(Effect::RestartsDatabase),
            _ => None,
        }
    }

    fn of_stopping(role: Role) -> Option<Self> {
        match role {
            Role::App => Some(Effect::StopsApp),
            Role::Worker => Some(Effect::StopsWorker),
            Role::Database => Some(Effect::StopsDatabase),
            Role::Valkey => Some(Effect::StopsValkey),
            _ => None,
        }
    }

    /// A restart does not happen where the server stores the new spec just as the old one, as it
    /// does for `cpu: 0.5` in place of `cpu: 500m`.
    pub fn happens(self, before: &Object, stored: &Object) -> bool {
        use Effect::*;
        let is_a_restart = matches!(
            self,
            RestartsApp | RestartsWorker | RestartsValkey | RestartsDatabase | ReconfiguresCluster
        );
        !is_a_restart || for_pods(before) != for_pods(stored)
    }
}

fn swaps_a_claim(before: &Object, after: &Object) -> bool {
    let new = claims_by_path(after.pod_template());
    let mut old = claims_by_path(before.pod_template()).into_iter();
    old.any(|(path, claim)| new.get(path).is_some_and(|it| *it != claim))
}

fn claims_by_path(template: &Value) -> BTreeMap<&str, &Value> {
    let volumes = items(&template["spec"]["volumes"]);
    let mounts = items(&template["spec"]["containers"][0]["volumeMounts"]).iter();
    mounts
        .filter_map(|mount| {
            let volume = volumes.iter().find(|it| it["name"] == mount["name"])?;
            let claim = volume.get("persistentVolumeClaim")?;
            Some((mount["mountPath"].as_str()?, &claim["claimName"]))
        })
        .collect()
}

fn is_stopped(workload: &Object) -> bool {
    is_hibernated(workload) || workload.at("/spec/replicas") == 0
}

/// The part of a workload that reaches its pods only by restarting them.
fn for_pods(workload: &Object) -> Value {
    if workload.kind != Kind::Cluster {
        return workload.pod_template().clone();
    }
    let mut spec = workload.at("/spec").clone();
    for applied_while_running in ["/instances", "/storage", "/managed"] {
        remove(&mut spec, applied_while_running);
    }
    spec
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scaling_to_zero_has_an_effect_and_other_scaling_has_none() {
        let effect = |from: u32, to: u32| {
            let with = |count| Object::new(Kind::Deployment, json!({"spec": {"replicas": count}}));
            Effect::of_updating(&with(from), &with(to))
        };
        assert_eq!(effect(2, 0), Some(Effect::StopsApp));
        assert_eq!(effect(2, 1), None);
        assert_eq!(effect(0, 0), None);
    }
}
