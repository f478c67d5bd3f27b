//! kro, given the same eight children. The user brings its binary and its CRDs.

use std::process::Command;

use crate::floor::{MODEL, Recording};
use crate::measure::{name, sixteen_at_a_time};
use crate::support::*;

/// Our concurrency, like us no limit on the rate, and the log level of its chart.
const FLAGS: [&str; 8] = [
    "--dynamic-controller-concurrent-reconciles=16",
    "--dynamic-controller-rate-limiter-rate-limit=100000",
    "--dynamic-controller-rate-limiter-burst-limit=100000",
    "--client-qps=100000",
    "--client-burst=100000",
    "--zap-log-level=info",
    "--metrics-bind-address=0",
    "--health-probe-bind-address=0",
];

pub struct Kro {
    binary: String,
    crds: String,
    definition: Value,
}

impl Kro {
    /// None unless the variable KRO is set.
    pub fn from_env(recording: &Recording) -> Option<Self> {
        Some(Self {
            binary: std::env::var("KRO").ok()?,
            crds: std::env::var("KRO_CRDS").expect("set KRO_CRDS to the directory with its CRDs"),
            definition: definition(recording),
        })
    }

    /// Has kro make the kind WebApp, and creates instances of it while kro is not running.
    pub fn populate(&self, ns: &Ns, count: usize) {
        ns.kubectl(&["create", "-f", &self.crds]).ok();
        ns.kubectl(&["wait", "crd", "--all", "--for=condition=Established"])
            .ok();
        ns.kubectl(&["create", "serviceaccount", "kro"]).ok();
        let account = format!("--serviceaccount={}:kro", ns.name);
        let role = "--clusterrole=cluster-admin";
        ns.kubectl(&["create", "clusterrolebinding", "kro", role, &account])
            .ok();
        let file = ns.file("definition.json", self.definition.to_string());
        ns.kubectl(&["create", "-f", file.to_str().unwrap()]).ok();

        let controller = self.start(ns);
        ns.kubectl(&["wait", "rgd/webapp", "--for=condition=Ready"])
            .ok();
        drop(controller);
        sixteen_at_a_time(count, |n| {
            let instance = json!({
                "apiVersion": "kro.run/v1alpha1",
                "kind": "WebApp",
                "metadata": {"name": name(n)},
                "spec": {"image": "web:1"},
            });
            ns.create("webapps", instance);
        });
    }

    pub fn start(&self, ns: &Ns) -> Process {
        let token = ns.plane.token_of(&ns.name, "kro");
        let mut command = Command::new(&self.binary);
        command.env_clear().args(FLAGS);
        command.env("KUBECONFIG", ns.kubeconfig_for(&ns.plane.url, &token));
        Process::spawn(&mut command)
    }
}

fn definition(recording: &Recording) -> Value {
    let resource = |(index, child): (usize, Value)| {
        let ours = json!({"metadata": {"namespace": null, "ownerReferences": null}});
        let template = merged(child, ours)
            .to_string()
            // kro would read the scripts' variables as its own expressions.
            .replace("${", "$[")
            .replace(MODEL, "${schema.metadata.name}")
            .replace("web:1", "${schema.spec.image}");
        let template: Value = serde_json::from_str(&template).unwrap();
        json!({"id": format!("child{index}"), "template": template})
    };
    let resources: Vec<Value> = recording.children().enumerate().map(resource).collect();
    let schema = json!({"apiVersion": "v1alpha1", "kind": "WebApp", "spec": {"image": "string"}});
    json!({
        "apiVersion": "kro.run/v1alpha1",
        "kind": "ResourceGraphDefinition",
        "metadata": {"name": "webapp"},
        "spec": {"schema": schema, "resources": resources},
    })
}
