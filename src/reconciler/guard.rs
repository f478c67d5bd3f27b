//! Keeps a fault in the planner to the Application that has met it. Otherwise one spec would end the
//! process for every tenant, and again at each start.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::api::Reason;
use crate::plan::{self, Inputs, Plan, Problem, View};

pub fn plan(view: &View, inputs: &Inputs) -> Plan {
    guarded(plan::plan, view, inputs)
}

/// A plan that writes nothing but the status, if even that can be made.
pub fn only_the_problem(view: &View, inputs: &Inputs, problem: Problem) -> Plan {
    let plan = catch_unwind(AssertUnwindSafe(|| {
        plan::interrupted(view, inputs, problem.clone())
    }));
    plan.ok().flatten().unwrap_or_else(|| Plan {
        problems: vec![problem],
        ..Plan::default()
    })
}

/// The planner changes nothing that it is given, so a panic leaves nothing half done.
fn guarded(planner: fn(&View, &Inputs) -> Plan, view: &View, inputs: &Inputs) -> Plan {
    catch_unwind(AssertUnwindSafe(|| planner(view, inputs))).unwrap_or_else(|_| {
        let message = "app-reconciler has met a fault of its own, so it changes nothing for this Application; \
                       undo the last edit, and report the fault with the line that the log names";
        only_the_problem(view, inputs, Problem::sync(Reason::InternalError, message))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::ConditionType;
    use crate::objects::{AppId, Kind, Object};

    #[test]
    fn a_panic_becomes_a_failure_in_the_status() {
        let mut view = View::empty(AppId::new("ns", "shop"));
        view.application = Some(Object::new(
            Kind::Application,
            json!({"metadata": {"name": "shop"}}),
        ));
        let inputs = crate::reconciler::inputs(Default::default(), None);
        let plan = guarded(|_, _| panic!("MARK"), &view, &inputs);
        assert!(plan.actions.is_empty() && plan.has_failure());
        let status = plan.status.unwrap();
        let synced = status.condition(ConditionType::Synced).unwrap();
        assert_eq!(synced.reason, "InternalError");
        assert!(!synced.message.contains("MARK"));
    }
}
