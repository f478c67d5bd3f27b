//! Every name, label and annotation that ends up in a cluster. Users have them stored: none may change.

use super::{Kind, Ref};

pub const PROGRAM: &str = "app-reconciler";
pub const GROUP: &str = "example.delivion.de";
pub const API_VERSION: &str = "example.delivion.de/v1alpha1";

pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const INSTANCE: &str = "app.kubernetes.io/instance";
/// Selects an app's pods. Under our own prefix, so that no label in a user's template can widen it.
pub const APP_POD: &str = "example.delivion.de/app";
pub const DATABASE_POD: &str = "example.delivion.de/database";
/// Together these select the pods of one worker, scheduled job or migration.
pub const PART_OF: &str = "example.delivion.de/part-of";
pub const ROLE: &str = "example.delivion.de/role";
pub const MIGRATION_ROLE: &str = "migration";
pub const REHEARSAL_ROLE: &str = "rehearsal";
pub const BACKUP_ROLE: &str = "backup";
pub const RESTORE_ROLE: &str = "restore";
pub const RESTORE_CHECK_ROLE: &str = "restore-check";
pub const WATCH_ROLE: &str = "data-watch";
pub const LOGINS_ROLE: &str = "logins";
pub const RESTORE_FILES_ROLE: &str = "restore-files";
/// Of the pods of `run`, `psql` and `backups`.
pub const RUN_ROLE: &str = "run";
pub const PSQL_ROLE: &str = "psql";
pub const STORAGE_ROLE: &str = "storage";
pub const VALKEY_ROLE: &str = "valkey";
/// These two are on the claim or the Secret itself, as the last is on Valkey's claim.
pub const VOLUME_ROLE: &str = "volume";
pub const KEYS_ROLE: &str = "keys";
/// Selects the pods that have to share a node, since only one node can mount the app's volumes.
pub const VOLUMES_OF: &str = "example.delivion.de/volumes-of";
pub const WORKER_ROLE_PREFIX: &str = "worker-";
pub const CRON_ROLE_PREFIX: &str = "cron-";
/// Kubernetes' label on the pods of a Job.
pub const JOB_UID: &str = "batch.kubernetes.io/controller-uid";
pub const SECRET_HEADERS: &str = "example.delivion.de/secret-headers";

/// Annotations under this prefix are ours wherever they appear on a child.
pub const PREFIX: &str = "example.delivion.de/";
/// The label and annotation keys that came from the spec, so that they can leave with it.
pub const OWN_LABELS: &str = "example.delivion.de/labels";
pub const OWN_ANNOTATIONS: &str = "example.delivion.de/annotations";
/// The fields of a child's spec that are ours only because the Application's spec gives them.
pub const OWN_FIELDS: &str = "example.delivion.de/fields";
/// On a fetched Secret: the keys whose values were decoded from base64.
pub const DECODED_KEYS: &str = "example.delivion.de/decoded-keys";
/// A keyed hash of configuration. On a pod template it rolls the pods; on a fetched Secret it shows edits.
pub const CONTENT: &str = "example.delivion.de/content";
/// A keyed hash of the settings that a fetched Secret came from.
pub const SOURCE: &str = "example.delivion.de/source";
/// On the StatefulSet: the default when it was made. On the primary's claim: the last one that ran.
pub const IMAGE: &str = "example.delivion.de/image";
/// On a claim: the default image when its database was made. Absent, it is that of 0.1.0.
pub const DEFAULT_IMAGE: &str = "example.delivion.de/default-image";
/// On a claim: the default user when its database was made. Absent, it is `postgres`.
pub const DEFAULT_USER: &str = "example.delivion.de/default-user";
/// On the StatefulSet or the Cluster: the objects that the app's pods get the database's settings from, and a keyed
/// hash of their content. A StatefulSet of the first revision has both in its pod template.
pub const SETTINGS: &str = "example.delivion.de/settings";
pub const SETTINGS_CONTENT: &str = "example.delivion.de/settings-content";
/// On the connection Secret of an app with migrations: when its password last changed.
pub const PASSWORD_CHANGED: &str = "example.delivion.de/password-changed";
/// On a pod template of ours: which revision of it this is. Absent, it is the first.
pub const REVISION: &str = "example.delivion.de/revision";

/// kubectl's copy of the file that it last applied.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// Kubernetes' limit on all of an object's annotations together, in bytes.
pub const LARGEST_ANNOTATIONS: usize = 256 << 10;

/// CloudNativePG stops a Cluster while this is "on".
pub const HIBERNATION: &str = "cnpg.io/hibernation";

/// Argo CD's lists of options, which it reads on the live object.
pub const ARGO_SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const ARGO_COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// On a Job: a hash of what it is for. That is a version of the app, or the database to restore.
pub const VERSION: &str = "example.delivion.de/version";
/// On a backup's or a restore's Job: a hash of its settings. New ones call for another try.
pub const ATTEMPT: &str = "example.delivion.de/attempt";
/// On the Cluster: the users that the app has logged in as, as a JSON list.
pub const LOGINS: &str = "example.delivion.de/logins";
/// On the primary's claim or the Cluster, followed by a hash of a database's name: the backup that it was restored
/// from, or "skipped".
pub const RESTORED: &str = "example.delivion.de/restored-";
/// On the claim for backups: the default size that it has refused to grow to.
pub const CANNOT_GROW: &str = "example.delivion.de/cannot-grow-to";
/// On the StatefulSet: which databases its running primary makes without a restart.
pub const KNOWN_NAMES: &str = "example.delivion.de/known-names";
/// On a Job that looks for tables: a hash of `restore`, which says what backup it looks for too.
pub const SOUGHT: &str = "example.delivion.de/sought";
/// On a backup's Job: a hash of what its scripts read from their ConfigMap in order to verify.
pub const VERIFICATION: &str = "example.delivion.de/verification";
/// On the primary's claim: how often its data was found to be gone.
pub const EMPTIED: &str = "example.delivion.de/emptied";
/// On the connection Secret, and on the primary's claim or the Cluster: a copy of `status.ledger`.
pub const LEDGER: &str = "example.delivion.de/ledger";
/// On a migration's Job: what it adds to `status.migratedImages` if it succeeds.
pub const IMAGES: &str = "example.delivion.de/images";
/// On a rehearsal's Job: the Secrets whose values its command does not get.
pub const WITHHELD: &str = "example.delivion.de/withheld";
/// On a Job that we have suspended for good: why its pod could not start.
pub const GAVE_UP: &str = "example.delivion.de/gave-up";
/// On a Deployment that we have stopped: how many pods it had.
pub const PAUSED: &str = "example.delivion.de/paused-replicas";
/// On a pod template, once the database's authority has been renewed: when its certificate expires.
pub const AUTHORITY_EXPIRY: &str = "example.delivion.de/authority-expiry";
/// On a pod template, with `restartOnChange`: a keyed hash of the user's objects that it names.
pub const REFERENCED: &str = "example.delivion.de/referenced";
/// On what holds data, followed by the tag of a generated key's name: the data may rest on that key.
pub const USED_KEY: &str = "example.delivion.de/key-";
/// On the Job that looks for a backup: a keyed hash of the keys that it compares with the backup's.
pub const KEYS: &str = "example.delivion.de/keys";
/// On a claim that had to be made again. Once a restore has found no files for it, a hash of that restore.
pub const LOST: &str = "example.delivion.de/lost";
/// On a volume's claim whose files are still to be restored: "new", or a hash of the database that they go with.
pub const UNFILLED: &str = "example.delivion.de/unfilled";
/// On a volume's claim: what the restore of its files had to remark.
pub const FILES_REMARKS: &str = "example.delivion.de/files-remarks";
/// On a Job that takes only the dump: why the backup with the files could not start.
pub const WITHOUT_FILES: &str = "example.delivion.de/without-files";

pub const VALKEY_CONTAINER: &str = "valkey";
/// The container that runs restic.
pub const FILES_CONTAINER: &str = "files";
/// The container of the built-in database that runs PostgreSQL.
pub const SERVER_CONTAINER: &str = "postgres";
/// The sidecar that keeps a migration and a dump apart.
pub const LOCK_CONTAINER: &str = "wait-for-dumps";
/// Our containers in a rehearsal's pod: they make the copy, serve it, and look into it afterwards.
pub const COPY_CONTAINER: &str = "make-copy";
pub const COPY_SERVER_CONTAINER: &str = "serve-copy";
pub const FINDINGS_CONTAINER: &str = "findings";
/// The init containers of the Jobs that run our scripts, and their other containers.
pub const FIRST_STEPS: [&str; 6] = [
    "dump",
    "fetch-own",
    "fetch",
    "check-last",
    "tools",
    "files-own",
];
pub const LAST_STEPS: [&str; 7] = [
    "psql",
    "store",
    "check",
    "restore",
    "watch",
    "logins",
    FILES_CONTAINER,
];

/// The volume of the external secret in the app's pods.
pub const SECRET_VOLUME: &str = "externalsecret";
/// The one with the certificate to verify the database against.
pub const AUTHORITY_VOLUME: &str = "database-authority";
/// Where the containers find those two.
pub const SECRET_DIRECTORY: &str = "/external-secret";
pub const AUTHORITY_DIRECTORY: &str = "/database-authority";
pub const PASSWORD: &str = "POSTGRES_PASSWORD";

pub const FINALIZER: &str = "example.delivion.de/delete-volumes";

pub fn deployment(app: &str) -> Ref {
    Ref::new(Kind::Deployment, format!("{app}-deployment"))
}

pub fn worker(app: &str, name: &str) -> Ref {
    Ref::new(Kind::Deployment, format!("{app}-worker-{name}"))
}

pub fn cron_job(app: &str, name: &str) -> Ref {
    Ref::new(Kind::CronJob, format!("{app}-cron-{name}"))
}

pub fn migration(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-migrate"))
}

pub fn rehearsal(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-rehearse"))
}

/// What a rehearsal gets in place of a Secret or a ConfigMap. `tag` stands for that one.
pub fn stand_in(app: &str, kind: Kind, tag: &str) -> Ref {
    Ref::new(kind, format!("{app}-rehearsal-{tag}"))
}

pub fn app_service(app: &str) -> Ref {
    Ref::new(Kind::Service, app)
}

pub fn stateful_set(app: &str) -> Ref {
    Ref::new(Kind::StatefulSet, format!("{app}-statefulset"))
}

pub fn database_pod(app: &str, ordinal: i64) -> Ref {
    Ref::new(Kind::Pod, format!("{app}-statefulset-{ordinal}"))
}

pub fn claim(app: &str, ordinal: i64) -> Ref {
    Ref::new(
        Kind::PersistentVolumeClaim,
        format!("data-{app}-statefulset-{ordinal}"),
    )
}

/// The instance that a claim of `app` belongs to.
pub fn claim_ordinal(app: &str, claim: &str) -> Option<i64> {
    claim
        .strip_prefix(&format!("data-{app}-statefulset-"))?
        .parse()
        .ok()
}

pub fn primary_service(app: &str) -> Ref {
    Ref::new(Kind::Service, format!("{app}-service"))
}

pub fn read_service(app: &str) -> Ref {
    Ref::new(Kind::Service, format!("{app}-read"))
}

pub fn scripts(app: &str) -> Ref {
    Ref::new(Kind::ConfigMap, format!("{app}-scripts"))
}

pub fn cluster(app: &str) -> Ref {
    Ref::new(Kind::Cluster, format!("{app}-db"))
}

/// The name in a Database cannot change, so each has an object of its own. `tag` stands for it.
pub fn cluster_database(app: &str, tag: &str) -> Ref {
    Ref::new(Kind::Database, format!("{app}-db-{tag}"))
}

/// A Cluster expects the Secret that it was made with to name its first user for good, so each user
/// has a Secret of its own. `tag` stands for the user.
pub fn cluster_login(app: &str, tag: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-db-login-{tag}"))
}

pub fn backup(app: &str) -> Ref {
    Ref::new(Kind::CronJob, format!("{app}-backup"))
}

pub fn backup_claim(app: &str) -> Ref {
    Ref::new(Kind::PersistentVolumeClaim, format!("{app}-backups"))
}

pub fn backup_scripts(app: &str) -> Ref {
    Ref::new(Kind::ConfigMap, format!("{app}-backup-scripts"))
}

pub fn migration_backup(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-backup-first"))
}

pub fn dump_only_backup(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-backup-rows"))
}

pub fn restore_files(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-restore-files"))
}

pub fn restore_check(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-restore-check"))
}

pub fn restore(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-restore"))
}

pub fn data_watch(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-data-watch"))
}

pub fn logins(app: &str) -> Ref {
    Ref::new(Kind::Job, format!("{app}-logins"))
}

pub fn default_secret(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-dbdefaultsecret"))
}

pub fn connection(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-connection"))
}

pub fn next_connection(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-next-connection"))
}

pub fn internal(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-internal"))
}

pub fn external_secret(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-externalsecret"))
}

pub fn generated(app: &str) -> Ref {
    Ref::new(Kind::Secret, format!("{app}-generated"))
}

pub fn volume(app: &str, name: &str) -> Ref {
    Ref::new(Kind::PersistentVolumeClaim, format!("{app}-volume-{name}"))
}

/// Valkey's StatefulSet, Service, Secret and claim all have one name.
pub fn valkey(app: &str, kind: Kind) -> Ref {
    Ref::new(kind, format!("{app}-valkey"))
}

/// Each version of the files has its own, so that old pods keep the old text.
pub fn files(app: &str, hash: &str) -> Ref {
    Ref::new(Kind::ConfigMap, format!("{app}-files-{hash}"))
}

/// Whether Kubernetes takes this as an object's name.
pub fn is_valid(name: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let label = |part: &str| {
        part.starts_with(edge) && part.ends_with(edge) && part.chars().all(|c| edge(c) || c == '-')
    };
    name.len() <= 253 && name.split('.').all(label)
}

/// Whether we may add a volume of this name to the user's pods.
pub fn is_our_volume(name: &str) -> bool {
    [SECRET_VOLUME, AUTHORITY_VOLUME].contains(&name) || name.starts_with(PROGRAM)
}

/// Whether Kubernetes takes this as a key of a Secret.
pub fn is_valid_secret_key(key: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    // Keys become file names, and the kubelet keeps those that start with two dots for itself.
    let is_reserved = key == "." || key.starts_with("..");
    (1..=253).contains(&key.len()) && key.chars().all(is_allowed) && !is_reserved
}
