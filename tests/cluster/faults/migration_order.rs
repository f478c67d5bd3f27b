//! The invariants of migrations. They tell versions apart by the image, and not by our own hash.

use crate::support::server::Incoming;
use crate::support::*;

pub struct MigrationOrder {
    ns: Ns<'static>,
    /// The image of the last Job that was seen to have succeeded.
    migrated: Value,
    /// The Jobs just before the write.
    jobs: Vec<Value>,
    /// The workload that the write is to, just before it. Null if there is none.
    workload: Value,
}

impl MigrationOrder {
    pub fn new(ns: Ns<'static>) -> Self {
        Self {
            ns,
            migrated: Value::Null,
            jobs: Vec::new(),
            workload: Value::Null,
        }
    }

    pub fn look_before(&mut self, write: &Incoming) {
        let (kind, name) = target(write);
        if !matches!(kind, "jobs" | "deployments" | "cronjobs") {
            return;
        }
        self.jobs = self.ns.list("jobs");
        let is_migration = |job: &&Value| job["metadata"]["name"] == "shop-migrate";
        if let Some(job) = self
            .jobs
            .iter()
            .find(is_migration)
            .filter(|job| has_succeeded(job))
        {
            self.migrated = image_of(job).clone();
        }
        self.workload = match name {
            Some(name) => self.ns.get(&format!("{kind}/{name}")),
            None => Value::Null,
        };
    }

    pub fn harm_of(&self, write: &Incoming) -> Option<String> {
        let (kind, _) = target(write);
        match (write.method.as_str(), kind) {
            ("POST", "jobs") => self.second_migration(),
            ("DELETE", "jobs") => self.killed_migration().or_else(|| self.forgotten_success()),
            ("POST" | "PUT", "deployments" | "cronjobs") => self.early_version(write),
            _ => None,
        }
    }

    fn second_migration(&self) -> Option<String> {
        let another_runs = self.jobs.iter().any(is_unfinished);
        another_runs.then(|| "another Job is unfinished".into())
    }

    fn killed_migration(&self) -> Option<String> {
        let is_at_work = is_unfinished(&self.workload) && self.workload["status"]["ready"] == 1;
        is_at_work.then(|| "this Job was at work".into())
    }

    fn forgotten_success(&self) -> Option<String> {
        let version = &self.workload["metadata"]["annotations"]["example.delivion.de/version"];
        let app = self.ns.get("applications/shop");
        let is_remembered = app["status"]["migratedVersion"] == *version;
        let is_forgotten = migrates(&app) && has_succeeded(&self.workload) && !is_remembered;
        is_forgotten.then(|| "the status does not hold this Job's success".into())
    }

    /// Only the last success counts, so that a rollback needs its own migration too.
    fn early_version(&self, write: &Incoming) -> Option<String> {
        let written: Value = serde_json::from_slice(&write.body).unwrap();
        let image = image_of(&written);
        let is_the_apps = written["metadata"]["name"] != "shop-backup";
        if !is_the_apps || image == image_of(&self.workload) || *image == self.migrated {
            return None;
        }
        let app = self.ns.get("applications/shop");
        migrates(&app).then(|| format!("the migration of {image} has not succeeded"))
    }
}

/// The plural in the path of a write, and the name unless it is a create.
pub fn target(write: &Incoming) -> (&str, Option<&str>) {
    let path = write.path.split('?').next().unwrap();
    let mut parts = path.split('/').skip_while(|part| *part != "namespaces");
    let kind = parts.nth(2).unwrap_or_default();
    (kind, parts.next())
}

fn migrates(app: &Value) -> bool {
    !app["spec"]["migrate"].is_null()
}

pub fn pod_template(workload: &Value) -> &Value {
    let of_cron_job = workload.pointer("/spec/jobTemplate/spec/template");
    of_cron_job.unwrap_or(&workload["spec"]["template"])
}

fn image_of(workload: &Value) -> &Value {
    &pod_template(workload)["spec"]["containers"][0]["image"]
}

fn has_condition(job: &Value, type_: &str) -> bool {
    let mut conditions = items(&job["status"]["conditions"]).iter();
    conditions.any(|condition| condition["type"] == type_ && condition["status"] == "True")
}

fn has_succeeded(job: &Value) -> bool {
    has_condition(job, "Complete")
}

pub fn is_unfinished(job: &Value) -> bool {
    !has_succeeded(job) && !has_condition(job, "Failed")
}
