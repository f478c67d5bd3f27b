//! The parts of the spec about backups. Doc comments here are what `kubectl explain` prints.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::application::{any_object, size};
use crate::objects::Hidden;

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(
    validation = Rule::new("!has(self.remote) || !has(self.size)")
        .message("size is for the claim, which a remote replaces; remove one"),
    validation = Rule::new("has(self.remote) || !has(self.secret)")
        .message("secret is for a remote; give one, or remove secret")
)]
pub struct Backup {
    /// When to back up, in cron's format, such as "0 3 * * *".
    pub schedule: String,
    /// The schedule's time zone, such as Europe/Berlin. The default is the cluster's.
    pub time_zone: Option<String>,
    /// How many scheduled and manual backups of this database to keep. The default is 7.
    #[schemars(range(min = 1))]
    pub keep: Option<i32>,
    /// For how many releases that changed an image to keep the backup from before their migration. The default is 3.
    #[schemars(range(min = 0, max = 100))]
    pub keep_releases: Option<i32>,
    /// Whether each dump is restored into a scratch server before it counts. The default is true.
    pub verify: Option<bool>,
    /// Required with generatedSecrets. Include stores the keys with each backup, for anyone who can read that. Omit stores only their fingerprints.
    pub keys: Option<BackupKeys>,
    /// The size of the claim <app>-backups. The default is a quarter of disksize for each backup that it may have to hold, and one and a half times the size of the volumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "size")]
    pub size: Option<IntOrString>,
    /// Where rclone puts the backups, such as s3:bucket/folder. When absent, they go to the claim.
    pub remote: Option<String>,
    /// A Secret of your own whose keys are rclone's environment, such as RCLONE_CONFIG_S3_TYPE.
    pub secret: Option<String>,
    /// Merged over the pod templates of backups, restores and the other Jobs that look into the database.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum BackupKeys {
    Include,
    Omit,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("!has(self.claim) || !has(self.remote) && !has(self.secret)")
        .message("give either a claim, or a remote with its secret"),
    validation = Rule::new("!has(self.backup) || !has(self.before)")
        .message("give either backup or before")
)]
pub struct Restore {
    /// Use exactly this backup, by its name as the status gives it. With neither this nor before, the newest is used.
    pub backup: Option<String>,
    /// Use the newest backup by this time, such as 2026-03-01T14:00:00Z, of the database that the app used then.
    pub before: Option<String>,
    /// Whose backups to use, as NAMESPACE/NAME. The default is this Application's.
    pub from: Option<String>,
    /// The claim that holds the backups. The default place is that of backup.
    pub claim: Option<String>,
    /// The rclone remote that holds the backups.
    pub remote: Option<String>,
    /// A Secret of your own whose keys are rclone's environment. The default is that of backup.
    pub secret: Option<String>,
    /// Do without the keys that the backup was taken with, as for a staging copy. What they encrypted stays unreadable.
    #[serde(rename = "newKeys", skip_serializing_if = "Option::is_none")]
    pub new_keys: Option<bool>,
}
