//! The edit that leads back to an earlier release. It is an edit like any other: what follows from it
//! is the planner's business.

mod choice;
mod database;

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

pub use database::references;

use crate::api::{ApplicationStatus, Migrate, Release};
use crate::objects::{Object, items};
use crate::plan::model::{hash, pod};
use crate::plan::spec::{nulls, shapes};

const GROUPS: [&str; 2] = ["initContainers", "containers"];

pub struct Request {
    /// A release's number. The default is the last one that served before this one.
    pub to: Option<i64>,
    pub with_data: bool,
}

pub struct Rollback {
    pub release: i64,
    /// The whole spec, as it is to be stored.
    pub spec: Value,
    /// Each field that changes, with its new value.
    pub changes: Vec<(String, Value)>,
    pub notes: Vec<String>,
}

/// `settings` are the [`references`] that exist. The error continues "it cannot be rolled back:".
pub fn plan(
    application: &Object,
    settings: &[Object],
    request: &Request,
    now: Timestamp,
) -> Result<Rollback, String> {
    let releases = ApplicationStatus::of(application).releases;
    let spec = nulls::resolved(application);
    let target = choice::target(&releases, &pod::images(&spec["template"]), request)?;
    let mut rollback = Rollback {
        release: target.number,
        spec: application.at("/spec").clone(),
        changes: Vec::new(),
        notes: Vec::new(),
    };
    set_images(&mut rollback, &spec, target)?;
    rollback.notes.extend(what_else_differs(&spec, target));
    if !target.record.served {
        rollback
            .notes
            .push(format!("release {} has never served", target.number));
    }
    if request.with_data {
        let migrated = choice::first_migration(&releases, target, request)?;
        database::restore(&mut rollback, application, settings, migrated)?;
        rollback.notes.extend(left_behind(migrated, now));
    }
    if rollback.changes.is_empty() {
        let other = what_else_differs(&spec, target)
            .unwrap_or_else(|| "name another release with --to".into());
        return Err(format!(
            "its spec has the images of release {} already; {other}",
            target.number
        ));
    }
    Ok(rollback)
}

impl Rollback {
    /// `pointer` is below the spec.
    fn set(&mut self, pointer: &str, value: Value) {
        let mut place = &mut self.spec;
        for step in pointer.split('/').skip(1) {
            place = match step.parse::<usize>() {
                Ok(index) => &mut place[index],
                Err(_) => &mut place[step],
            };
        }
        if *place != value {
            *place = value.clone();
            self.changes.push((shapes::field(pointer), value));
        }
    }
}

/// Each container of a template, with its pointer.
fn containers<'a>(template: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let of_group = |group: &str| {
        let containers = items(&template["spec"][group]).iter().enumerate();
        Vec::from_iter(
            containers.map(|(index, it)| (format!("{pointer}/spec/{group}/{index}"), it)),
        )
    };
    GROUPS.into_iter().flat_map(of_group).collect()
}

/// The history has no name for a release's only container. If there are more by now, it is the one
/// whose image is of the same repository.
fn the_only_one<'a>(containers: &'a [(String, &Value)], target: &Release) -> Option<&'a String> {
    if !target.record.containers.is_empty() {
        return None;
    }
    let is_like_it = |container: &Value| {
        containers.len() == 1
            || repository(container["image"].as_str().unwrap_or_default())
                == repository(target.image())
    };
    let mut alike = containers.iter().filter(|(_, it)| is_like_it(it));
    let (pointer, _) = alike.next()?;
    alike.next().is_none().then_some(pointer)
}

fn repository(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or_default();
    match image.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => image,
    }
}

fn set_images(rollback: &mut Rollback, spec: &Value, target: &Release) -> Result<(), String> {
    let mut replaced: BTreeMap<&str, &str> = BTreeMap::new();
    let all = containers(&spec["template"], "/template");
    let only_one = the_only_one(&all, target);
    for (pointer, container) in &all {
        let name = container["name"].as_str().unwrap_or_default();
        let image = match target.record.containers.get(name) {
            Some(image) => image.as_str(),
            None if only_one == Some(pointer) => target.image(),
            None => {
                rollback.notes.push(format!(
                    "release {} had no container {name}, which keeps its image",
                    target.number
                ));
                continue;
            }
        };
        replaced.insert(container["image"].as_str().unwrap_or_default(), image);
        rollback.set(&format!("{pointer}/image"), image.into());
    }
    if replaced.is_empty() {
        return Err(format!(
            "the history does not say which of its containers release {} had; set the images by hand",
            target.number
        ));
    }

    // The history does not have the images that a worker or a Job is given for itself.
    let own_templates = shapes::pointers(spec)
        .into_iter()
        .filter(|it| !it.starts_with("/database") && !it.starts_with("/valkey"));
    for template in own_templates {
        for (pointer, container) in containers(
            spec.pointer(&template).expect("it was just found"),
            &template,
        ) {
            let Some(image) = container["image"].as_str() else {
                continue;
            };
            let pointer = format!("{pointer}/image");
            match replaced.get(image) {
                Some(earlier) => rollback.set(&pointer, (*earlier).into()),
                None => rollback.notes.push(format!(
                    "{} stays {image}, since the history does not have it",
                    shapes::field(&pointer)
                )),
            }
        }
    }
    Ok(())
}

fn what_else_differs(spec: &Value, target: &Release) -> Option<String> {
    let number = target.number;
    let files = serde_json::from_value::<BTreeMap<String, String>>(spec["files"].clone()).ok();
    let migrate = serde_json::from_value::<Migrate>(spec["migrate"].clone()).ok();
    let Some(shape_then) = &target.record.shape else {
        return Some(format!(
            "the history has only the images of release {number}, so see in Git whether more has changed since"
        ));
    };
    let has_other_shape = *shape_then
        != shape(
            &spec["template"],
            files.as_ref().filter(|it| !it.is_empty()),
        );
    let has_other_command = target.record.command != migrate.as_ref().map(command);
    let what = match (has_other_shape, has_other_command) {
        (false, false) => return None,
        (true, false) => "template or files",
        (false, true) => "migration's command",
        (true, true) => "template or files, and its migration's command,",
    };
    let mut note = format!(
        "release {number} differed in more than its images: its {what} can come back only from Git"
    );
    if has_other_command && migrate.is_some() {
        note += "; until then, any migration runs the present command";
    }
    Some(note)
}

fn left_behind(migrated: &Release, now: Timestamp) -> Option<String> {
    let time = migrated.backup_time.as_ref()?.0;
    let span = Duration::from_secs(now.duration_since(time).as_secs().max(0).unsigned_abs());
    Some(format!(
        "all that was written in the {} since {time} is left behind; it stays in the present database, so the volume needs room for both",
        humantime::format_duration(span)
    ))
}

/// For a release's record, like the next two.
pub fn shape(template: &Value, files: Option<&BTreeMap<String, String>>) -> String {
    let mut template = template.clone();
    for group in GROUPS {
        let containers = template
            .pointer_mut(&format!("/spec/{group}"))
            .and_then(Value::as_array_mut);
        for container in containers
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            container.remove("image");
        }
    }
    hash("", &(template, files))
}

pub fn command(migrate: &Migrate) -> String {
    hash("", &(&migrate.command, &migrate.args))
}

pub fn images_by_container(template: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let images: BTreeMap<String, String> = pod::containers(template)
        .map(|it| (text(&it["name"]), text(&it["image"])))
        .collect();
    if images.len() > 1 {
        images
    } else {
        BTreeMap::new()
    }
}
