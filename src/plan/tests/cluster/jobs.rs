//! The controllers of Jobs and CronJobs, and what the pods of Jobs do.

use serde_json::{Value, json};

use super::{Cluster, image_of, is_at_work};
use crate::objects::{JobState, Kind, Object, Ref, Role, backup_file, names};
use crate::plan::model::{pod, tag};

impl Cluster {
    /// The schedule of this CronJob fires.
    pub fn fire(&mut self, target: &Ref) {
        let Some(cron_job) = self.world.view.get(target).cloned() else {
            return;
        };
        let is_busy = self
            .jobs()
            .iter()
            .any(|job| job.is_controlled_by(&cron_job) && JobState::of(job) == JobState::Running);
        if is_busy || cron_job.at("/spec/suspend") == true {
            return;
        }
        let mut job = self.make(Kind::Job, &cron_job, cron_job.at("/spec/jobTemplate"));
        // The server gives a Job that has no labels those of its pods.
        if job.at("/metadata/labels").is_null() {
            job.json["metadata"]["labels"] = job.pod_template()["metadata"]["labels"].clone();
        }
        self.world
            .change(target, json!({"status": {"lastScheduleTime": self.now()}}));
        self.store_job(job);
    }

    pub fn jobs(&self) -> Vec<Object> {
        let runs = self
            .unlisted
            .iter()
            .filter(|it| it.kind == Kind::Job)
            .cloned();
        self.own(Kind::Job).into_iter().chain(runs).collect()
    }

    fn store_job(&mut self, job: Object) {
        if job.family().is_some() {
            self.world.view.put(job.to_ref(), Some(job));
        } else {
            self.put_unlisted(job);
        }
    }

    fn put_unlisted(&mut self, object: Object) {
        match self.unlisted.iter_mut().find(|it| it.uid() == object.uid()) {
            Some(place) => *place = object,
            None => self.unlisted.push(object),
        }
    }

    pub(super) fn run_jobs(&mut self) {
        for job in self
            .jobs()
            .into_iter()
            .filter(|job| JobState::of(job) == JobState::Running)
        {
            let pod = self.pods().find(|pod| pod.is_controlled_by(&job)).cloned();
            match pod {
                None if job.number("/status/active") > 0 => {
                    self.end(job, "Failed", "BackoffLimitExceeded")
                }
                None => {
                    let mut pod = self.make(Kind::Pod, &job, job.pod_template());
                    pod.json["metadata"]["labels"][names::JOB_UID] = job.uid().into();
                    pod.json["status"] = json!({"phase": "Pending"});
                    self.report(job, pod);
                }
                Some(mut pod) if pod.text("/status/phase") == "Pending" => {
                    self.start(&mut pod);
                    self.note_start(&pod);
                    self.report(job, pod);
                }
                Some(pod) if is_at_work(&pod) => {
                    if let Some((code, message)) = self.work(&pod) {
                        self.exit(job, pod, code, &message);
                    }
                }
                Some(_) => {}
            }
        }
    }

    fn note_start(&mut self, pod: &Object) {
        if is_at_work(pod) {
            self.started
                .extend(pod.label(names::ROLE).map(String::from));
        }
        if pod.has_role(Role::Migration) && is_at_work(pod) {
            self.migrations.push(image_of(&pod.json));
        }
    }

    fn report(&mut self, mut job: Object, pod: Object) {
        job.json["status"] = json!({"active": 1, "ready": i64::from(is_at_work(&pod))});
        self.put_unlisted(pod);
        self.store_job(job);
    }

    /// The exit code and the termination message. None while the pod goes on.
    fn work(&mut self, pod: &Object) -> Option<(i32, String)> {
        let role = Role::of(pod).filter(|role| !self.slow.contains(role))?;
        let name = pod.text("/model/database");
        let image = image_of(&pod.json);
        if role == Role::Rehearsal {
            return Some(self.rehearse(pod, name));
        }
        if !self.postgres.is_up() && !name.is_empty() {
            // Our scripts wait for the server, and the user's commands do not.
            return role.runs_users_code().then(|| (1, String::new()));
        }
        if !name.is_empty() && !self.postgres.has_database(name) && !role.runs_users_code() {
            return Some((10, String::new())).filter(|_| !self.has(&names::stateful_set("shop")));
        }
        let first_step = pod.text("/spec/initContainers/0/name");
        let last = self.connection(&names::connection("shop"), "PGDATABASE");
        let needs_backup = pod.text("/spec/containers/0/env/0/name") == "NEEDS_BACKUP";
        let has_tables = self.postgres.has_tables(name);
        let backup = format!(
            "ns/shop/1-1/{}.dump",
            backup_file::stem(self.world.inputs.now)
        );
        let message = match pod.label(names::ROLE)? {
            _ if image == "web:bad" => return Some((1, String::new())),
            names::MIGRATION_ROLE => {
                self.postgres.migrate(name, &image);
                String::new()
            }
            names::BACKUP_ROLE if has_tables => {
                self.last_backup = (
                    self.migrated_by_the_facts(name),
                    self.postgres.images_migrated_on(name),
                );
                self.keys_of_the_backup = self.keys();
                format!("stored {backup}\n{}", self.remarks)
            }
            names::LOGINS_ROLE => "logins 6f6c64".into(),
            names::RESTORE_FILES_ROLE => format!("files\n{}", self.snapshots),
            _ if has_tables => format!("has-tables{}", self.compare_keys(pod, true)),
            names::RESTORE_ROLE => {
                self.postgres.add_tables(name);
                for image in &self.last_backup.1 {
                    self.postgres.migrate(name, image);
                }
                format!(
                    "restored {backup}\n{}\n{}",
                    self.last_backup.0, self.remarks
                )
            }
            _ if needs_backup && (self.lacks_backup || first_step.is_empty()) => {
                return Some((18, String::new()));
            }
            _ if first_step == "check-last" && !self.postgres.has_tables(&last) => {
                "nothing-lost".into()
            }
            names::WATCH_ROLE => return None,
            _ => format!("no-tables{}", self.compare_keys(pod, false)),
        };
        Some((0, message))
    }

    /// The migration of `fails` fails only on a copy, so that `bad` still reaches the real rows.
    fn rehearse(&self, pod: &Object, database: &str) -> (i32, String) {
        let has = |image: &str| pod::images(&pod.json).contains(&image.into());
        if !self.postgres.has_tables(database) {
            (40, String::new())
        } else if has("web:fails") {
            (1, String::new())
        } else if has("web:drops") {
            (
                0,
                "rehearsed 2 2\ndrops\tkeys.a\t1\t2\t\t\nrequires\tkeys.b\t\t\t\t\n".into(),
            )
        } else {
            (0, "rehearsed 0 0\n".into())
        }
    }

    /// A file beside the backups' scripts.
    pub fn facts(&self, file: &str) -> &str {
        let scripts = self.world.get(&names::backup_scripts("shop"));
        scripts.json["data"][file].as_str().unwrap()
    }

    fn migrated_by_the_facts(&self, name: &str) -> String {
        let facts: Value = serde_json::from_str(self.facts("facts.json")).unwrap();
        let marks = ["version", "images"].map(|it| facts["migrated"][tag(name)][it].as_str());
        match marks {
            [Some(version), Some(images)] => format!("migrated {version} {images}"),
            _ => String::new(),
        }
    }

    fn exit(&mut self, job: Object, mut pod: Object, code: i32, message: &str) {
        let name = match code {
            40 => names::COPY_CONTAINER,
            1 if pod.has_role(Role::Rehearsal) => "web",
            _ => pod.text("/spec/containers/0/name"),
        };
        let name = name.to_owned();
        let ended =
            json!({"name": name, "state": {"terminated": {"exitCode": code, "message": message}}});
        if self.has_mesh && name == pod.text("/spec/containers/0/name") {
            let proxy = json!({"name": "proxy", "state": {"running": {}}});
            pod.json["spec"]["containers"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": "proxy"}));
            pod.json["status"] = json!({"phase": "Running", "containerStatuses": [ended, proxy]});
            return self.report(job, pod);
        }
        let phase = if code == 0 { "Succeeded" } else { "Failed" };
        pod.json["status"] = json!({"phase": phase, "containerStatuses": [ended]});
        self.put_unlisted(pod);
        match code {
            0 => self.end(job, "Complete", ""),
            _ => self.end(
                job,
                "Failed",
                &format!("Container {name} for pod ns/p failed with exit code {code} matching"),
            ),
        }
    }

    fn end(&mut self, mut job: Object, type_: &str, message: &str) {
        let condition = json!({"type": type_, "status": "True", "message": message, "lastTransitionTime": self.now()});
        job.json["status"] = json!({"conditions": [condition]});
        self.store_job(job);
    }

    /// The pod of this Job, if it is at work, exits with an error.
    pub fn fail(&mut self, target: &Ref, code: i32) {
        let Some(job) = self.world.view.get(target).cloned() else {
            return;
        };
        let pod = self
            .pods()
            .find(|pod| pod.is_controlled_by(&job) && is_at_work(pod));
        if let Some(pod) = pod.cloned() {
            self.exit(job, pod, code, "");
        }
    }

    /// A drain takes the Job's pod, whether or not that has started, and leaves no trace of it.
    pub fn evict(&mut self, target: &Ref) {
        let unfinished = self
            .world
            .view
            .get(target)
            .filter(|job| job.number("/status/active") > 0);
        if let Some(job) = unfinished.cloned() {
            self.unlisted.retain(|pod| !pod.is_controlled_by(&job));
            self.end(
                job,
                "Failed",
                "Pod ns/p has condition DisruptionTarget matching FailJob rule",
            );
        }
    }
}
