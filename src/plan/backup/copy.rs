//! Our containers in a rehearsal's pod. They are those of a verification, with the user's command
//! between the restore and the end. Only they mount the copy, and only the first has the real login.

use k8s_openapi::api::core::v1::Container;
use serde_json::{Value, json};

use super::job::step;
use super::lock::{SCRIPTS, WORK, append, once_there_is};
use super::{Jobs, scratch};
use crate::objects::{Ref, items, names, set};
use crate::plan::authority;
use crate::plan::model::pod;
use crate::plan::parts::{self, literal, mount, read_only_mount};

const AUTHORITY: &str = "app-reconciler-authority";

impl Jobs<'_> {
    /// All containers of `template` are init containers by now. `real` and `copy` are the two connections.
    pub fn add_copy(&self, template: &mut Value, real: &Ref, copy: &Ref) {
        let app = self.application.name;
        let mut volumes = vec![
            json!(parts::config_map_dir(SCRIPTS, names::backup_scripts(app))),
            self.scratch_space(),
        ];

        let mut first = self.beside_the_copy(names::COPY_CONTAINER, "copy.sh", real);
        first
            .env
            .get_or_insert_default()
            .push(literal("LIBRARIES", &scratch::libraries(self.spec)));
        if let Some(secret) = &self.tools.authority {
            let mut volume = json!(authority::volume(secret));
            volume["name"] = AUTHORITY.into();
            volumes.push(volume);
            first
                .volume_mounts
                .get_or_insert_default()
                .push(read_only_mount(AUTHORITY, authority::DIRECTORY));
        }
        let server = Container {
            restart_policy: Some("Always".into()),
            startup_probe: Some(once_there_is("/work/serving")),
            ..self.beside_the_copy(names::COPY_SERVER_CONTAINER, "serve-copy.sh", copy)
        };
        let last = self.beside_the_copy(names::FINDINGS_CONTAINER, "findings.sh", copy);

        let resources = self.resources_beside(template);
        let [first, server, last] = [first, server, last].map(|container| {
            let mut container = json!(container);
            set(&mut container, "resources", resources.clone());
            container
        });
        let pod = &mut template["spec"];
        pod["initContainers"] = [&[first, server], items(&pod["initContainers"])]
            .concat()
            .into();
        pod["containers"] = json!([last]);
        append(pod, "volumes", &volumes);
        append(
            pod,
            "imagePullSecrets",
            self.spec.image_pull_secrets.as_deref().unwrap_or_default(),
        );
    }

    fn beside_the_copy(&self, name: &str, script: &str, connection: &Ref) -> Container {
        self.among_the_users(Container {
            command: Some(vec!["bash".into(), format!("/scripts/{script}")]),
            env_from: Some(vec![pod::env_from(connection)]),
            volume_mounts: Some(vec![
                read_only_mount(SCRIPTS, "/scripts"),
                mount(WORK, "/work"),
            ]),
            ..step(name, &self.tools.image, Vec::new())
        })
    }

    /// As the backups have it, unless the copy would outlast the pod there.
    fn scratch_space(&self) -> Value {
        let shape = self
            .spec
            .backup
            .as_ref()
            .and_then(|it| it.template.as_deref());
        let mut volumes = shape
            .into_iter()
            .flat_map(|it| items(&it["spec"]["volumes"]));
        match volumes.find(|it| it["name"] == "work" && it["ephemeral"].is_object()) {
            Some(work) => json!({"name": WORK, "ephemeral": work["ephemeral"]}),
            None => json!(parts::disk_dir(WORK)),
        }
    }

    /// Where a quota asks every container for them, the user's has them too.
    fn resources_beside(&self, template: &Value) -> Value {
        let has_resources = pod::containers(template).any(|it| !it["resources"].is_null());
        match &self.spec.resources {
            Some(resources) => resources.clone(),
            None if has_resources => json!({
                "requests": {"cpu": "100m", "memory": "128Mi"},
                "limits": {"cpu": "1", "memory": "512Mi"},
            }),
            None => Value::Null,
        }
    }
}
