//! `<app>-generated`: the random values that the user has asked for.
//!
//! Rows may be encrypted with them, so they are data. A value is written only where there is none,
//! and only when nothing that exists, or that a restore is about to bring, can rest on an earlier one.

pub mod record;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::{Encoding, GeneratedSecret, Notice, NoticeReason, Reason};
use crate::objects::{Data, Object, Ref, names};
use crate::plan::model::{
    Binding, Child, Dependency, Desired, Intent, Observed, Problem, ServicePlan, derive, hash, hex,
};
use crate::plan::spec::App;

/// What the release says about the keys.
pub struct Orders<'a> {
    /// False while it is not known which data the app will find.
    pub may_make: bool,
    /// Those that a restore has found in its backup.
    pub recovered: Option<&'a Data>,
}

/// The keys that the Secret has, whoever's it is. An empty value is none.
pub fn stored(observed: &Observed) -> Data {
    let secret = observed.read(&names::generated(observed.name));
    let mut values = secret.map(Object::data).unwrap_or_default();
    values.0.retain(|_, value| !value.is_empty());
    values
}

pub fn plan(app: &App, observed: &Observed, hash_key: &str, orders: &Orders) -> ServicePlan {
    let wanted = app.spec.generated_secrets();
    let target = names::generated(app.name);
    if wanted.is_empty() {
        // Keys that have left the spec still go into the backups.
        let is_idle = app.backups.as_ref().is_some_and(|it| it.keys.is_some())
            && observed.known(&target).is_none();
        let message =
            "spec.database.spec.backup.keys has no effect, because there are no generatedSecrets";
        let mut plan = ServicePlan::default();
        plan.intent
            .notices
            .extend(is_idle.then(|| Notice::new(NoticeReason::NoEffect, message)));
        return plan;
    }
    let stored = stored(observed);
    let mut intent = Intent::of([Child::Keep(target.clone())]);
    intent.notices = idle_fields(wanted, &stored);
    intent
        .notices
        .extend(declined_for_good(app).filter(|_| orders.may_make));

    let mut values = orders.recovered.cloned().unwrap_or_default();
    values.0.extend(stored.0.clone());
    let missing = Vec::from_iter(wanted.iter().filter(|key| !values.contains_key(&key.name)));
    if orders.may_make && !missing.is_empty() {
        match record::loss(observed, &missing) {
            Some(loss) => intent.problems.push(loss),
            None => {
                let make = |key: &&GeneratedSecret| {
                    (key.name.clone(), generate(key, &observed.inputs.seed))
                };
                values.0.extend(missing.iter().map(make));
            }
        }
    }

    let live = observed.read(&target);
    if let Some(obstacle) = live.and_then(why_not_ours_to_write) {
        let lacking = values.keys().find(|name| !stored.contains_key(*name));
        intent
            .problems
            .extend(lacking.map(|name| conflict(&target, name, &obstacle)));
        values = stored;
    } else if live.is_some() || !values.is_empty() {
        intent
            .children
            .push(fill(&target, &values, &stored, orders));
        if observed.failure(&target).is_some() {
            values = stored;
        }
    }

    let is_whole = wanted.iter().all(|key| values.contains_key(&key.name));
    let binding = Binding {
        sources: vec![target],
        content: Some(hash(hash_key, &values)),
        ..Binding::default()
    };
    ServicePlan {
        intent,
        binding: if is_whole {
            Dependency::Ready(binding)
        } else {
            Dependency::Blocked
        },
    }
}

fn fill(target: &Ref, values: &Data, stored: &Data, orders: &Orders) -> Child {
    let metadata = ObjectMeta {
        labels: Some([(names::ROLE.into(), names::KEYS_ROLE.into())].into()),
        ..ObjectMeta::default()
    };
    let reason = match orders.recovered {
        _ if values == stored => "it holds the app's keys, and is kept from now on",
        Some(_) => "the backup has keys that are missing here",
        None => "a key is new",
    };
    let desired = Desired::settings(target.clone(), metadata, values, "");
    Child::Fill { desired, reason }
}

/// A Secret that another tool keeps is only read.
fn why_not_ours_to_write(secret: &Object) -> Option<String> {
    if secret.is_deleting() {
        return Some("is being deleted".into());
    }
    if let Some(owner) = secret.owners().first() {
        let text = |field: &str| owner[field].as_str().unwrap_or_default();
        return Some(format!("belongs to {} {}", text("kind"), text("name")));
    }
    let manager = match secret.label(names::MANAGED_BY) {
        Some(names::PROGRAM) => return None,
        Some(other) => other,
        None if secret.label("kustomize.toolkit.fluxcd.io/name").is_some() => "Flux",
        None if secret
            .annotation("argocd.argoproj.io/tracking-id")
            .is_some() =>
        {
            "Argo CD"
        }
        // Argo CD can also track by this label, which we would overwrite.
        None => secret
            .label(names::INSTANCE)
            .filter(|it| names::generated(it) != secret.to_ref())?,
    };
    Some(format!("is managed by {manager}"))
}

fn conflict(target: &Ref, name: &str, obstacle: &str) -> Problem {
    let message = format!(
        "{target} lacks {name} and {obstacle}, so we do not write to it; add that key there"
    );
    Problem::sync(Reason::Conflict, message)
}

fn generate(key: &GeneratedSecret, seed: &str) -> Vec<u8> {
    let blocks = (0u32..).flat_map(|block| derive(seed, &(&key.name, block)));
    let bytes: Vec<u8> = blocks.take(byte_count(key)).collect();
    (key.prefix().to_owned() + &encode(key, &bytes)).into()
}

fn encode(key: &GeneratedSecret, bytes: &[u8]) -> String {
    match key.encoding.unwrap_or_default() {
        Encoding::Hex => hex(bytes),
        Encoding::Base64 => STANDARD.encode(bytes),
    }
}

fn byte_count(key: &GeneratedSecret) -> usize {
    key.bytes().try_into().expect("the spec was checked")
}

/// With no backup named, `newKeys` speaks of whichever is the newest on the day of a loss.
fn declined_for_good(app: &App) -> Option<Notice> {
    let declines =
        app.restore.as_ref().is_some_and(|it| it.declines_keys) && app.first_fill().is_none();
    let message = "restore.newKeys is true, so a later recovery would do without its backup's keys too; remove newKeys";
    declines.then(|| Notice::new(NoticeReason::KeysDeclined, message))
}

/// For a form that the spec gives, and that the stored value does not have.
fn idle_fields(wanted: &[GeneratedSecret], stored: &Data) -> Vec<Notice> {
    let mut notices = Vec::new();
    for (index, key) in wanted.iter().enumerate() {
        let gives_a_form = key.bytes.is_some() || key.encoding.is_some() || key.prefix.is_some();
        let length = key.prefix().len() + encode(key, &vec![0; byte_count(key)]).len();
        let has_that_form =
            |value: &Vec<u8>| value.len() == length && value.starts_with(key.prefix().as_bytes());
        if gives_a_form && stored.get(&key.name).is_some_and(|it| !has_that_form(it)) {
            let message = format!(
                "bytes, encoding and prefix of spec.generatedSecrets[{index}] have no effect, because {} \
                 has a value already; to replace that, put another into the Secret yourself",
                key.name
            );
            notices.push(Notice::new(NoticeReason::NoEffect, message));
        }
    }
    notices
}
