//! The app's own volumes: a claim for each, which all its pods mount.

mod notices;
mod user;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

pub use user::User;

use crate::api::{AccessMode, AppVolume, given};
use crate::objects::{Claim, Object, Ref, names};
use crate::plan::claims::{self, Wish};
use crate::plan::model::{
    Access, Binding, Dependency, Intent, Mount, Observed, Problem, ServicePlan,
};
use crate::plan::spec::App;

/// What [`names::UNFILLED`] says of a claim that was made while the spec had `restore`.
pub const NEW: &str = "new";
const FOLDERS: &str = "/.app-reconciler-folders";

pub struct Volume<'a> {
    pub spec: &'a AppVolume,
    pub claim: Wish<'a>,
    /// None unless it exists and is ours.
    pub live: Option<&'a Object>,
}

impl Volume<'_> {
    pub fn target(&self) -> &Ref {
        &self.claim.target
    }

    /// By the claim where there is one, since its mode cannot change.
    pub fn needs_one_node(&self) -> bool {
        let is_shared = self
            .live
            .is_none_or(|live| Claim::of(&live.json).is_shared());
        !is_shared || self.claim.access_mode == AccessMode::ReadWriteOnce
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.live?.annotation(key)
    }

    pub fn is_absent(&self, observed: &Observed) -> bool {
        observed.read(self.target()).is_none()
    }
}

pub fn all<'a>(app: &'a App, observed: &Observed<'a>) -> Vec<Volume<'a>> {
    let volume = |(index, spec): (usize, &'a AppVolume)| {
        let target = names::volume(app.name, &spec.name);
        let live = observed.ownership(&target).live();
        let claim = Wish {
            target,
            role: names::VOLUME_ROLE,
            size: spec.size(),
            class: given(&spec.storage_class_name),
            access_mode: spec.access_mode.unwrap_or_default(),
            field: format!("spec.volumes[{index}]"),
            size_field: "size",
            user: names::deployment(app.name),
        };
        Volume { spec, claim, live }
    };
    app.spec.volumes().iter().enumerate().map(volume).collect()
}

/// Those whose files a backup takes. One that waits for its files is left out, or snapshots of an
/// empty volume would take the place of those that have them.
pub fn to_back_up<'a>(app: &'a App, observed: &Observed<'a>) -> Vec<Volume<'a>> {
    let has_its_files = |volume: &Volume| match volume.live {
        Some(_) => {
            volume.annotation(names::LOST).is_none() && volume.annotation(names::UNFILLED).is_none()
        }
        None => {
            // Otherwise each retry of a claim that a quota refuses would change the CronJob and back.
            let is_first_try =
                !app.object.is_observed() && observed.failure(volume.target()).is_none();
            let will_be_made = volume.is_absent(observed) && is_first_try;
            will_be_made && app.restore.is_none() && !volume.claim.is_gone(observed)
        }
    };
    let mut volumes = all(app, observed);
    volumes.retain(|volume| volume.spec.wants_backups() && has_its_files(volume));
    volumes
}

/// `is_stopping` says that pods still have to go before a restore. They would start on a claim that
/// is made again, before it has its files.
pub fn plan(app: &App, observed: &Observed, is_stopping: bool) -> ServicePlan {
    let volumes = all(app, observed);
    let mut intent = Intent {
        notices: notices::of(app, observed, &volumes),
        ..Intent::default()
    };
    if volumes.is_empty() {
        return ServicePlan {
            intent,
            binding: Dependency::Unused,
        };
    }

    let mut are_usable = true;
    for volume in &volumes {
        if is_stopping && app.restore.is_some() && volume.claim.is_gone(observed) {
            are_usable = false;
            continue;
        }
        let note = app.restore.as_ref().map(|_| (names::UNFILLED, NEW));
        let claim = volume.claim.plan(observed, note);
        are_usable &= claim.is_usable;
        intent.append(claim.intent);
        intent.problems.extend(loss(app, volume));
    }
    let mounts = volumes.iter().map(mount);
    let binding = Binding {
        mounts: mounts.chain(folders_of_files(app, &volumes)).collect(),
        group: Some(User::of(app).volume_group),
        needs_one_node: volumes.iter().any(Volume::needs_one_node),
        ..Binding::default()
    };
    ServicePlan {
        intent,
        binding: if are_usable {
            Dependency::Ready(binding)
        } else {
            Dependency::Blocked
        },
    }
}

fn mount(volume: &Volume) -> Mount {
    let source = json!({"claimName": volume.target().name});
    Mount {
        volume: json!({"name": volume.spec.name, "persistentVolumeClaim": source}),
        path: volume.spec.path().into(),
        access: Access::Write,
    }
}

/// For a file of `spec.files` in a folder of a volume, the runtime would make that folder, and only
/// root could write to it. So the folder is also mounted elsewhere, and the kubelet makes it first.
fn folders_of_files(app: &App, volumes: &[Volume]) -> Vec<Mount> {
    let mut mounts = Vec::new();
    let paths = app.spec.files().into_iter().flat_map(|files| files.keys());
    let folders = paths.filter_map(|path| Path::new(path).parent());
    for folder in BTreeSet::from_iter(folders) {
        let around = volumes
            .iter()
            .filter(|it| folder.starts_with(it.spec.path()));
        let Some(volume) = around.max_by_key(|it| it.spec.path().len()) else {
            continue;
        };
        let inside = folder.strip_prefix(volume.spec.path()).ok();
        if let Some(inside) = inside.and_then(Path::to_str).filter(|it| !it.is_empty()) {
            mounts.push(Mount {
                path: format!("{FOLDERS}/{}", mounts.len()),
                access: Access::WriteFolder(inside.into()),
                ..mount(volume)
            });
        }
    }
    mounts
}

fn loss(app: &App, volume: &Volume) -> Option<Problem> {
    let is_untried = volume.annotation(names::LOST) == Some("true");
    let consequence = match (&app.restore, &app.backups) {
        (Some(_), _) if is_untried => return None,
        (Some(_), _) => {
            "and the restore has found no snapshot of it; if another place has one, name that in restore"
        }
        (None, Some(_)) => {
            "so no backup takes it for now; add restore: {} to spec.database.spec for the files of its newest snapshot"
        }
        (None, None) => "and the app has no backups",
    };
    claims::loss(volume.live?, consequence)
}
