//! What the Go controller left behind: objects with our names, no labels and no owner.

use serde_json::json;

use super::{Observed, Problem, Search, pod};
use crate::api::Reason;
use crate::objects::{Kind, Object, items, names};

const NEEDS_FLAG: &str =
    "was made by the Go controller; stop that controller, then run with --adopt to take it over";

/// Whether an ownerless object without our labels may become ours, or what stands in the way.
pub fn may_adopt(observed: &Observed, live: &Object) -> Result<(), String> {
    if !is_recognised(observed, live) {
        return Err("already exists and is not ours; use another name, or delete it".into());
    }
    if !observed.inputs.flags.adopt {
        return Err(NEEDS_FLAG.into());
    }
    if !live.kind.holds_settings() {
        return Ok(());
    }
    // The Go controller let Applications share these, so another app's database may run on this one.
    let mut stateful_sets = observed.search(Search::StatefulSets).iter();
    match stateful_sets.find(|other| is_database(other) && names_it(other, live)) {
        Some(user) => Err(format!(
            "is used by {}, which has no volume; migrate that first, or use another name",
            user.to_ref()
        )),
        None => Ok(()),
    }
}

fn is_recognised(observed: &Observed, live: &Object) -> bool {
    if live.label(names::MANAGED_BY).is_some() {
        return false;
    }
    let app = observed.name;
    match live.kind {
        Kind::Deployment => is_deployment(live),
        Kind::Service => {
            live.to_ref() == names::primary_service(app)
                && *live.at("/spec/selector") == json!({"app": "postgres"})
        }
        // Any Secret could have a name that a spec gives, so the old Deployment has to vouch for it.
        Kind::ConfigMap | Kind::Secret => {
            let deployment = observed.read(&names::deployment(app));
            let Some(deployment) = deployment.filter(|it| is_deployment(it)) else {
                return false;
            };
            live.to_ref() == names::default_secret(app) || names_it(deployment, live)
        }
        _ => false,
    }
}

fn names_it(workload: &Object, settings: &Object) -> bool {
    pod::names_in(workload.pod_template()).contains(&settings.to_ref())
}

pub fn is_deployment(live: &Object) -> bool {
    *live.at("/spec/selector") == json!({"matchLabels": {"app": "trial"}})
}

pub fn is_database(live: &Object) -> bool {
    *live.at("/spec/selector") == json!({"matchLabels": {"app": "postgres"}})
        && items(live.at("/spec/volumeClaimTemplates")).is_empty()
        && live.owners().is_empty()
}

/// Nothing at all is written for an Application that the Go controller may still be running.
pub fn check_takeover(observed: &Observed, its_database: Option<&Object>) -> Result<(), Problem> {
    let deployment = observed.read(&names::deployment(observed.name));
    let is_adopted =
        deployment.is_some_and(|live| observed.owns(live) || observed.is_labelled_orphan(live));
    if is_adopted || observed.inputs.flags.adopt {
        return Ok(());
    }
    let its_deployment = deployment.filter(|live| is_deployment(live) && live.owners().is_empty());
    match its_deployment.or(its_database) {
        Some(object) => {
            let message = format!("{} {NEEDS_FLAG}", object.to_ref());
            Err(Problem::sync(Reason::Conflict, message))
        }
        None => Ok(()),
    }
}
