//! `spec.volumes` and `spec.files`, checked against each other and against the template's own mounts.

use serde_json::Value;

use super::commands::check_names;
use super::database::check_size;
use super::object_name;
use crate::api::{AppVolume, ApplicationSpec, given};
use crate::objects::{Kind, items, names, quantity};
use crate::plan::model::pod;

const LONGEST_PATH: usize = 1024;
/// Nothing can be mounted at these or below them. The last two are read-only mounts of ours.
const TAKEN: [&str; 5] = [
    "/dev",
    "/proc",
    "/sys",
    names::SECRET_DIRECTORY,
    names::AUTHORITY_DIRECTORY,
];

pub fn check(spec: &ApplicationSpec) -> Result<(), String> {
    check_names("volumes", spec.volumes().iter().map(|it| &it.name))?;
    for (index, volume) in spec.volumes().iter().enumerate() {
        check_volume(spec, volume, &spec.volumes()[..index])
            .map_err(|cause| format!("spec.volumes[{index}].{cause}"))?;
    }
    for path in spec.files().into_iter().flat_map(|files| files.keys()) {
        let shown: String = path.chars().take(100).collect();
        check_file(spec, path).map_err(|cause| format!("spec.files[{shown:?}]: {cause}"))?;
    }
    Ok(())
}

/// The error begins with the field below the volume's entry.
fn check_volume(
    spec: &ApplicationSpec,
    volume: &AppVolume,
    earlier: &[AppVolume],
) -> Result<(), String> {
    let name = volume.name.as_str();
    let mut in_template = items(&spec.template["spec"]["volumes"]).iter();
    if in_template.any(|it| it["name"] == name) {
        return Err(format!(
            "name: spec.template has a volume {name} too; remove that one, or use another name"
        ));
    }
    if names::is_our_volume(name) {
        return Err(format!(
            "name: the reconciler has a volume {name} of its own; use another name"
        ));
    }
    check_megabytes("size", &volume.size())?;
    if let Some(class) = given(&volume.storage_class_name) {
        object_name(Kind::PersistentVolumeClaim, class)
            .map_err(|cause| format!("storageClassName {cause}"))?;
    }

    let path = volume.path();
    check_path(path, "/data").map_err(|cause| format!("mountPath: {cause}"))?;
    if let Some(other) = earlier.iter().find(|it| it.path() == path) {
        return Err(format!(
            "mountPath: the volume {} is at {path} too; give each its own path",
            other.name
        ));
    }
    let mut mounts = mounts_in(&spec.template);
    match mounts.find(|(other, at)| *at == path && *other != name) {
        Some((other, _)) => Err(format!(
            "mountPath: spec.template mounts {other} at {path}; remove that mount, or use another path"
        )),
        None => Ok(()),
    }
}

/// Kubernetes reads `20` as bytes and `20m` as thousandths of one, and a claim of that size binds.
pub fn check_megabytes(field: &str, size: &str) -> Result<(), String> {
    check_size(field, size)?;
    if quantity::millis(size) < quantity::millis("1M") {
        return Err(format!(
            "{field}: {size} is less than a megabyte; use a unit such as Mi or Gi"
        ));
    }
    Ok(())
}

fn check_file(spec: &ApplicationSpec, path: &str) -> Result<(), String> {
    check_path(path, "/etc/app/settings.conf")?;
    let volumes = spec
        .volumes()
        .iter()
        .map(|it| (it.name.as_str(), it.path()));
    let mut mounts = mounts_in(&spec.template).chain(volumes);
    if let Some((name, at)) = mounts.find(|(_, at)| *at == path || is_below(at, path)) {
        return Err(format!(
            "the volume {name} is mounted at {at}, so this cannot be a file; give the file's whole path"
        ));
    }
    let mut files = spec.files().into_iter().flat_map(|files| files.keys());
    if files.any(|other| is_below(other, path)) {
        return Err(
            "another file is below it, so it is a folder; give each file's whole path".into(),
        );
    }
    // The runtime has to make an empty file to mount this one over.
    let mut mounts = mounts_in(&spec.template);
    match mounts.find(|(name, at)| is_below(path, at) && is_never_writable(&spec.template, name)) {
        Some((name, at)) => Err(format!(
            "no file can be added to the volume {name} at {at}; put it elsewhere, or into that volume"
        )),
        None => Ok(()),
    }
}

fn is_never_writable(template: &Value, name: &str) -> bool {
    const SOURCES: [&str; 5] = ["configMap", "secret", "projected", "downwardAPI", "image"];
    let mut volumes = items(&template["spec"]["volumes"]).iter();
    volumes.any(|volume| volume["name"] == name && SOURCES.iter().any(|it| !volume[it].is_null()))
}

/// Each mount's volume and path.
fn mounts_in(template: &Value) -> impl Iterator<Item = (&str, &str)> {
    let mounts = pod::containers(template).flat_map(|it| items(&it["volumeMounts"]));
    mounts.filter_map(|mount| {
        let path = mount["mountPath"].as_str()?;
        Some((mount["name"].as_str()?, path.trim_end_matches('/')))
    })
}

fn check_path(path: &str, example: &str) -> Result<(), String> {
    if !is_clean(path) || path.contains(|c: char| c == ':' || c.is_control()) {
        return Err(format!(
            "give an absolute path such as {example}, of at most {LONGEST_PATH} bytes, with no \
             '..', no '//' and no ':'"
        ));
    }
    match TAKEN
        .iter()
        .find(|taken| path == **taken || is_below(path, taken))
    {
        Some(taken) => Err(format!(
            "nothing of yours can be mounted in {taken}; use another path"
        )),
        None => Ok(()),
    }
}

/// Whether it is absolute, is not the root, and has only one spelling.
pub fn is_clean(path: &str) -> bool {
    let is_a_name = |step: &str| !matches!(step, "" | "." | "..") && step.len() <= 255;
    let steps = path.strip_prefix('/');
    path.len() <= LONGEST_PATH && steps.is_some_and(|steps| steps.split('/').all(is_a_name))
}

fn is_below(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'))
}
