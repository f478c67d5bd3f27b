//! Typed views of what CloudNativePG reports. `k8s-openapi` has no structs for its kinds.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Object;
use super::names;

pub const HEALTHY: &str = "Cluster in healthy state";
pub const NO_DISK_SPACE: &str = "Not enough disk space";
/// The phases that the operator does not leave by itself, by a part of their text.
const STUCK: [&str; 7] = [
    NO_DISK_SPACE,
    "Waiting for user action",
    "unknown plugin",
    "invalid image catalog",
    "needs manual intervention",
    "missing architecture binary",
    "Invalid cluster definition",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    /// Empty until the operator has seen the Cluster.
    pub phase: String,
    pub instances: i64,
    pub ready_instances: i64,
    pub current_primary: String,
    /// What the instances run, also when a catalog names it.
    pub image: Option<String>,
    pub pg_data_image_info: Option<DataImage>,
    pub managed_roles_status: Roles,
    pub certificates: Certificates,
    /// Only an operator from 1.30 on sets it.
    pub operator_certificate_fingerprint: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Certificates {
    /// By the name of the Secret.
    pub expirations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataImage {
    pub major_version: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Roles {
    /// By the role's name, like the next.
    pub password_status: BTreeMap<String, AppliedPassword>,
    pub cannot_reconcile: BTreeMap<String, Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AppliedPassword {
    /// Of the Secret that it came from.
    pub resource_version: String,
}

impl ClusterStatus {
    pub fn needs_a_person(&self) -> bool {
        STUCK.iter().any(|words| self.phase.contains(words))
    }

    pub fn is_healthy(&self) -> bool {
        self.phase == HEALTHY && self.ready_instances > 0
    }
}

pub fn is_hibernated(cluster: &Object) -> bool {
    cluster.annotation(names::HIBERNATION) == Some("on")
}

/// The phase, the instances and the primary.
pub fn describe(cluster: &Object) -> String {
    let status: ClusterStatus = cluster.status();
    if is_hibernated(cluster) {
        return "hibernated".into();
    }
    if status.phase.is_empty() {
        return "CloudNativePG has not acted on it yet; check that its operator runs".into();
    }
    let wanted = cluster.number("/spec/instances");
    let (phase, ready) = (status.phase, status.ready_instances);
    let counts = format!("{phase}; {ready} of {wanted} instances are ready");
    match status.current_primary.as_str() {
        "" => counts,
        primary => format!("{counts}, and the primary is {primary}"),
    }
}

/// What has become of a Database's present spec.
#[derive(PartialEq)]
pub enum Applied {
    NotYet,
    Yes,
    /// With the extensions that could not be created, if that is why.
    No(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outcome {
    name: String,
    applied: Option<bool>,
    extensions: Vec<Outcome>,
}

impl Applied {
    pub fn of(database: &Object) -> Self {
        let status: Outcome = database.status();
        match status.applied {
            Some(true) if database.is_observed() => Applied::Yes,
            Some(false) => {
                let extensions = status.extensions.into_iter();
                let failed = extensions.filter(|it| it.applied != Some(true));
                Applied::No(failed.map(|extension| extension.name).collect())
            }
            _ => Applied::NotYet,
        }
    }
}
