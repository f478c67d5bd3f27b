//! One test's namespace. Objects are named as "plural/name".

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use base64::prelude::*;

use super::*;

pub const CHILD_KINDS: &[&str] = &[
    "deployments",
    "statefulsets",
    "cronjobs",
    "jobs",
    "poddisruptionbudgets",
    "ingresses",
    "httproutes",
    "clusters",
    "databases",
    "services",
    "configmaps",
    "secrets",
    "persistentvolumeclaims",
];
pub const FINALIZER: &str = "example.delivion.de/delete-volumes";

#[derive(Clone)]
pub struct Ns<'a> {
    pub plane: &'a Plane,
    pub name: String,
    pub kubeconfig: PathBuf,
    audited: Arc<AtomicU64>,
}

pub fn unique() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    NEXT.fetch_add(1, SeqCst)
}

/// An entry of a pod's `containerStatuses`.
pub fn ended_container(name: &str, exit_code: i32, message: &str) -> Value {
    json!({
        "name": name,
        "image": "any",
        "imageID": "",
        "ready": false,
        "restartCount": 0,
        "state": {"terminated": {"exitCode": exit_code, "message": message}},
    })
}

impl<'a> Ns<'a> {
    pub fn on(plane: &'a Plane) -> Self {
        let name = format!("test-{}", unique());
        plane.ok(
            "POST",
            "/api/v1/namespaces",
            &json!({"metadata": {"name": name}}),
        );
        let mut ns = Self {
            plane,
            name,
            kubeconfig: PathBuf::new(),
            audited: Arc::new(plane.audit_end().into()),
        };
        ns.kubeconfig = ns.kubeconfig_for(&plane.url, &plane.token);
        ns
    }

    pub fn kubeconfig_for(&self, server: &str, token: &str) -> PathBuf {
        let authority = self.plane.dir.join("certs/apiserver.crt");
        let cluster = json!({"server": server, "certificate-authority": authority});
        let context = json!({"cluster": "c", "user": "u", "namespace": self.name});
        let config = json!({
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": token}}],
            "contexts": [{"name": "x", "context": context}],
            "current-context": "x",
        });
        self.file("kubeconfig", config.to_string())
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.plane.dir.join(format!("{}-{name}", unique()));
        std::fs::write(&path, content).unwrap();
        path
    }

    /// The token of a new service account, bound to a ClusterRole in this namespace.
    pub fn account(&self, role: &str) -> String {
        let name = format!("account-{}", unique());
        self.create("serviceaccounts", json!({"metadata": {"name": name}}));
        self.kubectl(&[
            "create",
            "rolebinding",
            &name,
            "--clusterrole",
            role,
            "--serviceaccount",
            &format!("{}:{name}", self.name),
        ])
        .ok();
        self.plane.token_of(&self.name, &name)
    }

    /// From now on the reconciler has only the Role of 0.1.0, in this namespace.
    pub fn use_the_released_role(&mut self) {
        let account = "app-reconciler";
        self.create("serviceaccounts", json!({"metadata": {"name": account}}));
        self.apply(&project_file("tests/released/0.1.0/role.yaml"))
            .ok();
        let token = self.plane.token_of(&self.name, account);
        self.kubeconfig = self.kubeconfig_for(&self.plane.url, &token);
    }

    pub fn path(&self, object: &str) -> String {
        let group = match object.split(['/', '?']).next().unwrap() {
            "applications" => "apis/example.delivion.de/v1alpha1",
            "deployments" | "statefulsets" | "replicasets" => "apis/apps/v1",
            "poddisruptionbudgets" => "apis/policy/v1",
            "ingresses" => "apis/networking.k8s.io/v1",
            "httproutes" => "apis/gateway.networking.k8s.io/v1",
            "clusters" | "databases" => "apis/postgresql.cnpg.io/v1",
            "jobs" | "cronjobs" => "apis/batch/v1",
            "webapps" => "apis/kro.run/v1alpha1",
            "leases" => "apis/coordination.k8s.io/v1",
            _ => "api/v1",
        };
        format!("/{group}/namespaces/{}/{object}", self.name)
    }

    /// Null if it does not exist.
    pub fn get(&self, object: &str) -> Value {
        match self.plane.request("GET", &self.path(object), &Value::Null) {
            (200, found) => found,
            (404, _) => Value::Null,
            other => panic!("{other:?}"),
        }
    }

    pub fn has(&self, object: &str) -> bool {
        !self.get(object).is_null()
    }

    pub fn uid(&self, object: &str) -> Value {
        self.get(object)["metadata"]["uid"].take()
    }

    pub fn list(&self, plural: &str) -> Vec<Value> {
        items(&self.get(plural)["items"]).to_vec()
    }

    /// Every object of a kind that we make.
    pub fn children(&self) -> BTreeMap<String, Value> {
        let mut children = BTreeMap::new();
        for kind in CHILD_KINDS {
            for object in self.list(kind) {
                let name = text(&object["metadata"]["name"]);
                children.insert(format!("{kind}/{name}"), object);
            }
        }
        children
    }

    #[track_caller]
    pub fn assert_unchanged(&self, before: &BTreeMap<String, Value>) {
        let now = self.children();
        for (name, object) in before {
            assert_eq!(now.get(name), Some(object));
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.children().into_keys().collect()
    }

    #[track_caller]
    pub fn create(&self, plural: &str, object: Value) -> Value {
        self.plane.ok("POST", &self.path(plural), &object)
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: Value) -> Value {
        self.plane.ok("PATCH", &self.path(object), &patch)
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        self.plane.ok("DELETE", &self.path(object), &Value::Null);
    }

    #[track_caller]
    pub fn app(&self, name: &str, spec: Value) -> Value {
        self.create("applications", application(name, spec))
    }

    #[track_caller]
    pub fn edit(&self, name: &str, spec: Value) -> Value {
        self.patch(&format!("applications/{name}"), json!({"spec": spec}))
    }

    pub fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let secret = self.get(&format!("secrets/{name}"));
        let mut decoded = BTreeMap::new();
        for (key, value) in secret["data"].as_object().into_iter().flatten() {
            let bytes = BASE64_STANDARD.decode(text(value)).unwrap();
            decoded.insert(key.clone(), String::from_utf8(bytes).unwrap());
        }
        decoded
    }

    pub fn password(&self, app: &str) -> String {
        self.secret(&format!("{app}-connection"))
            .remove("PGPASSWORD")
            .unwrap_or_default()
    }

    pub fn template(&self, workload: &str) -> Value {
        self.get(workload)["spec"]["template"].take()
    }

    pub fn first_container(&self, workload: &str) -> Value {
        self.template(workload)["spec"]["containers"][0].take()
    }

    pub fn replicas(&self, workload: &str) -> Value {
        self.get(workload)["spec"]["replicas"].take()
    }

    /// A bound claim, as a StatefulSet and a provisioner would leave it.
    pub fn claim(&self, app: &str, ordinal: u32, class: &str) -> String {
        let name = format!("data-{app}-statefulset-{ordinal}");
        let labels = json!({
            "app.kubernetes.io/managed-by": "app-reconciler",
            "app.kubernetes.io/instance": app,
        });
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": class,
            "resources": {"requests": {"storage": "1Gi"}},
        });
        self.create(
            "persistentvolumeclaims",
            json!({"metadata": {"name": name, "labels": labels}, "spec": spec}),
        );
        self.bind(&format!("persistentvolumeclaims/{name}"))
    }

    pub fn bind(&self, claim: &str) -> String {
        self.wait_for(claim);
        self.patch(
            &format!("{claim}/status"),
            json!({"status": {"phase": "Bound"}}),
        );
        claim.into()
    }

    /// Reports that a Job's container runs, as its controller would.
    pub fn start_job(&self, job: &str) {
        let status = json!({"startTime": "2026-01-01T00:00:00Z", "active": 1, "ready": 1});
        self.patch(&format!("{job}/status"), json!({"status": status}));
    }

    /// Reports that a Job has succeeded with this termination message.
    pub fn succeed_job(&self, job: &str, message: &str) {
        let name = format!("pod-{}", unique());
        self.create_pod(merged(
            self.template(job),
            json!({"metadata": {"name": name}}),
        ));
        let container = ended_container(&text(&self.first_container(job)["name"]), 0, message);
        let status = json!({"phase": "Succeeded", "containerStatuses": [container]});
        self.patch(&format!("pods/{name}/status"), json!({"status": status}));
        self.end_job(job, 0);
    }

    /// Reports the end of a Job as its controller would. Any other exit code than 0 is a failure.
    pub fn end_job(&self, job: &str, exit_code: u32) {
        let now = "2026-01-01T00:00:00Z";
        let condition = |type_: &str, reason: &str, message: &str| json!({"type": type_, "status": "True", "reason": reason, "message": message});
        let status = if exit_code == 0 {
            let conditions = ["SuccessCriteriaMet", "Complete"];
            let conditions = conditions.map(|it| condition(it, "CompletionsReached", ""));
            json!({"succeeded": 1, "completionTime": now, "conditions": conditions})
        } else {
            let message = format!(
                "Container web for pod ns/p failed with exit code {exit_code} \
                 matching FailJob rule at index 0"
            );
            let conditions = ["FailureTarget", "Failed"];
            let conditions = conditions.map(|it| condition(it, "PodFailurePolicy", &message));
            json!({"failed": 1, "conditions": conditions})
        };
        let status = merged(json!({"startTime": now, "active": 0, "ready": 0}), status);
        self.patch(&format!("{job}/status"), json!({"status": status}));
    }

    /// With the service account that every pod needs, and that only a controller would make.
    pub fn create_pod(&self, pod: Value) -> Value {
        if !self.has("serviceaccounts/default") {
            self.create("serviceaccounts", json!({"metadata": {"name": "default"}}));
        }
        self.create("pods", pod)
    }

    /// Reports that the database's primary has exited with 1 after it printed `log`.
    pub fn end_container(&self, app: &str, log: &str) {
        let stateful_set = format!("statefulsets/{app}-statefulset");
        let name = format!("{app}-statefulset-0");
        let labels = json!({"example.delivion.de/database": app});
        let spec = json!({"containers": [{"name": "postgres", "image": "postgres"}]});
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "name": format!("{app}-statefulset"),
            "uid": self.uid(&stateful_set),
            "controller": true,
        });
        let metadata = json!({"name": name, "labels": labels, "ownerReferences": [owner]});
        let pod = json!({"metadata": metadata, "spec": spec});
        self.create_pod(pod);
        let status = json!({"containerStatuses": [ended_container("postgres", 1, log)]});
        self.patch(&format!("pods/{name}/status"), json!({"status": status}));
        let generation = &self.get(&stateful_set)["metadata"]["generation"];
        let status = json!({"observedGeneration": generation, "replicas": 1, "updatedReplicas": 1});
        self.patch(&format!("{stateful_set}/status"), json!({"status": status}));
    }

    /// Reports a finished rollout, as the workload's controller would.
    pub fn roll_out(&self, workload: &str) {
        let live = self.get(workload);
        let all = &live["spec"]["replicas"];
        let status = json!({
            "observedGeneration": live["metadata"]["generation"],
            "replicas": all,
            "readyReplicas": all,
            "availableReplicas": all,
            "updatedReplicas": all,
        });
        self.patch(&format!("{workload}/status"), json!({"status": status}));
    }

    #[track_caller]
    pub fn wait_for(&self, object: &str) -> Value {
        wait_for(object, || {
            Some(self.get(object)).filter(|found| !found.is_null())
        })
    }

    #[track_caller]
    pub fn wait_gone(&self, object: &str) {
        wait(&format!("{object} to go"), || !self.has(object));
    }

    /// Waits for a condition of the present generation to have a reason, and returns its message.
    /// A true condition's reason is its type.
    #[track_caller]
    pub fn condition(&self, app: &str, type_: &str, reason: &str) -> String {
        let mut last = Value::Null;
        let began = std::time::Instant::now();
        wait_for(reason, || {
            assert!(
                began.elapsed().as_secs() < 60,
                "{app}: {type_} is not {reason}: {last}"
            );
            let app = self.get(&format!("applications/{app}"));
            last = app["status"]["conditions"].clone();
            let found = items(&last)
                .iter()
                .find(|condition| condition["type"] == type_ && condition["reason"] == reason)?;
            assert_eq!(
                found["status"] == "True",
                type_ == reason || type_ == "Stalled"
            );
            let is_current = found["observedGeneration"] == app["metadata"]["generation"];
            is_current.then(|| text(&found["message"]))
        })
    }

    #[track_caller]
    pub fn synced(&self, app: &str) {
        self.condition(app, "Synced", "Synced");
    }

    /// Waits for a warning event with this reason, and returns its message.
    #[track_caller]
    pub fn wait_for_warning(&self, reason: &str) -> String {
        let events = format!("events?fieldSelector=type=Warning,reason={reason}");
        text(&wait_for(reason, || self.list(&events).pop())["message"])
    }

    /// The reconciler's requests since the last call.
    pub fn requests(&self) -> Vec<Request> {
        let from = self.audited.swap(self.plane.audit_end(), SeqCst);
        self.plane.audit(&self.name, from)
    }

    /// Its successful actions since the last call, as "verb plural/name".
    pub fn actions(&self) -> Vec<String> {
        let done = self
            .requests()
            .into_iter()
            .filter(|request| request.is_action() && request.code < 300);
        done.map(|request| format!("{} {}/{}", request.verb, request.resource, request.name))
            .collect()
    }

    /// Nothing is written, not even a status or an event, by further ticks or by a restart.
    #[track_caller]
    pub fn assert_idle(&self, reconciler: &Reconciler) {
        // A status that is already visible may still have its event on the way.
        wait("the writes to end", || {
            self.requests();
            reconciler.ticks(2);
            !self.requests().iter().any(Request::is_write)
        });
        reconciler.ticks(3);
        self.run(&["--once"]);
        let requests = self.requests();
        assert!(
            requests.iter().any(|request| request.verb == "list"),
            "the audit log shows nothing"
        );
        let writes: Vec<_> = requests
            .iter()
            .filter(|request| request.is_write())
            .collect();
        assert!(writes.is_empty(), "{writes:#?}");
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = binary();
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        run(&mut self.command(arguments), b"")
    }

    #[track_caller]
    pub fn once(&self) {
        self.run(&["--once", "--secret-allow", "127.0.0.0/8"]).ok();
    }

    pub fn start(&self, mode: Mode, arguments: &[&str]) -> Reconciler {
        Reconciler::start(&mut self.command(arguments), mode)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Output {
        self.plane
            .kubectl(&[&["-n", &self.name], arguments].concat(), "")
    }

    /// Runs the kubectl command that a message suggests between backticks.
    #[track_caller]
    pub fn run_suggested_command(&self, message: &str) {
        let command = message.split('`').nth(1).expect(message);
        let arguments: Vec<&str> = command.split(' ').skip(1).collect();
        self.kubectl(&arguments).ok();
    }

    /// Runs the kubectl command of a message that has `part` in it, as a shell would.
    #[track_caller]
    pub fn run_command_with(&self, part: &str, message: &str) {
        let mut commands = message.split('`').skip(1).step_by(2);
        let mut shell = Command::new("sh");
        shell.args(["-c", commands.find(|it| it.contains(part)).expect(message)]);
        shell
            .env("KUBECONFIG", self.plane.dir.join("kubeconfig"))
            .env("KUBECACHEDIR", self.plane.dir.join("cache"));
        run(shell.current_dir(self.kubeconfig.parent().unwrap()), b"").ok();
    }

    /// Both the CRD and `render` refuse an Application with this spec, and give the `fix`.
    #[track_caller]
    pub fn assert_refused_everywhere(&self, spec: Value, fix: &str) {
        let manifest = application("refused", spec);
        let (code, reply) = self
            .plane
            .request("POST", &self.path("applications"), &manifest);
        assert_eq!(code, 422, "{reply}");
        assert_has(text(&reply["message"]), fix);
        let manifest = manifest.to_string();
        let rendered = run(binary().args(["render", "-f", "-"]), manifest.as_bytes());
        assert_has(rendered.exits(1).err, fix);
    }

    pub fn apply(&self, manifest: &str) -> Output {
        self.plane
            .kubectl(&["-n", &self.name, "apply", "-f", "-"], manifest)
    }
}
