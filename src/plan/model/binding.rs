//! All that the app knows of a service, such as its database.

use serde_json::Value;

use super::{Dependency, Intent, Wait};
use crate::objects::Ref;

#[derive(Clone, Default)]
pub struct Binding {
    /// The ConfigMaps and Secrets that become variables. Later ones win.
    pub sources: Vec<Ref>,
    /// Entries for `env`. A container's own variable of the same name wins.
    pub variables: Vec<Value>,
    pub mounts: Vec<Mount>,
    /// A keyed hash of what these hold, if a change to it should roll the pods.
    pub content: Option<String>,
    /// Why it does not take clients with these very settings yet. None if it does.
    pub wait: Option<Wait>,
    /// Set while the app is moving, and one of `sources` still leads to where it was.
    pub stand_in: Option<StandIn>,
    /// The group that its volumes are given to, unless the pods name one.
    pub group: Option<i64>,
    /// Only one node at a time can mount its volumes.
    pub needs_one_node: bool,
}

/// What planning a service gives.
#[derive(Default)]
pub struct ServicePlan {
    pub intent: Intent,
    pub binding: Dependency<Binding>,
}

/// A volume that every container gets.
#[derive(Clone)]
pub struct Mount {
    pub volume: Value,
    pub path: String,
    pub access: Access,
}

#[derive(Clone, PartialEq)]
pub enum Access {
    Read,
    /// Only the file of this name is mounted, so that it hides nothing beside it.
    ReadFile(String),
    Write,
    /// Only this folder is mounted. The kubelet makes it if need be, with the volume's own mode.
    WriteFolder(String),
}

/// The Jobs that prepare a release get the Secret `next` wherever the app has `present`.
#[derive(Clone)]
pub struct StandIn {
    pub present: Ref,
    pub next: Ref,
}

/// How a pod of ours runs a database's own client programs.
#[derive(Clone)]
pub struct Tools {
    pub image: String,
    /// The image's `postgres` user.
    pub uid: i64,
    /// The Secret with the certificate to verify the server against.
    pub authority: Option<Ref>,
    /// A keyed hash of a login that a person gives, and may have to correct.
    pub login: Option<String>,
}

/// What a database has to leave as it is for now, for the sake of what is running.
#[derive(Default)]
pub struct Holds {
    /// Every credential stays, and no pod gets the connection.
    pub credentials: bool,
    /// A new password waits, since the pods that serve have the old one.
    pub password: bool,
    /// The app's connection goes on leading to the database of the old name.
    pub name: bool,
    /// The server does not restart or stop under this migration.
    pub server: Option<Ref>,
}
