//! The part of a rollback's edit that leads to a restored copy of the database.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::Rollback;
use crate::api::{ApplicationStatus, Release};
use crate::objects::{Kind, Object, Ref, entries, names};
use crate::plan::model::tag;

const DATABASE: &str = "/database/spec";
const KEY: &str = "POSTGRES_DB";
/// The one that wins comes first.
const SETTINGS: [(&str, Kind); 2] = [("secret", Kind::Secret), ("configmap", Kind::ConfigMap)];

/// The user's own objects that may name the database.
pub fn references(application: &Object) -> Vec<Ref> {
    let reference = |(field, kind): (&str, Kind)| {
        let name = application.text(&format!("/spec{DATABASE}/{field}/metadata/name"));
        names::is_valid(name).then(|| Ref::new(kind, name))
    };
    SETTINGS.into_iter().filter_map(reference).collect()
}

/// `migrated` is the release whose backup is restored, and `settings` are the [`references`].
pub fn restore(
    rollback: &mut Rollback,
    application: &Object,
    settings: &[Object],
    migrated: &Release,
) -> Result<(), String> {
    let restore = match (&migrated.backup, &migrated.backup_time) {
        (Some(name), _) => json!({"backup": name}),
        (None, time) => json!({"before": time}),
    };
    if application.text("/spec/database/spec/provider") == "External" {
        return Err(format!(
            "the reconciler makes no database on a server that someone else runs; create an empty one, and \
             in one edit name it in the secret, set the images back, and set spec.database.spec.restore to {restore}"
        ));
    }
    if application.at("/spec/database/enable") != true {
        return Err("its database is not enabled; set spec.database.enable first".into());
    }
    rename(rollback, application, settings, &restore)?;
    rollback.set(&format!("{DATABASE}/restore"), restore);
    Ok(())
}

fn rename(
    rollback: &mut Rollback,
    application: &Object,
    settings: &[Object],
    restore: &Value,
) -> Result<(), String> {
    for (field, kind) in SETTINGS {
        let embedded = application.at(&format!("/spec{DATABASE}/{field}"));
        if let Some(part) = ["stringData", "data"].into_iter().find(|it| {
            embedded[it][KEY]
                .as_str()
                .is_some_and(|name| !name.is_empty())
        }) {
            // What a Secret holds is not shown, so the new name does not begin with it.
            let present = embedded[part][KEY]
                .as_str()
                .filter(|_| kind == Kind::ConfigMap);
            let name = new_name(application, present);
            let value = if kind == Kind::Secret && part == "data" {
                STANDARD.encode(name)
            } else {
                name
            };
            rollback.set(&format!("{DATABASE}/{field}/{part}/{KEY}"), value.into());
            return Ok(());
        }
        let is_a_reference = entries(&embedded["data"])
            .chain(entries(&embedded["stringData"]))
            .next()
            .is_none();
        let mut own = settings
            .iter()
            .filter(|it| is_a_reference && it.kind == kind);
        if let Some(own) = own.find(|it| it.data().get(KEY).is_some_and(|name| !name.is_empty())) {
            return Err(format!(
                "the database's name is {KEY} in your {}, so this is more than one edit; set suspend: true, give \
                 that a new name, and then in one edit set the images back, set spec.database.spec.restore to \
                 {restore}, and remove suspend",
                own.to_ref()
            ));
        }
    }
    let present = application.at("/spec/database/spec/dbname").as_str();
    let name = new_name(application, present.filter(|it| !it.is_empty()));
    rollback.set(&format!("{DATABASE}/dbname"), name.into());
    Ok(())
}

/// Such as `shop_r7`, after the release that this edit begins.
fn new_name(application: &Object, present: Option<&str>) -> String {
    /// PostgreSQL takes 63 bytes.
    const LONGEST_STEM: usize = 50;
    let status = ApplicationStatus::of(application);
    let name = present.map_or_else(|| application.name().replace('-', "_"), String::from);
    let stem = match name.rsplit_once("_r") {
        Some((stem, number)) if number.parse::<u32>().is_ok() => stem,
        _ => &name,
    };
    let stem = &stem[..stem.floor_char_boundary(LONGEST_STEM)];
    let next = status.releases.first().map_or(1, |it| it.number + 1);
    let is_free = |it: &String| {
        *it != name
            && status
                .ledger
                .databases
                .iter()
                .all(|used| used.name != tag(it))
    };
    (next..)
        .map(|number| format!("{stem}_r{number}"))
        .find(is_free)
        .expect("the ledger has an end")
}
