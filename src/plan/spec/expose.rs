//! Checks `spec.expose`. The server judges what is passed on to the Service.

use serde_json::Value;

use super::metadata;
use super::service;
use crate::api::{Expose, MAX_HOSTS, ServiceOverlay, given};
use crate::objects::{items, names};

const MAX_HOSTS_OF_HTTP_ROUTE: usize = 16;

pub fn check(expose: &Expose, template: &Value) -> Result<(), String> {
    if let Some(overlay) = &expose.service {
        check_overlay(overlay)?;
    }
    let service = service::spec(expose, template)?;
    check_route(expose)?;
    check_hosts(&expose.hosts)?;
    check_path(expose.path())?;
    if !expose.hosts.is_empty() && service::http_port(&service).is_none() {
        return Err(
            "spec.expose.hosts are routed to the Service's first port: put a TCP port first".into(),
        );
    }
    Ok(())
}

fn check_overlay(overlay: &ServiceOverlay) -> Result<(), String> {
    const PATH: &str = "spec.expose.service";
    metadata::check(&format!("{PATH}.metadata"), overlay.metadata.as_ref())?;
    let Some(spec) = &overlay.spec else {
        return Ok(());
    };
    let is_field = |key: &String| !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric());
    if !spec.keys().all(is_field) {
        return Err(format!(
            "{PATH}.spec has a key that is no field's name; see `kubectl explain service.spec`"
        ));
    }
    if let Some(ports) = spec.get("ports") {
        let has_number = |port: &Value| matches!(port["port"].as_i64(), Some(1..=65535));
        if !ports.is_array() || !items(ports).iter().all(has_number) {
            return Err(format!(
                "{PATH}.spec.ports must be a list in which each has a `port` from 1 to 65535, \
                 with no quotes"
            ));
        }
    }
    Ok(())
}

fn check_route(expose: &Expose) -> Result<(), String> {
    if expose.ingress.is_some() && expose.gateway.is_some() {
        return Err("spec.expose: give either ingress or gateway, not both".into());
    }
    if (expose.ingress.is_some() || expose.gateway.is_some()) && expose.hosts.is_empty() {
        return Err("spec.expose: ingress and gateway need hosts: \
                    list at least one, such as shop.example.com"
            .into());
    }
    if let Some(ingress) = &expose.ingress {
        check_name("ingress.className", given(&ingress.class_name))?;
        check_name("ingress.tlsSecret", given(&ingress.tls_secret))?;
        metadata::check_annotations("spec.expose.ingress.annotations", &ingress.annotations)?;
    }
    if let Some(gateway) = &expose.gateway {
        check_name("gateway.name", Some(&gateway.name))?;
        check_name("gateway.namespace", given(&gateway.namespace))?;
        check_name("gateway.sectionName", given(&gateway.section_name))?;
        if expose.hosts.len() > MAX_HOSTS_OF_HTTP_ROUTE {
            return Err(format!(
                "spec.expose: an HTTPRoute takes at most {MAX_HOSTS_OF_HTTP_ROUTE} hosts: \
                 list fewer, or use a wildcard"
            ));
        }
    }
    Ok(())
}

fn check_name(field: &str, name: Option<&str>) -> Result<(), String> {
    if name.is_none_or(names::is_valid) {
        return Ok(());
    }
    Err(format!(
        "spec.expose.{field} is not a valid name: use lower-case letters, digits, '-' and '.'"
    ))
}

fn check_hosts(hosts: &[String]) -> Result<(), String> {
    if hosts.len() > MAX_HOSTS {
        return Err(format!(
            "spec.expose.hosts: list at most {MAX_HOSTS}, or use a wildcard"
        ));
    }
    for (index, host) in hosts.iter().enumerate() {
        if !is_host(host) {
            return Err(format!(
                "spec.expose.hosts[{index}]: use a DNS name in lower case, \
                 such as shop.example.com, with no scheme, port or path"
            ));
        }
        if hosts[..index].contains(host) {
            return Err(format!(
                "spec.expose.hosts[{index}]: {host} is listed twice; remove one"
            ));
        }
    }
    Ok(())
}

/// Ingress controllers put it into their own configuration, and some would read it as a pattern.
fn check_path(path: &str) -> Result<(), String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
    if path == "/" || super::mounts::is_clean(path) && path.chars().all(is_plain) {
        return Ok(());
    }
    Err("spec.expose.path: give a prefix such as /api, with letters, digits, '-', '_', '.' and '~' \
         between its slashes. It covers all that is below it, so it needs no pattern"
        .into())
}

fn is_host(host: &str) -> bool {
    let name = host.strip_prefix("*.").unwrap_or(host);
    let is_address = host.chars().all(|c| c.is_ascii_digit() || c == '.');
    let fits = host.len() <= 253 && name.split('.').all(|label| label.len() <= 63);
    names::is_valid(name) && fits && !is_address
}
