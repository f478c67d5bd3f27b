//! The template's `envFrom` entries that name a child which is gone, or going.
//!
//! The Go controller wrote such entries into the spec, where they outlive the child and would keep
//! pods from starting.

use std::collections::BTreeSet;

use crate::objects::{Ref, names};
use crate::plan::model::{Observed, pod};
use crate::plan::spec::App;

#[derive(Default)]
pub struct Departed {
    /// To be left out of the pods.
    pub all: BTreeSet<Ref>,
    /// Those whose name does not show that they were ours, so that the status has to.
    pub to_remember: BTreeSet<Ref>,
}

/// `in_spec` are the objects that the services call for, or refer to.
pub fn find(app: &App, observed: &Observed, in_spec: &BTreeSet<&Ref>) -> Departed {
    let always_ours = [
        names::default_secret(app.name),
        names::connection(app.name),
        names::external_secret(app.name),
    ];
    let mut departed = Departed::default();
    for source in pod::env_sources(app.template()) {
        if in_spec.contains(&source) {
            continue;
        }
        if always_ours.contains(&source) {
            departed.all.insert(source);
        } else if is_former_setting(app, observed, &source) {
            departed.all.insert(source.clone());
            departed.to_remember.insert(source);
        }
    }
    departed
}

fn is_former_setting(app: &App, observed: &Observed, source: &Ref) -> bool {
    let is_of_disabled_database = app.settings.iter().any(|it| it.target == *source);
    if is_of_disabled_database {
        return true;
    }
    let was_child = observed.record(source).is_some()
        || observed
            .status
            .former_children
            .contains(&source.to_string())
        || observed.own(source).is_some();
    // The user may since have made an object of their own under that name.
    was_child && observed.read(source).is_none_or(|live| observed.owns(live))
}
