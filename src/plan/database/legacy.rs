//! The Go controller's database. It has no volume, so a restart would erase it, and we leave it and
//! all that it uses alone.

use super::DatabasePlan;
use crate::api::Reason;
use crate::objects::{Object, names};
use crate::plan::model::{Binding, Dependency, Intent, Observed, Problem, go_controller, pod};

pub fn find<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let stateful_set = observed.read(&names::stateful_set(observed.name))?;
    go_controller::is_database(stateful_set).then_some(stateful_set)
}

/// The app keeps the very settings that the old database was started with.
pub fn plan(stateful_set: &Object) -> DatabasePlan {
    DatabasePlan {
        intent: Intent::default().with_problems([notice(stateful_set)]),
        binding: Dependency::Ready(Binding {
            sources: pod::env_sources(stateful_set.pod_template()).collect(),
            ..Binding::default()
        }),
        tools: None,
    }
}

pub fn notice(stateful_set: &Object) -> Problem {
    let message = format!(
        "{} has no volume, so a restart would erase it and it is left alone; \
         dump it, delete it and restore (docs/from-the-go-controller.md)",
        stateful_set.to_ref()
    );
    Problem::database(Reason::LegacyDatabase, message)
}
