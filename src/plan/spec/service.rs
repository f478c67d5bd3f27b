//! The Service that `expose` and a pod template come to.

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use crate::api::Expose;
use crate::objects::items;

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
