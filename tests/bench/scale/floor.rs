//! The floor: a client that decides nothing, and sends again what the reconciler sent for one
//! Application.

use std::time::Instant;

use crate::measure::{cpu_of, populate, sixteen_at_a_time, with_database};
use crate::support::server::Incoming;
use crate::support::*;

const CHILDREN: usize = 8;
/// The Application's name. No script or other text of a child has this word.
pub const MODEL: &str = "themodel";

/// The reconciler's writes for one Application.
pub struct Recording {
    namespace: String,
    uid: String,
    writes: Vec<Incoming>,
}

/// What a replay took.
#[derive(Clone, Copy)]
pub struct Floor {
    pub seconds: f64,
    /// Of the client alone.
    pub cpu: f64,
}

impl Recording {
    pub fn make() -> Self {
        let plane: &'static Plane = Box::leak(Box::new(Plane::start("")));
        let mut ns = Ns::on(plane);
        let recorder = proxy::Proxy::before(&mut ns, |exchange| exchange.forward());
        let uid = text(&ns.app(MODEL, with_database())["metadata"]["uid"]);
        ns.once();
        plane.stop();
        let mut writes = recorder.server.seen();
        writes.retain(|request| request.method != "GET");
        assert_eq!(
            writes.len(),
            CHILDREN + 2,
            "the children, a status and an event"
        );
        Self {
            namespace: ns.name,
            uid,
            writes,
        }
    }

    pub fn children(&self) -> impl Iterator<Item = Value> {
        let creates = self.writes[..CHILDREN].iter();
        creates.map(|write| serde_json::from_slice(&write.body).unwrap())
    }

    /// Replays it for so many Applications.
    pub fn replay(&self, count: usize) -> Floor {
        let plane = Plane::start("");
        let ns = Ns::on(&plane);
        populate(&ns, count, with_database);
        let applications = ns.list("applications");
        let scripts = applications.iter().map(|it| self.adapted(&it["metadata"]));
        let scripts: Vec<_> = scripts.collect();
        let (began, cpu_before) = (Instant::now(), cpu_of(std::process::id()));
        sixteen_at_a_time(count, |n| {
            for (method, path, body) in &scripts[n] {
                let (code, _) = plane.send(&plane.token, method, path, Some(body));
                assert!(code < 300);
            }
        });
        Floor {
            seconds: began.elapsed().as_secs_f64(),
            cpu: cpu_of(std::process::id()) - cpu_before,
        }
    }

    /// The method, the path and the body of each write, for the Application with this metadata.
    fn adapted(&self, metadata: &Value) -> Vec<(String, String, String)> {
        let adapt = |sent: &str| {
            sent.replace(&self.namespace, &text(&metadata["namespace"]))
                .replace(MODEL, &text(&metadata["name"]))
                .replace(&self.uid, &text(&metadata["uid"]))
        };
        let one = |write: &Incoming| {
            let body = adapt(&String::from_utf8_lossy(&write.body));
            let mut body: Value = serde_json::from_str(&body).unwrap();
            if write.method == "PUT" {
                body["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
            }
            (write.method.clone(), adapt(&write.path), body.to_string())
        };
        self.writes.iter().map(one).collect()
    }
}
