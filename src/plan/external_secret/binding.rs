//! How the fetched Secret reaches the pods.

use std::collections::BTreeSet;

use serde_json::json;

use crate::objects::names;
use crate::plan::model::{Access, Binding, Mount, pod};
use crate::plan::spec::App;

const PATH: &str = names::SECRET_DIRECTORY;

/// `decoded_keys` follow the content, which may lag the spec.
pub fn of(app: &App, content: String, decoded_keys: &BTreeSet<String>) -> Binding {
    let secret = names::external_secret(app.name);
    let mut binding = Binding {
        content: Some(content),
        ..Binding::default()
    };
    if !pod::has_own_secret_volume(app.template(), app.name) {
        let volume = json!({"name": names::SECRET_VOLUME, "secret": {"secretName": secret.name}});
        binding.mounts.push(Mount {
            volume,
            path: PATH.into(),
            access: Access::Read,
        });
    }
    if app.external_secret.as_ref().is_some_and(|it| it.env) {
        binding.sources.push(secret);
        // A variable with a NUL or invalid UTF-8 keeps a container from starting. `env` wins over
        // `envFrom`, so each of these keys is hidden behind the path of its file.
        let path = |key: &String| json!({"name": key, "value": format!("{PATH}/{key}")});
        binding.variables = decoded_keys.iter().map(path).collect();
    }
    binding
}
