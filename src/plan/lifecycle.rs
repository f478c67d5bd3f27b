//! What happens when an Application is deleted. This is the only code that deletes data.

use std::collections::BTreeSet;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::converge::shield_existing_data;
use super::{claims, database};
use crate::api::Reason;
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Child, Intent, Observed, Problem, pod};

/// Deletes the children of an Application of this name that no longer exists. The data is shielded
/// first, because Argo CD goes for a claim once its StatefulSet is gone.
pub fn shield_data_and_delete_leftovers(observed: &Observed) -> Intent {
    let mut intent = shield_existing_data(observed);
    for child in observed.leftovers() {
        let leftover = delete(child, "its Application was deleted");
        intent.children.push(leftover);
    }
    intent
}

/// Only `deletionPolicy: Delete` has work to do at deletion, so only it has a finalizer.
pub fn finalizer(application: &Object) -> Intent {
    if is_unread(application) {
        return Intent::default();
    }
    match (deletes_data(application), has_finalizer(application)) {
        (true, false) => Intent::of([add_finalizer(application, "deletionPolicy is Delete")]),
        (false, true) => Intent::of([drop_finalizer(application, "deletionPolicy is Retain")]),
        _ => Intent::default(),
    }
}

/// For an Application that is being deleted. Nothing is created, and the children that it owns are
/// the garbage collector's.
pub fn finalize(application: &Object, observed: &Observed) -> Intent {
    if !has_finalizer(application) {
        return shield_existing_data(observed);
    }
    if is_unread(application) {
        let message = "the deletion waits, because spec is too large or too deeply nested to read \
                       its deletionPolicy; make it smaller";
        return Intent::default().with_problems([Problem::sync(Reason::InvalidSpec, message)]);
    }
    let release = Intent::of([drop_finalizer(application, "the deletion may proceed")]);
    if !deletes_data(application) || is_orphaning(application, observed) {
        let mut intent = shield_existing_data(observed);
        intent.append(release);
        return intent;
    }
    if deletes_database(application)
        && database::is_making_data(observed)
        && !has_waited_enough(application, observed)
    {
        return Intent::default();
    }

    // More can appear while this goes. So the finalizer is left to a later plan, whose own list
    // shows that nothing remains.
    observed.list_data();
    let data = doomed(application, observed).into_iter();
    let remaining = observed.up_to_first_failure(data.filter(|object| !object.is_deleting()));
    if remaining.is_empty() {
        return release;
    }
    Intent::of(remaining.iter().map(|it| Child::Destroy(it.to_ref())))
}

/// What the policies delete, in order.
fn doomed<'a>(application: &Object, observed: &Observed<'a>) -> Vec<&'a Object> {
    let mut doomed = Vec::new();
    if deletes_database(application) {
        doomed.extend(database::data(observed));
    }
    if !deletes_the_rest(application) {
        return doomed;
    }
    doomed.extend(claims::with_role(observed, names::VOLUME_ROLE));
    doomed.extend(claims::with_role(observed, names::VALKEY_ROLE));

    // The keys stay for as long as any data does, here or where we cannot see it.
    let is_other_data =
        |it: &&Object| it.kind.holds_data() && observed.is_ours(it) && !it.is_deleting();
    let some_stays = observed
        .all_known()
        .filter(is_other_data)
        .any(|it| !doomed.contains(&it));
    if !some_stays && !has_data_elsewhere(application) {
        let keys = observed.read(&names::generated(observed.name));
        doomed.extend(keys.filter(|it| it.holds_data() && observed.is_ours(it)));
    }
    doomed
}

fn has_data_elsewhere(application: &Object) -> bool {
    let database = application.at("/spec/database/spec");
    let is_kept = application.at("/spec/database/enable") == true && !deletes_database(application);
    // Whatever `backup.keys` says today, some of these may have been taken without the keys.
    let has_remote_backups = !database["backup"]["remote"].is_null();
    let has_own_claim = pod::claims(application.at("/spec/template"))
        .next()
        .is_some();
    is_kept || database["provider"] == "External" || has_remote_backups || has_own_claim
}

/// A controller that never finishes must not hold a deletion up for ever.
fn has_waited_enough(application: &Object, observed: &Observed) -> bool {
    const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(30);
    let began: Result<Timestamp, _> = application.text("/metadata/deletionTimestamp").parse();
    let Ok(began) = began else {
        return true;
    };
    observed.inputs.now.duration_since(began) >= LONGEST_WAIT
}

/// Read from the JSON, so that an Application that is otherwise invalid can still be deleted.
fn deletes_data(application: &Object) -> bool {
    deletes_database(application) || deletes_the_rest(application)
}

fn deletes_the_rest(application: &Object) -> bool {
    application.text("/spec/deletionPolicy") == "Delete"
}

fn deletes_database(application: &Object) -> bool {
    application.text("/spec/database/spec/deletionPolicy") == "Delete"
}

/// Its policy is unknown then, and an update would send it back with no spec.
fn is_unread(application: &Object) -> bool {
    application.at("/spec").is_null()
}

fn has_finalizer(application: &Object) -> bool {
    application.finalizers().contains(&names::FINALIZER)
}

/// The garbage collector may have finished orphaning, and dropped its finalizer, before we looked.
/// Then the sign is a child without its owner.
fn is_orphaning(application: &Object, observed: &Observed) -> bool {
    let mut children: BTreeSet<Ref> = observed.status.recorded_children().collect();
    children.extend([
        names::deployment(observed.name),
        names::stateful_set(observed.name),
        names::internal(observed.name),
    ]);
    // Data never has an owner, so it is no sign. All the others are read, not only up to the first.
    children.retain(|child| !child.kind.holds_data());
    let live: Vec<&Object> = children.iter().filter_map(|it| observed.read(it)).collect();
    application.finalizers().contains(&"orphan")
        || live
            .iter()
            .any(|child| observed.is_labelled_orphan(child) && !child.holds_data())
}

fn delete(object: &Object, reason: &'static str) -> Child {
    Child::Delete {
        target: object.to_ref(),
        reason,
    }
}

fn add_finalizer(application: &Object, reason: &'static str) -> Child {
    let mut finalizers = application.finalizers();
    finalizers.push(names::FINALIZER);
    set_finalizers(application, finalizers, reason)
}

fn drop_finalizer(application: &Object, reason: &'static str) -> Child {
    let mut finalizers = application.finalizers();
    finalizers.retain(|finalizer| *finalizer != names::FINALIZER);
    set_finalizers(application, finalizers, reason)
}

fn set_finalizers(application: &Object, finalizers: Vec<&str>, reason: &'static str) -> Child {
    let finalizers = (!finalizers.is_empty()).then_some(finalizers);
    Child::Edit {
        target: application.to_ref(),
        patch: json!({"metadata": {"finalizers": finalizers}}),
        reason,
    }
}
