//! How the certificate of the database's authority reaches a pod.

use k8s_openapi::api::core::v1::{KeyToPath, SecretVolumeSource, Volume};
use serde_json::json;

use crate::objects::{Ref, names};
use crate::plan::model::{Access, Mount};

pub const VOLUME: &str = names::AUTHORITY_VOLUME;
pub const DIRECTORY: &str = names::AUTHORITY_DIRECTORY;
pub const FILE: &str = "ca.crt";

/// Only the certificate. The Secret also holds the key that signs for the database.
pub fn volume(secret: &Ref) -> Volume {
    let certificate = KeyToPath {
        key: FILE.into(),
        path: FILE.into(),
        ..KeyToPath::default()
    };
    Volume {
        name: VOLUME.into(),
        secret: Some(SecretVolumeSource {
            secret_name: Some(secret.name.clone()),
            items: Some(vec![certificate]),
            ..SecretVolumeSource::default()
        }),
        ..Volume::default()
    }
}

pub fn mount(secret: &Ref) -> Mount {
    Mount {
        volume: json!(volume(secret)),
        path: DIRECTORY.into(),
        access: Access::Read,
    }
}
