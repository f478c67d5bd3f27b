//! `backup` and `restore`, checked and resolved. Each error begins with the field's path below
//! `spec.database.spec`.

use k8s_openapi::jiff::Timestamp;

use super::commands::check_schedule;
use super::database::check_size;
use super::object_name;
use crate::api::{Backup, BackupKeys, DatabaseSpec, Restore, given, given_size};
use crate::objects::{AppId, Kind, Ref, backup_file, names};

const DEFAULT_KEEP: i32 = 7;
const DEFAULT_KEEP_RELEASES: i32 = 3;
const MOST_KEPT_RELEASES: i32 = 100;

/// Where backups are.
#[derive(Clone, PartialEq)]
pub enum Place {
    Claim(Ref),
    Remote { path: String, secret: Option<Ref> },
}

pub struct Backups {
    pub schedule: String,
    pub time_zone: Option<String>,
    pub keep: i32,
    pub keep_releases: i32,
    pub verify: bool,
    pub keys: Option<BackupKeys>,
    pub place: Place,
    /// Of the claim. None for the default.
    pub size: Option<String>,
}

/// Which backup a restore uses.
pub struct Origin {
    pub place: Place,
    /// None for this Application's own backups.
    pub of: Option<AppId>,
    pub before: Option<Timestamp>,
    /// The one to take, by its path below the folder of its Application.
    pub file: Option<String>,
    pub declines_keys: bool,
}

pub fn backups(app: &AppId, database: &DatabaseSpec) -> Result<Option<Backups>, String> {
    let read = |spec| read_backup(app, spec).map_err(|cause| format!("backup{cause}"));
    database.backup.as_ref().map(read).transpose()
}

pub fn origin(
    app: &AppId,
    database: &DatabaseSpec,
    backups: Option<&Backups>,
) -> Result<Option<Origin>, String> {
    let own_place = backups.map(|backups| &backups.place);
    let read = |spec| read_restore(app, spec, own_place).map_err(|cause| format!("restore{cause}"));
    database.restore.as_ref().map(read).transpose()
}

fn read_backup(app: &AppId, spec: &Backup) -> Result<Backups, String> {
    check_schedule(&spec.schedule)?;
    let keep = spec.keep.unwrap_or(DEFAULT_KEEP);
    if keep < 1 {
        return Err(".keep: use 1 or more".into());
    }
    let keep_releases = spec.keep_releases.unwrap_or(DEFAULT_KEEP_RELEASES);
    if !(0..=MOST_KEPT_RELEASES).contains(&keep_releases) {
        return Err(format!(
            ".keepReleases: use a number from 0 to {MOST_KEPT_RELEASES}"
        ));
    }
    let size = given_size(&spec.size);
    if let Some(size) = &size {
        check_size(".size", size)?;
    }
    let secret = reference(".secret", Kind::Secret, &spec.secret)?;
    let place = match remote(&spec.remote)? {
        Some(_) if size.is_some() => {
            return Err(": size is for the claim, which a remote replaces; remove one".into());
        }
        Some(path) => Place::Remote { path, secret },
        None if secret.is_some() => {
            return Err(": secret is for a remote; give one, or remove secret".into());
        }
        None => Place::Claim(names::backup_claim(&app.name)),
    };
    Ok(Backups {
        schedule: spec.schedule.clone(),
        time_zone: given(&spec.time_zone).map(String::from),
        keep,
        keep_releases,
        verify: spec.verify.unwrap_or(true),
        keys: spec.keys,
        place,
        size,
    })
}

fn read_restore(app: &AppId, spec: &Restore, own_place: Option<&Place>) -> Result<Origin, String> {
    let before = given(&spec.before).map(str::parse).transpose();
    let before =
        before.map_err(|_| ".before: give a time with its zone, such as 2026-03-01T14:00:00Z")?;
    let mut of = given(&spec.from).map(application).transpose()?;
    let mut file = None;
    if let Some(name) = given(&spec.backup) {
        if before.is_some() {
            return Err(": give either backup or before".into());
        }
        let (owner, path) = backup_name(name)?;
        if of.is_some() && owner.is_some() && of != owner {
            return Err(".backup is not of the Application in from; remove from".into());
        }
        of = of.or(owner).filter(|it| it != app);
        file = Some(path);
    }
    let claim = reference(".claim", Kind::PersistentVolumeClaim, &spec.claim)?;
    let path = remote(&spec.remote)?;
    let secret = reference(".secret", Kind::Secret, &spec.secret)?;

    let (own_path, own_secret) = match own_place.cloned() {
        Some(Place::Remote { path, secret }) => (Some(path), secret),
        Some(Place::Claim(_)) | None => (None, None),
    };
    let place = if let Some(claim) = claim {
        if path.is_some() || secret.is_some() {
            return Err(": give either a claim, or a remote with its secret".into());
        }
        Place::Claim(claim)
    } else if let Some(path) = path.or(own_path) {
        let secret = secret.or(own_secret);
        Place::Remote { path, secret }
    } else if secret.is_some() {
        return Err(": secret is for a remote; give one, or remove secret".into());
    } else {
        claim_of(app, of.as_ref().unwrap_or(app))?
    };
    Ok(Origin {
        place,
        of,
        before,
        file,
        declines_keys: spec.new_keys == Some(true),
    })
}

fn claim_of(app: &AppId, owner: &AppId) -> Result<Place, String> {
    // `render` knows no namespace.
    if owner.namespace != app.namespace && !app.namespace.is_empty() {
        return Err(
            ": a pod cannot mount the claim of another namespace's Application; give a remote, or a claim here"
                .into(),
        );
    }
    Ok(Place::Claim(names::backup_claim(&owner.name)))
}

fn application(text: &str) -> Result<AppId, &'static str> {
    match text.split_once('/') {
        Some((namespace, name)) if names::is_valid(namespace) && names::is_valid(name) => {
            Ok(AppId::new(namespace, name))
        }
        _ => Err(".from: give an Application as NAMESPACE/NAME"),
    }
}

/// A name is NAMESPACE/APP/DATABASE/FILE. The first two may be left out.
fn backup_name(name: &str) -> Result<(Option<AppId>, String), &'static str> {
    const FORM: &str = ".backup: give a backup's whole name, such as \
                        production/shop/7481-16384/20260301T140000Z.dump";
    let parts: Vec<&str> = name.trim().split('/').collect();
    let (owner, database, file) = match parts[..] {
        [database, file] => (None, database, file),
        [namespace, app, database, file] if names::is_valid(namespace) && names::is_valid(app) => {
            (Some(AppId::new(namespace, app)), database, file)
        }
        _ => return Err(FORM),
    };
    let is_a_folder = database.chars().all(|c| c.is_ascii_digit() || c == '-');
    if database.is_empty() || !is_a_folder || backup_file::time_of(file).is_none() {
        return Err(FORM);
    }
    Ok((owner, format!("{database}/{file}")))
}

fn reference(field: &str, kind: Kind, name: &Option<String>) -> Result<Option<Ref>, String> {
    let checked = given(name).map(|name| object_name(kind, name));
    checked
        .transpose()
        .map_err(|cause| format!("{field} {cause}"))
}

/// The remote is shown in plans, so it may hold no settings. And anything that rclone would take for
/// a local path would go with the pod.
fn remote(text: &Option<String>) -> Result<Option<String>, &'static str> {
    const FORM: &str = ".remote: give an rclone remote and a path, such as s3:bucket/folder";
    let Some(text) = given(text) else {
        return Ok(None);
    };
    let (name, path) = text.trim_start_matches(':').split_once(':').ok_or(FORM)?;
    if name.contains(',') {
        return Err(".remote: put the remote's settings into the secret, since they may hold keys");
    }
    let is_name = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if !is_name || path.starts_with("//") || path.contains(char::is_control) {
        return Err(FORM);
    }
    if text.starts_with(":local:") || text.starts_with(":memory:") {
        return Err(".remote: that backend keeps nothing once the pod is gone; use another");
    }
    Ok(Some(text.into()))
}
