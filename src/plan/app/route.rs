//! The Ingress or the HTTPRoute that takes the app's hosts to its Service. Each is named like the
//! Application.

use k8s_openapi::api::networking::v1::{
    HTTPIngressPath, HTTPIngressRuleValue, Ingress, IngressBackend, IngressRule,
    IngressServiceBackend, IngressSpec, IngressTLS, ServiceBackendPort,
};
use serde_json::{Value, json};

use crate::api::{Expose, Gateway, Reason, given};
use crate::objects::{CHALLENGES, Kind, Object, Ref, Route, items, names, set};
use crate::plan::model::{Child, Desired, Impact, Intent, Observed, Problem};
use crate::plan::spec::App;

const KINDS: [Kind; 2] = [Kind::Ingress, Kind::HTTPRoute];

/// With no `port`, there is no Service of ours to route to, and any route stays as it is.
pub fn plan(app: &App, observed: &Observed, port: Option<i32>) -> Intent {
    let Some(expose) = app.spec.expose.as_ref().filter(|it| !it.hosts.is_empty()) else {
        return Intent::default();
    };
    let (kind, other_kind) = match expose.gateway {
        Some(_) => (Kind::HTTPRoute, Kind::Ingress),
        None => (Kind::Ingress, Kind::HTTPRoute),
    };
    let target = Ref::new(kind, app.name);
    let desired = port.map(|port| match &expose.gateway {
        Some(gateway) => http_route(target.clone(), expose, gateway, port),
        None => with_challenges(ingress(target.clone(), expose, port), observed.own(&target)),
    });
    let can_be_written = desired.as_ref().is_some_and(|it| observed.can_apply(it));

    let mut intent = Intent::of([desired.map_or(Child::Hold(target), Child::Apply)]);
    if !can_be_written && let Some(replaced) = live(observed, other_kind) {
        intent.children.push(Child::Keep(replaced.to_ref()));
    }
    intent
}

fn ingress(target: Ref, expose: &Expose, port: i32) -> Desired {
    let settings = expose.ingress.clone().unwrap_or_default();
    let path = HTTPIngressPath {
        path: Some(expose.path().into()),
        path_type: "Prefix".into(),
        backend: IngressBackend {
            service: Some(IngressServiceBackend {
                name: names::app_service(&target.name).name,
                port: Some(ServiceBackendPort {
                    number: Some(port),
                    name: None,
                }),
            }),
            resource: None,
        },
    };
    let rule = |host: &String| IngressRule {
        host: Some(host.clone()),
        http: Some(HTTPIngressRuleValue {
            paths: vec![path.clone()],
        }),
    };
    let tls = given(&settings.tls_secret).map(|secret| IngressTLS {
        hosts: Some(expose.hosts.clone()),
        secret_name: Some(secret.into()),
    });
    let class = given(&settings.class_name);
    let ingress = Ingress {
        spec: Some(IngressSpec {
            ingress_class_name: class.map(String::from),
            rules: Some(expose.hosts.iter().map(rule).collect()),
            tls: tls.map(|tls| vec![tls]),
            default_backend: None,
        }),
        ..Ingress::default()
    };
    // The server gives the default class only at creation, so a class that we did not set stays.
    Desired::new(target, &ingress)
        .owning(class.map(|_| "ingressClassName"))
        .with_metadata(&json!({"annotations": settings.annotations}))
}

/// cert-manager may answer a challenge through this very Ingress, and takes its path away afterwards.
fn with_challenges(mut desired: Desired, live: Option<&Object>) -> Desired {
    let our_service = names::app_service(&desired.target.name).name;
    let is_a_challenge = |path: &&Value| {
        let is_below = path["path"]
            .as_str()
            .is_some_and(|it| it.starts_with(CHALLENGES));
        is_below && path["backend"]["service"]["name"] != our_service
    };
    let rules = desired.body.json["spec"]["rules"]
        .as_array_mut()
        .expect("there is a host");
    for theirs in live.iter().flat_map(|it| items(it.at("/spec/rules"))) {
        let challenges = items(&theirs["http"]["paths"])
            .iter()
            .filter(is_a_challenge);
        let mut paths: Vec<Value> = challenges.cloned().collect();
        match rules.iter_mut().find(|ours| ours["host"] == theirs["host"]) {
            Some(ours) => {
                paths.extend_from_slice(items(&ours["http"]["paths"]));
                ours["http"]["paths"] = paths.into();
            }
            None if paths.is_empty() => {}
            None => {
                let mut rule = theirs.clone();
                rule["http"]["paths"] = paths.into();
                rules.push(rule);
            }
        }
    }
    desired
}

/// The CRD's defaults are spelled out, so that what is stored equals what was sent.
fn http_route(target: Ref, expose: &Expose, gateway: &Gateway, port: i32) -> Desired {
    let mut parent = json!({
        "group": "gateway.networking.k8s.io",
        "kind": "Gateway",
        "name": gateway.name,
    });
    set(&mut parent, "namespace", given(&gateway.namespace).into());
    set(
        &mut parent,
        "sectionName",
        given(&gateway.section_name).into(),
    );
    let service = names::app_service(&target.name).name;
    let backend =
        json!({"group": "", "kind": "Service", "name": service, "port": port, "weight": 1});
    let path = json!({"path": {"type": "PathPrefix", "value": expose.path()}});
    let spec = json!({
        "parentRefs": [parent],
        "hostnames": expose.hosts,
        "rules": [{"matches": [path], "backendRefs": [backend]}],
    });
    Desired::new(target, &json!({"spec": spec}))
}

/// Our route of this kind. It is asked for only if the status names it, so an Application with no
/// hosts costs no request.
fn live<'a>(observed: &Observed<'a>, kind: Kind) -> Option<&'a Object> {
    let target = Ref::new(kind, observed.name);
    if observed.status.children.contains_key(&target.to_string()) {
        return observed.read(&target).filter(|it| observed.owns(it));
    }
    observed.own(&target)
}

/// The addresses that our routes serve now.
pub fn urls(observed: &Observed) -> Vec<String> {
    let route = KINDS.into_iter().find_map(|kind| live(observed, kind));
    route.map(|it| Route::of(it).urls).unwrap_or_default()
}

/// What the Gateway has against the HTTPRoute as it is now.
pub fn rejection(observed: &Observed) -> Option<Problem> {
    let route = live(observed, Kind::HTTPRoute)?;
    let cause = Route::of(route).rejection?;
    let message = format!(
        "{} is rejected by {cause}; check spec.expose, and the Gateway's listeners",
        route.to_ref()
    );
    Some(Problem::rollout(Reason::RouteRejected, message).with_impact(Impact::Failure))
}
