//! Keeps the primary from replacing data that is gone with an empty database.
//!
//! Only the primary can see that, and it has to see it before it takes a connection, even while no
//! reconciler runs. So a file beside its scripts lists the databases that the app has used on this
//! holder. If the volume is empty, or such a database is missing, the primary exits and names the
//! holder. We note the loss on the claim, stop the app, and only then take the list away.

use super::CONTAINER;
use crate::api::Ledger;
use crate::objects::{Object, PodState, Rollout, names};
use crate::plan::model::{Child, Observed, Search, tag};

/// `scripts/primary.sh` reads it: a line for the holder, and then one for each database.
pub const FILE: &str = "used-databases";

/// None if the app has used no database on this holder.
pub fn list(ledger: &Ledger, holder: &str) -> Option<String> {
    let used = ledger.databases.iter().filter(|used| used.holder == holder);
    let lines: String = used.map(|used| format!("{}\n", used.name)).collect();
    (!lines.is_empty()).then(|| format!("{}\n{lines}", tag(holder)))
}

pub fn list_in_force(observed: &Observed) -> Option<String> {
    let scripts = observed.own(&names::scripts(observed.name))?;
    Some(scripts.json["data"][FILE].as_str()?.into())
}

pub fn has_reported_loss(observed: &Observed, holder: &str) -> bool {
    report(observed).is_some_and(|(_, reported)| reported == tag(holder))
}

/// Spares a primary that has been let go the rest of its back-off, which can be five minutes.
pub fn restart_if_let_go(observed: &Observed) -> Option<Child> {
    let (pod, reported) = report(observed)?;
    let is_still_listed = list_in_force(observed).is_some_and(|list| list.starts_with(&reported));
    let waits = !pod.is_deleting() && !PodState::of(pod).is_running(CONTAINER);
    (waits && !is_still_listed).then(|| Child::Delete {
        target: pod.to_ref(),
        reason: "it may now make a new database",
    })
}

/// The primary's pod and the holder's tag, if its last words were that its data is gone.
fn report<'a>(observed: &Observed<'a>) -> Option<(&'a Object, String)> {
    let rollout = Rollout::of(observed.own(&names::stateful_set(observed.name))?);
    if rollout.ready >= rollout.existing {
        return None;
    }
    let primary = names::database_pod(observed.name, 0).name;
    let selector = format!("{}={}", names::DATABASE_POD, observed.name);
    let pods = observed.search(Search::PodsToActOn(selector));
    let pod = pods.iter().find(|pod| pod.name() == primary)?;
    let state = PodState::of(pod);
    let last_words = state
        .last_end_of(CONTAINER)?
        .message
        .as_deref()?
        .lines()
        .last()?;
    let rest = last_words.strip_prefix("app-reconciler: the data on the volume ")?;
    Some((pod, rest.split(' ').next()?.into()))
}
