//! A model of a cluster with one Application: the API server, the controllers, a kubelet and a
//! PostgreSQL. It checks the invariants of a release at every step, so each test that uses it does.
//!
//! An image says how it behaves: `typo` cannot be pulled, and the migration of `bad` fails half-way.

mod jobs;
mod postgres;
mod services;
mod workloads;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};

use super::world::{World, container};
use crate::api::{ApplicationStatus, ConditionType, NoticeReason, Release};
use crate::objects::{Data, Kind, Object, PodState, Ref, Role, Verb, items, names};
use crate::plan::model::{Search, pod};
use crate::plan::{Action, Plan};
pub use postgres::Postgres;

/// The executor gives up after about as many.
const MOST_ROUNDS: usize = 6;

#[derive(Clone)]
pub struct Cluster {
    pub world: World,
    /// Pods, and the runs of scheduled jobs. No list shows them.
    pub unlisted: Vec<Object>,
    pub postgres: Postgres,
    /// The Jobs of these roles start, and do not end.
    pub slow: Vec<Role>,
    /// A webhook gives every Job's pod a container that never ends.
    pub has_mesh: bool,
    /// The storage has no backup that a restore could take.
    pub lacks_backup: bool,
    /// What the next backup or restore adds to its report.
    pub remarks: &'static str,
    /// What a restore takes: its record's line for the report, and the images that had migrated.
    last_backup: (String, Vec<String>),
    pub keys_of_the_backup: Data,
    /// The lines of the report of a restore of files.
    pub snapshots: &'static str,
    /// The role of each Job's pod that has started.
    pub started: Vec<String>,
    /// The image of each migration that has started.
    pub migrations: Vec<String>,
    /// All that the reconciler has written, the status aside.
    pub writes: Vec<String>,
    serial: u32,
}

pub fn image(tag: &str) -> Value {
    container(json!({"image": format!("web:{tag}")}))
}

pub fn image_of(template: &Value) -> String {
    pod::images(template).remove(0)
}

impl Cluster {
    /// `web:1` serves, with a database, a migration, and `more` merged over that.
    pub fn serving(more: Value) -> Self {
        let mut cluster = Self::new(more);
        cluster.settle();
        assert_eq!(cluster.reason(ConditionType::Ready), "Ready");
        cluster
    }

    pub fn new(more: Value) -> Self {
        let mut world = World::new(json!({
            "replicas": 1,
            "migrate": {"command": ["migrate"]},
            "database": {"enable": true, "spec": {"dbname": "shop"}},
        }));
        world.edit(&more);
        Self {
            world,
            unlisted: Vec::new(),
            postgres: Postgres::default(),
            slow: Vec::new(),
            has_mesh: false,
            lacks_backup: false,
            remarks: "",
            last_backup: Default::default(),
            keys_of_the_backup: Data::default(),
            snapshots: "volume media 19700101T000000Z complete",
            started: Vec::new(),
            migrations: Vec::new(),
            writes: Vec::new(),
            serial: 0,
        }
    }

    /// Edits the spec, and lets all happen that will.
    pub fn ship(&mut self, edit: Value) {
        self.world.edit(&edit);
        self.settle();
    }

    pub fn settle(&mut self) {
        let mut quiet_rounds = 0;
        for _ in 0..60 {
            let before = (self.world.view.clone(), self.unlisted.clone());
            self.sync();
            self.tick();
            let view = &self.world.view;
            let is_quiet = before.0.objects == view.objects
                && before.0.application == view.application
                && before.1 == self.unlisted;
            quiet_rounds = if is_quiet { quiet_rounds + 1 } else { 0 };
            match quiet_rounds {
                0 => {}
                // Something may be waiting for the clock.
                1 => self.world.inputs.now += Duration::from_secs(130),
                _ => return,
            }
        }
        panic!(
            "the writes do not end: {:#?}",
            &self.writes[self.writes.len() - 8..]
        );
    }

    /// As the executor does it.
    pub fn sync(&mut self) {
        self.sync_and_crash_after(usize::MAX);
    }

    pub fn sync_and_crash_after(&mut self, mut writes: usize) {
        for _ in 0..=MOST_ROUNDS {
            let plan = self.plan();
            let planned = plan.status.clone().unwrap_or_default();
            if plan.actions.is_empty() {
                self.store_status(&planned);
                self.world.inputs.written.clear();
                return;
            }
            for action in &plan.actions {
                if action.needs_status {
                    self.store_status(&self.status().remembering(&planned));
                }
                if writes == 0 {
                    self.world.inputs.written.clear();
                    return;
                }
                writes -= 1;
                self.write(action);
            }
        }
        panic!(
            "the sync does not end: {:#?}",
            &self.writes[self.writes.len() - 8..]
        );
    }

    /// The plan, once every search that it asks for is answered.
    pub fn plan(&mut self) -> Plan {
        self.world.view.found.clear();
        loop {
            let plan = self.world.bare_plan();
            let mut has_news = false;
            for search in &plan.searches {
                if !self.world.view.found.contains_key(search) {
                    let found = self.search(search);
                    has_news |= !found.is_empty();
                    self.world.view.found.insert(search.clone(), found);
                }
            }
            if !has_news {
                return plan;
            }
        }
    }

    fn search(&self, search: &Search) -> Vec<Object> {
        let (kind, selector) = match search {
            Search::Pods(selector) | Search::PodsToActOn(selector) => (Kind::Pod, selector),
            Search::Jobs(selector) => (Kind::Job, selector),
            Search::StatefulSets | Search::Warnings(_) => return Vec::new(),
        };
        let is_selected = |object: &&Object| {
            let mut terms = selector.split(',').filter_map(|term| term.split_once('='));
            object.kind == kind && terms.all(|(key, value)| object.label(key) == Some(value))
        };
        self.unlisted.iter().filter(is_selected).cloned().collect()
    }

    fn store_status(&mut self, status: &ApplicationStatus) {
        if let Some(application) = &mut self.world.view.application {
            application.json["status"] = json!(status);
        }
    }

    fn write(&mut self, action: &Action) {
        self.writes.push(action.to_string());
        self.check_write(action);
        self.check_write_to_data(action);
        let Some(mut stored) = action.after.clone() else {
            return self.delete(&action.target);
        };
        let before = self.world.view.get(&action.target).cloned();
        let generation = match &before {
            Some(before) => {
                stored.json["status"] = before.at("/status").clone();
                stored.json["metadata"]["uid"] = before.uid().into();
                before.generation() + i64::from(before.at("/spec") != stored.at("/spec"))
            }
            None => {
                self.stamp(&mut stored);
                if stored.kind == Kind::Deployment && stored.at("/spec/replicas").is_null() {
                    stored.json["spec"]["replicas"] = 1.into();
                }
                1
            }
        };
        stored.json["metadata"]["generation"] = generation.into();
        let record = action.record(&stored);
        self.world
            .inputs
            .written
            .extend(record.map(|it| (action.target.clone(), it)));
        self.world.view.put(action.target.clone(), Some(stored));
    }

    /// What no write of the reconciler's may do.
    fn check_write(&self, action: &Action) {
        let target = &action.target;
        let migration_runs = self.running(Role::Migration).next().is_some();
        if action.verb == Verb::Delete {
            let is_the_server =
                *target == names::stateful_set("shop") || *target == names::primary_service("shop");
            let needed = if is_the_server {
                &names::connection("shop")
            } else if target.name == "shop-valkey" {
                &names::valkey("shop", Kind::Secret)
            } else {
                target
            };
            let mut pods = self
                .pods()
                .filter(|pod| pod.runs_users_code() && is_at_work(pod) && !pod.is_deleting());
            let user = pods.find(|pod| pod::names_in(&pod.json).contains(needed));
            assert!(user.is_none(), "{action}, which {user:?} uses");
        }
        let is_the_migration = |it: &Object| it.has_role(Role::Migration);
        if action.before.as_ref().is_some_and(is_the_migration) {
            let of_it = |pod: &Object| {
                pod.name() == target.name || pod.is_controlled_by(action.before.as_ref().unwrap())
            };
            assert!(
                !self.running(Role::Migration).any(of_it),
                "{action} interrupts a migration"
            );
        }
        if let (Some(before), Some(after)) = (&action.before, &action.after)
            && target.kind == Kind::StatefulSet
        {
            let restarts =
                before.pod_template() != after.pod_template() || after.at("/spec/replicas") == 0;
            let is_doomed = self.running(Role::Migration).all(Object::is_deleting);
            assert!(
                !restarts || !migration_runs || is_doomed,
                "{action} interrupts a migration"
            );
        }
        if let Some(after) = action
            .after
            .as_ref()
            .filter(|it| it.runs_users_code() && !is_the_migration(it))
        {
            let new_image = image_of(after.pod_template());
            let is_new = action
                .before
                .as_ref()
                .is_none_or(|it| image_of(it.pod_template()) != new_image);
            let is_bound =
                pod::env_sources(after.pod_template()).any(|it| it == names::connection("shop"));
            if is_new && is_bound && self.migrates() {
                let name = self.connection(&names::connection("shop"), "PGDATABASE");
                assert!(
                    self.postgres.has_ever_migrated(&name, &new_image),
                    "{action} precedes its migration"
                );
            }
        }
    }

    /// By anyone. The garbage collector follows.
    pub fn delete(&mut self, target: &Ref) {
        let listed = self.world.view.get(target).cloned();
        self.world.view.put(target.clone(), None);
        let Some(object) = listed.or_else(|| {
            self.unlisted
                .iter()
                .find(|it| it.to_ref() == *target)
                .cloned()
        }) else {
            return;
        };
        let children = self.unlisted.iter().chain(self.world.children());
        let children: Vec<Ref> = children
            .filter(|it| it.is_controlled_by(&object))
            .map(Object::to_ref)
            .collect();
        children.iter().for_each(|child| self.delete(child));
        let now = self.now();
        self.unlisted.retain_mut(|it| {
            let is_it = it.to_ref() == *target;
            if is_it {
                it.json["metadata"]["deletionTimestamp"] = now.as_str().into();
            }
            // A pod that runs takes a moment to end.
            !is_it || is_at_work(it)
        });
    }

    /// Every controller takes one step, and a second passes.
    pub fn tick(&mut self) {
        self.world.inputs.now += Duration::from_secs(1);
        self.unlisted.retain(|it| !it.is_deleting());
        self.run_database();
        self.run_valkey();
        self.run_deployments();
        self.run_jobs();
        self.check_pods();
        self.check_volumes();
    }

    /// What must be true of the pods at every moment.
    fn check_pods(&self) {
        assert!(
            self.running(Role::Migration).count() <= 1,
            "two migrations overlap"
        );
        let clients = self
            .pods()
            .filter(|pod| pod.runs_users_code() && is_at_work(pod));
        for pod in clients.filter(|_| self.postgres.is_up()) {
            let Some(name) = pod.at("/model/database").as_str() else {
                continue;
            };
            assert!(
                !self.postgres.is_lost(name),
                "{pod:?} runs on a database whose data is lost"
            );
            let is_prepared = pod.has_role(Role::Migration)
                || self.postgres.has_tables(name)
                || self.postgres.was_lost_unnoticed(name);
            assert!(
                is_prepared || !self.migrates(),
                "{pod:?} runs on a database that is not migrated"
            );
        }
    }

    fn migrates(&self) -> bool {
        !self.application().at("/spec/migrate").is_null()
    }

    fn stamp(&mut self, object: &mut Object) {
        self.serial += 1;
        object.json["metadata"]["uid"] = format!("uid-{}", self.serial).into();
        object.json["metadata"]["creationTimestamp"] = self.now().into();
    }

    /// A pod or a Job that `owner` makes from its template.
    fn make(&mut self, kind: Kind, owner: &Object, template: &Value) -> Object {
        let mut object = Object::new(kind, template.clone());
        self.stamp(&mut object);
        let metadata = &mut object.json["metadata"];
        metadata["name"] = format!("{}-{}", owner.name(), self.serial).into();
        metadata["namespace"] = "ns".into();
        metadata["ownerReferences"] = json!([{"uid": owner.uid(), "controller": true}]);
        object
    }

    /// Starts the pod's first container, if it can be.
    fn start(&self, pod: &mut Object) {
        let name = pod.text("/spec/containers/0/name").to_owned();
        let mut needed = pod::required_names_in(&pod.json)
            .into_iter()
            .chain(pod::claims(&pod.json));
        let lacks_settings = needed.any(|it| self.world.view.get(&it).is_none());
        drop(needed);
        let waiting = match image_of(&pod.json).as_str() {
            _ if pod.has_role(Role::Rehearsal)
                && pod::images(&pod.json).contains(&"web:typo".into()) =>
            {
                Some("ImagePullBackOff")
            }
            "web:typo" | "restic:typo" => Some("ImagePullBackOff"),
            _ if lacks_settings => Some("CreateContainerConfigError"),
            _ => None,
        };
        pod.json["spec"]["nodeName"] = "node".into();
        if let Some(reason) = waiting {
            let container = json!({"name": name, "state": {"waiting": {"reason": reason}}});
            pod.json["status"] = json!({"phase": "Pending", "containerStatuses": [container]});
            return;
        }
        let container = json!({"name": name, "ready": true, "state": {"running": {}}});
        let ready = json!({"type": "Ready", "status": "True"});
        pod.json["status"] =
            json!({"phase": "Running", "containerStatuses": [container], "conditions": [ready]});
        let sources = [
            "/spec/containers/0/envFrom",
            "/spec/initContainers/0/envFrom",
        ];
        let sources = sources.iter().flat_map(|it| items(pod.at(it)));
        let connection = sources
            .filter_map(pod::env_source)
            .find(|it| it.name.ends_with("connection"));
        if let Some(secret) = connection {
            pod.json["model"]["database"] = self.connection(&secret, "PGDATABASE").into();
        }
    }

    pub fn connection(&self, secret: &Ref, key: &str) -> String {
        let value = self
            .world
            .view
            .get(secret)
            .and_then(|it| it.data().0.remove(key));
        String::from_utf8(value.unwrap_or_default()).unwrap()
    }

    fn now(&self) -> String {
        self.world.inputs.now.to_string()
    }

    fn own(&self, kind: Kind) -> Vec<Object> {
        self.world
            .children()
            .filter(|it| it.kind == kind)
            .cloned()
            .collect()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Object> {
        self.unlisted.iter().filter(|it| it.kind == Kind::Pod)
    }

    pub fn running(&self, role: Role) -> impl Iterator<Item = &Object> {
        self.pods()
            .filter(move |pod| pod.has_role(role) && is_at_work(pod))
    }

    /// The images of the app's pods that run.
    pub fn images(&self) -> Vec<String> {
        self.running(Role::App)
            .map(|pod| image_of(&pod.json))
            .collect()
    }

    pub fn has(&self, target: &Ref) -> bool {
        self.world.view.get(target).is_some()
    }

    pub fn application(&self) -> &Object {
        self.world.get(&self.world.application())
    }

    pub fn status(&self) -> ApplicationStatus {
        ApplicationStatus::of(self.application())
    }

    pub fn condition(&self, type_: ConditionType) -> Condition {
        self.status()
            .condition(type_)
            .cloned()
            .expect("that condition")
    }

    pub fn reason(&self, type_: ConditionType) -> String {
        self.condition(type_).reason
    }

    #[track_caller]
    pub fn assert_says(&self, type_: ConditionType, reason: &str, part: &str) {
        let found = self.condition(type_);
        assert!(
            found.reason == reason && found.message.contains(part),
            "expected {reason} with {part:?}: {found:#?}"
        );
    }

    /// The messages of the notices that have this reason, as one text.
    pub fn notices(&self, reason: NoticeReason) -> String {
        let notices = self.status().notices.into_iter();
        notices
            .filter(|it| it.reason == reason.to_string())
            .map(|it| it.message)
            .collect()
    }

    /// Such as "2 web:2 Serving, 1 web:1 Replaced".
    pub fn history(&self) -> String {
        let line = |it: &Release| format!("{} {} {}", it.number, it.image(), it.state);
        self.status()
            .releases
            .iter()
            .map(line)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn is_at_work(pod: &Object) -> bool {
    pod.kind == Kind::Pod && PodState::of(pod).is_running(pod.text("/spec/containers/0/name"))
}
