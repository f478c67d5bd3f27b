//! A typed view of an Ingress or an HTTPRoute.

use k8s_openapi::api::networking::v1::{IngressRule, IngressSpec};
use serde::Deserialize;

use super::{Kind, Object};

/// Where cert-manager adds a path of its own for a while.
pub const CHALLENGES: &str = "/.well-known/acme-challenge/";
/// How much of a Gateway's message is kept. It may have 32 KiB.
const LONGEST_MESSAGE: usize = 500;

pub struct Route {
    pub urls: Vec<String>,
    /// The Gateway that rejects the current spec, with its reason and its message.
    pub rejection: Option<String>,
}

impl Route {
    pub fn of(route: &Object) -> Self {
        if route.kind == Kind::Ingress {
            return Self {
                urls: ingress_urls(route),
                rejection: None,
            };
        }
        let spec = HttpRouteSpec::deserialize(route.at("/spec")).unwrap_or_default();
        // Only the Gateway's listeners know the scheme.
        let path = route
            .text("/spec/rules/0/matches/0/path/value")
            .trim_end_matches('/');
        let url = |host: &String| format!("https://{host}{path}");
        Self {
            urls: spec.hostnames.iter().map(url).collect(),
            rejection: spec.parent_refs.iter().find_map(|it| rejection(route, it)),
        }
    }
}

fn ingress_urls(ingress: &Object) -> Vec<String> {
    let spec = IngressSpec::deserialize(ingress.at("/spec")).unwrap_or_default();
    let has_tls = spec.tls.is_some_and(|tls| !tls.is_empty());
    let scheme = if has_tls { "https" } else { "http" };
    let url = |rule: IngressRule| {
        let mut paths = rule.http?.paths.into_iter().filter_map(|it| it.path);
        let path = paths.find(|it| !it.starts_with(CHALLENGES))?;
        Some(format!(
            "{scheme}://{}{}",
            rule.host?,
            path.trim_end_matches('/')
        ))
    };
    spec.rules.into_iter().flatten().filter_map(url).collect()
}

fn rejection(route: &Object, gateway: &ParentRef) -> Option<String> {
    let status: HttpRouteStatus = route.status();
    let namespace = route.namespace();
    let objection = status
        .parents
        .iter()
        .filter(|parent| parent.parent_ref.identity(namespace) == gateway.identity(namespace))
        .flat_map(|parent| &parent.conditions)
        .filter(|it| it.observed_generation == route.generation())
        .filter(|it| matches!(it.type_.as_str(), "Accepted" | "ResolvedRefs"))
        .find(|it| it.status == "False")?;
    let mut text = format!("Gateway {}: {}", gateway.name, objection.reason);
    if !objection.message.is_empty() {
        text += ": ";
        text.extend(objection.message.chars().take(LONGEST_MESSAGE));
    }
    Some(text)
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpRouteSpec {
    hostnames: Vec<String>,
    parent_refs: Vec<ParentRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParentRef {
    name: String,
    namespace: Option<String>,
    section_name: Option<String>,
}

impl ParentRef {
    /// A controller may spell out the namespace that the route leaves to its default.
    fn identity<'a>(&'a self, default_namespace: &'a str) -> (&'a str, &'a str, Option<&'a str>) {
        let namespace = self.namespace.as_deref().unwrap_or(default_namespace);
        (namespace, &self.name, self.section_name.as_deref())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HttpRouteStatus {
    parents: Vec<ParentStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParentStatus {
    parent_ref: ParentRef,
    conditions: Vec<RouteCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RouteCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    reason: String,
    message: String,
    observed_generation: i64,
}
