//! The spec. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::Rule;
use kube::{CustomResource, KubeSchema};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    AppVolume, ApplicationStatus, Backup, Expose, GeneratedSecret, Metadata, Migrate, Restore,
    ScheduledJob, Valkey, Worker,
};
use crate::objects::Hidden;

type Strings = BTreeMap<String, String>;

/// The app that should run.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "example.delivion.de",
    version = "v1alpha1",
    kind = "Application",
    shortname = "appr",
    namespaced,
    status = "ApplicationStatus",
    doc = "A web app, with its PostgreSQL, migrations, backups, keys, volumes and Valkey.",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Available", type_ = "integer", json_path = ".status.availableReplicas"),
    printcolumn(name = "Database", type_ = "integer", json_path = ".status.database.readyReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Release", type_ = "integer", priority = 1, json_path = ".status.serving.release"),
    printcolumn(name = "Image", type_ = "string", priority = 1, json_path = ".status.serving.image"),
    printcolumn(name = "Message", type_ = "string", priority = 1, json_path = ".status.conditions[?(@.type==\"Ready\")].message"),
    validation = root_rule(
        "!has(self.spec.minReadySeconds) || !has(self.spec.progressDeadlineSeconds) || self.spec.progressDeadlineSeconds > self.spec.minReadySeconds"
    ).message("spec.progressDeadlineSeconds: use more than minReadySeconds"),
    validation = root_rule("size(self.metadata.name) <= 63")
        .message("the name becomes a label value: use at most 63 characters"),
    validation = root_rule(
        "!has(self.spec.database) || !has(self.spec.database.enable) || !self.spec.database.enable || self.metadata.name.matches('^[a-z][-a-z0-9]{0,39}$')"
    ).message("with a database, use a name of at most 40 characters that starts with a letter and has no dots"),
    validation = root_rule("!has(self.spec.migrate) || size(self.metadata.name) <= 55")
        .message("with migrate, use a name of at most 55 characters"),
    validation = root_rule(
        "!has(self.spec.cronJobs) || self.spec.cronJobs.all(job, size(self.metadata.name) + size(job.name) <= 46)"
    ).message("shorten a name in spec.cronJobs: with the Application's name it may have 46 characters"),
    validation = root_rule("!has(self.spec.expose) || self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("with expose, the name becomes a Service's: start it with a letter and use no dots")
)]
pub struct ApplicationSpec {
    /// How many pods to run. When absent, the count is left to whoever scales the Deployment.
    #[serde(default)]
    #[schemars(schema_with = "count")]
    pub replicas: Option<i32>,
    /// While true, no child is written.
    pub suspend: Option<bool>,
    /// How pods are replaced, as on a Deployment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub strategy: Option<Value>,
    /// How long a new pod has to be ready to count as available, as on a Deployment.
    #[serde(rename = "minReadySeconds")]
    #[schemars(range(min = 0))]
    pub min_ready_seconds: Option<i32>,
    /// How many old ReplicaSets to keep, as on a Deployment.
    #[serde(rename = "revisionHistoryLimit")]
    #[schemars(range(min = 0))]
    pub revision_history_limit: Option<i32>,
    /// How long a rollout may make no progress before it counts as stuck, as on a Deployment.
    #[serde(rename = "progressDeadlineSeconds")]
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: Option<i32>,
    /// Labels and annotations for every child. Pods and selectors do not get them.
    #[serde(rename = "commonMetadata")]
    pub common_metadata: Option<Metadata>,
    /// A whole pod template, as on a Deployment.
    #[schemars(schema_with = "any_object")]
    pub template: Hidden<Value>,
    /// A command that has to succeed once, as a Job, before a version of the template gets any pod.
    pub migrate: Option<Migrate>,
    /// More Deployments that run the template's first container, and that no Service selects.
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("a name is repeated; give each its own name"))]
    pub workers: Option<Vec<Worker>>,
    /// CronJobs that run the template's first container. The runs of one never overlap.
    #[serde(rename = "cronJobs")]
    #[schemars(length(max = 64))]
    #[x_kube(validation = Rule::new("self.all(a, self.exists_one(b, a.name == b.name))")
        .message("a name is repeated; give each its own name"))]
    pub cron_jobs: Option<Vec<ScheduledJob>>,
    /// Random values that every container gets as variables. Each is made once, and never changed.
    #[serde(rename = "generatedSecrets")]
    #[schemars(length(max = 32))]
    pub generated_secrets: Option<Vec<GeneratedSecret>>,
    /// Claims for the app's files, such as its uploads. One that leaves the spec is kept.
    #[schemars(length(max = 16))]
    pub volumes: Option<Vec<AppVolume>>,
    /// A Valkey for this app, which takes the place of Redis.
    pub valkey: Option<Valkey>,
    /// What happens to the volumes, Valkey's claim and the keys when the Application is deleted. The default is Retain. The database has a policy of its own.
    #[serde(rename = "deletionPolicy")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The text of files that every container can read, by their absolute paths. They are a part of the version.
    pub files: Option<Hidden<Strings>>,
    /// Whether the app and its workers roll when a Secret or a ConfigMap that their templates name changes.
    #[serde(rename = "restartOnChange")]
    pub restart_on_change: Option<bool>,
    /// A Service for the containers' ports, named like the Application, and hosts that lead to it.
    pub expose: Option<Expose>,
    /// How many of the app's pods an eviction, such as a node's drain, may take away.
    #[serde(rename = "disruptionBudget")]
    pub disruption_budget: Option<DisruptionBudget>,
    /// A PostgreSQL for this app.
    pub database: Option<Database>,
    /// A Secret fetched from a URL and mounted at /external-secret.
    pub externalsecret: Option<ExternalSecret>,
    /// Ignored. Earlier controllers wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub deploymentstatus: Option<Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("has(self.minAvailable) != has(self.maxUnavailable)")
    .message("give either minAvailable or maxUnavailable"))]
pub struct DisruptionBudget {
    /// How many pods have to stay, as a number or a percentage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "number_or_percentage")]
    pub min_available: Option<IntOrString>,
    /// How many pods may be away at once, as a number or a percentage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "number_or_percentage")]
    pub max_unavailable: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Database {
    /// Whether the database runs. Turning it off keeps its volumes.
    pub enable: Option<bool>,
    /// The database's settings.
    pub spec: Option<DatabaseSpec>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new("!has(self.cloudNativePG) || has(self.provider) && self.provider == 'CloudNativePG'")
    .message("cloudNativePG needs provider: CloudNativePG"))]
pub struct DatabaseSpec {
    /// Who runs the database. The default is Builtin, and with External, secret says where it is. It cannot change while the other one has data.
    pub provider: Option<DatabaseProvider>,
    /// The database's name, unless the secret or the configmap sets POSTGRES_DB. The default is the user's name.
    pub dbname: Option<String>,
    /// The size of each instance's volume. It can grow, never shrink. The default is 1Gi.
    // Servers before 1.29 lack the quantity functions, and so refuse the whole CRD.
    #[x_kube(validation = Rule::new(
        "type(self) == int ? self > 0 : self == '' || isQuantity(self) && quantity(self).isGreaterThan(quantity('0'))"
    ).message("use a positive size, such as 10Gi"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "size")]
    pub disksize: Option<IntOrString>,
    /// How many instances to run: one primary, the rest standbys. 0 stops the database and keeps its data. The default is 1.
    #[schemars(range(min = 0, max = 32))]
    pub clustersize: Option<i32>,
    /// Settings for the database and the app. A name with no data refers to a ConfigMap of your own.
    pub configmap: Option<Embedded>,
    /// Credentials for the database and the app. A name with no data refers to a Secret of your own.
    pub secret: Option<Embedded>,
    /// A Debian-based PostgreSQL image. The default is postgres:18-trixie, chosen once for each database. With CloudNativePG, one of its images. With External, one of the server's major version, for the Jobs.
    pub image: Option<String>,
    /// The volumes' storage class. It cannot change later.
    pub storage_class_name: Option<String>,
    /// The database container's requests and limits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<Value>,
    /// Labels that a node must have to run the database.
    pub node_selector: Option<Strings>,
    /// The database pods' tolerations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_objects")]
    pub tolerations: Option<Vec<Value>>,
    /// Secrets for pulling the database's image.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_objects")]
    pub image_pull_secrets: Option<Vec<Value>>,
    /// With false, the login owns its database and no more, and a new database's default user is app. The default is true, and with CloudNativePG false.
    pub superuser: Option<bool>,
    /// Extensions to create in the database. Removing one from the list drops nothing.
    #[schemars(length(max = 64), inner(length(min = 1, max = 63)))]
    pub extensions: Option<Vec<String>>,
    /// PostgreSQL's settings, for every instance. They win over ALTER SYSTEM, and a change restarts the database.
    pub parameters: Option<BTreeMap<String, IntOrString>>,
    /// Replaces the security context of the database's pods, where the cluster or the volume decides the user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub pod_security_context: Option<Value>,
    /// Merged over the pod template of the built-in database. It cannot change the server's command, PGDATA or the data's mount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
    /// Scheduled dumps, to a claim or to wherever rclone can write.
    pub backup: Option<Backup>,
    /// Fills the database from a backup, once, and only if it has no tables. Until then the app has no pods.
    pub restore: Option<Restore>,
    /// Merged over the spec of the CloudNativePG Cluster. Lists are replaced, but for managed.roles.
    #[serde(
        rename = "cloudNativePG",
        default,
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(schema_with = "any_object")]
    pub cloud_native_pg: Option<Value>,
    /// What happens to the volumes, or to the Cluster, when the Application is deleted. The default is Retain.
    pub deletion_policy: Option<DeletionPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum DatabaseProvider {
    Builtin,
    CloudNativePG,
    External,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Embedded {
    /// The object's name, labels and annotations.
    pub metadata: Option<EmbeddedMetadata>,
    /// The content: text in a configmap, base64 in a secret.
    pub data: Option<Hidden<Strings>>,
    /// The content as text. It wins over data.
    pub string_data: Option<Hidden<Strings>>,
    /// Ignored.
    pub api_version: Option<String>,
    /// Ignored.
    pub kind: Option<String>,
    /// Ignored: the Secret is always Opaque.
    #[serde(rename = "type")]
    pub type_: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EmbeddedMetadata {
    /// The object's name.
    pub name: Option<String>,
    /// Labels for the object.
    pub labels: Option<Strings>,
    /// Annotations for the object.
    pub annotations: Option<Strings>,
    /// Ignored: children are always in the Application's namespace.
    pub namespace: Option<String>,
    /// Ignored.
    pub creation_timestamp: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalSecret {
    /// An http or https URL that answers with a JSON object. Empty means no external secret.
    pub url: Option<Hidden<String>>,
    /// Set it to true to fetch again. The reconciler sets it back after a fetch that worked.
    pub reload: Option<bool>,
    /// How often to fetch again, such as 5m. When absent, never on a timer.
    pub refresh_interval: Option<String>,
    /// A Secret whose keys and values become request headers. It needs the label example.delivion.de/secret-headers: "true".
    pub headers_secret: Option<String>,
    /// A JSON Pointer to the object that holds the keys, such as /data/data.
    pub path: Option<String>,
    /// Whether the containers also get the keys as environment variables. Their own variables win.
    pub env: Option<bool>,
    /// Keys whose values are decoded from base64, for binary files. With env, such a variable holds its file's path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "secret_keys")]
    pub base64_keys: Vec<String>,
}

/// Earlier controllers stored "" for every string that was not given.
pub fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl ApplicationSpec {
    pub fn workers(&self) -> &[Worker] {
        self.workers.as_deref().unwrap_or_default()
    }

    pub fn generated_secrets(&self) -> &[GeneratedSecret] {
        self.generated_secrets.as_deref().unwrap_or_default()
    }

    pub fn volumes(&self) -> &[AppVolume] {
        self.volumes.as_deref().unwrap_or_default()
    }

    /// None unless it is enabled.
    pub fn valkey(&self) -> Option<&Valkey> {
        self.valkey.as_ref().filter(|it| it.enable == Some(true))
    }

    /// None if there are none.
    pub fn files(&self) -> Option<&Strings> {
        self.files.as_deref().filter(|files| !files.is_empty())
    }

    pub fn restarts_on_change(&self) -> bool {
        self.restart_on_change == Some(true)
    }

    pub fn rehearses(&self) -> bool {
        let migrate = self.migrate.as_ref();
        migrate.is_some_and(|migrate| migrate.rehearse == Some(true))
    }

    pub fn stops_first(&self) -> bool {
        let migrate = self.migrate.as_ref();
        migrate.is_some_and(|migrate| migrate.stop_first == Some(true))
    }

    pub fn cron_jobs(&self) -> &[ScheduledJob] {
        self.cron_jobs.as_deref().unwrap_or_default()
    }
}

impl DatabaseSpec {
    pub fn instances(&self) -> i32 {
        self.clustersize.unwrap_or(1)
    }

    pub fn size(&self) -> String {
        given_size(&self.disksize).unwrap_or_else(|| "1Gi".into())
    }

    pub fn is_cloud_native_pg(&self) -> bool {
        self.provider == Some(DatabaseProvider::CloudNativePG)
    }

    pub fn is_external(&self) -> bool {
        self.provider == Some(DatabaseProvider::External)
    }

    pub fn wants_superuser(&self) -> bool {
        self.superuser.unwrap_or(!self.is_cloud_native_pg())
    }

    pub fn extensions(&self) -> &[String] {
        self.extensions.as_deref().unwrap_or_default()
    }

    /// Each name with its value as text.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, String)> {
        let parameters = self.parameters.iter().flatten();
        parameters.map(|(name, value)| (name.as_str(), as_text(value)))
    }
}

pub fn given_size(size: &Option<IntOrString>) -> Option<String> {
    size.as_ref().map(as_text).filter(|size| !size.is_empty())
}

pub(super) fn as_text(value: &IntOrString) -> String {
    match value {
        IntOrString::Int(number) => number.to_string(),
        IntOrString::String(text) => text.clone(),
    }
}

/// The server checks a rule at the root with every write. An object from before the rule must still
/// get the status that says what is wrong with it, and lose its finalizer.
fn root_rule(rule: &str) -> Rule {
    Rule::new(format!(
        "{rule} || has(self.status) && has(self.status.conditions) && self.status.conditions.exists(c, c.reason == 'InvalidSpec')"
    ))
}

/// Not nullable, so that the server drops a null, on which the scale subresource would choke.
fn count(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "integer", "format": "int32", "minimum": 0})
}

// The typed pod schema would make the CRD too large for `kubectl apply`, and prune newer fields.
pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}

fn secret_keys(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "maxItems": 256,
        "items": {
            "type": "string",
            "maxLength": 253,
            "x-kubernetes-validations": [{
                "rule": "self.matches('^[-._a-zA-Z0-9]+$') && self != '.' && !self.startsWith('..')",
                "message": "use a Secret's key, of up to 253 letters, digits, '-', '_' and '.'",
            }],
        },
    })
}

pub(super) fn size(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true, "maxLength": 32})
}

fn number_or_percentage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 16,
        "x-kubernetes-validations": [{
            "rule": "type(self) == int ? self >= 0 : self.matches('^(100|[0-9]{1,2})%$')",
            "message": "use a number of pods with no quotes, or a percentage, such as 25%",
        }],
    })
}
