//! The edit that `rollback` makes, and what comes of it.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::world::{container, database, database_with_secret};
use crate::api::ConditionType;
use crate::objects::{Kind, Object, Role, names};
use crate::plan::model::pod;
use crate::plan::rollback::{Request, Rollback, plan};
use crate::preview::forecast;

/// `web:1` has served, and then each of these was shipped.
fn after(tags: &[&str]) -> Cluster {
    let mut cluster = Cluster::serving(database(json!({"backup": {"schedule": "@daily"}})));
    tags.iter().for_each(|tag| cluster.ship(image(tag)));
    cluster
}

fn try_to(cluster: &Cluster, to: Option<i64>, with_data: bool) -> Result<Rollback, String> {
    plan(
        cluster.application(),
        &[],
        &Request { to, with_data },
        cluster.world.inputs.now,
    )
}

#[track_caller]
fn assert_refused(cluster: &Cluster, to: Option<i64>, with_data: bool, part: &str) {
    let cause = try_to(cluster, to, with_data).err().expect("a refusal");
    assert!(cause.contains(part), "{cause}");
}

fn changes(rollback: &Rollback) -> Value {
    rollback.changes.iter().cloned().collect()
}

fn carry_out(cluster: &mut Cluster, rollback: &Rollback) {
    cluster.world.edit(&json!({"database": null}));
    cluster.ship(rollback.spec.clone());
}

fn backup_of(cluster: &Cluster, number: i64) -> Value {
    let mut releases = cluster.status().releases.into_iter();
    json!({"backup": releases.find(|it| it.number == number).unwrap().backup.unwrap()})
}

#[test]
fn with_the_data_it_ends_on_the_old_images_and_rows_and_a_second_one_is_refused() {
    for bad in ["2", "bad"] {
        let mut cluster = after(&[bad]);
        let rollback = try_to(&cluster, None, true).unwrap();
        let expected = json!({
            "spec.template.spec.containers[0].image": "web:1",
            "spec.database.spec.dbname": "shop_r3",
            "spec.database.spec.restore": backup_of(&cluster, 2),
        });
        assert_eq!(changes(&rollback), expected);
        assert!(
            rollback.notes.len() == 1 && rollback.notes[0].contains("is left behind"),
            "{:?}",
            rollback.notes
        );

        cluster.slow.push(Role::Restore);
        carry_out(&mut cluster, &rollback);
        assert_refused(&cluster, None, true, "has gone back to web:1 already");
        cluster.slow.clear();
        cluster.settle();
        cluster.assert_says(ConditionType::SchemaMatches, "SchemaMatches", "");
        assert_eq!(cluster.images(), ["web:1"]);
        for with_data in [true, false] {
            assert_refused(&cluster, None, with_data, "has gone back to web:1 already");
        }

        cluster.ship(image("bad"));
        let again = changes(&try_to(&cluster, None, true).unwrap());
        assert_eq!(
            (
                &again["spec.database.spec.dbname"],
                &again["spec.database.spec.restore"]
            ),
            (&json!("shop_r5"), &backup_of(&cluster, 4))
        );
    }
}

#[test]
fn after_a_revert_it_brings_the_data_from_before_the_release_that_was_left() {
    for bad in ["2", "bad"] {
        let cluster = after(&[bad, "1"]);
        assert_refused(&cluster, None, false, "add --with-data");
        let rollback = try_to(&cluster, None, true).unwrap();
        assert_eq!(
            (
                rollback.release,
                &changes(&rollback)["spec.database.spec.restore"]
            ),
            (1, &backup_of(&cluster, 2))
        );
    }
}

#[test]
fn several_migrations_ask_for_a_release_and_one_that_never_started_does_not_count() {
    let mut cluster = after(&["typo", "bad"]);
    assert_eq!(
        changes(&try_to(&cluster, None, true).unwrap())["spec.database.spec.restore"],
        backup_of(&cluster, 3)
    );
    cluster.ship(container(json!({"image": "web:bad", "tty": true})));
    assert_refused(
        &cluster,
        None,
        true,
        &format!(
            "--to 3, with {}",
            backup_of(&cluster, 4)["backup"].as_str().unwrap()
        ),
    );
    assert_eq!(try_to(&cluster, None, false).unwrap().release, 1);
    let rollback = try_to(&cluster, Some(1), true).unwrap();
    assert_eq!(
        changes(&rollback)["spec.database.spec.restore"],
        backup_of(&cluster, 3)
    );
    assert!(rollback.notes[0].contains("template or files can come back only from Git"));
}

#[test]
fn what_cannot_be_done_in_one_edit_is_refused_with_what_to_do() {
    assert_refused(&after(&[]), None, false, "it has no earlier release");
    assert_refused(&after(&["2"]), Some(7), false, "no release 7, only 2, 1");
    assert_refused(&after(&["typo"]), None, true, "is about to start");

    let mut cluster = after(&[]);
    cluster.ship(container(json!({"tty": true})));
    assert_refused(&cluster, None, false, "only from Git");

    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(image("2"));
    assert_refused(&cluster, None, true, "no backup was taken");

    let mut cluster = after(&["2"]);
    cluster
        .world
        .edit(&database(json!({"provider": "External"})));
    assert_refused(&cluster, None, true, "create an empty one");

    let cluster = after(&["2"]);
    let own = Object::new(
        Kind::ConfigMap,
        json!({"metadata": {"name": "own"}, "data": {"POSTGRES_DB": "shop"}}),
    );
    let request = Request {
        to: None,
        with_data: true,
    };
    let cause = plan(
        cluster.application(),
        &[own],
        &request,
        cluster.world.inputs.now,
    )
    .err()
    .unwrap();
    assert!(
        cause.contains("POSTGRES_DB in your ConfigMap own"),
        "{cause}"
    );
}

#[test]
fn it_renames_the_database_where_the_spec_names_it_and_shows_nothing_of_a_secret() {
    let mut cluster = after(&[]);
    cluster.ship(database_with_secret(
        "login",
        json!({"POSTGRES_DB": "SECRET"}),
    ));
    cluster.ship(image("2"));
    let rollback = try_to(&cluster, None, true).unwrap();
    assert_eq!(
        changes(&rollback)["spec.database.spec.secret.stringData.POSTGRES_DB"],
        "shop_r4"
    );
    assert!(!format!("{:?}{:?}", rollback.changes, rollback.notes).contains("SECRET"));
    carry_out(&mut cluster, &rollback);
    assert_eq!(
        cluster.connection(&names::connection("shop"), "PGDATABASE"),
        "shop_r4"
    );
}

#[test]
fn each_container_gets_its_own_image_back_even_from_an_edit_that_was_invalid() {
    let pods = |web: &str, proxy: &str| {
        let containers = json!([{"name": "web", "image": web}, {"name": "proxy", "image": proxy}]);
        json!({"template": {"spec": {"containers": containers, "initContainers": [{"name": "assets", "image": web}]}}})
    };
    let worker = |name: &str, image: &str| json!({"name": name, "template": {"spec": {"containers": [{"name": "web", "image": image}]}}});
    let mut cluster = Cluster::serving(pods("web:1", "web:1"));
    cluster.world.edit(&pods("web:2", "proxy:2"));
    cluster.ship(
        json!({"replicas": -1, "workers": [worker("same", "web:2"), worker("other", "mail:2")]}),
    );
    let rollback = try_to(&cluster, None, false).unwrap();
    assert_eq!(pod::images(&rollback.spec["template"]), ["web:1"]);
    assert_eq!(
        rollback.spec["workers"],
        json!([worker("same", "web:1"), worker("other", "mail:2")])
    );
    assert!(
        rollback.notes.len() == 1 && rollback.notes[0].contains("stays mail:2"),
        "{:?}",
        rollback.notes
    );
}

#[test]
fn an_app_is_not_stopped_for_its_migration_while_a_persons_command_runs() {
    let mut cluster = Cluster::serving(json!({"migrate": {"stopFirst": true}}));
    let mut command = cluster.running(Role::App).next().unwrap().clone();
    command.json["metadata"] =
        json!({"name": "by-hand", "labels": pod::role_labels("shop", names::RUN_ROLE)});
    cluster.unlisted.push(command.clone());
    cluster.ship(image("2"));
    cluster.assert_says(
        ConditionType::Migrated,
        "Waiting",
        "kubectl delete pod -n ns by-hand",
    );
    assert_eq!(cluster.images(), ["web:1"]);
    cluster.delete(&command.to_ref());
    cluster.settle();
    assert_eq!(cluster.images(), ["web:2"]);
}

#[test]
fn a_container_that_was_added_in_front_keeps_its_image() {
    let pods = |proxy: &str| {
        let containers =
            json!([{"name": "proxy", "image": proxy}, {"name": "web", "image": "web:2"}]);
        json!({"template": {"spec": {"containers": containers}}})
    };
    let mut cluster = after(&[]);
    cluster.ship(pods("proxy:9"));
    let rollback = try_to(&cluster, None, false).unwrap();
    assert_eq!(
        pod::images(&rollback.spec["template"]),
        ["proxy:9", "web:1"]
    );
    cluster.ship(pods("web:3"));
    assert_refused(&cluster, Some(1), false, "set the images by hand");
}

#[test]
fn a_restore_refuses_commands_from_its_first_moment() {
    let mut cluster = after(&["bad"]);
    let rollback = try_to(&cluster, None, true).unwrap();
    cluster.slow.push(crate::objects::Role::Inspection);
    let conditions = cluster.application().at("/status/conditions").clone();
    carry_out(&mut cluster, &rollback);
    cluster.world.change(
        &cluster.world.application(),
        json!({"status": {"conditions": conditions}}),
    );
    let refusal = crate::plan::session::refusal_to_connect(cluster.application());
    assert_eq!(refusal.as_deref(), Some("release 3 is Restoring"));
}

#[test]
fn the_forecast_of_going_back_with_the_data_migrates_once() {
    let mut cluster = Cluster::serving(super::releases::with_backups());
    cluster.ship(image("2"));
    let mut world = cluster.world;
    world.edit(&image("1"));
    world.edit(&database(json!({"dbname": "back", "restore": {}})));
    let mut writes = Vec::new();
    for _ in 0..forecast::MOST_STEPS {
        let plan = world.plan();
        writes.extend(plan.actions.iter().map(ToString::to_string));
        forecast::advance(&mut world.view, &mut world.inputs, &plan);
    }
    let migrations = writes
        .iter()
        .filter(|it| it.starts_with("create Job shop-migrate"));
    assert_eq!(migrations.count(), 1, "{writes:#?}");
}
