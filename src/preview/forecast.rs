//! Plays the cluster on a good day, so that a preview can show what follows a Job or a rollout.
//!
//! The planner has no path of its own for this. Its actions are carried out on a copy of the view,
//! every controller reports success there, and it plans again.

use std::time::Duration;

use serde_json::{Value, json};

use crate::objects::{JobState, Kind, Object, PodState, Ref, Role, items, names};
use crate::plan::{Inputs, Plan, Problem, Search, View, job};

/// Far more than the longest release takes: stop, check, restore, rehearse, back up, migrate, roll, password.
pub const MOST_STEPS: usize = 40;
/// Longer than any wait for the clock.
const STEP: Duration = Duration::from_secs(180);
/// Only a run can know which backup it takes or finds.
const BACKUP: &str = "known-only-at-run-time/19700101T000000Z.dump";

/// Carries out the plan, and lets all that it starts succeed.
pub fn advance(view: &mut View, inputs: &mut Inputs, plan: &Plan) {
    for action in &plan.actions {
        let mut stored = action.after.clone();
        if let Some(stored) = &mut stored {
            if stored.uid().is_empty() {
                stored.json["metadata"]["uid"] =
                    format!("forecast-{}-{}", stored.name(), inputs.now.as_second()).into();
            }
            inputs
                .written
                .extend(action.record(stored).map(|it| (action.target.clone(), it)));
        }
        view.put(action.target.clone(), stored);
    }
    if let (Some(application), Some(status)) = (&mut view.application, &plan.status) {
        application.json["status"] = json!(status);
    }
    if let Some((claim, _)) = missing_claim(plan) {
        let stand_in = Object::new(claim.kind, json!({"metadata": {"name": claim.name}}));
        view.put(claim, Some(stand_in));
    }
    // A Job that has just been made gets a plan of its own before it ends, as it does in a run.
    if plan.actions.is_empty() {
        succeed(view);
        inputs.now += STEP;
    }
}

/// A claim to restore from that does not exist, with the plan's words for that. It may be made
/// together with the Application, so a forecast goes on as if it were there.
pub fn missing_claim(plan: &Plan) -> Option<(Ref, &Problem)> {
    plan.problems.iter().find_map(|problem| {
        let blocker = problem.blocker.as_ref().filter(|it| it.uid.is_empty())?;
        let claim =
            Ref::parse(&blocker.object).filter(|it| it.kind == Kind::PersistentVolumeClaim)?;
        Some((claim, problem))
    })
}

fn succeed(view: &mut View) {
    for found in view.found.values_mut() {
        found.retain(|it| {
            it.kind == Kind::StatefulSet || it.kind == Kind::Pod && PodState::of(it).is_over()
        });
    }
    let children = view.objects.values().flatten();
    let children: Vec<Object> = children
        .filter(|it| it.family() == Some(&view.id.name))
        .cloned()
        .collect();
    for mut child in children {
        let status = match child.kind {
            Kind::Deployment | Kind::StatefulSet => rolled_out(&child),
            Kind::Job if JobState::of(&child) == JobState::Running => {
                let pod = pod_that_succeeded(view, &child);
                view.found
                    .insert(Search::PodsToActOn(job::selector(&child)), vec![pod]);
                json!({"conditions": [{"type": "Complete", "status": "True"}]})
            }
            Kind::Cluster => healthy_cluster(view, &child),
            Kind::Database => json!({"applied": true, "observedGeneration": child.generation()}),
            _ => continue,
        };
        child.json["status"] = status;
        view.put(child.to_ref(), Some(child));
    }
}

fn rolled_out(workload: &Object) -> Value {
    let all = workload.number("/spec/replicas");
    json!({
        "observedGeneration": workload.generation(),
        "replicas": all,
        "readyReplicas": all,
        "availableReplicas": all,
        "updatedReplicas": all,
    })
}

/// A database that the app runs on has tables, and so has one that it moves to with no restore.
fn pod_that_succeeded(view: &View, job: &Object) -> Object {
    let deployment = view.get(&names::deployment(&view.id.name));
    let is_in_use = deployment.is_some_and(|it| it.annotation(names::PAUSED).is_none());
    let next = names::next_connection(&view.id.name).name;
    let is_for_the_next =
        job.at("/spec/template/spec/containers/0/envFrom/0/secretRef/name") == &next;
    let restores = view
        .application
        .as_ref()
        .is_some_and(|it| it.at("/spec/database/spec/restore").is_object());
    let message = match Role::of(job) {
        _ if job.role_label() == Some(names::RESTORE_FILES_ROLE) => "files".into(),
        Some(Role::Rehearsal) => "rehearsed 0 0\n".into(),
        Some(Role::Backup) => format!("stored {BACKUP}"),
        Some(Role::Restore) => format!("restored {BACKUP}"),
        _ if job.role_label() == Some(names::LOGINS_ROLE) => "logins".into(),
        _ if is_in_use && !(restores && is_for_the_next) => "has-tables".into(),
        _ => "no-tables".into(),
    };
    let container = json!({"name": job.at("/spec/template/spec/containers/0/name"), "state": {"terminated": {"exitCode": 0, "message": message}}});
    Object::new(
        Kind::Pod,
        json!({"status": {"phase": "Succeeded", "containerStatuses": [container]}}),
    )
}

fn healthy_cluster(view: &View, cluster: &Object) -> Value {
    let mut passwords = json!({});
    for role in items(cluster.at("/spec/managed/roles")) {
        let secret = role["passwordSecret"]["name"].as_str().unwrap_or_default();
        if let (Some(user), Some(secret)) = (
            role["name"].as_str(),
            view.get(&Ref::new(Kind::Secret, secret)),
        ) {
            passwords[user] = json!({"resourceVersion": secret.version()});
        }
    }
    let instances = cluster.number("/spec/instances");
    json!({
        "phase": crate::objects::cloudnativepg::HEALTHY,
        "instances": instances,
        "readyInstances": instances,
        "currentPrimary": "any",
        "image": cluster.at("/status/image").as_str().unwrap_or("the-image-of-the-cluster"),
        "pgDataImageInfo": cluster.at("/status/pgDataImageInfo"),
        "managedRolesStatus": {"passwordStatus": passwords},
    })
}

/// Whether nothing more follows: all has succeeded, and the plan after that is empty too.
pub fn is_over(previous: &Plan, plan: &Plan) -> bool {
    previous.actions.is_empty() && plan.actions.is_empty() && missing_claim(plan).is_none()
}
