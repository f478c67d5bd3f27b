//! A migration on a scratch copy of the database. `docs/rehearsal.md` says what it finds.
//!
//! One pod makes the copy, serves it, runs the user's command as its last init container, and then
//! looks at what has changed. `release/rehearsing.rs` decides when.
//!
//! The backup before the migration takes a dump of its own: the app serves meanwhile, so this one
//! lacks rows, and the pod that runs the user's command must not hold the keys to the storage.

mod isolation;
mod login;
mod report;
mod stand_ins;
mod verdict;

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::{JobSpec, PodFailurePolicy};
use serde_json::Value;

pub use crate::plan::model::pod::rename;
pub use report::{Outcome, TOO_LONG, outcome};
pub use verdict::{Verdict, verdict};

use crate::objects::{Kind, Object, Ref, items, names};
use crate::plan::backup::Jobs;
use crate::plan::job::{fail_on_eviction, fail_on_exit, once};
use crate::plan::model::{Desired, Observed, pod};
use crate::plan::spec::{App, migration_timeout};
use crate::plan::valkey;

const SCRIPTS: [(&str, &str); 8] = [
    ("copy.sh", include_str!("scripts/copy.sh")),
    ("copy-client.sh", include_str!("scripts/copy-client.sh")),
    ("serve-copy.sh", include_str!("scripts/serve-copy.sh")),
    ("findings.sh", include_str!("scripts/findings.sh")),
    ("catalog.sql", include_str!("scripts/catalog.sql")),
    ("before.sql", include_str!("scripts/before.sql")),
    ("watch-locks.sql", include_str!("scripts/watch-locks.sql")),
    ("findings.sql", include_str!("scripts/findings.sql")),
];

pub(super) fn scripts(app: &App) -> &'static [(&'static str, &'static str)] {
    if app.spec.rehearses() { &SCRIPTS } else { &[] }
}

/// What a rehearsal is made from.
pub(super) struct Wish<'a> {
    pub app: &'a App<'a>,
    /// The migration's pod, as it would run on the real database.
    pub pod: Value,
    /// The Secret that leads there.
    pub connection: Ref,
    pub hash_key: &'a str,
    /// A hash of the attempt at the migration that it comes before.
    pub attempt: &'a str,
}

pub(super) struct Setup {
    pub stand_ins: Vec<Desired>,
    pub job: Desired,
}

pub(super) enum Obstacle {
    /// The pod names it.
    Missing(Ref),
    /// Where the command would find a real password.
    Leak(String),
}

pub(super) fn set_up(observed: &Observed, jobs: &Jobs, wish: Wish) -> Result<Setup, Obstacle> {
    let app = wish.app;
    let mut template = isolation::isolated(app.name, wish.pod);
    let replaced = stand_ins::replace(
        app,
        observed,
        &mut template,
        &wish.connection,
        wish.hash_key,
    )?;

    let spec = &mut template["spec"];
    let scratch_valkey = app
        .spec
        .valkey()
        .map(|it| valkey::scratch_server(it, login::ADDRESS, login::PASSWORD));
    let users = [items(&spec["initContainers"]), items(&spec["containers"])].concat();
    spec["initContainers"] = scratch_valkey.into_iter().chain(users).collect();
    jobs.add_copy(
        &mut template,
        &wish.connection,
        &stand_ins::name(app.name, &wish.connection),
    );

    let migrate = app.spec.migrate.as_ref().expect("there is a version");
    let timeout = migration_timeout(migrate).expect("the spec was checked");
    let job = JobSpec {
        backoff_limit: Some(0),
        // The copy gets as much time as the migration.
        active_deadline_seconds: (2 * timeout.as_secs()).try_into().ok(),
        pod_failure_policy: Some(PodFailurePolicy {
            rules: vec![fail_on_eviction(), fail_on_exit("NotIn", vec![0])],
        }),
        ..JobSpec::default()
    };
    let withheld = replaced.withheld.join(",");
    let notes = [(names::ATTEMPT, wish.attempt), (names::WITHHELD, &withheld)];
    Ok(Setup {
        stand_ins: replaced.stand_ins,
        job: once(names::rehearsal(app.name), job, template, &notes)
            .with_hint("check spec.migrate and spec.template"),
    })
}

/// The container of a rehearsal's Job that runs the migration.
pub fn command_container(job: &Object) -> &str {
    let last = items(&job.pod_template()["spec"]["initContainers"]).last();
    last.and_then(|it| it["name"].as_str()).unwrap_or_default()
}

/// Those that a rehearsal's Job names.
pub fn stand_ins_of(app: &str, job: &Object) -> Vec<Ref> {
    let prefix = names::stand_in(app, Kind::Secret, "").name;
    let named = settings_of(job).into_iter();
    named.filter(|it| it.name.starts_with(&prefix)).collect()
}

/// Every Secret and ConfigMap that it names.
pub fn settings_of(job: &Object) -> BTreeSet<Ref> {
    pod::names_in(job.pod_template())
}
