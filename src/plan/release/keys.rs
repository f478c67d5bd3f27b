//! Whether the app has the keys of the backup that it is about to be restored from.
//!
//! The check compares them, so an app that serves is not stopped for rows that it could not read.

use serde_json::{Value, json};

use crate::api::Reason;
use crate::objects::{Data, names};
use crate::plan::backup::keys::{Comparison, comparison};
use crate::plan::generated::{self, record};
use crate::plan::job::{self, Job, State};
use crate::plan::model::{Observed, Problem, hash};
use crate::plan::spec::App;

#[derive(Default)]
pub enum BackupKeys {
    /// The app has them, or has declined them, or there is nothing to compare.
    #[default]
    Settled,
    /// These are still to be written.
    Arriving(Data),
    /// The keys have changed since the check.
    Outdated,
    Refused(Problem),
}

pub fn of(app: &App, observed: &Observed, check: &Job, hash_key: &str) -> BackupKeys {
    if check.state != State::Succeeded {
        return BackupKeys::Settled;
    }
    let Some(comparison) = comparison(app, job::pods_of(observed, check.object), hash_key) else {
        return BackupKeys::Outdated;
    };
    let stored = generated::stored(observed);
    let is_contradicted = !(comparison.differing.is_empty() && comparison.omitted.is_empty());
    if !is_contradicted
        && comparison
            .found
            .keys()
            .any(|name| !stored.contains_key(name))
    {
        return BackupKeys::Arriving(comparison.found);
    }
    let was_overtaken = comparison
        .found
        .iter()
        .any(|(name, value)| stored.get(name).is_some_and(|it| it != value));
    if !is_contradicted && comparison.too_long.is_empty() && !was_overtaken {
        return BackupKeys::Settled;
    }
    if was_overtaken || check.annotation(names::KEYS) != Some(&as_they_are(observed, hash_key)) {
        return BackupKeys::Outdated;
    }
    BackupKeys::Refused(Problem::sync(
        Reason::KeyLost,
        how_to_go_on(app, observed, &comparison),
    ))
}

/// What a check is annotated with.
pub fn as_they_are(observed: &Observed, hash_key: &str) -> String {
    hash(hash_key, &generated::stored(observed))
}

fn how_to_go_on(app: &App, observed: &Observed, comparison: &Comparison) -> String {
    let (namespace, secret) = (observed.namespace(), names::generated(observed.name));
    let (backup, name) = (&comparison.backup, &secret.name);
    let (keys, how) = if !comparison.differing.is_empty() {
        let removals = Value::from_iter(comparison.differing.iter().map(|key| (key, Value::Null)));
        let how = format!(
            "save the present ones with `kubectl get secret -n {namespace} {name} -o yaml >{name}.yaml`, and take \
             them out with `kubectl patch secret -n {namespace} {name} --type=merge -p '{}'`, so that the \
             restore brings the backup's",
            json!({"data": removals})
        );
        (&comparison.differing, how)
    } else {
        let (keys, source) = match comparison.omitted.is_empty() {
            true => (
                &comparison.too_long,
                "what `app-reconciler backups --download` fetches",
            ),
            false => (
                &comparison.omitted,
                "your own copy, since the backup lacks its value",
            ),
        };
        let command = record::how_to_put_back(
            observed,
            &secret,
            &Vec::from_iter(keys.iter().map(String::as_str)),
        );
        (keys, format!("put that back with {command}, from {source}"))
    };
    // `newKeys` may be in the spec from the day that this database was first filled.
    let decline = match app.first_fill() {
        Some(_) if app.restore.as_ref().is_some_and(|it| it.declines_keys) => {
            format!(
                "since it is the database's own, name it in restore: {{backup: {backup}, newKeys: true}}"
            )
        }
        _ => "set restore.newKeys: true".into(),
    };
    format!(
        "the restore waits, because {secret} does not have the {} that {backup} was taken with; {how}; or \
         {decline}, and what it has encrypted stays unreadable",
        keys.join(", ")
    )
}
