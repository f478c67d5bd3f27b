//! The ledger of the databases and the logins that an app has used.
//!
//! Its home is the status, which outlives the data. Two copies cover the loss of the status: one
//! on the connection Secret, for a namespace that is restored from YAML without its volumes, and one
//! on the holder, for an Application that is made again on data that was kept.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::login::LoginNames;
use super::{Provider, Wanted, builtin};
use crate::api::{Ledger, UsedDatabase};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Child, Intent, Observed, tag};

/// Of databases, and of closed logins.
const MOST_ENTRIES: usize = 50;

/// The stored ledger, with the login that is in force.
pub fn read(observed: &Observed, provider: &Provider, holder: &Ref) -> Ledger {
    let mut ledger = observed.status.ledger.clone();
    if !provider.has_connection() {
        return ledger;
    }
    if ledger.databases.is_empty() {
        let mut copies = keepers(observed, holder).filter_map(copy_on);
        ledger = copies.next().unwrap_or(ledger);
    }
    let Some(login) = LoginNames::in_force(observed).filter(|_| provider.is_ours()) else {
        return ledger;
    };
    let is_of_an_earlier_release = ledger.is_empty()
        && observed
            .application()
            .is_some_and(Object::was_ever_observed)
        && observed.status.releases.is_empty();
    if is_of_an_earlier_release && matches!(provider, Provider::Builtin(_)) {
        ledger.may_lack_logins = builtin::may_have_had_other_logins(observed);
    }
    let user = tag(&login.user);
    ledger.closed_logins.retain(|closed| *closed != user);
    if !ledger.logins.contains(&user) {
        ledger.logins.push(user);
    }
    ledger
}

/// Notes that the app uses the wanted database. `since` counts only if that is news.
pub fn note_use(ledger: &mut Ledger, wanted: &Wanted, restore: Option<String>, since: Timestamp) {
    let Some((name, holder)) = wanted.id().filter(|(_, holder)| !holder.is_empty()) else {
        return;
    };
    let name = tag(name);
    // A recovery goes on with the same backups. Data that was chosen anew does not.
    let goes_on = |last: &&UsedDatabase| {
        last.name == name && (last.holder == holder || last.restore == restore)
    };
    let mut used = ledger
        .databases
        .first()
        .filter(goes_on)
        .cloned()
        .unwrap_or_else(|| UsedDatabase {
            name: name.clone(),
            since: Some(Time(since)),
            moved: !ledger.databases.is_empty(),
            filled_by: restore.clone(),
            ..UsedDatabase::default()
        });
    used.holder = holder.into();
    used.restore = restore;
    ledger.databases.retain(|other| other.name != name);
    ledger.databases.insert(0, used);
    ledger.databases.truncate(MOST_ENTRIES);
}

/// Closes every login but the one in force.
pub fn close_earlier_logins(ledger: &mut Ledger, observed: &Observed) {
    let Some(user) = LoginNames::in_force(observed).map(|login| tag(&login.user)) else {
        return;
    };
    let earlier = ledger.logins.extract_if(.., |login| *login != user);
    ledger.closed_logins.splice(..0, earlier);
    ledger.closed_logins.truncate(MOST_ENTRIES);
}

pub fn write_copies(observed: &Observed, wanted: &Wanted, ledger: &Ledger) -> Intent {
    let is_worth_keeping = !ledger.databases.is_empty() || !ledger.closed_logins.is_empty();
    if !wanted.provider.has_connection() || !is_worth_keeping {
        return Intent::default();
    }
    let text = json!(ledger).to_string();
    let outdated = keepers(observed, &wanted.holder.target)
        .filter(|it| it.annotation(names::LEDGER) != Some(&text));
    Intent::of(outdated.map(|keeper| Child::Edit {
        target: keeper.to_ref(),
        patch: json!({"metadata": {"annotations": {names::LEDGER: text}}}),
        reason: "remember which data the app has used",
    }))
}

/// Those of a deleted Application do not count, so its deletion with its data is no loss.
fn keepers<'a>(observed: &Observed<'a>, holder: &Ref) -> impl Iterator<Item = &'a Object> {
    let mut targets = vec![names::connection(observed.name), holder.clone()];
    targets.dedup();
    let live = targets
        .into_iter()
        .filter_map(|target| observed.known(&target));
    live.filter(|it| !it.is_deleting() && (observed.is_ours(it) || observed.is_labelled_orphan(it)))
}

fn copy_on(keeper: &Object) -> Option<Ledger> {
    serde_json::from_str(keeper.annotation(names::LEDGER)?).ok()
}
