//! The history of releases in the status. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Rehearsal;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// It counts from 1.
    pub number: i64,
    /// The images of the template's containers, and then of its init containers.
    pub images: Vec<String>,
    /// When the reconciler first saw it.
    pub start_time: Option<Time>,
    /// How far it is, or what has become of it.
    pub state: ReleaseState,
    /// How its last migration ended. It is absent if none has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration: Option<MigrationResult>,
    /// The backup from before its migration first ran, as restore.backup takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<String>,
    /// When that backup began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_time: Option<Time>,
    /// What the last rehearsal of its migration has found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsal: Option<Rehearsal>,
    /// The reconciler's own notes on it.
    #[serde(default)]
    #[schemars(schema_with = "super::application::any_object")]
    pub record: ReleaseRecord,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, Display)]
pub enum ReleaseState {
    #[default]
    Waiting,
    Rehearsing,
    Stopping,
    Restoring,
    BackingUp,
    Migrating,
    Rolling,
    Serving,
    Failed,
    Replaced,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, Display)]
pub enum MigrationResult {
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReleaseRecord {
    /// A hash of the user's template and of the database's name.
    pub template: String,
    /// A hash of the template and the files, without the images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// Each container's image by its name, if there are several.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub containers: BTreeMap<String, String>,
    /// A hash of the migration's command and args.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// What its migration's Job is annotated with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A hash of which database it is on.
    pub database: String,
    /// That database was not made or not filled yet, so its hash may change within this release.
    #[serde(skip_serializing_if = "is_false")]
    pub awaits_database: bool,
    /// The first release that had these images, if that is not this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_images_as: Option<i64>,
    /// Some attempt at its migration has started its container.
    #[serde(skip_serializing_if = "is_false")]
    pub migration_ran: bool,
    /// The Deployment has had its template.
    #[serde(skip_serializing_if = "is_false")]
    pub rolled: bool,
    /// Its rollout has been complete.
    #[serde(skip_serializing_if = "is_false")]
    pub served: bool,
    /// What has been migrated for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migrated: Option<MigrationMarks>,
    /// It began with a restore, whose backup also serves as the one before its migration.
    #[serde(skip_serializing_if = "is_false")]
    pub restored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<Pin>,
    /// The UID of the last Job that has backed up for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<MigrationAttempt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<JobRefusal>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearsed: Option<Rehearsed>,
}

/// A rehearsal that has given findings, or has found no tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsed {
    /// A hash of the attempt that it was for.
    pub attempt: String,
    /// Its Job's UID.
    pub job: String,
}

/// Hashes of a version that leave its database out, so that they hold for a copy too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MigrationMarks {
    pub version: String,
    /// Of the part that counts under `when: NewImage`.
    pub images: String,
}

/// Keeps the backup of a release that went wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    /// None until a later release serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

/// The server has refused a Job for which the app was stopped. Each try would stop it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobRefusal {
    /// It stands until the spec is edited.
    pub generation: i64,
    pub message: String,
}

/// What was seen of a release's last migration. It outlasts the Job and its pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MigrationAttempt {
    /// The Job's UID.
    pub job: String,
    pub version: String,
    /// The UID of the Job that backed up for it. The next attempt needs another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup_job: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub started: bool,
    #[serde(skip_serializing_if = "is_false")]
    pub ended: bool,
    /// Of a command that failed. A sidecar may keep its Job until that times out, and forgets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many attempts in a row have lost their pod before it started.
    pub false_starts: u32,
    /// When the cluster will delete the failed Job by itself, which is no request to retry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Serving {
    /// Its number.
    pub release: i64,
    /// The image of its first container.
    pub image: String,
}

impl Release {
    /// Orders images by when they were first released.
    pub fn first_with_its_images(&self) -> i64 {
        self.record.same_images_as.unwrap_or(self.number)
    }

    /// Its data has only just come from a backup, and so needs neither another nor a rehearsal.
    pub fn is_just_restored(&self) -> bool {
        self.record.restored && !self.record.migration_ran && !self.record.rolled
    }

    pub fn image(&self) -> &str {
        self.images.first().map_or("", String::as_str)
    }
}

pub(super) fn is_false(flag: &bool) -> bool {
    !flag
}
