//! What other controllers and a cluster's policies mean for the plan.

use serde_json::{Value, json};

use super::world::{World, database};
use crate::objects::{Kind, Verb, names};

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
