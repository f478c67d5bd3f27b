//! The status. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{Ledger, Release, Serving};
use crate::objects::{Object, Ref};
use crate::text::shorten;

/// The CRD's default for `observedGeneration`. Flux takes an object with none for healthy.
const NEVER_OBSERVED: i64 = -1;

/// The CRD's default for `format`, which the CRDs of earlier releases lack.
const FORMAT: i64 = 3;

/// What the reconciler last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("default" = {"observedGeneration": NEVER_OBSERVED}))]
pub struct ApplicationStatus {
    /// The generation that this status describes. It is -1 until a reconciler has reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = NEVER_OBSERVED))]
    pub observed_generation: Option<i64>,
    /// Which version of the stored format the installed CRD has. The API server fills it in.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = FORMAT))]
    pub format: Option<i64>,
    /// The Deployment's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i64>,
    /// The Deployment's pods that are ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i64>,
    /// The Deployment's pods that are available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i64>,
    /// The Deployment's pods that run the current template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_replicas: Option<i64>,
    /// The Deployment's pods that are wanted and not available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable_replicas: Option<i64>,
    /// The label selector of the app's pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    /// The addresses of expose.hosts. Behind a Gateway, https is assumed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub urls: Vec<String>,
    /// The database's instances.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub database: Option<DatabaseStatus>,
    /// When the external secret was last fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_fetch_time: Option<MicroTime>,
    /// A hash of the last version whose migration succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migrated_version: Option<String>,
    /// A hash for each set of images whose migration has succeeded, with its command and its database.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub migrated_images: Vec<String>,
    /// The last ten releases, newest first, and any older one that serves, that a warning names or whose backup is pinned.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
    /// The release that serves. It is absent while none does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<Serving>,
    /// What is worth knowing and makes no condition false, such as a field that has no effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// The objects that failures rest on. Once one is made, deleted or replaced, its failure is out of date.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked_by: Vec<Blocker>,
    /// The reconciler's own record of the databases and the logins that the app has used.
    #[serde(default, skip_serializing_if = "Ledger::is_empty")]
    #[schemars(schema_with = "super::application::any_object")]
    pub ledger: Ledger,
    /// The claims of volumes and of Valkey that the app has had. If one of them is gone, that is a loss.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    /// Those claims that are of the wrong storage class and never got a volume. Deleting one loses nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mistaken_claims: Vec<String>,
    /// Ready, Synced, and where they apply DatabaseReady, ValkeyReady, BackupReady, ExternalSecretReady, Migrated and SchemaMatches. Stalled is there only while a person has to act.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The reconciler's own record of each child, by which it tells drift from what the server adds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub children: BTreeMap<String, Record>,
    /// Former children that the template's envFrom still names, and that are left out of the pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_children: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseStatus {
    /// The instances that exist.
    pub replicas: i64,
    /// The instances that accept connections.
    pub ready_replicas: i64,
    /// When the last good backup began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_backup_time: Option<Time>,
    /// The backup to go back to: that of the release which SchemaMatches names, or else the first since a release last served.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration_backup: Option<MigrationBackup>,
    /// Which backup the database was restored from, or why the restore was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MigrationBackup {
    /// The time to give as restore.before. It is absent if the database had no tables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// A hash of the version that it was taken for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice {
    /// One word for it, such as NoEffect or RunFailed.
    pub reason: String,
    /// What it is about, and what to do.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, EnumString)]
pub enum NoticeReason {
    NoEffect,
    MovingTag,
    Downtime,
    StillInUse,
    RunFailed,
    RunStuck,
    OldLogins,
    DataReplaced,
    NotRestored,
    OneNode,
    NotBackedUp,
    Kept,
    UnknownUser,
    KeysDeclined,
    BlocksDrain,
    OldOperator,
}

/// A message may quote the spec or a child, and a status that is too large cannot be stored.
pub const LONGEST_MESSAGE: usize = 8 << 10;

impl Notice {
    pub fn new(reason: NoticeReason, message: impl Into<String>) -> Self {
        Self {
            reason: reason.to_string(),
            message: shorten(&message.into(), LONGEST_MESSAGE),
        }
    }

    /// Whether it is worth a warning event.
    pub fn is_warning(&self) -> bool {
        use NoticeReason::*;
        matches!(
            self.reason.parse(),
            Ok(RunFailed
                | RunStuck
                | OldLogins
                | DataReplaced
                | NotRestored
                | KeysDeclined
                | OldOperator)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blocker {
    /// The reason of the condition.
    pub reason: String,
    /// The object's kind and name.
    pub object: String,
    /// Its UID, which is empty if it does not exist.
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// Hashes of what was asked for and of what the server stored, as "want/got", without the pod template.
    #[schemars(with = "String")]
    pub object: Hashes,
    /// The same for the pod template.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub pods: Option<Hashes>,
}

impl Record {
    /// Stands for a child that is wanted and has not been written yet. It is what makes a kind
    /// that is listed only when used count as used.
    pub fn placeholder() -> Self {
        Self::default()
    }

    pub fn is_placeholder(&self) -> bool {
        *self == Self::placeholder()
    }
}

/// What is remembered of one part of a write. It is stored as "want/got".
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Hashes {
    /// Of what we asked for.
    pub want: String,
    /// Of what the server stored.
    pub got: String,
}

impl From<String> for Hashes {
    fn from(text: String) -> Self {
        let (want, got) = text.split_once('/').unwrap_or_default();
        Self {
            want: want.into(),
            got: got.into(),
        }
    }
}

impl From<Hashes> for String {
    fn from(hashes: Hashes) -> Self {
        format!("{}/{}", hashes.want, hashes.got)
    }
}

impl ApplicationStatus {
    /// The stored status; empty if there is none that can be read.
    pub fn of(application: &Object) -> Self {
        Self::deserialize(application.at("/status")).unwrap_or_default()
    }

    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        let name = type_.to_string();
        self.conditions.iter().find(|it| it.type_ == name)
    }

    pub fn is_of_an_older_crd(application: &Object) -> bool {
        application.number("/status/format") < FORMAT
    }

    /// This status with the facts of `planned` that nothing else may hold for long. Its conditions
    /// stay, since they must not speak of a spec whose writes are still to come.
    pub fn remembering(&self, planned: &Self) -> Self {
        let mut status = Self {
            migrated_version: planned.migrated_version.clone(),
            migrated_images: planned.migrated_images.clone(),
            releases: planned.releases.clone(),
            ledger: planned.ledger.clone(),
            ..self.clone()
        };
        if let (Some(database), Some(planned)) = (&mut status.database, &planned.database) {
            database.last_backup_time = planned.last_backup_time.clone();
        }
        // It goes with that time, since the Jobs from before then are not read again.
        if let Some(backups) = planned.condition(ConditionType::BackupReady) {
            let stored = status.conditions.iter_mut();
            for condition in stored.filter(|it| it.type_ == backups.type_) {
                condition.clone_from(backups);
            }
        }
        status
    }

    /// The children that have a record.
    pub fn recorded_children(&self) -> impl Iterator<Item = Ref> {
        self.children.keys().filter_map(|child| Ref::parse(child))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum ConditionType {
    Ready,
    Synced,
    DatabaseReady,
    ValkeyReady,
    BackupReady,
    ExternalSecretReady,
    Migrated,
    SchemaMatches,
    /// Unlike the others, it is true when something is wrong, and otherwise absent.
    Stalled,
}

/// Why a condition is false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumString)]
pub enum Reason {
    InvalidSpec,
    Conflict,
    ApplyFailed,
    MissingKind,
    Contested,
    Suspended,
    Progressing,
    Stopped,
    ChangeRefused,
    LegacyDatabase,
    MissingReference,
    Fetching,
    FetchFailed,
    NotAllowed,
    ProgressDeadlineExceeded,
    RouteRejected,
    PasswordWaiting,
    Waiting,
    Running,
    MigrationFailed,
    RehearsalFailed,
    WouldBreak,
    NoBackupYet,
    BackupFailed,
    Restoring,
    RestoreFailed,
    DataLost,
    KeyLost,
    NewerMigrationRan,
    ReadFailed,
    OutdatedCrd,
    NeedsAttention,
    InternalError,
}

impl Reason {
    /// Whether waiting usually cannot end it. A missing Secret or a refused write may well pass.
    pub fn is_stalling(self) -> bool {
        use Reason::*;
        matches!(
            self,
            InvalidSpec
                | Conflict
                | ChangeRefused
                | NotAllowed
                | ProgressDeadlineExceeded
                | MigrationFailed
                | RehearsalFailed
                | WouldBreak
                | RestoreFailed
                | DataLost
                | KeyLost
                | OutdatedCrd
                | NeedsAttention
                | InternalError
        )
    }

    /// Whether the spec could not be carried out, as opposed to a state that was asked for or that
    /// will pass.
    pub fn is_failure(self) -> bool {
        use Reason::*;
        matches!(
            self,
            InvalidSpec
                | Conflict
                | ApplyFailed
                | MissingKind
                | Contested
                | ChangeRefused
                | MissingReference
                | FetchFailed
                | NotAllowed
                | MigrationFailed
                | RehearsalFailed
                | WouldBreak
                | RestoreFailed
                | DataLost
                | KeyLost
                | ReadFailed
                | OutdatedCrd
                | NeedsAttention
                | InternalError
        )
    }
}
