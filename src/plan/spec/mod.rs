//! The spec, checked, and with its defaults and legacy spellings resolved.
//! No message here quotes a value that could be secret.

mod backup;
mod commands;
mod database;
mod expose;
mod external_secret;
mod generated_secrets;
mod idle_fields;
mod limits;
mod metadata;
mod mounts;
pub mod nulls;
mod schedule;
pub mod service;
mod settings;
pub mod shapes;
mod template;
mod valkey;

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

pub use backup::{Backups, Origin, Place};
pub use commands::{migration_timeout, run_timeout};
pub use external_secret::ExternalSecret;
pub use metadata::check as check_metadata;
pub use schedule::never_comes;
pub use settings::Setting;

use crate::api::{ApplicationSpec, DatabaseSpec};
use crate::objects::{AppId, Kind, Object, Ref, names};
use crate::plan::model::hash;

/// An Application whose spec can be carried out.
pub struct App<'a> {
    pub object: &'a Object,
    pub name: &'a str,
    /// The fields that need no resolving are read from here.
    pub spec: ApplicationSpec,
    /// Present when the database is enabled.
    pub database: Option<DatabaseSpec>,
    /// Like the next, present when the database is enabled and has that field.
    pub backups: Option<Backups>,
    pub restore: Option<Origin>,
    /// The database's ConfigMap, then its Secret, whether or not it is enabled.
    pub settings: Vec<Setting>,
    /// Present when there is a URL.
    pub external_secret: Option<ExternalSecret>,
}

impl<'a> App<'a> {
    /// The error names the field, the cause and the fix.
    pub fn read(object: &'a Object) -> Result<Self, String> {
        let name = object.name();
        limits::check(object.at("/spec"))?;
        let json = nulls::resolved(object);
        let spec: ApplicationSpec = serde_path_to_error::deserialize(&json).map_err(undecodable)?;
        template::check(&spec.template)?;
        shapes::check(&json)?;

        let database = spec.database.clone().unwrap_or_default();
        let is_enabled = database.enable == Some(true);
        let database = database.spec.unwrap_or_default();
        check_name(
            name,
            is_enabled || spec.valkey().is_some(),
            spec.expose.is_some(),
        )?;
        if spec.replicas.is_some_and(i32::is_negative) {
            return Err("spec.replicas cannot be negative".into());
        }
        commands::check(name, &spec)?;
        let settings = settings::read(name, &database);
        let (mut backups, mut restore) = (None, None);
        let settings: Vec<Setting> = if is_enabled {
            let id = AppId::new(object.namespace(), name);
            let with_path = |cause: String| format!("spec.database.spec.{cause}");
            database::check(&database).map_err(with_path)?;
            backups = backup::backups(&id, &database).map_err(with_path)?;
            restore = backup::origin(&id, &database, backups.as_ref()).map_err(with_path)?;
            settings.into_iter().collect::<Result<_, _>>()?
        } else {
            settings.into_iter().flatten().collect()
        };
        let backup_first = spec.migrate.as_ref().and_then(|it| it.backup_first);
        if backup_first == Some(true) && backups.is_none() {
            return Err("spec.migrate.backupFirst needs a database with a backup; \
                        give spec.database.spec.backup, or remove backupFirst"
                .into());
        }
        generated_secrets::check(&spec, is_enabled, backups.as_ref())?;
        mounts::check(&spec)?;
        if let Some(valkey) = spec.valkey() {
            valkey::check(valkey).map_err(|cause| format!("spec.valkey.{cause}"))?;
        }
        settings::check_names(name, &spec, &settings)?;
        if let Some(expose) = &spec.expose {
            expose::check(expose, &spec.template)?;
        }
        metadata::check("spec.commonMetadata", spec.common_metadata.as_ref())?;
        check_rollout(&spec)?;
        let external_secret = external_secret::read(spec.externalsecret.clone())
            .map_err(|cause| format!("spec.externalsecret.{cause}"))?;

        Ok(Self {
            object,
            name,
            spec,
            database: is_enabled.then_some(database),
            backups,
            restore,
            settings,
            external_secret,
        })
    }

    pub fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    /// Where a backup goes before each attempt at a migration, if one does.
    pub fn backup_first(&self) -> Option<&Backups> {
        let is_wanted = self.spec.migrate.as_ref()?.backup_first != Some(false);
        self.backups.as_ref().filter(|_| is_wanted)
    }

    pub fn has_external_database(&self) -> bool {
        self.database
            .as_ref()
            .is_some_and(DatabaseSpec::is_external)
    }

    /// A hash of `restore`, if it names other data than the newest of the app's own backups. That
    /// says how a database is first filled, and no longer counts once it has backups of its own.
    pub fn first_fill(&self) -> Option<String> {
        let origin = self.restore.as_ref()?;
        let own_place = self.backups.as_ref().map(|backups| &backups.place);
        let is_elsewhere = own_place.is_some_and(|place| *place != origin.place);
        let restore = &self.database.as_ref()?.restore.as_ref()?;
        let named = (
            origin.before.map(Time),
            &restore.from,
            &restore.claim,
            &restore.remote,
        );
        if origin.file.is_some() {
            return Some(hash("", &(named, &restore.backup)));
        }
        (origin.before.is_some() || origin.of.is_some() || is_elsewhere).then(|| hash("", &named))
    }

    /// The user's pod template. It has the shape that the features index into.
    pub fn template(&self) -> &Value {
        &self.spec.template
    }

    /// What the user gives of a version. Stored hashes from before there were `files` still hold.
    pub fn template_and_files(&self) -> Cow<'_, Value> {
        match self.spec.files() {
            Some(files) => Cow::Owned(json!([self.template(), files])),
            None => Cow::Borrowed(self.template()),
        }
    }

    /// The user's own objects that the database's settings name.
    pub fn references(&self) -> impl Iterator<Item = &Ref> {
        let references = self.settings.iter().filter(|it| it.data.is_none());
        references.map(|setting| &setting.target)
    }
}

/// serde quotes the value that it met, so only the path and what it expected are kept.
fn undecodable(error: serde_path_to_error::Error<serde_json::Error>) -> String {
    let path = format!("spec.{}", error.path());
    let path = path.trim_end_matches('.');
    let cause = error.inner().to_string();
    match cause.rsplit_once(", expected ") {
        Some((_, "struct ApplicationSpec")) => {
            format!(
                "spec is missing, or nested too deeply to be read, or beyond {}; \
                 `app-reconciler render -f FILE` says which",
                crate::scan::SPEC_LIMIT
            )
        }
        Some((_, expected)) => format!("{path} cannot be read: expected {expected}"),
        None if cause.starts_with("missing field") => format!("{path}: {cause}"),
        None => format!("{path} has the wrong type; see `kubectl explain appr.{path}`"),
    }
}

/// The CRD's rules again, for files and for objects that were stored before it was installed.
fn check_name(name: &str, has_server: bool, is_exposed: bool) -> Result<(), String> {
    object_name(Kind::Application, name).map_err(|cause| format!("metadata.name {cause}"))?;
    let limit = if has_server { 40 } else { 63 };
    if name.len() > limit {
        return Err(format!(
            "metadata.name is too long for its children: use at most {limit} characters"
        ));
    }
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    let suits_a_service = starts_with_letter && !name.contains('.');
    if (has_server || is_exposed) && !suits_a_service {
        return Err(
            "metadata.name becomes a Service's name: start it with a letter and use no dots".into(),
        );
    }
    Ok(())
}

fn check_rollout(spec: &ApplicationSpec) -> Result<(), String> {
    if spec.min_ready_seconds.is_some_and(i32::is_negative) {
        return Err("spec.minReadySeconds cannot be negative".into());
    }
    if spec.revision_history_limit.is_some_and(i32::is_negative) {
        return Err("spec.revisionHistoryLimit cannot be negative".into());
    }
    let min_ready = spec.min_ready_seconds.unwrap_or_default();
    if spec
        .progress_deadline_seconds
        .is_some_and(|it| it <= min_ready)
    {
        return Err(format!(
            "spec.progressDeadlineSeconds: use more than minReadySeconds, which is {min_ready}"
        ));
    }
    Ok(())
}

/// Names from the spec end up in request paths.
fn object_name(kind: Kind, name: &str) -> Result<Ref, &'static str> {
    if !names::is_valid(name) {
        return Err("is not a valid name: use lower-case letters, digits, '-' and '.'");
    }
    Ok(Ref::new(kind, name))
}
