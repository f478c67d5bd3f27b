//! etcd and kube-apiserver, with the shipped manifests installed.

use std::fs;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use super::*;

/// No controllers, so every write and deletion is the reconciler's, and tests report rollouts
/// themselves.
pub static BARE: LazyLock<Plane> = LazyLock::new(|| Plane::start(""));
pub static FULL: LazyLock<Plane> = LazyLock::new(|| Plane::start(&CONTROLLERS.join(",")));

/// Deployments and Jobs get pods, which `Node::run_job` runs. Tests report the database themselves.
pub static WITH_JOBS: LazyLock<Plane> =
    LazyLock::new(|| Plane::start("garbagecollector,serviceaccount,deployment,replicaset,job"));

const CONTROLLERS: &[&str] = &[
    "garbagecollector",
    "namespace",
    "serviceaccount",
    "deployment",
    "replicaset",
    "statefulset",
    "pvc-protection",
    "resourcequota",
    "clusterrole-aggregation",
];

pub struct Plane {
    pub dir: PathBuf,
    pub url: String,
    pub agent: ureq::Agent,
    pub admin: String,
    /// The shipped service account's. The reconciler runs with it, so a missing rule fails a test.
    pub token: String,
    script: Mutex<Script>,
}

/// `scripts/control-plane`. It ends when its input closes, which happens however this process ends.
struct Script {
    child: Child,
    output: BufReader<ChildStdout>,
}

#[derive(Debug)]
pub struct Request {
    pub verb: String,
    /// With its subresource, as in `applications/status`.
    pub resource: String,
    pub name: String,
    pub code: u64,
    pub uri: String,
}

impl Request {
    fn from_audit_event(event: Value) -> Self {
        let object = &event["objectRef"];
        let mut resource = text(&object["resource"]);
        if let Some(subresource) = object["subresource"].as_str() {
            resource = format!("{resource}/{subresource}");
        }
        Self {
            verb: text(&event["verb"]),
            resource,
            name: text(&object["name"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
            uri: text(&event["requestURI"]),
        }
    }

    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
            && !self.uri.contains("dryRun")
            && self.resource != "leases"
    }

    pub fn is_action(&self) -> bool {
        self.is_write() && !["events", "applications/status"].contains(&self.resource.as_str())
    }
}

pub fn tls() {
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn agent_trusting(pem: &str) -> ureq::Agent {
    let mut roots = Vec::new();
    for item in parse_pem(pem.as_bytes()) {
        if let Ok(PemItem::Certificate(root)) = item {
            roots.push(root);
        }
    }
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .build();
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .max_idle_connections(64)
        .max_idle_connections_per_host(64)
        .tls_config(tls)
        .build()
        .new_agent()
}

impl Plane {
    pub fn start(controllers: &str) -> Self {
        tls();
        let mut script = Command::new(format!("{ROOT}/scripts/control-plane"));
        let mut child = script
            .arg(controllers)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let mut line = String::new();
        output.read_line(&mut line).unwrap();
        assert!(
            !line.is_empty(),
            "no control plane; run the tests with scripts/test"
        );
        let dir = PathBuf::from(line.trim());
        let read = |file: &str| {
            fs::read_to_string(dir.join(file))
                .unwrap()
                .trim()
                .to_owned()
        };
        let mut plane = Self {
            url: read("url"),
            admin: read("token"),
            token: String::new(),
            agent: agent_trusting(&read("certs/apiserver.crt")),
            dir,
            script: Mutex::new(Script { child, output }),
        };
        plane
            .kubectl(&["apply", "-k", &format!("{ROOT}/manifests")], "")
            .ok();
        plane.token = plane.token_of("app-reconciler", "app-reconciler");
        for (name, grows) in [("growing", true), ("fixed", false)] {
            let class = json!({
                "metadata": {"name": name},
                "provisioner": "example.com/none",
                "allowVolumeExpansion": grows,
            });
            plane.ok("POST", "/apis/storage.k8s.io/v1/storageclasses", &class);
        }
        plane
    }

    pub fn serve_http_routes(&self) {
        self.serve("gateway.networking.k8s.io", "HTTPRoute");
    }

    pub fn serve_cloud_native_pg(&self) {
        self.serve("postgresql.cnpg.io", "Cluster");
        self.serve("postgresql.cnpg.io", "Database");
    }

    /// Installs a CRD that takes any content, unless another test has.
    pub fn serve(&self, group: &str, kind: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "metadata": {
                "name": format!("{plural}.{group}"),
                "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
            },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": anything},
                }],
            },
        });
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let (code, reply) = self.request("POST", definitions, &crd);
        assert!(matches!(code, 201 | 409), "{reply}");
        let objects = format!("/apis/{group}/v1/{plural}");
        wait(&objects, || {
            self.request("GET", &objects, &Value::Null).0 == 200
        });
    }

    pub fn stop(&self) {
        if let Ok(mut script) = self.script.lock() {
            // Waiting closes its input first.
            let _ = script.child.wait();
        }
    }

    /// "stop" or "start" kube-apiserver.
    pub fn apiserver(&self, command: &str) {
        self.tell_script(command);
    }

    pub fn back_up_etcd(&self) {
        self.tell_script("backup");
    }

    /// Restarts both servers on the last backup, so versions go back to what they were then.
    pub fn restore_etcd(&self) {
        self.tell_script("restore");
    }

    fn tell_script(&self, command: &str) {
        let Script { child, output } = &mut *self.script.lock().unwrap();
        writeln!(child.stdin.as_ref().unwrap(), "{command}").unwrap();
        assert!(output.read_line(&mut String::new()).unwrap() > 0);
    }

    pub fn request(&self, method: &str, path: &str, body: &Value) -> (u16, Value) {
        self.request_as(&self.admin, method, path, body)
    }

    pub fn request_as(&self, token: &str, method: &str, path: &str, body: &Value) -> (u16, Value) {
        let body = (!body.is_null()).then(|| body.to_string());
        let (code, reply) = self.send(token, method, path, body.as_deref());
        (code, serde_json::from_slice(&reply).unwrap_or_default())
    }

    pub fn send(
        &self,
        token: &str,
        method: &str,
        path: &str,
        body: Option<&str>,
    ) -> (u16, Vec<u8>) {
        let content_type = match method {
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {token}"))
            .header("Content-Type", content_type);
        let reply = match body {
            None => self.agent.run(request.body(()).unwrap()),
            Some(body) => self.agent.run(request.body(body).unwrap()),
        };
        let (head, body) = reply.unwrap().into_parts();
        let mut bytes = Vec::new();
        body.into_reader().read_to_end(&mut bytes).unwrap();
        (head.status.as_u16(), bytes)
    }

    #[track_caller]
    pub fn ok(&self, method: &str, path: &str, body: &Value) -> Value {
        let (code, reply) = self.request(method, path, body);
        assert!(code < 300, "{method} {path}: {reply}");
        reply
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let request = json!({"spec": {"expirationSeconds": 86400}});
        let reply = self.ok("POST", &path, &request);
        text(&reply["status"]["token"])
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new("kubectl");
        command
            .env("KUBECONFIG", self.dir.join("kubeconfig"))
            .env("KUBECACHEDIR", self.dir.join("cache"))
            .args(arguments);
        run(&mut command, input.as_bytes())
    }

    pub fn audit_end(&self) -> u64 {
        fs::metadata(self.dir.join("audit.log")).map_or(0, |file| file.len())
    }

    /// What service accounts asked for in a namespace, from an earlier `audit_end` on.
    pub fn audit(&self, namespace: &str, from: u64) -> Vec<Request> {
        self.audit_lines_with(&format!("/namespaces/{namespace}/"), from)
    }

    pub fn audit_everywhere(&self, from: u64) -> Vec<Request> {
        self.audit_lines_with("", from)
    }

    fn audit_lines_with(&self, mark: &str, from: u64) -> Vec<Request> {
        let Ok(mut file) = fs::File::open(self.dir.join("audit.log")) else {
            return Vec::new();
        };
        file.seek(SeekFrom::Start(from)).unwrap();
        let lines = BufReader::new(file)
            .lines()
            .map_while(Result::ok)
            .filter(|line| line.contains(mark));
        let events = lines.filter_map(|line| serde_json::from_str::<Value>(&line).ok());
        // A watch is logged when it starts and again when it ends.
        events
            .filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted")
            .map(Request::from_audit_event)
            .collect()
    }
}

impl Drop for Plane {
    fn drop(&mut self) {
        self.stop();
    }
}
