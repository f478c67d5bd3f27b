//! The ConfigMap and the Secrets that pods get the database's variables from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::Reason;
use crate::objects::{Data, Object, Ref, names};
use crate::plan::database::login::lookup;
use crate::plan::model::{Desired, Keys, Observed, Problem};
use crate::plan::spec::App;

/// One of the objects that pods get their variables from.
#[derive(Clone)]
pub struct EnvSource {
    pub target: Ref,
    pub data: Data,
    /// Of a child of ours. None for an object of the user's own.
    metadata: Option<ObjectMeta>,
}

impl EnvSource {
    pub fn child(target: Ref, data: Data, metadata: ObjectMeta) -> Self {
        Self {
            target,
            data,
            metadata: Some(metadata),
        }
    }

    pub fn desired(&self, keys: &Keys) -> Option<Desired> {
        let metadata = self.metadata.clone()?;
        Some(Desired::settings(
            self.target.clone(),
            metadata,
            &self.data,
            &keys.hash_key,
        ))
    }

    fn has_password(&self) -> bool {
        lookup(&[&self.data], names::PASSWORD).is_some()
    }

    fn set_password(&mut self, password: &str) {
        self.data.0.insert(names::PASSWORD.into(), password.into());
    }
}

/// The ConfigMap and the Secret that the spec gives, or a problem for each missing reference.
pub fn in_spec(app: &App, observed: &Observed) -> Result<Vec<EnvSource>, Vec<Problem>> {
    let mut sources = Vec::new();
    let mut missing = Vec::new();
    for setting in &app.settings {
        let target = setting.target.clone();
        if let Some(data) = &setting.data {
            sources.push(EnvSource::child(
                target,
                data.clone(),
                setting.metadata.clone(),
            ));
        } else if let Some(live) = observed.read(&target) {
            sources.push(EnvSource {
                target,
                data: live.data(),
                metadata: None,
            });
        } else {
            let message =
                format!("{target} does not exist; create it, or give its data in the spec");
            missing.push(
                Problem::database(Reason::MissingReference, message).resting_on(&target, None),
            );
        }
    }
    if missing.is_empty() {
        Ok(sources)
    } else {
        Err(missing)
    }
}

/// Puts a password into `<app>-dbdefaultsecret`, which the spec may also give data for.
pub fn add_default_secret(app: &str, sources: &mut Vec<EnvSource>, password: &str) {
    let target = names::default_secret(app);
    let from_spec = sources.pop_if(|source| source.target == target);
    let mut secret = from_spec
        .unwrap_or_else(|| EnvSource::child(target, Data::default(), ObjectMeta::default()));
    secret.set_password(password);
    sources.push(secret);
}

/// Puts the password in force back where the new one is. In an object of the user's, that only
/// keeps the pods from rolling for it.
pub fn keep_password(observed: &Observed, sources: &mut Vec<EnvSource>, in_force: &str) {
    let generated = observed
        .own(&names::default_secret(observed.name))
        .map(Object::data);
    let is_generated =
        generated.is_some_and(|it| lookup(&[&it], names::PASSWORD) == Some(in_force.as_bytes()));
    if is_generated {
        add_default_secret(observed.name, sources, in_force);
    } else if let Some(source) = sources.iter_mut().rfind(|source| source.has_password()) {
        source.set_password(in_force);
    }
}

pub fn contents(sources: &[EnvSource]) -> Vec<&Data> {
    sources.iter().map(|source| &source.data).collect()
}
