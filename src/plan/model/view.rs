//! What a plan is made from.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::{Fetched, Keys};
use crate::api::Record;
use crate::objects::{AppId, Hidden, Kind, Object, Ref};

/// What is known about one Application and the objects around it.
#[derive(Clone, Debug)]
pub struct View {
    pub id: AppId,
    /// None once it is deleted.
    pub application: Option<Object>,
    /// Its listed children, and whatever was read by name. None is known not to exist.
    pub objects: BTreeMap<Ref, Option<Object>>,
    /// The results of the searches that a plan asked for.
    pub found: BTreeMap<Search, Vec<Object>>,
    /// The kinds that turned out not to be readable. Their objects are None above.
    pub unavailable: BTreeMap<Kind, Unavailable>,
    /// The installed CRD is that of an earlier release, and would drop what we store.
    pub has_old_crd: bool,
}

/// A list in the Application's namespace, made only when a plan asks for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Search {
    StatefulSets,
    /// By label selector, like the next.
    Jobs(String),
    Pods(String),
    /// The same, for a decision and not only for the status.
    PodsToActOn(String),
    /// The warning events about an object.
    Warnings(Ref),
}

impl Search {
    /// Whether it serves only the status. No write waits for such a search, or fails with it.
    pub fn only_explains(&self) -> bool {
        matches!(self, Search::Pods(_) | Search::Warnings(_))
    }
}

/// Why a kind that is listed only when used cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub enum Unavailable {
    NotServed,
    /// With the server's message, and the fix.
    Forbidden(String),
}

impl View {
    pub fn empty(id: AppId) -> Self {
        Self {
            id,
            application: None,
            objects: BTreeMap::new(),
            found: BTreeMap::new(),
            unavailable: BTreeMap::new(),
            has_old_crd: false,
        }
    }

    pub fn get(&self, target: &Ref) -> Option<&Object> {
        if *target == self.id.to_ref() {
            return self.application.as_ref();
        }
        self.objects.get(target)?.as_ref()
    }

    pub fn put(&mut self, target: Ref, object: Option<Object>) {
        if target == self.id.to_ref() {
            self.application = object;
        } else {
            self.objects.insert(target, object);
        }
    }
}

/// Everything that a plan depends on besides the cluster.
#[derive(Clone, Debug)]
pub struct Inputs {
    pub now: Timestamp,
    /// Random values, used only if the Application has none stored.
    pub fresh: Keys,
    /// One that is never stored. The user's generated keys are derived from it.
    pub seed: Hidden<String>,
    pub fetched: Option<Fetched>,
    pub flags: Flags,
    /// Records of writes that the stored status does not hold yet.
    pub written: BTreeMap<Ref, Record>,
    /// Writes that failed and are not to be tried now. What depends on them is held back too.
    pub failed: BTreeMap<WriteId, Failure>,
    /// Children whose drift is not to be undone now, because another writer keeps redoing it.
    pub contested: BTreeMap<Ref, Contest>,
}

/// What the command line says about planning.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    pub adopt: bool,
    pub rclone_image: String,
    pub restic_image: String,
}

#[derive(Clone, Debug)]
pub struct Contest {
    pub field: String,
    /// The other writer, by its name in `managedFields`.
    pub manager: Option<String>,
}

/// Tells the writes to an object apart, so that one edit's failure holds back no other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WriteId {
    pub target: Ref,
    /// An edit's reason. None for a write of the whole object.
    pub edit: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub message: String,
    /// The server understood and said no, so nothing was stored.
    pub refused: bool,
    /// It said no to the object itself, and so will again.
    pub is_invalid: bool,
}
