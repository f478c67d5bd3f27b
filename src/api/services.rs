//! The parts of the spec that give an app its keys, its volumes and its Valkey. Doc comments here
//! are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::application::{any_object, as_text, given_size, size};
use crate::objects::Hidden;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct GeneratedSecret {
    /// The variable that every container gets, and its key in the Secret <app>-generated.
    #[schemars(length(max = 128))]
    pub name: String,
    /// How many random bytes it has, from 8 to 512. The default is 32.
    pub bytes: Option<i32>,
    /// How those bytes are written. The default is Hex.
    pub encoding: Option<Encoding>,
    /// Text to put before them, such as "base64:".
    pub prefix: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppVolume {
    /// Makes the claim <app>-volume-<name>. It is also the volume's name in the pods.
    #[schemars(length(max = 40))]
    pub name: String,
    /// Where every container of the app, its workers and its Jobs finds it.
    pub mount_path: String,
    /// Its size. It can grow, never shrink. The default is 1Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "size")]
    pub size: Option<IntOrString>,
    /// Its storage class. It cannot change later.
    pub storage_class_name: Option<String>,
    /// With ReadWriteOnce, the default, all pods that mount it go to one node. It cannot change later.
    pub access_mode: Option<AccessMode>,
    /// Whether the database's scheduled and manual backups take its files too. The default is true.
    pub backup: Option<bool>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
pub enum AccessMode {
    #[default]
    ReadWriteOnce,
    ReadWriteMany,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Valkey {
    /// Whether the server runs. Turning it off keeps its claim.
    pub enable: Option<bool>,
    /// An image with sh, valkey-server and valkey-cli. The default is valkey/valkey:9.1.0.
    pub image: Option<String>,
    /// The size of the claim <app>-valkey. It can grow, never shrink. The default is 1Gi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "size")]
    pub disksize: Option<IntOrString>,
    /// That claim's storage class. It cannot change later.
    pub storage_class_name: Option<String>,
    /// The server's requests and limits. Its data may fill half of the memory limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub resources: Option<Value>,
    /// Valkey's settings, such as maxmemory-policy. A change restarts the server.
    pub parameters: Option<BTreeMap<String, IntOrString>>,
    /// Merged over the server's pod template. It cannot change the server's command or the data's mount.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template: Option<Hidden<Value>>,
}

const DEFAULT_SIZE: &str = "1Gi";

impl GeneratedSecret {
    pub fn bytes(&self) -> i32 {
        self.bytes.unwrap_or(32)
    }

    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }
}

impl AppVolume {
    pub fn size(&self) -> String {
        given_size(&self.size).unwrap_or_else(|| DEFAULT_SIZE.into())
    }

    /// People write a folder with or without a slash at its end.
    pub fn path(&self) -> &str {
        self.mount_path.trim_end_matches('/')
    }

    pub fn wants_backups(&self) -> bool {
        self.backup != Some(false)
    }
}

impl Valkey {
    pub fn size(&self) -> String {
        given_size(&self.disksize).unwrap_or_else(|| DEFAULT_SIZE.into())
    }

    /// Each name with its value as text.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, String)> {
        let parameters = self.parameters.iter().flatten();
        parameters.map(|(name, value)| (name.as_str(), as_text(value)))
    }
}
