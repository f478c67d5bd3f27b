//! Each `template` that is merged over a pod of ours, checked before any pod is made from it.

use serde_json::{Value, json};

use crate::objects::{entries, items, names};
use crate::plan::model::pod;
use crate::plan::model::shape::{merge_key, shape};

const DATABASE: &str = "/database/spec/template";
const BACKUP: &str = "/database/spec/backup/template";
const MIGRATE: &str = "/migrate/template";
const VALKEY: &str = "/valkey/template";

/// What decides which data the server opens, and with which login. Each volume is mounted at its name.
const SERVER_VARIABLES: [&str; 5] = [
    "PGDATA",
    "POD_NAME",
    "POSTGRES_DB",
    "POSTGRES_USER",
    "POSTGRES_PASSWORD",
];
const SERVER_VOLUMES: [&str; 3] = ["data", "scripts", "login"];

/// Where the spec has such templates, as JSON pointers.
pub fn pointers(spec: &Value) -> Vec<String> {
    let mut pointers = Vec::from([MIGRATE, DATABASE, BACKUP, VALKEY].map(String::from));
    for list in ["workers", "cronJobs"] {
        let indexes = 0..items(&spec[list]).len();
        pointers.extend(indexes.map(|index| format!("/{list}/{index}/template")));
    }
    pointers.retain(|pointer| spec.pointer(pointer).is_some_and(|it| !it.is_null()));
    pointers
}

/// A pointer as messages spell it, such as `spec.workers[0].template`.
pub fn field(pointer: &str) -> String {
    let step = |step: &str| match step.parse::<usize>() {
        Ok(index) => format!("[{index}]"),
        Err(_) => format!(".{step}"),
    };
    let steps: String = pointer.split('/').skip(1).map(step).collect();
    format!("spec{steps}")
}

/// `spec.template` has been checked already.
pub fn check(spec: &Value) -> Result<(), String> {
    for pointer in pointers(spec) {
        let patch = spec.pointer(&pointer).expect("it was just found");
        check_one(spec, &pointer, patch).map_err(|cause| format!("{}{cause}", field(&pointer)))?;
    }
    Ok(())
}

/// Here and below, the error continues the template's path.
fn check_one(spec: &Value, pointer: &str, patch: &Value) -> Result<(), String> {
    check_form(patch)?;
    check_metadata(patch)?;
    let ours = outline(spec, pointer);
    let shaped = shape(ours.clone(), Some(patch));
    check_containers(&ours, &shaped)?;
    if pointer == DATABASE {
        if spec["database"]["spec"]["provider"] == "CloudNativePG" {
            return Err(" is for the built-in database; use cloudNativePG in its place".into());
        }
        if spec["database"]["spec"]["provider"] == "External" {
            return Err(
                " is for the built-in database; remove it, or shape the Jobs with backup.template"
                    .into(),
            );
        }
        check_server(&ours, &shaped)?;
    }
    if pointer == BACKUP {
        check_storage(patch)?;
    }
    if pointer == MIGRATE {
        check_mounts(spec, patch)?;
    }
    if pointer == VALKEY {
        check_valkey(patch)?;
    }
    Ok(())
}

/// As much of the pod that we would make as the checks need.
fn outline(spec: &Value, pointer: &str) -> Value {
    let named = |name: &str| json!({"name": name, "image": "ours"});
    let pod = match pointer {
        DATABASE => {
            let mut server = named(names::SERVER_CONTAINER);
            server["command"] = json!(["ours"]);
            server["args"] = json!(["ours"]);
            server["env"] =
                json!(SERVER_VARIABLES.map(|name| json!({"name": name, "value": "ours"})));
            let mount = |name| json!({"name": name, "mountPath": format!("/{name}")});
            server["volumeMounts"] = json!(SERVER_VOLUMES.map(mount));
            let volumes = SERVER_VOLUMES.map(|name| json!({"name": name, "ours": true}));
            json!({"containers": [server], "volumes": volumes})
        }
        VALKEY => json!({"containers": [named(names::VALKEY_CONTAINER)]}),
        BACKUP => json!({
            "initContainers": names::FIRST_STEPS.map(named),
            "containers": names::LAST_STEPS.map(named),
        }),
        _ => {
            let app = &spec["template"]["spec"];
            let of_the_app = |it: &Value| named(it["name"].as_str().unwrap_or_default());
            let mut init = Vec::from_iter(items(&app["initContainers"]).iter().map(of_the_app));
            init.extend((pointer == MIGRATE).then(|| named(names::LOCK_CONTAINER)));
            json!({"initContainers": init, "containers": [of_the_app(&app["containers"][0])]})
        }
    };
    json!({"spec": pod})
}

fn check_form(patch: &Value) -> Result<(), String> {
    let mut fields = entries(patch).map(|(field, _)| field);
    if let Some(other) = fields.find(|field| !["metadata", "spec"].contains(&field.as_str())) {
        return Err(format!(
            " has the field {other:?}; a pod template has only metadata and spec"
        ));
    }
    for map in [
        "",
        "/metadata",
        "/metadata/labels",
        "/metadata/annotations",
        "/spec",
        "/spec/affinity",
        "/spec/affinity/podAffinity",
    ] {
        if patch
            .pointer(map)
            .is_some_and(|it| !it.is_object() && !it.is_null())
        {
            return Err(format!("{} must be a map", map.replace('/', ".")));
        }
    }
    check_lists(".spec", &patch["spec"])
}

/// Checks that each item of a list that is merged says which one it is.
fn check_lists(path: &str, parent: &Value) -> Result<(), String> {
    for (field, list) in entries(parent) {
        let Some(key) = merge_key(field).filter(|_| !list.is_null()) else {
            continue;
        };
        if !list.is_array() || items(list).iter().any(|item| !item[key].is_string()) {
            return Err(format!(
                "{path}.{field} must be a list of maps, each with a {key}"
            ));
        }
        for (index, item) in items(list).iter().enumerate() {
            check_lists(&format!("{path}.{field}[{index}]"), item)?;
        }
    }
    Ok(())
}

fn check_metadata(patch: &Value) -> Result<(), String> {
    for group in ["labels", "annotations"] {
        let mut keys = entries(&patch["metadata"][group]).map(|(key, _)| key);
        if let Some(ours) = keys.find(|key| key.starts_with(names::PREFIX)) {
            return Err(format!(
                ".metadata.{group}: {ours} is under the reconciler's own prefix; remove it"
            ));
        }
    }
    Ok(())
}

/// A mistyped name would add a container, where it was meant to change one.
fn check_containers(ours: &Value, shaped: &Value) -> Result<(), String> {
    if items(&shaped["spec"]["containers"]).is_empty() {
        return Err(".spec.containers cannot be deleted; remove the null".into());
    }
    let names_in = |group: &str| {
        let containers = items(&ours["spec"][group]).iter();
        let names: Vec<&str> = containers.filter_map(|it| it["name"].as_str()).collect();
        match names.as_slice() {
            [] => format!("no {group}"),
            _ => format!("the {group} {}", names.join(", ")),
        }
    };
    for group in ["containers", "initContainers"] {
        let mut containers = items(&shaped["spec"][group]).iter();
        if let Some(container) = containers.find(|it| it["image"].is_null()) {
            return Err(format!(
                ".spec.{group}: {} has no image; the pod has {} and {}, so name one of those, \
                 or give a new one its image",
                container["name"],
                names_in("containers"),
                names_in("initContainers"),
            ));
        }
    }
    Ok(())
}

/// The server would refuse the Job too, but only once an app has been stopped for it.
fn check_mounts(spec: &Value, patch: &Value) -> Result<(), String> {
    let lists = [&spec["template"]["spec"], &patch["spec"], spec];
    let volumes = lists.map(|it| items(&it["volumes"])).concat();
    let exists =
        |name: &str| names::is_our_volume(name) || volumes.iter().any(|it| it["name"] == name);
    let mounts = pod::containers(patch).flat_map(|it| items(&it["volumeMounts"]));
    match mounts
        .filter_map(|it| it["name"].as_str())
        .find(|name| !exists(name))
    {
        Some(name) => Err(format!(
            " mounts the volume {name:?}, which the pod lacks; add it to spec.volumes there"
        )),
        None => Ok(()),
    }
}

/// Either could send the backups to a place that goes with the pod.
fn check_storage(patch: &Value) -> Result<(), String> {
    const FIX: &str = "remove that, and choose the place with backup.remote";
    for name in ["backups", "own-backups", "scripts", "keys", "volumes"] {
        let mut mounts = pod::containers(patch).flat_map(|it| items(&it["volumeMounts"]));
        let covers_it = |mount: &Value| first_folder(mount) == Some(name);
        if items(&patch["spec"]["volumes"])
            .iter()
            .any(|it| it["name"] == name)
            || mounts.any(covers_it)
        {
            return Err(format!(
                " cannot change the volume {name} or its mount; {FIX}"
            ));
        }
    }
    let mut variables = pod::containers(patch).flat_map(|it| items(&it["env"]));
    match variables.find(|it| it["name"] == "BACKUPS" || it["name"] == "REMOTE") {
        Some(variable) => Err(format!(
            " cannot change the variable {}; {FIX}",
            variable["name"]
        )),
        None => Ok(()),
    }
}

/// Any of these could start the server with no password, or on no data.
fn check_valkey(patch: &Value) -> Result<(), String> {
    let containers = items(&patch["spec"]["containers"]).iter();
    for server in containers.filter(|it| it["name"] == names::VALKEY_CONTAINER) {
        let mut fields = entries(server);
        if fields.any(|(field, _)| field == "command" || field == "args") {
            return Err(" cannot change the server's command or args; use parameters".into());
        }
        if server.get("env") == Some(&Value::Null)
            || items(&server["env"])
                .iter()
                .any(|it| it["name"] == "REDIS_PASSWORD")
        {
            return Err(" cannot change the server's variable REDIS_PASSWORD; remove that".into());
        }
        let mut mounts = items(&server["volumeMounts"]).iter();
        if server.get("volumeMounts") == Some(&Value::Null)
            || mounts.any(|it| first_folder(it) == Some("data"))
        {
            return Err(" cannot change the mount at /data; remove that".into());
        }
    }
    if items(&patch["spec"]["volumes"])
        .iter()
        .any(|it| it["name"] == "data")
    {
        return Err(" cannot change the volume data; remove that".into());
    }
    Ok(())
}

fn first_folder(mount: &Value) -> Option<&str> {
    mount["mountPath"]
        .as_str()?
        .split('/')
        .find(|step| !step.is_empty())
}

/// Any of these could start the server on other data, or on none.
fn check_server(ours: &Value, shaped: &Value) -> Result<(), String> {
    let [before, after] = [ours, shaped].map(|it| &it["spec"]["containers"][0]);
    if after["command"] != before["command"] || after["args"] != before["args"] {
        return Err(" cannot change the server's command or args; use parameters".into());
    }
    if after["image"] != before["image"] {
        return Err(" cannot change the server's image; use spec.database.spec.image".into());
    }
    for (index, name) in SERVER_VARIABLES.into_iter().enumerate() {
        if after["env"][index] != before["env"][index] {
            return Err(format!(
                " cannot change the server's variable {name}; remove that"
            ));
        }
    }
    for (index, name) in SERVER_VOLUMES.into_iter().enumerate() {
        let covers_it = |mount: &Value| first_folder(mount) == Some(name);
        let mut added_mounts = items(&after["volumeMounts"])
            .iter()
            .skip(SERVER_VOLUMES.len());
        if after["volumeMounts"][index] != before["volumeMounts"][index]
            || shaped["spec"]["volumes"][index] != ours["spec"]["volumes"][index]
            || added_mounts.any(covers_it)
        {
            return Err(format!(
                " cannot change the volume {name} or its mount at /{name}; remove that"
            ));
        }
    }
    Ok(())
}
