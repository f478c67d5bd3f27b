//! The app's Service.

use serde_json::{Map, Value, json};

use crate::api::Reason;
use crate::objects::{Object, names, set};
use crate::plan::model::{Child, Desired, Intent, Observed, Problem};
use crate::plan::spec::App;
use crate::plan::spec::service::{http_port, spec};

/// Either of these makes a Service headless.
const ADDRESS_FIELDS: [&str; 2] = ["clusterIP", "clusterIPs"];

#[derive(Default)]
pub struct ServicePlan {
    pub intent: Intent,
    /// Where hosts can be routed once the plan has run. None if no Service of ours has such a port.
    pub http_port: Option<i32>,
}

/// `template` is that of the pods which are to be served.
pub fn plan(app: &App, observed: &Observed, template: &Value) -> ServicePlan {
    let Some(expose) = &app.spec.expose else {
        return ServicePlan::default();
    };
    let target = names::app_service(app.name);
    let live = observed.ownership(&target).live();
    let live_port = live.and_then(|live| http_port(live.at("/spec")));
    // The spec's own template has been checked, but an earlier one may have no port to expose.
    let Ok(mut spec) = spec(expose, template) else {
        return ServicePlan {
            intent: Intent::of([Child::Hold(target)]),
            http_port: live_port,
        };
    };
    spec["selector"] = json!(super::pod_labels(app));
    let problem = live.and_then(|live| keep_address(live, &mut spec));

    let overlay = expose.service.clone().unwrap_or_default();
    let given = overlay.spec.unwrap_or_default();
    let mut desired = Desired::new(target, &json!({"spec": spec}))
        .owning(given_fields(&spec, &given))
        .with_metadata(&json!(overlay.metadata));
    if let Some(hint) = hint(&given, live) {
        desired = desired.with_hint(hint);
    }
    ServicePlan {
        http_port: if observed.can_apply(&desired) {
            http_port(&spec)
        } else {
            live_port
        },
        intent: Intent::of([Child::Apply(desired)]).with_problems(problem),
    }
}

/// The fields that `spec` has only on account of `expose.service.spec`.
fn given_fields<'a>(spec: &'a Value, given: &Map<String, Value>) -> Vec<&'a str> {
    let is_given = |field: &&str| match *field {
        "type" | "selector" => false,
        "ports" => given.contains_key("ports"),
        _ => true,
    };
    let fields = spec.as_object().into_iter().flat_map(Map::keys);
    fields.map(String::as_str).filter(is_given).collect()
}

/// No update makes a Service headless, or gives a headless one an address. So that part of `spec`
/// is put back as it is in `live`, and the rest can still be applied.
fn keep_address(live: &Object, spec: &mut Value) -> Option<Problem> {
    let is_only_a_name = |spec: &Value| spec["type"] == "ExternalName";
    if is_only_a_name(spec) || is_only_a_name(live.at("/spec")) {
        return None;
    }
    let address_was_given = live.given_fields().any(|it| ADDRESS_FIELDS.contains(&it));
    let (change, kept) = match (is_headless(live.at("/spec")), is_headless(spec)) {
        (false, true) => ("become headless", Value::Null),
        (true, false) if address_was_given => ("stop being headless", "None".into()),
        _ => return None,
    };
    set(spec, "clusterIP", kept);
    set(spec, "clusterIPs", Value::Null);
    let message = format!(
        "spec.expose.service.spec.clusterIP: {} cannot {change} in place; {}",
        live.to_ref(),
        how_to_replace(live)
    );
    Some(Problem::sync(Reason::ChangeRefused, message))
}

fn is_headless(spec: &Value) -> bool {
    spec["clusterIP"] == "None" || spec["clusterIPs"][0] == "None"
}

/// The fix for a refused write, where `expose.service.spec` is or was in use.
fn hint(given: &Map<String, Value>, live: Option<&Object>) -> Option<String> {
    const CORRECT: &str = "correct spec.expose.service.spec";
    let was_given = live.is_some_and(|live| live.given_fields().next().is_some());
    if given.is_empty() && !was_given {
        return None;
    }
    Some(match live {
        None => CORRECT.into(),
        Some(live) => format!(
            "{CORRECT}, or if the field cannot change in place, {}",
            how_to_replace(live)
        ),
    })
}

fn how_to_replace(live: &Object) -> String {
    format!(
        "run `kubectl delete service {} -n {}`, and it is made again with new addresses",
        live.name(),
        live.namespace()
    )
}
