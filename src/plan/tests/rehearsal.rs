//! When a migration is rehearsed, what follows from that, and what its pod is kept from.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::world::{World, container, database, database_with_secret};
use crate::api::ConditionType::{Migrated, Ready};
use crate::api::Reason;
use crate::objects::{Kind, Object, Ref, Role, items, names};
use crate::plan::model::pod;
use crate::plan::rehearsal::{Outcome, Verdict, outcome, verdict};

fn serving(mut more: Value) -> Cluster {
    json_patch::merge(&mut more, &json!({"migrate": {"rehearse": true}}));
    let mut cluster = Cluster::serving(more);
    cluster.started.clear();
    cluster
}

fn with_backups() -> Cluster {
    serving(database(json!({"backup": {"schedule": "@daily"}})))
}

fn accept(image: &str, changes: &[&str]) -> Value {
    json!({"migrate": {"accept": {"image": image, "changes": changes}}})
}

#[test]
fn it_comes_before_the_stop_and_the_backup_and_an_edit_ends_it_at_once() {
    let mut cluster = with_backups();
    cluster.slow.push(Role::Rehearsal);
    cluster.world.edit(&json!({"migrate": {"stopFirst": true}}));
    cluster.ship(image("2"));
    assert_eq!(cluster.history(), "2 web:2 Rehearsing, 1 web:1 Serving");
    assert_eq!(cluster.images(), ["web:1"]);
    cluster.ship(image("1"));
    assert!(!cluster.has(&names::rehearsal("shop")));

    cluster.slow.clear();
    cluster.started.clear();
    cluster.ship(image("3"));
    assert_eq!(cluster.started, ["rehearsal", "backup", "migration"]);
    assert!(
        cluster
            .world
            .children()
            .all(|it| !it.name().starts_with("shop-rehearsal-"))
    );
}

#[test]
fn a_break_goes_on_with_no_second_rehearsal_once_all_of_it_is_accepted_for_this_image() {
    for way_on in [
        accept("web:drops", &["keys.b", "keys.a"]),
        json!({"migrate": {"stopFirst": true}}),
    ] {
        let mut cluster = serving(json!({}));
        cluster.has_mesh = true;
        cluster.ship(image("drops"));
        cluster.assert_says(
            Migrated,
            "WouldBreak",
            r#"accept: {image: "web:drops", changes: ["keys.a","keys.b"]}"#,
        );
        cluster.ship(accept("web:drops", &["keys.a"]));
        cluster.assert_says(Migrated, "WouldBreak", "the migration requires keys.b,");
        cluster.ship(accept("web:other", &["keys.a", "keys.b"]));
        cluster.assert_says(Migrated, "WouldBreak", "is for another image");
        assert_eq!(cluster.images(), ["web:1"]);
        cluster.ship(way_on);
        assert_eq!(cluster.images(), ["web:drops"]);
        assert_eq!(cluster.started, ["rehearsal", "migration"]);
    }
}

#[test]
fn a_failure_stands_until_its_job_is_deleted_or_the_spec_changes() {
    let mut cluster = serving(json!({}));
    cluster.ship(image("fails"));
    cluster.assert_says(Migrated, "RehearsalFailed", "exit code 1");
    cluster.delete(&names::rehearsal("shop"));
    cluster.settle();
    cluster.ship(json!({"migrate": {"rehearsalSecrets": ["mail"]}}));
    assert_eq!(cluster.started, ["rehearsal"; 3]);
    cluster.ship(image("1"));
    cluster.assert_says(Ready, "Ready", "");
    assert_eq!(cluster.started.len(), 3);
}

#[test]
fn a_retry_of_the_migration_is_rehearsed_again_and_what_was_just_restored_is_not() {
    let mut cluster = with_backups();
    cluster.ship(image("bad"));
    cluster.delete(&names::migration("shop"));
    cluster.settle();
    assert_eq!(
        cluster.started,
        [["rehearsal", "backup", "migration"]; 2].concat()
    );

    cluster.started.clear();
    cluster.world.edit(&image("2"));
    cluster.ship(database(json!({"dbname": "back", "restore": {}})));
    assert_eq!(cluster.started, ["restore-check", "restore", "migration"]);
}

#[test]
fn what_mends_a_copy_that_cannot_be_made_also_retries_it() {
    let mut cluster = with_backups();
    cluster.ship(image("fails"));
    cluster.ship(json!({"replicas": 3}));
    assert_eq!(cluster.started, ["rehearsal"]);
    cluster.ship(database(
        json!({"resources": {"limits": {"memory": "2Gi"}}}),
    ));
    assert_eq!(cluster.started, ["rehearsal"; 2]);
}

#[test]
fn a_pod_that_was_deleted_is_not_blamed_on_memory() {
    let message = "Container make-copy for pod ns/p failed with exit code 137 matching";
    let status = json!({"conditions": [{"type": "Failed", "status": "True", "message": message}]});
    let Outcome::Failed { cause, .. } =
        outcome(&Object::new(Kind::Job, json!({"status": status})), &[])
    else {
        panic!("it has failed");
    };
    assert_eq!(cause, "its pod was evicted or deleted");
}

#[test]
fn turning_it_on_runs_nothing() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.started.clear();
    cluster.ship(json!({"migrate": {"rehearse": true, "rehearsalSecrets": ["a"], "accept": {"image": "a", "changes": []}}}));
    assert_eq!(
        (cluster.started.len(), cluster.history().as_str()),
        (0, "1 web:1 Serving")
    );
}

fn with_password() -> Cluster {
    let mut cluster = serving(database_with_secret(
        "login",
        json!({"POSTGRES_PASSWORD": "p@ss word"}),
    ));
    cluster.slow.push(Role::Rehearsal);
    cluster
}

#[test]
fn its_pod_has_no_claim_token_label_or_login_that_is_real() {
    let mut cluster = with_password();
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    let variables = [
        ("HOST", "shop-service", "127.0.0.1"),
        (
            "REPLICA",
            "shop-read.ns.svc.cluster.local:5432",
            "127.0.0.1:5432",
        ),
        ("PASSWORD", "p@ss word", "rehearsal-only"),
        (
            "URL",
            "postgis://u:p%40ss%20word@shop-service/shop?sslmode=require&sslrootcert=a&pool=5",
            "postgis://u:rehearsal-only@127.0.0.1/shop?sslmode=disable&pool=5",
        ),
        (
            "JDBC",
            "jdbc:postgresql://shop-service:5432/shop",
            "jdbc:postgresql://127.0.0.1:5432/shop",
        ),
        (
            "PARTS",
            "postgres://u:$(PGPASSWORD)@shop-read:$(PGPORT)/shop",
            "postgres://u:$(PGPASSWORD)@127.0.0.1:$(PGPORT)/shop",
        ),
        (
            "OTHER",
            "https://shop-services.example/",
            "https://shop-services.example/",
        ),
    ];
    cluster.world.edit(&container(
        json!({"env": variables.map(|it| variable(it.0, it.1))}),
    ));
    let token = json!({"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "a"}}]}});
    cluster.ship(json!({
        "volumes": [{"name": "media", "mountPath": "/data"}],
        "template": {
            "metadata": {"labels": {"may-send": "mail"}, "annotations": {"inject": "secrets"}},
            "spec": {"serviceAccountName": "cloud", "shareProcessNamespace": true, "volumes": [token, {"name": "host", "hostPath": {"path": "/"}}]},
        },
    }));

    let template = cluster.world.get(&names::rehearsal("shop")).pod_template();
    for real in [
        "may-send",
        "inject",
        "cloud",
        "shareProcess",
        "serviceAccountToken",
        "hostPath",
        "persistentVolumeClaim",
        "podAffinity",
    ] {
        assert!(!template.to_string().contains(real), "{real}");
    }
    let command = items(&template["spec"]["initContainers"]).last().unwrap();
    assert_eq!(
        command["env"],
        json!(variables.map(|it| variable(it.0, it.2)))
    );
    for source in pod::names_in(&json!({"spec": command})) {
        assert!(source.name.starts_with("shop-rehearsal-"), "{source}");
        let values = cluster.world.get(&source).data().0.into_values();
        assert!(
            values
                .map(|it| String::from_utf8(it).unwrap())
                .all(|it| !it.contains("word") && !it.contains("shop-service"))
        );
    }
}

#[test]
fn a_real_password_in_a_file_a_variable_or_an_argument_refuses_it() {
    for (edit, place) in [
        (
            json!({"files": {"/a.ini": "password = p@ss word\n"}}),
            "the key 0-a.ini of ConfigMap",
        ),
        (
            container(json!({"env": [{"name": "DSN", "value": "host=db password='p@ss word'"}]})),
            "the variable DSN",
        ),
        (
            json!({"migrate": {"args": ["--url=pg://u:p%40ss%20word@db"]}}),
            "command or args",
        ),
    ] {
        let mut cluster = with_password();
        cluster.ship(edit);
        cluster.assert_says(Migrated, "RehearsalFailed", place);
        assert!(!cluster.condition(Migrated).message.contains("ss word"));
        assert!(cluster.started.is_empty());
    }
}

#[test]
fn a_secret_that_comes_late_is_withheld_too_and_a_failure_names_it() {
    let mut cluster = serving(json!({}));
    cluster.ship(container(
        json!({"image": "web:fails", "envFrom": [{"secretRef": {"name": "mail"}}]}),
    ));
    cluster.assert_says(Migrated, "Waiting", "for Secret mail");
    let secret = Object::new(
        Kind::Secret,
        json!({"metadata": {"name": "mail"}, "data": {"TOKEN": "YQ=="}}),
    );
    cluster
        .world
        .view
        .put(Ref::new(Kind::Secret, "mail"), Some(secret));
    cluster.settle();
    cluster.assert_says(
        Migrated,
        "RehearsalFailed",
        "placeholders for the Secrets mail,",
    );
}

#[test]
fn a_report_that_is_cut_short_or_a_slow_migration_cannot_be_accepted() {
    let job = json!({"spec": {"template": {"spec": {"initContainers": [{"name": "web"}]}}}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    let end = json!({"exitCode": 0, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": "2026-01-01T00:00:41Z", "message": "rehearsed 2 3\ndrops\ta\t1\t\t\t\ndrops\tb\t1\t\t\t"});
    let ends = ["web", "findings"].map(|name| json!({"name": name, "state": {"terminated": end}}));
    let pod = Object::new(Kind::Pod, json!({"status": {"containerStatuses": ends}}));
    let Outcome::Found(found) = outcome(&Object::new(Kind::Job, job), &[pod]) else {
        panic!("no findings");
    };
    assert_eq!(
        (found.seconds, found.findings.len(), found.unlisted),
        (41, 1, Some(2))
    );
    let judge =
        |migrate: Value| verdict(&found, &serde_json::from_value(migrate).unwrap(), "web:2");
    assert!(matches!(
        judge(accept("web:2", &["a", "b"])["migrate"].take()),
        Verdict::Stops(Reason::WouldBreak, _)
    ));
    assert!(matches!(
        judge(json!({"stopFirst": true, "timeout": "40s"})),
        Verdict::Stops(Reason::RehearsalFailed, _)
    ));
    assert_eq!(judge(json!({"stopFirst": true})), Verdict::GoesOn);
}

#[test]
fn a_sidecar_that_is_killed_after_the_command_has_failed_is_not_the_cause() {
    let steps = json!([{"name": "serve-copy", "restartPolicy": "Always"}, {"name": "web"}]);
    let message =
        "Container serve-copy for pod ns/p failed with exit code 137 matching FailJob rule";
    let failed = json!({"type": "Failed", "status": "True", "message": message});
    let job = json!({"spec": {"template": {"spec": {"initContainers": steps}}}, "status": {"conditions": [failed]}});
    let ends = [("serve-copy", 137), ("web", 3)]
        .map(|(name, code)| json!({"name": name, "state": {"terminated": {"exitCode": code}}}));
    let pod = Object::new(
        Kind::Pod,
        json!({"status": {"initContainerStatuses": ends}}),
    );
    let expected = Outcome::Failed {
        cause: "the command failed on the copy with exit code 3".into(),
        container: Some("web".into()),
    };
    assert_eq!(outcome(&Object::new(Kind::Job, job), &[pod]), expected);
}

#[test]
fn with_cloud_native_pg_only_the_dump_has_the_real_host_and_its_tls() {
    let mut world = World::new(database(json!({"provider": "CloudNativePG"})));
    world.edit(&json!({"migrate": {"command": ["migrate"], "rehearse": true}}));
    let job = names::rehearsal("shop");
    world.go_on_until(|it| it.view.get(&job).is_some());

    let steps = items(&world.get(&job).pod_template()["spec"]["initContainers"]);
    let [dump, command] = [steps.first(), steps.last()].map(|step| {
        let sources = pod::names_in(&json!({"spec": step}));
        let data = sources.iter().flat_map(|it| world.get(it).data().0);
        let lines = data.map(|(key, value)| format!("{key}={}\n", String::from_utf8_lossy(&value)));
        lines.collect::<String>()
    });
    for real in ["PGHOST=shop-db-rw", "verify-full"] {
        assert!(dump.contains(real), "{real}");
        assert!(!command.contains(real), "{real}");
    }
    assert!(command.contains("PGHOST=127.0.0.1"));
    assert_eq!(steps[0]["image"], "the-image-of-the-cluster");
}
