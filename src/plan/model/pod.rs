//! Pods by their labels, and the parts of a pod template that name ConfigMaps and Secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMapEnvSource, EnvFromSource, SecretEnvSource};
use serde_json::{Value, json};

use super::{Observed, Search};
use crate::objects::{Kind, Object, PodState, Ref, entries, items, names};

/// No list shows a pod, so nothing tells us when one has ended. We look again after this time.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// The fields of a pod whose `name` is a Secret's.
const SECRET_FIELDS: [&str; 5] = [
    "secret",
    "secretRef",
    "secretKeyRef",
    "imagePullSecrets",
    "nodePublishSecretRef",
];

/// The labels that select the pods of one role, and no others.
pub fn role_labels(app: &str, role: &str) -> BTreeMap<String, String> {
    let labels = [(names::PART_OF, app), (names::ROLE, role)];
    labels.map(|(key, value)| (key.into(), value.into())).into()
}

pub fn role_selector(app: &str, role: &str) -> String {
    format!("{}={app},{}={role}", names::PART_OF, names::ROLE)
}

/// The pods whose work runs or still may. One that is being deleted runs on for its grace period.
pub fn unfinished<'a>(
    observed: &Observed<'a>,
    selector: String,
) -> impl Iterator<Item = &'a Object> + use<'a> {
    let pods = observed.search(Search::PodsToActOn(selector)).iter();
    pods.filter(|pod| !is_finished(pod))
}

/// A Job's pod may be done before its phase says so, since one that is deleted while it waits will
/// not start.
fn is_finished(pod: &Object) -> bool {
    let state = PodState::of(pod);
    if pod.text("/spec/restartPolicy") != "Never" {
        return state.is_over();
    }
    let containers = items(pod.at("/spec/containers")).iter();
    let mut names = containers.filter_map(|container| container["name"].as_str());
    let will_never_start = pod.is_deleting() && !names.any(|name| has_started(pod, name));
    state.is_over() || will_never_start
}

/// Whether ending a Job's pod would interrupt something, or its work has been begun. A sidecar, or
/// an init container that is done, is no such thing.
pub fn has_started(pod: &Object, main_container: &str) -> bool {
    let state = PodState::of(pod);
    let is_at_work = |container: &Value| {
        let name = container["name"].as_str().unwrap_or_default();
        container["restartPolicy"] != "Always" && state.is_running(name)
    };
    let has_no_details = state.containers().next().is_none();
    let runs_as_a_whole = has_no_details && matches!(state.phase(), "Running" | "Succeeded");
    let mut init_containers = items(pod.at("/spec/initContainers")).iter();
    runs_as_a_whole || state.has_run(main_container) || init_containers.any(is_at_work)
}

/// The images of the containers, then of the init containers.
pub fn images(template: &Value) -> Vec<String> {
    let init = items(&template["spec"]["initContainers"]);
    let mut images: Vec<String> = Vec::new();
    for container in items(&template["spec"]["containers"]).iter().chain(init) {
        let image = container["image"].as_str().unwrap_or_default();
        if !images.iter().any(|known| known == image) {
            images.push(image.into());
        }
    }
    images
}

/// The init containers, then the others.
pub fn containers(template: &Value) -> impl Iterator<Item = &Value> {
    let init = items(&template["spec"]["initContainers"]).iter();
    init.chain(items(&template["spec"]["containers"]))
}

/// The claims that the template mounts.
pub fn claims(template: &Value) -> impl Iterator<Item = Ref> {
    let volumes = items(&template["spec"]["volumes"]).iter();
    let names = volumes.filter_map(|it| it["persistentVolumeClaim"]["claimName"].as_str());
    names.map(|name| Ref::new(Kind::PersistentVolumeClaim, name))
}

/// Has the pod share a node with all others that mount the app's volumes. The rule selects the pod
/// itself too, and for such a rule the scheduler lets the first pod go anywhere.
pub fn join_the_volumes_node(template: &mut Value, app: &str) {
    template["metadata"]["labels"][names::VOLUMES_OF] = app.into();
    add_affinity(template, REQUIRED, on_the_node_of(names::VOLUMES_OF, app));
}

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub fn on_the_node_of(label: &str, value: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {label: value}}, "topologyKey": "kubernetes.io/hostname"})
}

/// `list` is [`REQUIRED`] or [`PREFERRED`].
pub fn add_affinity(template: &mut Value, list: &str, rule: Value) {
    let rules = &mut template["spec"]["affinity"]["podAffinity"][list];
    *rules = [items(rules), &[rule]].concat().into();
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
    collect_names("spec", &template["spec"], true, &mut found);
    found
}

/// Those of them that a pod cannot start without.
pub fn required_names_in(template: &Value) -> BTreeSet<Ref> {
    let mut found = BTreeSet::new();
    collect_names("spec", &template["spec"], false, &mut found);
    found
}

/// `field` is the name that `value`, or the list that holds it, has in its parent.
fn collect_names(field: &str, value: &Value, with_optional: bool, found: &mut BTreeSet<Ref>) {
    if value["optional"] == true && !with_optional {
        return;
    }
    if let (Some(kind), Some(name)) = (kind_named_in(field), value["name"].as_str()) {
        found.insert(Ref::new(kind, name));
    }
    if let Some(name) = value["secretName"].as_str() {
        found.insert(Ref::new(Kind::Secret, name));
    }
    for item in items(value) {
        collect_names(field, item, with_optional, found);
    }
    for (field, value) in entries(value) {
        collect_names(field, value, with_optional, found);
    }
}

fn kind_named_in(field: &str) -> Option<Kind> {
    match field {
        _ if SECRET_FIELDS.contains(&field) => Some(Kind::Secret),
        "configMap" | "configMapRef" | "configMapKeyRef" => Some(Kind::ConfigMap),
        _ => None,
    }
}

/// Has the template name `to` wherever it names the Secret or the ConfigMap `from`.
pub fn rename(template: &mut Value, from: &Ref, to: &Ref) {
    rename_in("spec", &mut template["spec"], from, &to.name);
}

fn rename_in(field: &str, value: &mut Value, from: &Ref, to: &str) {
    match value {
        Value::Array(list) => list
            .iter_mut()
            .for_each(|it| rename_in(field, it, from, to)),
        Value::Object(fields) => {
            for (key, inner) in fields {
                let kind = match key.as_str() {
                    "secretName" => Some(Kind::Secret),
                    "name" => kind_named_in(field),
                    _ => None,
                };
                if kind == Some(from.kind) && *inner == from.name {
                    *inner = to.into();
                }
                rename_in(key, inner, from, to);
            }
        }
        _ => {}
    }
}

/// Whether a volume of the user's own has the name that the external secret's would have. The
/// user's then wins.
pub fn has_own_secret_volume(template: &Value, app: &str) -> bool {
    let mut volumes = items(&template["spec"]["volumes"]).iter();
    let named = volumes.find(|volume| volume["name"] == names::SECRET_VOLUME);
    named.is_some_and(|volume| volume["secret"]["secretName"] != names::external_secret(app).name)
}
