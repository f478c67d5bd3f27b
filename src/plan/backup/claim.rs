//! The claim that holds the backups.

use serde_json::json;

use crate::api::{DatabaseSpec, given};
use crate::objects::quantity::millis;
use crate::objects::{Claim, Object, Ref, names};
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::spec::{App, Backups};
use crate::plan::{parts, resize};

const FIELD: &str = "backup.size";

pub fn plan(
    app: &App,
    observed: &Observed,
    target: &Ref,
    database: &DatabaseSpec,
    backups: &Backups,
) -> Intent {
    let size = backups.size.clone();
    let size = size.unwrap_or_else(|| default_size(app, database, backups));
    let claim = parts::claim(&size, given(&database.storage_class_name));
    let mut intent = Intent::of([Child::CreateOnce {
        desired: Desired::new(target.clone(), &claim),
        reason: "new",
    }]);
    let Some(live) = observed.ownership(target).live() else {
        return intent;
    };
    if backups.size.is_none() {
        intent
            .children
            .extend(grow_if_it_can(observed, live, &size));
        return intent;
    }
    intent.append(resize::plan(observed, live, &size, FIELD));
    if let Err(too_small) = resize::check(&Claim::of(&live.json), &size, FIELD) {
        intent.problems.push(resize::refusal(too_small.message));
    }
    intent
}

/// A dump has no indexes, no WAL and no dead rows, and is compressed. So a quarter of the
/// database's volume is allowed for each. A file is stored once however many backups have it, so a
/// volume of the app's counts once, and half again for what has changed.
fn default_size(app: &App, database: &DatabaseSpec, backups: &Backups) -> String {
    /// The newest one before a migration, a pinned one, an unverified one and the one being written.
    const OTHERS: i128 = 4;
    const MEBIBYTE: u128 = 1000 << 20;
    let dumps = i128::from(backups.keep) + i128::from(backups.keep_releases) + OTHERS;
    let each = millis(&database.size()).unwrap_or_default() / 4;
    let volumes = app.spec.volumes().iter().filter(|it| it.wants_backups());
    let for_files = volumes.map(|it| millis(&it.size()).unwrap_or_default().saturating_mul(3) / 2);
    let total = for_files.fold(each.saturating_mul(dumps), i128::saturating_add);
    match total.unsigned_abs().div_ceil(MEBIBYTE) {
        mebibytes @ ..1024 => format!("{mebibytes}Mi"),
        mebibytes => format!("{}Gi", mebibytes.div_ceil(1024)),
    }
}

/// Nobody has asked for this size, so a claim that cannot have it is no failure, and is asked once.
fn grow_if_it_can(observed: &Observed, live: &Object, size: &str) -> Option<Child> {
    const REASON: &str = "the default size for these backups is larger";
    let claim = Claim::of(&live.json);
    let is_large_enough = millis(claim.requested_size()) >= millis(size);
    let has_refused = live.annotation(names::CANNOT_GROW) == Some(size);
    if is_large_enough || has_refused || live.is_deleting() || !claim.is_bound() {
        return None;
    }
    let target = live.to_ref();
    if observed
        .edit_failure(&target, REASON)
        .is_some_and(|it| it.refused)
    {
        return Some(Child::Edit {
            target,
            patch: json!({"metadata": {"annotations": {names::CANNOT_GROW: size}}}),
            reason: "it cannot grow to the default size",
        });
    }
    Some(Child::Edit {
        target,
        patch: json!({"spec": {"resources": {"requests": {"storage": size}}}}),
        reason: REASON,
    })
}
