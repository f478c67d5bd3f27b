//! `spec.expose`, and metadata for children. Doc comments here are what `kubectl explain` prints.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::application::any_object;

pub const MAX_HOSTS: usize = 64;

#[derive(Clone, Debug, Default, Serialize, Deserialize, KubeSchema)]
#[x_kube(
    validation = Rule::new("!has(self.ingress) || !has(self.gateway)")
        .message("give either ingress or gateway, not both"),
    validation = Rule::new("!has(self.ingress) && !has(self.gateway) || has(self.hosts) && size(self.hosts) > 0")
        .message("ingress and gateway need hosts: list at least one, such as shop.example.com"),
    validation = Rule::new("!has(self.gateway) || !has(self.hosts) || size(self.hosts) <= 16")
        .message("an HTTPRoute takes at most 16 hosts: list fewer, or use a wildcard")
)]
pub struct Expose {
    /// The Service's type. The default is ClusterIP.
    #[serde(rename = "type")]
    pub type_: Option<ServiceType>,
    /// The Service's number for the first container port. The default is the container's own.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// Merged over the Service that would be made without it.
    pub service: Option<ServiceOverlay>,
    /// Host names to route to the Service's first port, by an Ingress unless gateway is given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "hosts")]
    pub hosts: Vec<String>,
    /// Route only this prefix, such as /api, so that another Application can share the hosts. The app gets the whole path.
    pub path: Option<String>,
    /// Settings for the Ingress.
    pub ingress: Option<IngressSettings>,
    /// The Gateway to attach an HTTPRoute to, in place of an Ingress.
    pub gateway: Option<Gateway>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema, strum::Display)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ServiceOverlay {
    /// Labels and annotations for the Service.
    pub metadata: Option<Metadata>,
    /// Any fields of a Service's spec. A list replaces ours, and a selector is ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub spec: Option<serde_json::Map<String, Value>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Metadata {
    /// Labels to add. They cannot replace the reconciler's own.
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations to add. They cannot replace the reconciler's own.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressSettings {
    /// The IngressClass. When absent, a new Ingress gets the cluster's default.
    pub class_name: Option<String>,
    /// The Secret with the certificate for the hosts. When absent, they are served over plain HTTP.
    pub tls_secret: Option<String>,
    /// Annotations for the Ingress.
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Gateway {
    /// The Gateway's name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// The Gateway's namespace. The default is the Application's.
    pub namespace: Option<String>,
    /// One listener of the Gateway. The default is all that allow the route.
    pub section_name: Option<String>,
}

impl Expose {
    /// With no slash at its end, unless it is the root.
    pub fn path(&self) -> &str {
        match self
            .path
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches('/')
        {
            "" => "/",
            path => path,
        }
    }
}

fn hosts(_: &mut SchemaGenerator) -> Schema {
    let label = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
    let is_name = format!("self.matches('^([*][.])?{label}([.]{label})*$')");
    json_schema!({
        "type": "array",
        "maxItems": MAX_HOSTS,
        "x-kubernetes-list-type": "set",
        "items": {
            "type": "string",
            "maxLength": 253,
            "x-kubernetes-validations": [{
                "rule": format!("{is_name} && !self.matches('^[0-9.]*$')"),
                "message": "use a DNS name in lower case, such as shop.example.com, with no scheme, port or path",
            }],
        },
    })
}
