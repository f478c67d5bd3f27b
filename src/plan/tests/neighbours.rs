//! What other controllers and a cluster's policies mean for the plan.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::releases::with_backups;
use super::world::{World, database};
use crate::api::ConditionType;
use crate::objects::{Kind, Object, Role, Verb, names};
use crate::plan::job::{Ending, Job, State};

/// Each pod is "old" or "new", and "ready", "unready" or "crashing". Returns those that are deleted.
fn deleted_of(pods: &[&str]) -> Vec<String> {
    let mut world = World::new(database(json!({"clustersize": pods.len()})));
    world.sync();
    let count = |word: &str| {
        pods.iter()
            .filter(|it| it.split(' ').any(|it| it == word))
            .count()
    };
    let target = names::stateful_set("shop");
    let status = json!({
        "observedGeneration": 0, "updateRevision": "new",
        "replicas": pods.len(), "readyReplicas": count("ready"), "updatedReplicas": count("new"),
    });
    world.change(
        &target,
        json!({"metadata": {"uid": "set"}, "status": status}),
    );
    for (ordinal, pod) in (0..).zip(pods) {
        let (revision, health) = pod.split_once(' ').unwrap();
        let state = match health {
            "crashing" => {
                json!({"state": {"waiting": {}}, "lastState": {"terminated": {"exitCode": 1}}})
            }
            _ => json!({"state": {"running": {}}}),
        };
        let mut container: Value = json!({"name": names::SERVER_CONTAINER});
        json_patch::merge(&mut container, &state);
        let owner =
            json!({"kind": "StatefulSet", "name": target.name, "uid": "set", "controller": true});
        let labels = json!({"controller-revision-hash": revision, names::DATABASE_POD: "shop"});
        let ready =
            json!({"type": "Ready", "status": if health == "ready" { "True" } else { "False" }});
        let pod = json!({
            "metadata": {"labels": labels, "ownerReferences": [owner]},
            "status": {"containerStatuses": [container], "conditions": [ready]},
        });
        world.change(&names::database_pod("shop", ordinal), pod);
    }
    let actions = world.plan().actions.into_iter();
    let deletions = actions.filter(|it| it.verb == Verb::Delete && it.target.kind == Kind::Pod);
    deletions
        .map(|it| it.target.name.replace("shop-statefulset-", ""))
        .collect()
}

#[test]
fn a_database_pod_gets_its_turn_even_where_kubernetes_waits_for_all_to_be_ready() {
    let cases: [(&[&str], &[&str]); 7] = [
        (&["old crashing"], &["0"]),
        (&["old unready"], &["0"]),
        (&["old ready", "old crashing"], &["1"]),
        (&["old unready", "old ready"], &["1"]),
        (&["old unready", "new ready"], &["0"]),
        (&["old ready", "new crashing"], &[]),
        (&["old ready", "old ready"], &[]),
    ];
    for (pods, expected) in cases {
        assert_eq!(deleted_of(pods), expected, "{pods:?}");
    }
}

#[test]
fn a_budget_that_lets_no_pod_go_says_so() {
    for (replicas, budget, blocks) in [
        (1, json!({"minAvailable": 1}), true),
        (2, json!({"minAvailable": 1}), false),
        (3, json!({"minAvailable": "70%"}), true),
        (3, json!({"maxUnavailable": "0%"}), true),
        (3, json!({"maxUnavailable": "1%"}), false),
        (0, json!({"minAvailable": 1}), false),
    ] {
        let plan = World::new(json!({"replicas": replicas, "disruptionBudget": budget})).sync();
        let notices = plan.status.unwrap().notices;
        assert_eq!(
            notices.iter().any(|it| it.reason == "BlocksDrain"),
            blocks,
            "{replicas} {budget}"
        );
    }
}

#[test]
fn a_job_waits_for_its_own_containers_and_for_no_other() {
    let template = json!({"spec": {"containers": [{"name": "web"}, {"name": "upload"}]}});
    let job = Object::new(
        Kind::Job,
        json!({"spec": {"template": template}, "status": {"active": 1}}),
    );
    let runs = || json!({"running": {}});
    let typo = || json!({"waiting": {"reason": "ImagePullBackOff"}});
    let exits = |code: i32| json!({"terminated": {"exitCode": code}});
    let failed_in = |container: &str| {
        State::Failed(Ending::Exit {
            container: container.into(),
            code: 1,
        })
    };
    for (states, expected) in [
        ([exits(0), runs(), runs()], State::Running),
        ([exits(0), exits(0), runs()], State::Succeeded),
        ([exits(0), exits(0), typo()], State::Succeeded),
        ([exits(0), exits(1), runs()], failed_in("upload")),
        ([exits(1), runs(), runs()], failed_in("web")),
        ([exits(0), typo(), exits(0)], State::Running),
        ([runs(), typo(), runs()], State::Running),
    ] {
        let named = ["web", "upload", "proxy"].iter().zip(&states);
        let containers =
            Value::from_iter(named.map(|(name, state)| json!({"name": name, "state": state})));
        let pod = json!({"spec": {"containers": containers}, "status": {"containerStatuses": containers}});
        let pods = [Object::new(Kind::Pod, pod)];
        let job = Job::with_pods(&job, &pods);
        assert_eq!(job.state, expected, "{states:?}");
        assert_eq!(job.is_held_up(), states[..2] == [exits(0), typo()]);
    }
}

#[test]
fn beside_a_mesh_a_backup_counts_and_a_failed_migration_keeps_its_cause() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.has_mesh = true;
    cluster.ship(image("bad"));
    assert_eq!(cluster.reason(ConditionType::BackupReady), "BackupReady");

    cluster.unlisted.retain(|it| !it.has_role(Role::Migration));
    let timed_out = json!({"type": "Failed", "status": "True", "reason": "DeadlineExceeded"});
    cluster.world.change(
        &names::migration("shop"),
        json!({"status": {"conditions": [timed_out]}}),
    );
    cluster.settle();
    cluster.assert_says(
        ConditionType::Migrated,
        "MigrationFailed",
        "exit code 1; a sidecar",
    );
}

#[test]
fn a_run_that_no_list_shows_is_looked_at_until_it_ends() {
    let mut cluster = Cluster::serving(
        json!({"cronJobs": [{"name": "report", "schedule": "@daily", "args": ["report"]}]}),
    );
    assert_eq!(cluster.plan().expires, None);
    cluster.slow.push(Role::ScheduledJob);
    cluster.fire(&names::cron_job("shop", "report"));
    cluster.settle();
    assert!(cluster.plan().expires.is_some());
}

#[test]
fn the_retry_of_a_claim_that_a_quota_refuses_leaves_the_backups_alone() {
    let mut world = World::new(with_backups());
    world.edit(&json!({"volumes": [{"name": "media", "mountPath": "/data"}]}));
    let claim = names::volume("shop", "media");
    world.refuse(claim.clone());
    world.sync();
    world.inputs.failed.clear();
    let targets = Vec::from_iter(world.plan().actions.into_iter().map(|it| it.target));
    assert!(targets.contains(&claim) && !targets.contains(&names::backup("shop")));
}

#[test]
fn a_run_whose_second_container_cannot_start_is_not_repeated_and_gives_way_to_the_fix() {
    let with_upload = |image: &str| {
        let upload = json!({"name": "upload", "image": image});
        let template = json!({"spec": {"containers": [{"name": "web"}, upload]}});
        json!({"cronJobs": [{"name": "report", "schedule": "@daily", "args": ["report"], "template": template}]})
    };
    let mut cluster = Cluster::serving(with_upload("upload:typo"));
    cluster.slow.push(Role::ScheduledJob);
    cluster.fire(&names::cron_job("shop", "report"));
    cluster.settle();
    let mut objects = cluster.unlisted.iter_mut();
    let pod = objects.find(|it| it.kind == Kind::Pod && it.has_role(Role::ScheduledJob));
    pod.unwrap().json["status"]["containerStatuses"] = json!([
        {"name": "web", "state": {"terminated": {"exitCode": 0}}},
        {"name": "upload", "state": {"waiting": {"reason": "ImagePullBackOff"}}},
    ]);
    let run = cluster.unlisted.iter_mut().find(|it| it.kind == Kind::Job);
    run.unwrap().json["status"]["ready"] = 0.into();
    assert!(cluster.plan().actions.is_empty());

    cluster.world.edit(&with_upload("upload:1"));
    let actions = cluster.plan().actions;
    assert!(
        actions
            .iter()
            .any(|it| it.target.kind == Kind::Job && it.verb == Verb::Delete)
    );
}
