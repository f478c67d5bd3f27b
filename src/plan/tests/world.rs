//! One Application on a pretend server that adds a default to what it stores.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::objects::{AppId, Hidden, Kind, Object, Ref, Verb, names};
use crate::plan::model::{Failure, Fetch, Fetched, Flags, Inputs, Keys, View, WriteId};
use crate::plan::{Action, Plan, plan};
use crate::preview::forecast;

#[derive(Clone)]
pub struct World {
    pub view: View,
    pub inputs: Inputs,
    jobs_made: u32,
}

/// Unlike a JSON merge patch, this stores a null, as some tools do.
fn merge(base: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) if base.is_object() => {
            for (key, value) in fields {
                merge(&mut base[key], value);
            }
        }
        _ => *base = patch.clone(),
    }
}

pub fn database(spec: Value) -> Value {
    json!({"database": {"enable": true, "spec": spec}})
}

/// A database whose settings are in the Secret `name`.
pub fn database_with_secret(name: &str, data: Value) -> Value {
    database(json!({"secret": {"metadata": {"name": name}, "stringData": data}}))
}

pub fn container(fields: Value) -> Value {
    let mut container = json!({"name": "web", "image": "web:1"});
    merge(&mut container, &fields);
    json!({"template": {"spec": {"containers": [container]}}})
}

impl World {
    /// The Application `shop`, with one container and `spec` merged over that.
    pub fn new(spec: Value) -> Self {
        let application = json!({
            "metadata": {"name": "shop", "namespace": "ns", "uid": "uid", "generation": 0},
            "spec": container(json!({})),
        });
        let mut view = View::empty(AppId::new("ns", "shop"));
        view.application = Some(Object::new(Kind::Application, application));
        let mut values = (1..).map(|n| format!("SECRET-fresh-{n}"));
        let inputs = Inputs {
            now: Timestamp::UNIX_EPOCH,
            fresh: Keys::from_fn(|| values.next().unwrap()),
            seed: Hidden("seed".into()),
            fetched: None,
            flags: Flags::default(),
            written: BTreeMap::new(),
            failed: BTreeMap::new(),
            contested: BTreeMap::new(),
        };
        let mut world = Self {
            view,
            inputs,
            jobs_made: 0,
        };
        world.edit(&spec);
        world
    }

    /// The same with a database, synced, and with the children that 0.1.0 made for it.
    pub fn of_first_release(spec: Value) -> Self {
        let mut world = Self::new(spec);
        let (stateful_set, claim) = (names::stateful_set("shop"), names::claim("shop", 0));
        let labels = json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: "shop"});
        let orphan = json!({"metadata": {"namespace": "ns", "labels": labels}});

        // Objects that note no revision and no image are taken for that release's.
        for target in [&names::internal("shop"), &stateful_set, &claim] {
            world.change(target, orphan.clone());
        }
        world.change(&names::internal("shop"), json!({"immutable": true}));
        world.change(
            &stateful_set,
            json!({"spec": {"template": {"metadata": {}}}}),
        );
        world.sync();

        // Only a create writes every field.
        world.view.put(stateful_set, None);
        world.sync();
        world.view.put(claim, None);
        world
    }

    pub fn application(&self) -> Ref {
        self.view.id.to_ref()
    }

    pub fn edit(&mut self, spec: &Value) {
        let application = self.view.application.as_mut().unwrap();
        application.json["metadata"]["generation"] = (application.generation() + 1).into();
        merge(&mut application.json["spec"], spec);
    }

    /// Someone else patches an object, or creates it.
    pub fn change(&mut self, target: &Ref, patch: Value) {
        let new = Object::new(target.kind, json!({"metadata": {"name": target.name}}));
        let mut object = self.view.get(target).cloned().unwrap_or(new);
        merge(&mut object.json, &patch);
        self.view.put(target.clone(), Some(object));
    }

    /// The workload's controller reports one pod, which is ready and has the present template.
    pub fn roll_out(&mut self, workload: &Ref) {
        let status = json!({"replicas": 1, "readyReplicas": 1, "updatedReplicas": 1});
        self.change(workload, json!({"spec": {"replicas": 1}, "status": status}));
    }

    /// The Job's controller reports a pod that runs.
    pub fn start_migration(&mut self) {
        let status = json!({"active": 1, "ready": 1});
        self.change(&names::migration("shop"), json!({"status": status}));
    }

    /// The Job's controller reports the condition `Complete` or `Failed`.
    pub fn end_migration(&mut self, condition: &str) {
        let status = json!({"conditions": [{"type": condition, "status": "True"}]});
        self.change(&names::migration("shop"), json!({"status": status}));
    }

    /// The server has just refused a write to the object.
    pub fn refuse(&mut self, target: Ref) {
        self.refuse_write(WriteId { target, edit: None });
    }

    pub fn refuse_write(&mut self, write: WriteId) {
        let failure = Failure {
            message: "a policy says no".into(),
            refused: true,
            is_invalid: false,
        };
        self.inputs.failed.insert(write, failure);
    }

    /// The plan with no fetch answered.
    pub fn bare_plan(&self) -> Plan {
        plan(&self.view, &self.inputs)
    }

    /// The plan with any due fetch answered.
    pub fn plan(&mut self) -> Plan {
        if let Fetch::Due(request, _) = self.bare_plan().fetch {
            let data = [("key".into(), "SECRET-fetched".into())];
            self.inputs.fetched = Some(Fetched {
                request: *request,
                at: self.inputs.now,
                result: Ok(Hidden(data.into())),
            });
        }
        self.bare_plan()
    }

    pub fn apply(&mut self, actions: &[Action]) {
        for action in actions {
            let mut stored = action.after.clone();
            if let Some(stored) = &mut stored {
                if action.verb == Verb::Create && stored.kind == Kind::Job {
                    self.jobs_made += 1;
                    stored.json["metadata"]["uid"] = format!("job-{}", self.jobs_made).into();
                }
                if let Some(template) = stored.pod_template_mut() {
                    template["spec"]["dnsPolicy"] = "ClusterFirst".into();
                }
                if let Some(record) = action.record(stored) {
                    self.inputs.written.insert(action.target.clone(), record);
                }
            }
            self.view.put(action.target.clone(), stored);
        }
    }

    /// Applies one plan, stores the status, and returns the next plan.
    pub fn sync(&mut self) -> Plan {
        let actions = self.plan().actions;
        self.apply(&actions);
        let next = self.plan();
        self.view.application.as_mut().unwrap().json["status"] = json!(next.status);
        self.inputs.written.clear();
        self.inputs.fetched = None;
        next
    }

    /// Plays a cluster in which all succeeds, CloudNativePG too, until `is_there` holds.
    pub fn go_on_until(&mut self, is_there: impl Fn(&Self) -> bool) {
        for _ in 0..forecast::MOST_STEPS {
            if is_there(self) {
                return;
            }
            let plan = self.plan();
            forecast::advance(&mut self.view, &mut self.inputs, &plan);
        }
        panic!("it never got there: {:?}", self.plan().status);
    }

    pub fn get(&self, target: &Ref) -> &Object {
        self.view.get(target).unwrap()
    }

    pub fn children(&self) -> impl Iterator<Item = &Object> {
        self.view.objects.values().flatten()
    }
}
