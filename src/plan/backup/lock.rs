//! The sidecar that keeps a migration and a dump apart.
//!
//! A migration's `ALTER TABLE` would queue behind a dump, and every query of the app behind that.
//! Anyone can make a backup's Job at any moment, so the database has to settle who goes first. Each
//! dump holds an advisory lock, which this sidecar takes before the migration's container starts.

use k8s_openapi::api::core::v1::{Container, ExecAction, Probe, SeccompProfile};
use serde_json::{Value, json};

use super::Jobs;
use crate::objects::{items, names, set};
use crate::plan::authority;
use crate::plan::model::pod;
use crate::plan::parts::{self, literal, mount, read_only_mount};

/// These are volumes in a pod of the user's, so their names must be none that a user would choose.
pub(super) const SCRIPTS: &str = "app-reconciler-scripts";
pub(super) const WORK: &str = "app-reconciler-work";

impl Jobs<'_> {
    pub fn add_lock(&self, app: &str, template: &mut Value) {
        let has_resources = !template["spec"]["containers"][0]["resources"].is_null();
        let mut sidecar = json!(self.lock_container(app));
        // Where a quota asks every container for them, the user's has them too.
        if has_resources {
            sidecar["resources"] = json!({
                "requests": {"cpu": "10m", "memory": "32Mi"},
                "limits": {"cpu": "250m", "memory": "128Mi"},
            });
        }
        let volumes = [
            json!(parts::config_map_dir(SCRIPTS, names::backup_scripts(app))),
            json!(parts::memory_dir(WORK, Some("1Mi"))),
        ];
        let pod = &mut template["spec"];
        append(pod, "initContainers", &[sidecar]);
        append(pod, "volumes", &volumes);
        append(
            pod,
            "imagePullSecrets",
            self.spec.image_pull_secrets.as_deref().unwrap_or_default(),
        );
    }

    fn lock_container(&self, app: &str) -> Container {
        let mut mounts = vec![read_only_mount(SCRIPTS, "/scripts"), mount(WORK, "/work")];
        if self.tools.authority.is_some() {
            mounts.push(read_only_mount(authority::VOLUME, authority::DIRECTORY));
        }
        self.among_the_users(Container {
            command: Some(vec!["bash".into(), "/scripts/lock.sh".into()]),
            env_from: Some(vec![pod::env_from(&names::connection(app))]),
            env: Some(vec![literal("WORK", "/work"), literal("TMPDIR", "/work")]),
            volume_mounts: Some(mounts),
            restart_policy: Some("Always".into()),
            startup_probe: Some(once_there_is("/work/locked")),
            ..parts::container(names::LOCK_CONTAINER, &self.tools.image)
        })
    }

    /// The pod's context is the user's, and the database's image would run as root.
    pub(super) fn among_the_users(&self, mut container: Container) -> Container {
        let security = container.security_context.get_or_insert_default();
        security.run_as_non_root = Some(true);
        security.run_as_user = match &self.spec.pod_security_context {
            Some(given) => given["runAsUser"].as_i64(),
            None => Some(self.tools.uid),
        };
        security.seccomp_profile = Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            localhost_profile: None,
        });
        container
    }
}

/// A sidecar's startup probe, which holds up the containers after it.
pub(super) fn once_there_is(file: &str) -> Probe {
    Probe {
        exec: Some(ExecAction {
            command: Some(["test", "-e", file].map(String::from).into()),
        }),
        period_seconds: Some(2),
        timeout_seconds: Some(10),
        // The Job's own deadline ends the wait.
        failure_threshold: Some(i32::MAX),
        ..Probe::default()
    }
}

pub(super) fn append(pod: &mut Value, list: &str, more: &[Value]) {
    let mut all = items(&pod[list]).to_vec();
    for item in more {
        if !all.contains(item) {
            all.push(item.clone());
        }
    }
    set(pod, list, all.into());
}
