//! The app's Service.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Map, Value, json};

use crate::api::{Expose, Reason};
use crate::objects::{Object, items, names, set};
use crate::plan::model::{Child, Desired, Intent, Observed, Problem};
use crate::plan::spec::App;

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

/// The number of the first port in a Service's spec, if it can carry HTTP.
pub fn http_port(spec: &Value) -> Option<i32> {
    let first = &spec["ports"][0];
    let number = first["port"].as_i64()?.try_into().ok()?;
    (first["protocol"] == "TCP").then_some(number)
}

/// The Service's spec but for its selector. It is JSON, so that it takes fields newer than this
/// build.
pub fn spec(expose: &Expose, template: &Value) -> Result<Value, String> {
    let overlay = expose.service.as_ref().and_then(|it| it.spec.clone());
    let overlay = overlay.unwrap_or_default();
    let ports = if overlay.contains_key("ports") {
        None
    } else {
        Some(ports(expose, template)?)
    };
    let mut spec = json!(ServiceSpec {
        type_: Some(expose.type_.unwrap_or_default().to_string()),
        ports,
        ..ServiceSpec::default()
    });
    json_patch::merge(&mut spec, &overlay.into());
    if let Some(Value::Array(ports)) = spec.get_mut("ports") {
        ports.iter_mut().for_each(add_defaults);
    }
    Ok(spec)
}

/// The server would add these too, but a port is matched to its node port by them before that.
fn add_defaults(port: &mut Value) {
    if port["protocol"].is_null() {
        port["protocol"] = "TCP".into();
    }
    if port["targetPort"].is_null() {
        port["targetPort"] = port["port"].clone();
    }
}

/// A port that a container declares.
struct Declared<'a> {
    number: i32,
    protocol: &'a str,
    name: Option<&'a str>,
}

/// A port of the Service for each that the containers declare.
fn ports(expose: &Expose, template: &Value) -> Result<Vec<ServicePort>, String> {
    let mut declared = declared_ports(template)?;
    if declared.is_empty() {
        let number = expose
            .port
            .ok_or("spec.expose has no port to expose: give a container `ports`, or set `port`")?;
        declared.push(Declared {
            number,
            protocol: "TCP",
            name: None,
        });
    }

    let mut ports: Vec<ServicePort> = Vec::new();
    for Declared {
        number,
        protocol,
        name,
    } in declared
    {
        let target_port = Some(IntOrString::Int(number));
        let mut same_protocol = ports
            .iter()
            .filter(|other| other.protocol.as_deref() == Some(protocol));
        if same_protocol
            .clone()
            .any(|it| it.target_port == target_port)
        {
            continue;
        }
        if same_protocol.any(|other| other.port == number) {
            return Err(format!(
                "spec.expose.port: another container port is already {number}; choose a different one"
            ));
        }
        let is_free = |name: &str| ports.iter().all(|it| it.name.as_deref() != Some(name));
        let name = match name {
            Some(name) if is_free(name) => name.into(),
            _ => format!("{}-{number}", protocol.to_lowercase()),
        };
        // `expose.port` renumbers only the first.
        let renumbered = expose.port.filter(|_| ports.is_empty());
        ports.push(ServicePort {
            name: Some(name),
            port: renumbered.unwrap_or(number),
            protocol: Some(protocol.into()),
            target_port,
            ..ServicePort::default()
        });
    }
    Ok(ports)
}

/// The ports of the containers, then those of the init containers that keep running.
fn declared_ports(template: &Value) -> Result<Vec<Declared<'_>>, String> {
    let pod = &template["spec"];
    let init_containers = items(&pod["initContainers"]).iter();
    let sidecars = init_containers.filter(|container| container["restartPolicy"] == "Always");
    let containers = items(&pod["containers"]).iter().chain(sidecars);

    let mut declared = Vec::new();
    for port in containers.flat_map(|container| items(&container["ports"])) {
        let number = port["containerPort"].as_i64();
        let number = number.and_then(|number| number.try_into().ok()).ok_or(
            "spec.template: each of a container's ports needs a containerPort, as a whole number with no quotes",
        )?;
        declared.push(Declared {
            number,
            protocol: port["protocol"].as_str().unwrap_or("TCP"),
            name: port["name"].as_str().filter(|name| !name.is_empty()),
        });
    }
    Ok(declared)
}
