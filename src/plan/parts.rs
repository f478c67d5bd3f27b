//! What the pods that run our own scripts are built from. A change here restarts databases.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Capabilities, ConfigMapVolumeSource, Container, EmptyDirVolumeSource, EnvVar, EnvVarSource,
    ObjectFieldSelector, PersistentVolumeClaim, PersistentVolumeClaimSpec,
    PersistentVolumeClaimVolumeSource, PodSecurityContext, PodTemplateSpec, SeccompProfile,
    SecretKeySelector, SecurityContext, Volume, VolumeMount, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::DatabaseSpec;
use crate::objects::{Data, Ref, names, set};
use crate::plan::model::Desired;

/// The official Debian images' `postgres` user.
pub const UID: i64 = 999;
/// The same in CloudNativePG's images.
pub const CLOUD_NATIVE_PG_UID: i64 = 26;

/// Adds what all these pods have, and what the spec says about them. That passes through as JSON,
/// so that the server judges it.
pub fn finish(spec: &DatabaseSpec, uid: i64, template: PodTemplateSpec) -> Value {
    let mut template = json!(template);
    let pod = &mut template["spec"];
    pod["automountServiceAccountToken"] = false.into();
    pod["enableServiceLinks"] = false.into();
    let security = spec.pod_security_context.clone();
    pod["securityContext"] = security.unwrap_or_else(|| json!(pod_security(uid)));
    set(pod, "nodeSelector", json!(spec.node_selector));
    set(pod, "tolerations", json!(spec.tolerations));
    set(pod, "imagePullSecrets", json!(spec.image_pull_secrets));
    for group in ["/initContainers", "/containers"] {
        let containers = pod.pointer_mut(group).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            set(container, "resources", json!(spec.resources));
        }
    }
    template
}

/// A ConfigMap of scripts, given as names and texts.
pub fn scripts(target: Ref, files: &[(&str, &str)], hash_key: &str) -> Desired {
    let mut desired = Desired::settings(target, ObjectMeta::default(), &Data::default(), hash_key);
    desired.body.json["data"] = files.iter().copied().collect();
    desired
}

/// For a template of objects that Kubernetes makes, so that our lists show them.
pub fn our_labels(app: &str) -> BTreeMap<String, String> {
    [
        (names::MANAGED_BY.into(), names::PROGRAM.into()),
        (names::INSTANCE.into(), app.into()),
    ]
    .into()
}

pub fn pod_security(uid: i64) -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(uid),
        run_as_group: Some(uid),
        fs_group: Some(uid),
        fs_group_change_policy: Some("OnRootMismatch".into()),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        }),
        ..PodSecurityContext::default()
    }
}

pub fn container(name: &str, image: &str) -> Container {
    let security = SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        capabilities: Some(Capabilities {
            add: None,
            drop: Some(vec!["ALL".into()]),
        }),
        ..SecurityContext::default()
    };
    Container {
        name: name.into(),
        image: Some(image.into()),
        security_context: Some(security),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        ..Container::default()
    }
}

/// The kubelet reads `$(NAME)` in arguments and variables as a reference, and `$$` as one `$`.
pub fn unexpanded(text: &str) -> String {
    text.replace('$', "$$")
}

pub fn literal(name: &str, value: &str) -> EnvVar {
    EnvVar {
        name: name.into(),
        value: Some(unexpanded(value)),
        value_from: None,
    }
}

pub fn from_field(name: &str, path: &str) -> EnvVar {
    let source = EnvVarSource {
        field_ref: Some(ObjectFieldSelector {
            field_path: path.into(),
            api_version: None,
        }),
        ..EnvVarSource::default()
    };
    from_source(name, source)
}

pub fn from_secret(name: &str, secret: &Ref, key: &str) -> EnvVar {
    let source = EnvVarSource {
        secret_key_ref: Some(SecretKeySelector {
            name: secret.name.clone(),
            key: key.into(),
            optional: None,
        }),
        ..EnvVarSource::default()
    };
    from_source(name, source)
}

fn from_source(name: &str, source: EnvVarSource) -> EnvVar {
    EnvVar {
        name: name.into(),
        value: None,
        value_from: Some(source),
    }
}

pub fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount {
        name: name.into(),
        mount_path: path.into(),
        ..VolumeMount::default()
    }
}

pub fn read_only_mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount {
        read_only: Some(true),
        ..mount(name, path)
    }
}

pub fn config_map_dir(name: &str, config_map: Ref) -> Volume {
    Volume {
        name: name.into(),
        config_map: Some(ConfigMapVolumeSource {
            name: config_map.name,
            ..ConfigMapVolumeSource::default()
        }),
        ..Volume::default()
    }
}

pub fn claim_dir(name: &str, claim: &Ref, read_only: Option<bool>) -> Volume {
    Volume {
        name: name.into(),
        persistent_volume_claim: Some(PersistentVolumeClaimVolumeSource {
            claim_name: claim.name.clone(),
            read_only,
        }),
        ..Volume::default()
    }
}

pub fn disk_dir(name: &str) -> Volume {
    Volume {
        name: name.into(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Volume::default()
    }
}

/// With no limit of its own, the pod's memory limit bounds it.
pub fn memory_dir(name: &str, limit: Option<&str>) -> Volume {
    Volume {
        name: name.into(),
        empty_dir: Some(EmptyDirVolumeSource {
            medium: Some("Memory".into()),
            size_limit: limit.map(|limit| Quantity(limit.into())),
            ..EmptyDirVolumeSource::default()
        }),
        ..Volume::default()
    }
}

pub fn claim(size: &str, class: Option<&str>) -> PersistentVolumeClaim {
    let requests = [("storage".into(), Quantity(size.into()))];
    PersistentVolumeClaim {
        spec: Some(PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            resources: Some(VolumeResourceRequirements {
                requests: Some(requests.into()),
                limits: None,
            }),
            storage_class_name: class.map(String::from),
            ..PersistentVolumeClaimSpec::default()
        }),
        ..PersistentVolumeClaim::default()
    }
}
