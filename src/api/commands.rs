//! The parts of the spec that run the app's container with another command. Doc comments here are
//! what `kubectl explain` prints.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::application::any_object;
use crate::objects::Hidden;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Worker {
    /// Makes the Deployment <app>-worker-<name>.
    #[schemars(length(max = 40), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// Replaces the container's command, and drops its args.
    pub command: Option<Vec<String>>,
    /// Replaces the container's args.
    pub args: Option<Vec<String>>,
    /// How many pods to run. When absent, the count is left to whoever scales the Deployment.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// Replaces the container's requests and limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<Value>,
    /// How its pods are replaced, as on a Deployment. The default is the app's strategy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub strategy: Option<Value>,
    /// Merged over the worker's pod template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.command) || has(self.args)")
    .message("give a command or args, or the job would run the app itself"))]
pub struct ScheduledJob {
    /// Makes the CronJob <app>-cron-<name>.
    #[schemars(length(max = 40), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// When to run, in cron's format, such as "0 6 * * *".
    pub schedule: String,
    /// The schedule's time zone, such as Europe/Berlin. The default is the cluster's.
    pub time_zone: Option<String>,
    /// Replaces the container's command, and drops its args.
    pub command: Option<Vec<String>>,
    /// Replaces the container's args.
    pub args: Option<Vec<String>>,
    /// Replaces the container's requests and limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<Value>,
    /// How long a run may take with its retries, such as 10m. When absent, there is no limit.
    pub timeout: Option<String>,
    /// How often a run that fails is tried again. The default is 6.
    #[schemars(range(min = 0))]
    pub retries: Option<i32>,
    /// Merged over the pod template of each run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
}

// This is hashed into a version, so a field that is absent must stay out of its JSON. Otherwise a
// new field would run every user's migration again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.command) || has(self.args)")
    .message("give a command or args, or the job would run the app itself"))]
pub struct Migrate {
    /// Replaces the container's command, and drops its args.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Vec<String>>,
    /// Replaces the container's args.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// How long the migration may take, such as 10m. The default is 30m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
    /// Whether a backup has to succeed before each attempt at a migration. The default is true where database.spec.backup is set.
    #[serde(rename = "backupFirst", skip_serializing_if = "Option::is_none")]
    pub backup_first: Option<bool>,
    /// AnyChange, the default, migrates for each change to the template. NewImage migrates only for images, or a command, that have not succeeded on this database.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when: Option<MigrateWhen>,
    /// Whether the app, its workers and its CronJobs stop before the backup and the migration.
    #[serde(rename = "stopFirst", skip_serializing_if = "Option::is_none")]
    pub stop_first: Option<bool>,
    /// Whether each migration first runs on a scratch copy of the database, and stops the release if it fails there or would break the version that serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rehearse: Option<bool>,
    /// Lets one image's migration go on although its rehearsal has found these changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accept: Option<Accept>,
    /// The Secrets that a rehearsal gets. All others hold a placeholder there.
    #[serde(rename = "rehearsalSecrets", skip_serializing_if = "Option::is_none")]
    pub rehearsal_secrets: Option<Vec<String>>,
    /// Merged over the migration's pod template.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Accept {
    /// The image of the template's first container.
    pub image: String,
    /// Each as table or table.column, with the schema unless that is public.
    pub changes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum MigrateWhen {
    AnyChange,
    NewImage,
}
