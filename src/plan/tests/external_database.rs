//! A database that someone else runs.

use serde_json::{Value, json};

use super::cluster::{Cluster, Postgres, image};
use super::releases::with_backups;
use super::world::{database, database_with_secret};
use crate::api::ConditionType::{DatabaseReady, Ready, Synced};
use crate::api::NoticeReason;
use crate::objects::{Kind, Object, Role, names};

fn at(password: &str, name: &str) -> Value {
    database_with_secret(
        "managed",
        json!({"DATABASE_URL": format!("postgres://u:{password}@db/{name}")}),
    )
}

fn serving(more: Value) -> Cluster {
    let mut cluster = Cluster::new(database(json!({"provider": "External", "dbname": null})));
    cluster.postgres = Postgres::external(&["first", "second"]);
    cluster.world.edit(&at("one", "first"));
    cluster.ship(more);
    cluster
}

fn app_pod(cluster: &Cluster) -> Object {
    cluster.running(Role::App).next().unwrap().clone()
}

fn database_of_the_app(cluster: &Cluster) -> String {
    app_pod(cluster).text("/model/database").into()
}

#[test]
fn it_makes_no_server_and_a_new_password_rolls_the_pods_with_no_release() {
    let mut cluster = serving(with_backups());
    assert_eq!(cluster.reason(Ready), "Ready");
    assert!(
        cluster
            .world
            .children()
            .all(|it| ![Kind::StatefulSet, Kind::Service].contains(&it.kind))
    );

    let before = app_pod(&cluster);
    cluster.ship(at("two", "first"));
    assert_eq!(
        cluster.connection(&names::connection("shop"), "PGPASSWORD"),
        "two"
    );
    assert_ne!(app_pod(&cluster), before);
    assert_eq!(
        (cluster.history(), cluster.migrations.len()),
        ("1 web:1 Serving".into(), 1)
    );
}

#[test]
fn another_database_with_tables_is_a_new_release_with_a_warning() {
    let mut cluster = serving(json!({}));
    cluster.postgres.add_tables("second");
    cluster.world.edit(&at("one", "second"));
    cluster.sync();
    assert!(
        cluster
            .notices(NoticeReason::DataReplaced)
            .contains("another host or database")
    );
    cluster.settle();
    assert_eq!(cluster.history(), "2 web:1 Serving, 1 web:1 Replaced");
    assert_eq!(
        (database_of_the_app(&cluster), cluster.migrations.len()),
        ("second".into(), 2)
    );
}

#[test]
fn the_app_stays_where_it_is_while_the_other_database_is_empty_or_cannot_be_reached() {
    let mut waiting = serving(with_backups());
    let before = app_pod(&waiting);
    waiting.ship(at("one", "mistyped"));
    waiting.assert_says(DatabaseReady, "ChangeRefused", "cannot connect");
    waiting.assert_says(DatabaseReady, "ChangeRefused", "the database's secret");
    waiting.ship(at("one", "second"));
    waiting.assert_says(DatabaseReady, "DataLost", "put the secret back");
    let mut no_backup = waiting.clone();
    no_backup.lacks_backup = true;
    no_backup.ship(database(json!({"restore": {}})));
    no_backup.assert_says(DatabaseReady, "RestoreFailed", "no such backup");
    assert_eq!(
        (app_pod(&no_backup), no_backup.migrations.len()),
        (before, 1)
    );

    let load: fn(&mut Cluster) = |cluster| cluster.postgres.add_tables("second");
    let ways_out = [
        (load, "second"),
        (
            |cluster| cluster.world.edit(&database(json!({"restore": {}}))),
            "second",
        ),
        (|cluster| cluster.world.edit(&at("one", "first")), "first"),
    ];
    for (way_out, name) in ways_out {
        let mut cluster = waiting.clone();
        way_out(&mut cluster);
        cluster.settle();
        assert_eq!(
            (cluster.reason(Ready), database_of_the_app(&cluster)),
            ("Ready".into(), name.into())
        );
    }
}

#[test]
fn leaving_a_database_that_has_no_tables_is_no_loss() {
    let mut cluster = serving(json!({"migrate": null}));
    cluster.ship(at("one", "second"));
    assert_eq!(
        (cluster.reason(Ready), database_of_the_app(&cluster)),
        ("Ready".into(), "second".into())
    );
}

#[test]
fn what_would_make_or_drop_something_there_is_refused_by_name() {
    let cluster = serving(json!({}));
    for (field, value) in [
        ("dbname", json!("other")),
        ("superuser", json!(false)),
        ("extensions", json!(["cube"])),
        ("clustersize", json!(2)),
        ("deletionPolicy", json!("Delete")),
        ("template", json!({})),
        ("secret", Value::Null),
    ] {
        let mut cluster = cluster.clone();
        cluster.world.edit(&image("2"));
        cluster.ship(database(json!({field: value})));
        cluster.assert_says(
            Synced,
            "InvalidSpec",
            &format!("spec.database.spec.{field}"),
        );
        assert_eq!(cluster.images(), ["web:1"]);
    }
}

#[test]
fn the_provider_changes_neither_to_it_nor_from_it() {
    let mut external = serving(json!({}));
    external.ship(database(json!({"provider": null})));
    external.assert_says(DatabaseReady, "ChangeRefused", "set provider to External");

    let mut builtin = Cluster::serving(json!({}));
    builtin.world.edit(&at("one", "first"));
    builtin.ship(database(json!({"provider": "External", "dbname": null})));
    builtin.assert_says(DatabaseReady, "ChangeRefused", "set provider to Builtin");
}
