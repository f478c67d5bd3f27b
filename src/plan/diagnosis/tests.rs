//! From what the kubelet reports to what the status says.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::{ConditionType, Reason};
use crate::objects::{Kind, Object, Ref, names};
use crate::plan::Plan;
use crate::plan::model::{Fetch, Fetched, Problem, Search};
use crate::plan::tests::world::{World, database};

const LONG_AGO: &str = "2026-01-01T00:00:00Z";
const A_MINUTE_AGO: &str = "2026-01-01T00:59:00Z";
const NOW: &str = "2026-01-01T01:00:00Z";

fn synced_world(spec: Value) -> World {
    let mut world = World::new(spec);
    world.inputs.now = NOW.parse::<Timestamp>().unwrap();
    world.edit(&json!({"replicas": 1}));
    world.sync();
    world
}

fn report(world: &mut World, workload: &Ref, existing: u32, ready: u32) {
    let status = json!({
        "replicas": existing,
        "updatedReplicas": 1,
        "readyReplicas": ready,
        "availableReplicas": ready,
    });
    world.change(workload, json!({"status": status}));
}

/// A pod on a node, whose one container has `status` merged into its status.
fn pod(name: &str, mut status: Value) -> Value {
    status["name"] = "main".into();
    let container = json!({"name": "main", "image": "web:9", "readinessProbe": {}});
    json!({
        "metadata": {"name": name, "creationTimestamp": LONG_AGO},
        "spec": {"nodeName": "node", "containers": [container]},
        "status": {"phase": "Running", "containerStatuses": [status]},
    })
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn running(since: &str) -> Value {
    json!({"state": {"running": {"startedAt": since}}})
}

fn after_an_exit(mut status: Value, code: u32, reason: &str, printed: &str) -> Value {
    let end = json!({"exitCode": code, "reason": reason, "message": printed});
    status["lastState"] = json!({"terminated": end});
    status
}

fn crashing(printed: &str) -> Value {
    after_an_exit(
        waiting("CrashLoopBackOff", "back-off 10s"),
        3,
        "Error",
        printed,
    )
}

fn find(world: &mut World, label: &str, pods: &[Value]) {
    let pods = pods.iter().map(|it| Object::new(Kind::Pod, it.clone()));
    let search = Search::Pods(format!("{label}=shop"));
    world.view.found.insert(search, pods.collect());
}

fn warn(world: &mut World, about: Ref, reason: &str, message: &str) {
    let event = Object::new(Kind::Event, json!({"reason": reason, "message": message}));
    world
        .view
        .found
        .insert(Search::Warnings(about), vec![event]);
}

fn ready_message(plan: &Plan) -> String {
    let status = plan.status.as_ref().unwrap();
    status
        .condition(ConditionType::Ready)
        .unwrap()
        .message
        .clone()
}

/// An app whose old pod serves, and whose new one is `pod`.
fn rollout_with(pod: Value) -> World {
    let mut world = synced_world(json!({}));
    report(&mut world, &names::deployment("shop"), 2, 1);
    find(&mut world, names::APP_POD, &[pod]);
    world
}

#[test]
fn each_state_of_a_container_has_its_cause_and_none_shows_what_it_printed() {
    const EXITS: &str = "exits with code 3";
    const PULL: &str = "cannot pull its image web:9";
    let config_error = |message| waiting("CreateContainerConfigError", message);
    let just_ended = json!({"state": {"terminated": {"exitCode": 3, "message": "SECRET"}}});
    let cases = [
        (waiting("ErrImagePull", "rpc error"), PULL),
        (waiting("ImagePullBackOff", "Back-off"), PULL),
        (
            config_error("secret \"a\" not found"),
            "lacks a Secret or key: secret \"a\" not found",
        ),
        (
            config_error("will run as root"),
            "cannot be created: will run as root",
        ),
        (
            waiting("CreateContainerError", "SECRET"),
            "cannot be created by the container runtime",
        ),
        (crashing("SECRET No space left on device"), EXITS),
        (just_ended, EXITS),
        (
            after_an_exit(running(A_MINUTE_AGO), 3, "Error", "SECRET"),
            EXITS,
        ),
        (
            after_an_exit(running(NOW), 137, "OOMKilled", ""),
            "was killed for memory; raise its memory limit",
        ),
        (running(A_MINUTE_AGO), "fails its readiness probe"),
        (
            after_an_exit(running(LONG_AGO), 3, "Error", ""),
            "fails its readiness probe",
        ),
    ];
    let counts = "1 of 2 pods are up to date, and 1 are wanted";
    for (status, cause) in cases {
        let plan = rollout_with(pod("p", status)).bare_plan();
        let expected = format!("container main of pod p {cause} ({counts})");
        assert_eq!(ready_message(&plan), expected);
    }
    for starting in [running(NOW), waiting("ContainerCreating", "")] {
        let plan = rollout_with(pod("p", starting)).bare_plan();
        assert_eq!(ready_message(&plan), counts);
    }
}

#[test]
fn a_pod_with_no_node_waits_for_a_claim_or_cannot_be_scheduled() {
    let cases = [
        (
            Some("0/1 nodes: Insufficient cpu"),
            "pod p cannot be scheduled: 0/1 nodes",
        ),
        (
            Some("unbound immediate PersistentVolumeClaims"),
            "pod p waits for the claim c;",
        ),
        (None, "pod p waits for the claim c;"),
    ];
    for (refusal, cause) in cases {
        let condition =
            |message| json!([{"type": "PodScheduled", "status": "False", "message": message}]);
        let pod = json!({
            "metadata": {"name": "p"},
            "spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "c"}}]},
            "status": {"conditions": refusal.map(condition)},
        });
        let message = ready_message(&rollout_with(pod).bare_plan());
        assert!(message.starts_with(cause), "{message}");
    }
}

#[test]
fn a_missing_secret_volume_and_a_refused_database_pod_are_found_in_events() {
    let mut world = rollout_with(pod("p", waiting("ContainerCreating", "")));
    let failure = "MountVolume.SetUp failed for volume \"v\" : secret \"a\" not found";
    warn(&mut world, Ref::new(Kind::Pod, "p"), "FailedMount", failure);
    let message = ready_message(&world.bare_plan());
    assert!(
        message.starts_with("pod p lacks a Secret or key: Mount"),
        "{message}"
    );

    let mut world = synced_world(database(json!({})));
    warn(
        &mut world,
        names::stateful_set("shop"),
        "FailedCreate",
        "exceeded quota",
    );
    let message = ready_message(&world.bare_plan());
    let cause = "a pod of StatefulSet shop-statefulset cannot be created: exceeded quota";
    assert!(message.starts_with(cause), "{message}");
}

#[test]
fn a_healthy_application_searches_for_nothing_and_an_unhealthy_one_looks_again() {
    let mut world = synced_world(database(json!({})));
    report(&mut world, &names::deployment("shop"), 1, 1);
    report(&mut world, &names::stateful_set("shop"), 1, 1);
    let healthy = world.bare_plan();
    assert!(healthy.searches.is_empty());
    assert_eq!(healthy.expires, None);

    let old_failure = rollout_with(pod("p", crashing(""))).bare_plan();
    assert_eq!(old_failure.expires, Some(Duration::from_secs(27)));
}

#[test]
fn what_stops_the_app_comes_first_and_a_failed_refresh_last() {
    let mut spec = database(json!({}));
    spec["externalsecret"] = json!({"url": "http://a", "refreshInterval": "1s"});
    let mut world = synced_world(spec);
    world.inputs.now += Duration::from_secs(5);
    let Fetch::Due(request, _) = world.bare_plan().fetch else {
        panic!("no refresh is due");
    };
    world.inputs.fetched = Some(Fetched {
        request: *request,
        at: world.inputs.now,
        result: Err(Problem::external_secret(Reason::FetchFailed, "no refresh")),
    });
    let full_disk = crashing("PANIC: SECRET row: No space left on device");
    find(&mut world, names::DATABASE_POD, &[pod("db", full_disk)]);
    find(&mut world, names::APP_POD, &[pod("web", crashing(""))]);
    let mut message_with = |database_ready, existing, ready| {
        report(&mut world, &names::stateful_set("shop"), 1, database_ready);
        report(&mut world, &names::deployment("shop"), existing, ready);
        ready_message(&world.bare_plan())
    };

    assert_eq!(
        message_with(0, 1, 0),
        "container main of pod db exits with code 3: No space left on device; raise disksize \
         (0 of 1 database instances are ready)"
    );
    assert!(message_with(1, 1, 0).starts_with("container main of pod web"));
    assert!(message_with(1, 2, 1).starts_with("container main of pod web"));
    assert_eq!(message_with(1, 1, 1), "no refresh");
}

/// The kubelet reports a container's end some time before its pod's.
#[test]
fn an_exit_with_0_is_a_cause_only_for_a_container_that_is_meant_to_stay() {
    for (policy, is_a_cause) in [("Always", true), ("Never", false)] {
        let mut pod = pod("new", json!({"state": {"terminated": {"exitCode": 0}}}));
        pod["spec"]["restartPolicy"] = policy.into();
        let message = ready_message(&rollout_with(pod).plan());
        assert_eq!(
            message.contains("exits with code 0"),
            is_a_cause,
            "{message}"
        );
    }
}
