//! The pods in which a person runs a command: one of the app's, psql, or a look into the storage.
//!
//! Each idles, and the command is then started in it. So no output is lost before the client has
//! connected, and none goes to the pod's log.

use serde_json::{Value, json};

use crate::api::{ApplicationStatus, ConditionType, Reason, ReleaseState};
use crate::objects::{Object, Ref, items, names, remove, set};
use crate::plan::app::command::Command;
use crate::plan::app::{own_claims, pause};
use crate::plan::backup::Jobs;
use crate::plan::database::{self, Orders, Provider, Wanted};
use crate::plan::keys;
use crate::plan::model::{Holds, Inputs, Observed, View, pod};
use crate::plan::spec::App;

/// Every `sleep` takes this many seconds, and not every one takes "infinity".
const IDLE: [&str; 2] = ["sleep", "2147483647"];

/// Why the user's code may not start now, if it may not. `deployment` is the app's.
pub fn refusal_to_run(application: &Object, deployment: &Object) -> Option<String> {
    let about_the_data = trouble_with_the_data(application, &[Reason::Restoring, Reason::DataLost]);
    let is_stopped = pause::is_paused(deployment);
    about_the_data.or_else(|| {
        is_stopped.then(|| "the app is stopped for a release, so no version serves".into())
    })
}

/// Lost data is no obstacle, since this is a way to load it.
pub fn refusal_to_connect(application: &Object) -> Option<String> {
    trouble_with_the_data(application, &[Reason::Restoring, Reason::Stopped])
}

fn trouble_with_the_data(application: &Object, reasons: &[Reason]) -> Option<String> {
    let status = ApplicationStatus::of(application);
    let condition = status.condition(ConditionType::DatabaseReady)?;
    if let Some(reason) = condition
        .reason
        .parse()
        .ok()
        .filter(|it| reasons.contains(it))
    {
        return Some(format!("its database says {reason}: {}", condition.message));
    }
    // The history is stored before the conditions are.
    let newest = status.releases.first()?;
    let is_restoring = newest.state == ReleaseState::Restoring
        && application.at("/spec/database/spec/restore").is_object();
    is_restoring.then(|| format!("release {} is {}", newest.number, newest.state))
}

/// `serving` is the template of the app's pods that serve.
pub fn for_the_app(view: &View, inputs: &Inputs, serving: &Value) -> Value {
    let observed = Observed::new(view, inputs);
    let command = Command {
        name: names::RUN_ROLE.into(),
        command: &Some(IDLE.map(String::from).into()),
        args: &None,
        resources: &None,
    };
    let mut template = command.job_template(&observed, serving);
    remove(&mut template, "/metadata/labels/pod-template-hash");
    // A hook is meant for the server that this container no longer runs.
    remove(&mut template, "/spec/containers/0/lifecycle");
    own_claims::follow_the_app(&observed, &mut template);
    template
}

/// The error says why there is no login.
pub fn for_psql(view: &View, inputs: &Inputs) -> Result<Value, String> {
    let observed = Observed::new(view, inputs);
    let app = App::read(view.application.as_ref().ok_or("it was deleted")?)?;
    let provider = Provider::of(&app, &observed);
    if !provider.has_connection() {
        return Err("it has no database that the reconciler connects it to".into());
    }
    let wanted = Wanted::resolve(&app, &observed, provider);
    let orders = Orders {
        holds: &Holds::default(),
        ledger: &wanted.ledger,
        ledger_once_serving: &wanted.ledger,
    };
    let keys = keys::plan(&app, &observed, true).keys;
    let tools = database::plan(&app, &observed, &wanted, &keys, &orders).tools;
    let has_login = observed.own(&names::connection(app.name)).is_some();
    let jobs = tools
        .as_ref()
        .filter(|_| has_login)
        .and_then(|tools| Jobs::of(&app, &observed, tools));
    let mut template = jobs.ok_or("its database has no login yet")?.psql();
    template["spec"]["containers"][0]["command"] = json!(IDLE);
    Ok(without_unused_volumes(template))
}

/// The step of the backups' CronJob that stores, and nothing else of it. So it starts while the spec
/// is invalid or the database is down.
pub fn for_the_storage(app: &str, cron_job: &Object) -> Option<Value> {
    let mut template = cron_job.pod_template().clone();
    let mut store = pod::containers(&template)
        .find(|it| it["name"] == "store")?
        .clone();
    store["command"] = json!(IDLE);
    let mounts = items(&store["volumeMounts"])
        .iter()
        .filter(|it| it["name"] != "keys");
    store["volumeMounts"] = mounts.cloned().collect();
    template["spec"]["containers"] = json!([store]);

    let sidecars = items(&template["spec"]["initContainers"])
        .iter()
        .filter(|it| it["restartPolicy"] == "Always");
    let sidecars = sidecars.cloned().collect();
    set(&mut template["spec"], "initContainers", sidecars);
    let labels = &mut template["metadata"]["labels"];
    for (key, value) in pod::role_labels(app, names::STORAGE_ROLE) {
        labels[key] = value.into();
    }
    if !labels[names::VOLUMES_OF].is_null() {
        set(labels, names::VOLUMES_OF, Value::Null);
        remove(&mut template, "/spec/affinity/podAffinity");
    }
    Some(without_unused_volumes(template))
}

/// The claims that a template mounts. [`for_the_app`] has to see them in its view.
pub fn claims(template: &Value) -> Vec<Ref> {
    pod::claims(template)
        .filter(|it| names::is_valid(&it.name))
        .collect()
}

/// Whether a pod has these images. A webhook may have added others.
pub fn has_images(pod: &Object, images: &[String]) -> bool {
    let its_own = pod::images(&pod.json);
    images.iter().all(|image| its_own.contains(image))
}

/// A pod waits for each of its volumes, whether or not it mounts them.
fn without_unused_volumes(mut template: Value) -> Value {
    let is_mounted = |volume: &&Value| {
        let mut mounts = pod::containers(&template).flat_map(|it| items(&it["volumeMounts"]));
        mounts.any(|mount| mount["name"] == volume["name"])
    };
    let volumes = items(&template["spec"]["volumes"])
        .iter()
        .filter(is_mounted)
        .cloned()
        .collect();
    set(&mut template["spec"], "volumes", volumes);
    template
}
