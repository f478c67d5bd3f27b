//! The database's pod template. A change to what a released revision builds restarts every
//! database that has it, so put each improvement under a new one.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use k8s_openapi::api::core::v1::{
    Affinity, Container, ContainerPort, EnvVar, ExecAction, KeyToPath, PodAffinityTerm,
    PodAntiAffinity, PodSpec, PodTemplateSpec, Probe, SecretVolumeSource, Volume, VolumeMount,
    WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::{CONTAINER, Connection, PORT};
use crate::api::DatabaseSpec;
use crate::objects::{Ref, names};
use crate::plan::converge::revision::Revision;
use crate::plan::keys;
use crate::plan::model::pod;
use crate::plan::model::shape::shape;
use crate::plan::parts::{
    self, config_map_dir, disk_dir, from_field, from_secret, literal, memory_dir, mount,
    read_only_mount,
};

/// No volume keeps the cluster autoscaler from evicting the pod.
const EVICTABLE: Revision = Revision(2);
/// The replication password is also mounted, so that running instances follow a new one.
const MOUNTED_REPLICATION_PASSWORD: Revision = Revision(2);
/// A new password, or a variable that the server does not read, leaves the template as it is.
pub const STEADY: Revision = Revision(2);
/// A primary that is up turns unready to say that its volume is full, or an extension is missing.
pub const REPORTS_TROUBLE: Revision = Revision(2);
/// No probe can tell a slow server from a dead one, and `start.sh` ends when the server does.
const NO_LIVENESS_PROBE: Revision = Revision(3);
pub const LATEST: Revision = Revision(3);

const EVICTABLE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

const OWNER_ONLY: &str = "--owner-only";
const SOCKET_DIR: &str = "/var/run/postgresql";
const LOGIN_DIR: &str = "/login";
const REPLICATION_DIR: &str = "/replication";

/// What the template is made from.
pub struct Pods<'a> {
    pub app: &'a str,
    pub spec: &'a DatabaseSpec,
    pub image: &'a str,
    pub connection: &'a Connection,
}

impl Pods<'_> {
    pub fn able_revisions(&self) -> RangeInclusive<Revision> {
        if self.arguments().is_empty() {
            Revision::FIRST..=LATEST
        } else {
            REPORTS_TROUBLE..=LATEST
        }
    }

    /// `sources` are for `envFrom`. The first revision has all of the connection's instead.
    pub fn template(&self, revision: Revision, sources: &[Ref]) -> Value {
        let Pods {
            app, connection, ..
        } = *self;
        let mut sources = sources.to_vec();
        let mut content = connection.for_server.content.clone();
        if revision < STEADY {
            content = connection.binding.content.clone().unwrap_or_default();
            // The connection's variables would steer the database's own tools to the Service.
            sources = connection.binding.sources.clone();
            sources.retain(|source| *source != names::connection(app));
        }

        let mut annotations = BTreeMap::from([(names::CONTENT.into(), content)]);
        if revision >= EVICTABLE {
            // `/tmp` stays on disk, where a dump does not count against the memory limit. Older
            // autoscalers also have to be told about the volumes in memory.
            annotations.insert(EVICTABLE_VOLUMES.into(), "socket,tmp,shm".into());
        }
        let template = PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(super::pod_labels(app)),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            }),
            spec: Some(PodSpec {
                containers: vec![self.container(revision, &sources)],
                termination_grace_period_seconds: Some(120),
                affinity: Some(spread_over_nodes(app)),
                volumes: Some(volumes(app, revision)),
                ..PodSpec::default()
            }),
        };
        let template = parts::finish(self.spec, parts::UID, template);
        shape(template, self.spec.template.as_deref())
    }

    fn container(&self, revision: Revision, sources: &[Ref]) -> Container {
        let arguments = self.arguments();
        let readiness: &[&str] = if revision >= REPORTS_TROUBLE {
            &["ready", "--unless-full"]
        } else {
            &["ready"]
        };
        Container {
            command: Some(vec!["bash".into(), "/scripts/start.sh".into()]),
            args: (!arguments.is_empty()).then_some(arguments),
            ports: Some(vec![ContainerPort {
                name: Some("postgredb".into()),
                container_port: PORT,
                ..ContainerPort::default()
            }]),
            env_from: (!sources.is_empty()).then(|| sources.iter().map(pod::env_from).collect()),
            env: Some(environment(
                self.app,
                revision,
                &self.connection.for_server.name_source,
            )),
            readiness_probe: Some(Probe {
                period_seconds: Some(5),
                failure_threshold: Some(3),
                ..probe(readiness)
            }),
            liveness_probe: (revision < NO_LIVENESS_PROBE).then(|| Probe {
                period_seconds: Some(20),
                failure_threshold: Some(6),
                ..probe(&["alive"])
            }),
            volume_mounts: Some(mounts(revision)),
            ..parts::container(CONTAINER, self.image)
        }
    }

    /// For `start.sh`. Unlike variables, no key in a user's ConfigMap can pass for one.
    fn arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        if self.connection.for_server.owner_only {
            arguments.push(OWNER_ONLY.into());
        }
        for name in self.spec.extensions() {
            arguments.push(format!("--extension={name}"));
        }
        for (name, value) in self.spec.parameters() {
            arguments.push(format!("--parameter={name}={value}"));
        }
        arguments.iter().map(|it| parts::unexpanded(it)).collect()
    }
}

fn environment(app: &str, revision: Revision, name_source: &Ref) -> Vec<EnvVar> {
    let connection = names::connection(app);
    let internal = names::internal(app);
    let mut variables = vec![
        from_field("POD_NAME", "metadata.name"),
        // Below the mount, where a fresh volume has lost+found.
        literal("PGDATA", "/data/pgdata"),
        literal("SOCKET_DIR", SOCKET_DIR),
        literal("LOGIN_DIR", LOGIN_DIR),
        literal("LISTEN_ADDRESS", "*"),
        literal("PRIMARY_HOST", &names::primary_service(app).name),
        from_secret("POSTGRES_USER", &connection, "PGUSER"),
        from_secret("POSTGRES_PASSWORD", &connection, "PGPASSWORD"),
        from_secret("POSTGRES_DB", name_source, "PGDATABASE"),
        from_secret(
            "REPLICATION_PASSWORD",
            &internal,
            keys::REPLICATION_PASSWORD,
        ),
    ];
    if revision >= MOUNTED_REPLICATION_PASSWORD {
        variables.push(literal("REPLICATION_DIR", REPLICATION_DIR));
    }
    variables
}

fn mounts(revision: Revision) -> Vec<VolumeMount> {
    let mut mounts = vec![
        mount("data", "/data"),
        read_only_mount("scripts", "/scripts"),
        read_only_mount("login", LOGIN_DIR),
        mount("socket", SOCKET_DIR),
        mount("tmp", "/tmp"),
        mount("shm", "/dev/shm"),
    ];
    if revision >= MOUNTED_REPLICATION_PASSWORD {
        mounts.push(read_only_mount("replication", REPLICATION_DIR));
    }
    mounts
}

fn volumes(app: &str, revision: Revision) -> Vec<Volume> {
    let socket = if revision >= EVICTABLE {
        // It holds the socket and a few lines of text.
        memory_dir("socket", Some("8Mi"))
    } else {
        disk_dir("socket")
    };
    let mut volumes = vec![
        config_map_dir("scripts", names::scripts(app)),
        Volume {
            name: "login".into(),
            secret: Some(SecretVolumeSource {
                secret_name: Some(names::connection(app).name),
                ..SecretVolumeSource::default()
            }),
            ..Volume::default()
        },
        socket,
        disk_dir("tmp"),
        // Parallel queries outgrow a pod's 64 MB.
        memory_dir("shm", None),
    ];
    if revision >= MOUNTED_REPLICATION_PASSWORD {
        volumes.push(replication_password(app));
    }
    volumes
}

/// That one key of `<app>-internal`.
fn replication_password(app: &str) -> Volume {
    let key = KeyToPath {
        key: keys::REPLICATION_PASSWORD.into(),
        path: keys::REPLICATION_PASSWORD.into(),
        ..KeyToPath::default()
    };
    Volume {
        name: "replication".into(),
        secret: Some(SecretVolumeSource {
            secret_name: Some(names::internal(app).name),
            items: Some(vec![key]),
            ..SecretVolumeSource::default()
        }),
        ..Volume::default()
    }
}

fn spread_over_nodes(app: &str) -> Affinity {
    let apart = WeightedPodAffinityTerm {
        weight: 100,
        pod_affinity_term: PodAffinityTerm {
            label_selector: Some(super::selector(app)),
            topology_key: "kubernetes.io/hostname".into(),
            ..PodAffinityTerm::default()
        },
    };
    Affinity {
        pod_anti_affinity: Some(PodAntiAffinity {
            preferred_during_scheduling_ignored_during_execution: Some(vec![apart]),
            ..PodAntiAffinity::default()
        }),
        ..Affinity::default()
    }
}

fn probe(arguments: &[&str]) -> Probe {
    let command = ["bash", "/scripts/probe.sh"].iter().chain(arguments);
    Probe {
        exec: Some(ExecAction {
            command: Some(command.map(|word| word.to_string()).collect()),
        }),
        timeout_seconds: Some(5),
        ..Probe::default()
    }
}
