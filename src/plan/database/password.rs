//! A new password: whom it locks out, and when the server has it.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use crate::api::Reason;
use crate::objects::{Data, Hidden, names};
use crate::plan::model::{Desired, Keys, Observed, Problem};
use crate::plan::spec::App;

/// The primary reads it from a mounted Secret, which the kubelet brings up to date within this time.
const LONGEST_ARRIVAL: Duration = Duration::from_secs(120);

/// The password that pods have, if writing `variables` to the connection Secret would lock them
/// out. A new user locks nobody out, since the old one keeps its password while pods use it.
pub fn locked_out(observed: &Observed, variables: &Data, keys: &Keys) -> Option<Hidden<String>> {
    let target = names::connection(observed.name);
    let live = observed.own(&target)?;
    let stored = live.data();
    let differs = |key: &str| stored.get(key) != variables.get(key);
    if !differs("PGPASSWORD") || differs("PGUSER") {
        return None;
    }
    // If we have asked for these very values before, someone has edited the Secret, and that is drift.
    let metadata = noting(live.annotation(names::PASSWORD_CHANGED));
    let wanted = Desired::settings(target, metadata, variables, &keys.hash_key);
    if observed.record(&wanted.target).is_some() && !observed.has_asked_otherwise(&wanted) {
        return None;
    }
    let password = String::from_utf8(stored.get("PGPASSWORD")?.clone());
    password.ok().map(Hidden)
}

pub fn waiting() -> Problem {
    let message = "the new password waits for the migration or the rollout to end, since the pods \
                   that serve have the old one; to apply it at once, set replicas to 0";
    Problem::database(Reason::PasswordWaiting, message)
}

/// The connection Secret's metadata, which notes when the password changed. Only a migration has to
/// know, since it is not tried twice.
pub fn time_of_change(app: &App, observed: &Observed, variables: &Data) -> ObjectMeta {
    let live = observed.own(&names::connection(app.name));
    match live.filter(|_| app.spec.migrate.is_some()) {
        Some(live) if live.data().get("PGPASSWORD") != variables.get("PGPASSWORD") => {
            noting(Some(&format!("{:.0}", observed.inputs.now)))
        }
        Some(live) => noting(live.annotation(names::PASSWORD_CHANGED)),
        None => noting(None),
    }
}

fn noting(time: Option<&str>) -> ObjectMeta {
    ObjectMeta {
        annotations: time.map(|time| [(names::PASSWORD_CHANGED.into(), time.into())].into()),
        ..ObjectMeta::default()
    }
}

/// How much longer a new password may take to reach the server. None once it must have.
pub fn time_to_arrive(observed: &Observed) -> Option<Duration> {
    let connection = observed.own(&names::connection(observed.name))?;
    let changed: Timestamp = connection
        .annotation(names::PASSWORD_CHANGED)?
        .parse()
        .ok()?;
    let age = observed.inputs.now.duration_since(changed).unsigned_abs();
    LONGEST_ARRIVAL.checked_sub(age)
}
