//! `spec.files`: a ConfigMap that is named by its content, and a mount for each file.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::objects::{Data, names};
use crate::plan::model::{
    Access, Binding, Child, Dependency, Desired, Intent, Mount, Observed, ServicePlan, hash,
};
use crate::plan::parts;
use crate::plan::spec::App;

const VOLUME: &str = "app-reconciler-files";

pub fn plan(app: &App, observed: &Observed) -> ServicePlan {
    let Some(files) = app.spec.files() else {
        return ServicePlan::default();
    };
    let target = names::files(app.name, &hash("", files)[..10]);
    let volume = json!(parts::config_map_dir(VOLUME, target.clone()));
    let mut binding = Binding::default();
    let mut data = Data::default();
    for (index, (path, text)) in files.iter().enumerate() {
        let key = key_for(index, path);
        data.0.insert(key.clone(), text.as_bytes().to_vec());
        binding.mounts.push(Mount {
            volume: volume.clone(),
            path: path.clone(),
            access: Access::ReadFile(key),
        });
    }
    let config_map = Desired::settings(target, ObjectMeta::default(), &data, "");
    ServicePlan {
        binding: if observed.can_apply(&config_map) {
            Dependency::Ready(binding)
        } else {
            Dependency::Blocked
        },
        intent: Intent::of([Child::Apply(config_map)]),
    }
}

/// The number tells the files apart, and the rest is for whoever reads a plan.
fn key_for(index: usize, path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default().chars();
    let plain: String = name
        .filter(|c| c.is_ascii_alphanumeric() || "-_.".contains(*c))
        .take(40)
        .collect();
    format!("{index}-{plain}")
}
