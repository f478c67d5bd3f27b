//! The pods that run the app's first container for another purpose: a worker, a scheduled job or
//! the migration.

use serde_json::{Value, json};

use crate::objects::{entries, items, names, remove, set};
use crate::plan::model::{Observed, pod};

/// What serving needs, and what would keep any other pod from getting ready or alive.
const ONLY_FOR_SERVING: [&str; 5] = [
    "/spec/containers/0/ports",
    "/spec/containers/0/readinessProbe",
    "/spec/containers/0/livenessProbe",
    "/spec/containers/0/startupProbe",
    "/spec/readinessGates",
];

pub struct Command<'a> {
    /// Such as "worker-mail". It is the value of a label.
    pub name: String,
    pub command: &'a Option<Vec<String>>,
    pub args: &'a Option<Vec<String>>,
    pub resources: &'a Option<Value>,
}

impl Command<'_> {
    /// From the app's configured template, so that it has the same settings and secrets.
    pub fn template(&self, observed: &Observed, app_template: &Value) -> Value {
        let mut template = app_template.clone();
        let first = items(&template["spec"]["containers"])[0].clone();
        template["spec"]["containers"] = json!([first]);
        for field in ONLY_FOR_SERVING {
            remove(&mut template, field);
        }

        let container = &mut template["spec"]["containers"][0];
        // As for an image, the old arguments were meant for the old command.
        if self.command.is_some() {
            set(container, "command", json!(self.command));
            remove(container, "/args");
        }
        if self.args.is_some() {
            set(container, "args", json!(self.args));
        }
        if self.resources.is_some() {
            set(container, "resources", json!(self.resources));
        }
        self.relabel(observed, &mut template["metadata"]["labels"]);
        template
    }

    /// For a pod that runs to its end, and is not restarted in place.
    pub fn job_template(&self, observed: &Observed, app_template: &Value) -> Value {
        let template = self.template(observed, app_template);
        let mut template = super::spread::beside_the_app(observed, template, app_template);
        template["spec"]["restartPolicy"] = "Never".into();
        template
    }

    /// The user's labels stay, for network policies and the like. Those that select the app's own
    /// pods go, and an adopted Deployment selects by a label of the user's.
    fn relabel(&self, observed: &Observed, pod_labels: &mut Value) {
        set(pod_labels, names::APP_POD, Value::Null);
        if let Some(deployment) = observed.read(&names::deployment(observed.name)) {
            for (key, _) in entries(deployment.at("/spec/selector/matchLabels")) {
                set(pod_labels, key, Value::Null);
            }
        }
        for (key, value) in pod::role_labels(observed.name, &self.name) {
            pod_labels[key] = value.into();
        }
    }
}
