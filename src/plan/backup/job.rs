//! What the Jobs of backups and restores look like.
//!
//! Each pod has two steps that hand a dump over in `/work`. The one that speaks to the database
//! never has the storage's keys, and the other never has the login. `files.rs` and `keys.rs` add to them.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, PodTemplateSpec, Volume};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::retries::LONGEST_BACKUP_SECONDS;
use super::{keys, scratch};
use crate::api::DatabaseSpec;
use crate::objects::backup_file::stem;
use crate::objects::{AppId, items, names};
use crate::plan::authority;
use crate::plan::model::shape::shape_one_of_several;
use crate::plan::model::{Flags, Observed, Tools, pod};
use crate::plan::parts::{self, from_field, literal, mount, read_only_mount};
use crate::plan::spec::{App, Backups, Origin, Place};

const WORK_DIR: &str = "/work";
pub(super) const VOLUME: &str = "backups";
pub(super) const OWN_VOLUME: &str = "own-backups";
const BACKUPS_DIR: &str = "/backups";

/// Builds the pod templates.
pub struct Jobs<'a> {
    app: &'a str,
    pub(super) application: &'a App<'a>,
    pub(super) spec: &'a DatabaseSpec,
    pub(super) tools: &'a Tools,
    pub(super) flags: &'a Flags,
}

/// The backups that a database has made of itself. A restore takes the newest, if there is one,
/// before it turns to what `restore` names.
///
/// They are known by a mark that each leaves in its folder, which outlives the whole cluster. Those
/// from before `restore` had its present form have no such mark, and are known by their time.
pub struct OwnBackups<'a> {
    pub place: &'a Place,
    pub mark: String,
    pub since: Option<Timestamp>,
}

/// Where a restore looks for its backup, in this order.
#[derive(Default)]
pub struct Source<'a> {
    pub own: Option<OwnBackups<'a>>,
    pub origin: Option<&'a Origin>,
}

impl<'a> Jobs<'a> {
    /// None while their pods would lack something of ours.
    pub fn of(app: &'a App, observed: &Observed<'a>, tools: &'a Tools) -> Option<Self> {
        let scripts = names::backup_scripts(app.name);
        if observed.ownership(&scripts).is_blocked() || observed.failure(&scripts).is_some() {
            return None;
        }
        Some(Self {
            app: app.name,
            application: app,
            spec: app.database.as_ref()?,
            tools,
            flags: &observed.inputs.flags,
        })
    }

    pub fn login(&self) -> Option<&str> {
        self.tools.login.as_deref()
    }

    pub fn backup(&self, backups: &Backups) -> Value {
        self.backup_with(backups, Vec::new())
    }

    /// `first_of` is set until the migration of a release with new images has run, and tells that
    /// release from any other, also in an earlier history.
    pub fn backup_before_migration(
        &self,
        backups: &Backups,
        release: i64,
        first_of: Option<String>,
    ) -> Value {
        let mut variables = vec![literal("BEFORE_RELEASE", &release.to_string())];
        variables.extend(first_of.map(|it| literal("FIRST_OF", &it)));
        self.backup_with(backups, variables)
    }

    fn backup_with(&self, backups: &Backups, more: Vec<EnvVar>) -> Value {
        let (dump, store, volumes) = self.backup_steps(backups, more);
        self.pod(names::BACKUP_ROLE, vec![dump], store, volumes)
    }

    /// The step that dumps, the one that stores with `more` variables, and their volumes.
    pub(super) fn backup_steps(
        &self,
        backups: &Backups,
        more: Vec<EnvVar>,
    ) -> (Container, Container, Vec<Volume>) {
        let dump = self.client(
            "dump",
            vec![
                literal("VERIFY", &backups.verify.to_string()),
                literal("LIBRARIES", &scratch::libraries(self.spec)),
                literal("LONGEST_RUN", &LONGEST_BACKUP_SECONDS.to_string()),
            ],
        );
        let mut variables = vec![
            literal("KEEP", &backups.keep.to_string()),
            from_field("POD_NAME", "metadata.name"),
        ];
        variables.extend(more);
        let mut store = self.storage("store", &backups.place, VOLUME, None, variables);
        let mut volumes = Vec::from_iter(claim_volume(VOLUME, &backups.place, None));
        volumes.extend(keys::add_to_backup(self.application, backups, &mut store));
        (dump, store, volumes)
    }

    pub fn check(&self) -> Value {
        self.inspection(names::RESTORE_CHECK_ROLE, "check")
    }

    /// [`Self::check`] for an app that is moving. Its first step looks into the database that the
    /// app has, so `lead` has to take only the second one to the next.
    pub fn check_both(&self, lead: impl FnOnce(&mut Value)) -> Value {
        let first = vec![self.client("check-last", Vec::new())];
        let mut template = self.pod(
            names::RESTORE_CHECK_ROLE,
            first,
            self.client("check", Vec::new()),
            Vec::new(),
        );
        let first = template["spec"]["initContainers"].take();
        lead(&mut template);
        template["spec"]["initContainers"] = first;
        template
    }

    pub fn watch(&self) -> Value {
        self.inspection(names::WATCH_ROLE, "watch")
    }

    pub fn logins(&self) -> Value {
        self.inspection(names::LOGINS_ROLE, "logins")
    }

    /// It runs no script, since only an app with backups has those.
    pub fn psql(&self) -> Value {
        let mut psql = self.client("psql", vec![literal("HOME", WORK_DIR)]);
        psql.volume_mounts
            .get_or_insert_default()
            .retain(|it| it.name != "scripts");
        self.pod(names::PSQL_ROLE, Vec::new(), psql, Vec::new())
    }

    fn inspection(&self, role: &str, script: &str) -> Value {
        self.pod(
            role,
            Vec::new(),
            self.client(script, Vec::new()),
            Vec::new(),
        )
    }

    /// [`Self::check`] before a restore. If the database is empty, it fails unless there is a backup.
    pub fn check_and_find(&self, source: &Source) -> Value {
        let (mut finds, mut volumes) = self.fetches(source);
        for step in &mut finds {
            let verb = step.name.replace("fetch", "find");
            step.command = Some(storage_command(&verb));
            // A database that has tables needs no storage, and so no keys for it.
            let secrets = step.env_from.iter_mut().flatten();
            for secret in secrets.filter_map(|it| it.secret_ref.as_mut()) {
                secret.optional = Some(true);
            }
        }
        let mut check = self.client("check", vec![literal("NEEDS_BACKUP", "true")]);
        volumes.extend(keys::add_to_check(self.application, &mut finds, &mut check));
        self.reading_pod(names::RESTORE_CHECK_ROLE, finds, check, volumes)
    }

    pub fn restore(&self, source: &Source) -> Value {
        let (fetches, claims) = self.fetches(source);
        let restore = self.client("restore", Vec::new());
        self.reading_pod(names::RESTORE_ROLE, fetches, restore, claims)
    }

    /// The steps that fetch the backup, and their claims.
    fn fetches(&self, Source { own, origin }: &Source) -> (Vec<Container>, Vec<Volume>) {
        let read_only = Some(true);
        let mut fetches = Vec::new();
        let mut claims =
            Vec::from_iter(origin.and_then(|it| claim_volume(VOLUME, &it.place, read_only)));
        if let Some(own) = own {
            let variables = vec![
                literal("MARK", &own.mark),
                literal("SINCE", &own.since.map(stem).unwrap_or_default()),
            ];
            // A pod cannot have one claim as two volumes.
            let is_shared = origin.is_some_and(|origin| origin.place == *own.place);
            let volume = if is_shared { VOLUME } else { OWN_VOLUME };
            fetches.push(self.storage("fetch-own", own.place, volume, None, variables));
            claims.extend(claim_volume(volume, own.place, read_only).filter(|_| !is_shared));
        }
        if let Some(origin) = origin {
            let mut variables = vec![literal(
                "BEFORE",
                &origin.before.map(stem).unwrap_or_default(),
            )];
            variables.extend(origin.file.as_ref().map(|file| literal("BACKUP", file)));
            fetches.push(self.storage(
                "fetch",
                &origin.place,
                VOLUME,
                origin.of.as_ref(),
                variables,
            ));
        }
        (fetches, claims)
    }

    fn reading_pod(
        &self,
        role: &str,
        first: Vec<Container>,
        last: Container,
        volumes: Vec<Volume>,
    ) -> Value {
        let is_from_a_claim = volumes
            .iter()
            .any(|it| it.persistent_volume_claim.is_some());
        let mut template = self.plain_pod(role, first, last, volumes);
        // The other provider's user may have written the backups, and the kubelet gives a volume
        // to the pod's group only if it is writable.
        if is_from_a_claim && self.spec.pod_security_context.is_none() {
            let groups = [parts::UID, parts::CLOUD_NATIVE_PG_UID];
            template["spec"]["securityContext"]["supplementalGroups"] = json!(groups);
        }
        self.shaped(template)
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
    pub(super) fn storage(
        &self,
        name: &str,
        place: &Place,
        volume: &str,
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
                mounts.push(mount(volume, BACKUPS_DIR));
                container
            }
            Place::Remote { path, secret } => {
                variables.push(literal("REMOTE", path));
                Container {
                    env_from: secret.as_ref().map(|secret| vec![pod::env_from(secret)]),
                    ..step(name, &self.flags.rclone_image, variables)
                }
            }
        };
        container.command = Some(storage_command(name));
        container
    }

    fn pod(
        &self,
        role: &str,
        first: Vec<Container>,
        last: Container,
        claims: Vec<Volume>,
    ) -> Value {
        self.shaped(self.plain_pod(role, first, last, claims))
    }

    pub(super) fn plain_pod(
        &self,
        role: &str,
        first: Vec<Container>,
        last: Container,
        claims: Vec<Volume>,
    ) -> Value {
        let mut volumes = vec![
            parts::config_map_dir("scripts", names::backup_scripts(self.app)),
            parts::disk_dir("work"),
        ];
        volumes.extend(claims);
        volumes.extend(self.tools.authority.as_ref().map(authority::volume));
        let template = PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(pod::role_labels(self.app, role)),
                ..ObjectMeta::default()
            }),
            spec: Some(PodSpec {
                init_containers: (!first.is_empty()).then_some(first),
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

    pub(super) fn shaped(&self, template: Value) -> Value {
        let backup = self.spec.backup.as_ref();
        let mut patch = backup.and_then(|it| it.template.as_deref()).cloned();
        if let Some(patch) = patch
            .as_mut()
            .filter(|_| template["spec"]["initContainers"][1]["name"] == "store")
        {
            move_to_init_containers(patch, "store");
        }
        let steps = [names::FIRST_STEPS.as_slice(), &names::LAST_STEPS].concat();
        shape_one_of_several(template, patch.as_ref(), &steps)
    }
}

/// A user's template names that step among the containers, whether or not another step follows it.
fn move_to_init_containers(patch: &mut Value, name: &str) {
    let Some(Value::Array(containers)) = patch.pointer_mut("/spec/containers") else {
        return;
    };
    let moved: Vec<Value> = containers.extract_if(.., |it| it["name"] == name).collect();
    let init = &mut patch["spec"]["initContainers"];
    *init = [items(init), &moved].concat().into();
}

fn storage_command(verb: &str) -> Vec<String> {
    ["sh", "/scripts/storage.sh", verb].map(String::from).into()
}

pub(super) fn step(name: &str, image: &str, mut variables: Vec<EnvVar>) -> Container {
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

pub(super) fn claim_volume(name: &str, place: &Place, read_only: Option<bool>) -> Option<Volume> {
    match place {
        Place::Claim(claim) => Some(parts::claim_dir(name, claim, read_only)),
        Place::Remote { .. } => None,
    }
}
