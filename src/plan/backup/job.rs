//! What the Jobs of backups and restores look like.
//!
//! Each pod has two steps that hand a dump over in `/work`. The one that speaks to the database
//! never has the storage's keys, and the other never has the login.

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement,
    PodFailurePolicyOnPodConditionsPattern, PodFailurePolicyRule,
};
use k8s_openapi::api::core::v1::{
    Container, EnvVar, PersistentVolumeClaimVolumeSource, PodSpec, PodTemplateSpec, Volume,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use super::outcome;
use crate::api::DatabaseSpec;
use crate::objects::{AppId, Ref, names};
use crate::plan::authority;
use crate::plan::database::{DatabasePlan, Tools, cloudnativepg};
use crate::plan::model::{Desired, Observed, pod};
use crate::plan::parts::{self, from_field, literal, mount, read_only_mount};
use crate::plan::spec::{App, Backups, Origin, Place};

const WORK_DIR: &str = "/work";
const BACKUPS_DIR: &str = "/backups";
/// A backup that hangs would keep all later ones from starting.
const LONGEST_BACKUP_SECONDS: i64 = 12 * 60 * 60;

/// Builds the pod templates.
pub struct Jobs<'a> {
    app: &'a str,
    spec: &'a DatabaseSpec,
    tools: Tools,
    rclone_image: &'a str,
}

impl<'a> Jobs<'a> {
    /// None while their pods would lack something of ours.
    pub fn of(app: &'a App, observed: &Observed<'a>, database: &DatabasePlan) -> Option<Self> {
        if app.backups.is_none() && app.restore.is_none() {
            return None;
        }
        let has_connection = database.connection.ready().is_some()
            || observed.own(&names::connection(app.name)).is_some();
        if !has_connection || !observed.can_apply(&super::scripts(app.name)) {
            return None;
        }
        Some(Self {
            app: app.name,
            spec: app.database.as_ref()?,
            tools: database.tools.clone()?,
            rclone_image: &observed.inputs.flags.rclone_image,
        })
    }

    pub fn backup(&self, backups: &Backups) -> Value {
        let mut parameters = self.spec.parameters();
        let libraries =
            parameters.find(|(name, _)| name.eq_ignore_ascii_case("shared_preload_libraries"));
        let dump = self.client(
            "dump",
            vec![
                literal("VERIFY", &backups.verify.to_string()),
                literal("LIBRARIES", &libraries.unwrap_or_default().1),
                literal("LONGEST_RUN", &LONGEST_BACKUP_SECONDS.to_string()),
            ],
        );
        let variables = vec![
            literal("KEEP", &backups.keep.to_string()),
            from_field("POD_NAME", "metadata.name"),
        ];
        let store = self.storage("store", &backups.place, None, variables);
        let claim = claim_volume(&backups.place, None);
        self.pod(names::BACKUP_ROLE, Some(dump), store, claim)
    }

    pub fn check(&self) -> Value {
        let check = self.client("check", Vec::new());
        self.pod(names::RESTORE_CHECK_ROLE, None, check, None)
    }

    pub fn restore(&self, origin: &Origin) -> Value {
        let before = origin.before.map(outcome::time_in_a_name);
        let variables = vec![literal("BEFORE", &before.unwrap_or_default())];
        let fetch = self.storage("fetch", &origin.place, origin.of.as_ref(), variables);
        let restore = self.client("restore", Vec::new());
        let read_only = Some(true);
        let claim = claim_volume(&origin.place, read_only);
        let is_from_a_claim = claim.is_some();
        let mut template = self.pod(names::RESTORE_ROLE, Some(fetch), restore, claim);
        // The other provider's user may have written the backups, and the kubelet gives a volume
        // to the pod's group only if it is writable.
        if is_from_a_claim && self.spec.pod_security_context.is_none() {
            let groups = [parts::UID, cloudnativepg::UID];
            template["spec"]["securityContext"]["supplementalGroups"] = json!(groups);
        }
        template
    }

    /// The step that speaks to the database. It runs the script of its name.
    fn client(&self, name: &str, variables: Vec<EnvVar>) -> Container {
        let mut container = Container {
            command: Some(vec!["bash".into(), format!("/scripts/{name}.sh")]),
            env_from: Some(vec![pod::env_from(&names::connection(self.app))]),
            ..step(name, &self.tools.image, variables)
        };
        if self.tools.authority.is_some() {
            let mounts = container.volume_mounts.get_or_insert_default();
            mounts.push(read_only_mount(authority::VOLUME, authority::DIRECTORY));
        }
        container
    }

    /// The step that stores or fetches the backups `of` an Application, by default this one.
    fn storage(
        &self,
        name: &str,
        place: &Place,
        of: Option<&AppId>,
        mut variables: Vec<EnvVar>,
    ) -> Container {
        variables.push(match of {
            Some(other) => literal("NAMESPACE", &other.namespace),
            None => from_field("NAMESPACE", "metadata.namespace"),
        });
        variables.push(literal("APP", of.map_or(self.app, |other| &other.name)));
        let mut container = match place {
            Place::Claim(_) => {
                variables.extend([literal("REMOTE", ""), literal("BACKUPS", BACKUPS_DIR)]);
                let mut container = step(name, &self.tools.image, variables);
                let mounts = container.volume_mounts.get_or_insert_default();
                mounts.push(mount("backups", BACKUPS_DIR));
                container
            }
            Place::Remote { path, secret } => {
                variables.push(literal("REMOTE", path));
                Container {
                    env_from: secret.as_ref().map(|secret| vec![pod::env_from(secret)]),
                    ..step(name, self.rclone_image, variables)
                }
            }
        };
        container.command = Some(["sh", "/scripts/storage.sh", name].map(String::from).into());
        container
    }

    fn pod(
        &self,
        role: &str,
        first: Option<Container>,
        last: Container,
        claim: Option<Volume>,
    ) -> Value {
        let mut volumes = vec![
            parts::config_map_dir("scripts", names::backup_scripts(self.app)),
            parts::disk_dir("work"),
        ];
        volumes.extend(claim);
        volumes.extend(self.tools.authority.as_ref().map(authority::volume));
        let template = PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(pod::role_labels(self.app, role)),
                ..ObjectMeta::default()
            }),
            spec: Some(PodSpec {
                init_containers: first.map(|first| vec![first]),
                containers: vec![last],
                restart_policy: Some("Never".into()),
                // Each step is safe to kill, and a restore that is no longer wanted must not go on.
                termination_grace_period_seconds: Some(1),
                volumes: Some(volumes),
                ..PodSpec::default()
            }),
        };
        parts::finish(self.spec, self.tools.uid, template)
    }
}

fn step(name: &str, image: &str, mut variables: Vec<EnvVar>) -> Container {
    variables.extend([
        literal("WORK", WORK_DIR),
        // The root file system is read-only, and bash may write a here-document to a file.
        literal("TMPDIR", WORK_DIR),
        literal("RESULT", "/dev/termination-log"),
    ]);
    Container {
        env: Some(variables),
        volume_mounts: Some(vec![
            read_only_mount("scripts", "/scripts"),
            mount("work", WORK_DIR),
        ]),
        ..parts::container(name, image)
    }
}

fn claim_volume(place: &Place, read_only: Option<bool>) -> Option<Volume> {
    let Place::Claim(claim) = place else {
        return None;
    };
    Some(Volume {
        name: "backups".into(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: claim.name.clone(),
            read_only,
        }),
        ..Volume::default()
    })
}

/// A backup is tried again only after an eviction.
pub fn backup_spec() -> JobSpec {
    let count_evictions = PodFailurePolicyRule {
        action: "Count".into(),
        on_exit_codes: None,
        on_pod_conditions: Some(vec![PodFailurePolicyOnPodConditionsPattern {
            type_: "DisruptionTarget".into(),
            status: Some("True".into()),
        }]),
    };
    JobSpec {
        active_deadline_seconds: Some(LONGEST_BACKUP_SECONDS),
        ..retrying(2, vec![count_evictions, fail_on("NotIn", vec![0])])
    }
}

/// A restore starts over after anything but a failure that it has named.
pub fn restore_spec() -> JobSpec {
    retrying(5, vec![fail_on("In", outcome::named_exit_codes())])
}

fn retrying(times: i32, rules: Vec<PodFailurePolicyRule>) -> JobSpec {
    JobSpec {
        backoff_limit: Some(times),
        pod_failure_policy: Some(PodFailurePolicy { rules }),
        pod_replacement_policy: Some("Failed".into()),
        ..JobSpec::default()
    }
}

/// With such a rule the Job itself records the exit code, which outlasts its pod.
fn fail_on(operator: &str, values: Vec<i32>) -> PodFailurePolicyRule {
    PodFailurePolicyRule {
        action: "FailJob".into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            container_name: None,
            operator: operator.into(),
            values,
        }),
        on_pod_conditions: None,
    }
}

/// A Job that we run ourselves. `version` and `attempt` are for the annotations of those names.
pub fn once(target: Ref, spec: JobSpec, template: Value, version: &str, attempt: &str) -> Desired {
    let annotations = [
        (names::VERSION.into(), version.into()),
        (names::ATTEMPT.into(), attempt.into()),
    ];
    let job = Job {
        metadata: ObjectMeta {
            annotations: Some(annotations.into()),
            ..ObjectMeta::default()
        },
        spec: Some(spec),
        status: None,
    };
    Desired::workload(target, &job, Some(template))
}
