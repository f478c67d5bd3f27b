//! Gives the rehearsal's pod other Secrets, ConfigMaps and variables wherever the real ones would
//! lead out of it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use super::Obstacle;
use super::login::RealLogin;
use crate::objects::{Data, Kind, Object, Ref, items, names, set};
use crate::plan::model::{Desired, Observed, hash, pod};
use crate::plan::spec::App;

const PLACEHOLDER: &str = "withheld-from-the-rehearsal";

#[derive(Default)]
pub struct Replaced {
    pub stand_ins: Vec<Desired>,
    /// The names of the Secrets that have become placeholders.
    pub withheld: Vec<String>,
}

pub fn name(app: &str, real: &Ref) -> Ref {
    names::stand_in(app, real.kind, &hash("", &real.name)[..8])
}

pub fn replace(
    app: &App,
    observed: &Observed,
    template: &mut Value,
    connection: &Ref,
    hash_key: &str,
) -> Result<Replaced, Obstacle> {
    let data_of = |source: &Ref| observed.read(source).map(Object::data);
    let valkey = names::valkey(app.name, Kind::Secret);
    let real = data_of(connection).ok_or_else(|| Obstacle::Missing(connection.clone()))?;
    let valkey_data = app
        .spec
        .valkey()
        .and_then(|_| data_of(&valkey))
        .unwrap_or_default();
    let login = RealLogin::new(observed.namespace(), app.name, &real, &valkey_data);
    replace_in_containers(&login, template)?;

    // Only the kubelet reads these.
    let pull_secrets = template["spec"]["imagePullSecrets"].take();
    let required = pod::required_names_in(template);
    let mut sources = pod::names_in(template);
    sources.insert(connection.clone());
    // The keys open the copy's rows.
    sources.remove(&names::generated(app.name));

    let mut replaced = Replaced::default();
    for source in sources {
        let live = names::is_valid(&source.name)
            .then(|| observed.read(&source))
            .flatten();
        if live.is_none() && required.contains(&source) {
            return Err(Obstacle::Missing(source));
        }
        let is_a_login = source == *connection || source == valkey;
        let is_given = source.kind == Kind::ConfigMap || is_a_login || is_named(app, &source);
        let real = live.map(Object::data).unwrap_or_default();
        let data = for_the_copy(&login, &source, &real, is_given)?;
        if data.values().any(|it| it == PLACEHOLDER.as_bytes()) {
            replaced.withheld.push(source.name.clone());
        }
        // A Secret may get other content before the pod starts, so only one that is named stays.
        if is_given && !is_a_login && data == real {
            continue;
        }
        let target = name(app.name, &source);
        pod::rename(template, &source, &target);
        replaced.stand_ins.push(Desired::settings(
            target,
            ObjectMeta::default(),
            &data,
            hash_key,
        ));
    }
    set(&mut template["spec"], "imagePullSecrets", pull_secrets);
    Ok(replaced)
}

/// The internal Secret has the replication's password, which nothing would replace.
fn is_named(app: &App, secret: &Ref) -> bool {
    let named = app
        .spec
        .migrate
        .as_ref()
        .and_then(|it| it.rehearsal_secrets.as_ref());
    named.is_some_and(|it| it.contains(&secret.name)) && *secret != names::internal(app.name)
}

fn for_the_copy(
    login: &RealLogin,
    source: &Ref,
    real: &Data,
    is_given: bool,
) -> Result<Data, Obstacle> {
    let mut data = Data::default();
    for (key, value) in real.iter() {
        let text = String::from_utf8_lossy(value);
        let value = match login.for_the_copy(key, &text) {
            Some(text) => text.into_bytes(),
            None if !is_given => PLACEHOLDER.into(),
            None if login.is_in(&text) => {
                return Err(Obstacle::Leak(format!("the key {key} of {source}")));
            }
            None => value.clone(),
        };
        data.0.insert(key.clone(), value);
    }
    Ok(data)
}

fn replace_in_containers(login: &RealLogin, template: &mut Value) -> Result<(), Obstacle> {
    for group in ["initContainers", "containers"] {
        let containers = template["spec"][group].as_array_mut().into_iter().flatten();
        for container in containers {
            let words = items(&container["command"])
                .iter()
                .chain(items(&container["args"]));
            if words.filter_map(Value::as_str).any(|it| login.is_in(it)) {
                return Err(Obstacle::Leak("a container's command or args".into()));
            }
            let variables = container.get_mut("env").and_then(Value::as_array_mut);
            for variable in variables.into_iter().flatten() {
                let (Some(name), Some(value)) =
                    (variable["name"].as_str(), variable["value"].as_str())
                else {
                    continue;
                };
                match login.for_the_copy(name, value) {
                    Some(value) => variable["value"] = value.into(),
                    None if login.is_in(value) => {
                        return Err(Obstacle::Leak(format!("the variable {name}")));
                    }
                    None => {}
                }
            }
        }
    }
    Ok(())
}
