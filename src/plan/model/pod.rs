//! Pods by their labels, and the parts of a pod template that name ConfigMaps and Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMapEnvSource, EnvFromSource, SecretEnvSource};
use serde_json::Value;

use super::{Observed, Search};
use crate::objects::{Kind, Object, PodState, Ref, entries, items, names};

/// No list shows a pod, so nothing tells us when one has ended. We look again after this time.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// The labels that select the pods of one role, and no others.
pub fn role_labels(app: &str, role: &str) -> BTreeMap<String, String> {
    let labels = [(names::PART_OF, app), (names::ROLE, role)];
    labels.map(|(key, value)| (key.into(), value.into())).into()
}

pub fn role_selector(app: &str, role: &str) -> String {
    format!("{}={app},{}={role}", names::PART_OF, names::ROLE)
}

/// The pods that run or still may. One that is being deleted runs on for its grace period.
pub fn unfinished<'a>(
    observed: &Observed<'a>,
    selector: String,
) -> impl Iterator<Item = &'a Object> + use<'a> {
    let pods = observed.search(Search::PodsToActOn(selector)).iter();
    pods.filter(|pod| !PodState::of(pod).is_over())
}

/// The init containers, then the others.
pub fn containers(template: &Value) -> impl Iterator<Item = &Value> {
    let init = items(&template["spec"]["initContainers"]).iter();
    init.chain(items(&template["spec"]["containers"]))
}

/// The `envFrom` entry for a ConfigMap or a Secret.
pub fn env_from(source: &Ref) -> EnvFromSource {
    let name = source.name.clone();
    let optional = None;
    let mut entry = EnvFromSource::default();
    if source.kind == Kind::Secret {
        entry.secret_ref = Some(SecretEnvSource { name, optional });
    } else {
        entry.config_map_ref = Some(ConfigMapEnvSource { name, optional });
    }
    entry
}

/// The object that an `envFrom` entry names.
pub fn env_source(entry: &Value) -> Option<Ref> {
    let named = |kind: Kind, field: &str| Some(Ref::new(kind, entry[field]["name"].as_str()?));
    named(Kind::Secret, "secretRef").or_else(|| named(Kind::ConfigMap, "configMapRef"))
}

pub fn env_sources(template: &Value) -> impl Iterator<Item = Ref> {
    containers(template)
        .flat_map(|container| items(&container["envFrom"]))
        .filter_map(env_source)
}

/// Every ConfigMap and Secret that the template names, anywhere.
pub fn names_in(template: &Value) -> BTreeSet<Ref> {
    let mut found = BTreeSet::new();
    collect_names("spec", &template["spec"], &mut found);
    found
}

/// `field` is the name that `value`, or the list that holds it, has in its parent.
fn collect_names(field: &str, value: &Value, found: &mut BTreeSet<Ref>) {
    let kind = match field {
        "secret" | "secretRef" | "secretKeyRef" | "imagePullSecrets" | "nodePublishSecretRef" => {
            Some(Kind::Secret)
        }
        "configMap" | "configMapRef" | "configMapKeyRef" => Some(Kind::ConfigMap),
        _ => None,
    };
    if let (Some(kind), Some(name)) = (kind, value["name"].as_str()) {
        found.insert(Ref::new(kind, name));
    }
    if let Some(name) = value["secretName"].as_str() {
        found.insert(Ref::new(Kind::Secret, name));
    }
    for item in items(value) {
        collect_names(field, item, found);
    }
    for (field, value) in entries(value) {
        collect_names(field, value, found);
    }
}

/// The end of the message for a failed Job, none of which is retried by itself.
pub fn how_to_retry(job: &Object) -> String {
    let (namespace, name) = (job.namespace(), job.name());
    format!("to retry, run `kubectl delete job -n {namespace} {name}`, or change the spec")
}
