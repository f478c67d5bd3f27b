//! Today's binary and scripts over what earlier releases stored, as recorded in `tests/released/`.

mod crds;
mod databases;
mod dumps;
mod jobs;
mod load;
mod quiet;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;
use load::{load, recorded_namespace};

const SCRIPTS: [&str; 4] = ["start.sh", "primary.sh", "standby.sh", "probe.sh"];

/// The recording of one release.
struct Release {
    dir: PathBuf,
}

impl Release {
    fn all() -> Vec<Self> {
        let entries = fs::read_dir(format!("{ROOT}/tests/released")).unwrap();
        let releases: Vec<Self> = entries
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_dir())
            .map(|dir| Self { dir })
            .collect();
        assert!(!releases.is_empty(), "no release is recorded");
        releases
    }

    /// Those that have Jobs, which came with backups. 0.1.0 has neither.
    fn with_jobs() -> Vec<Self> {
        let mut releases = Self::all();
        releases.retain(|release| !release.is_the_first());
        assert!(!releases.is_empty(), "no release with Jobs is recorded");
        releases
    }

    fn is_the_first(&self) -> bool {
        self.dir.ends_with("0.1.0")
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap()
    }

    fn yaml(&self, file: &str) -> Value {
        serde_saphyr::from_str(&self.read(file)).unwrap()
    }

    fn objects(&self) -> Vec<Value> {
        let list = match self.is_the_first() {
            true => self.yaml("objects.yaml"),
            false => serde_json::from_str(&self.read("objects.json")).unwrap(),
        };
        items(&list["items"]).to_vec()
    }

    fn scripts(&self) -> Value {
        scripts_in(&self.dir.join("scripts"))
    }

    /// Replaces today's CRD, and runs the namespace's reconcilers under this release's Role.
    fn install_crd_and_role(&self, ns: &mut Ns) {
        ns.kubectl(&["delete", "crd", "applications.example.delivion.de"])
            .ok();
        ns.apply(&self.read("crd.yaml")).ok();
        ns.apply(&self.read("role.yaml")).ok();
        let account = json!({"metadata": {"name": "app-reconciler"}});
        ns.create("serviceaccounts", account);

        let (plane, applications) = (ns.plane, ns.path("applications"));
        let token = plane.token_of(&ns.name, "app-reconciler");
        wait("the released CRD and Role to take effect", || {
            let (code, _) = plane.request_as(&token, "GET", &applications, &Value::Null);
            code == 200
        });
        ns.kubeconfig = ns.kubeconfig_for(&plane.url, &token);
    }
}

/// The scripts of a `<app>-scripts` ConfigMap.
fn scripts_in(dir: &Path) -> Value {
    let read = |name| (name, fs::read_to_string(dir.join(name)).unwrap());
    json!(BTreeMap::from(SCRIPTS.map(read)))
}

fn todays_scripts() -> Value {
    scripts_in(&Path::new(ROOT).join("src/plan/database/builtin/scripts"))
}

/// Leaves out the ConfigMap's other keys.
fn stored_scripts(ns: &Ns) -> Value {
    let data = &ns.get("configmaps/shop-scripts")["data"];
    json!(BTreeMap::from(SCRIPTS.map(|name| (name, &data[name]))))
}

fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"])
}

fn remove(object: &mut Value, fields: &[&str]) {
    let object = object.as_object_mut().unwrap();
    object.retain(|field, _| !fields.contains(&field.as_str()));
}

/// What the reconciler has created or deleted, or tried to, from an earlier `audit_end` on.
fn creations_and_deletions(ns: &Ns, from: u64) -> Vec<String> {
    let requests = ns.plane.audit(&ns.name, from).into_iter();
    requests
        .filter(|it| it.is_action() && !["update", "patch"].contains(&it.verb.as_str()))
        .map(|it| format!("{} {}/{}", it.verb, it.resource, it.name))
        .collect()
}

/// Starts today's binary, and waits until it has planned every Application and writes no more.
fn start_and_settle(ns: &Ns, mode: Mode) -> Reconciler {
    let reconciler = ns.start(mode, &[]);
    // Ticks can pass before the last Application's turn. A new generation shows that it has come.
    for application in ns.list("applications") {
        if application["spec"]["suspend"] == true {
            continue;
        }
        let name = name_of(&application);
        ns.edit(&name, json!({"suspend": false}));
        ns.synced(&name);
    }
    ns.assert_idle(&reconciler);
    reconciler
}
