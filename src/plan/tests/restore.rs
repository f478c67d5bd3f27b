//! Going back with the data: what stops when, and what does not have to run.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::releases::with_backups;
use super::world::database;
use crate::api::ConditionType::{DatabaseReady, Ready, SchemaMatches};
use crate::api::NoticeReason;
use crate::objects::{Role, names};

/// `web:2` has migrated after a backup of what `web:1` served.
fn after_a_bad_release(more: Value) -> Cluster {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(more);
    cluster.ship(image("2"));
    cluster.started.clear();
    cluster
}

fn going_back(cluster: &Cluster) -> Value {
    let backup = cluster.status().releases[0].backup.clone().unwrap();
    database(json!({"dbname": "second", "restore": {"backup": backup}}))
}

fn server(cluster: &Cluster) -> Value {
    cluster
        .world
        .get(&names::stateful_set("shop"))
        .pod_template()
        .clone()
}

fn name_in_force(cluster: &Cluster) -> String {
    cluster.connection(&names::connection("shop"), "PGDATABASE")
}

#[test]
fn going_back_starts_the_check_the_restore_and_the_app_and_restarts_no_database() {
    let mut cluster = after_a_bad_release(json!({}));
    let before = server(&cluster);
    cluster.world.edit(&image("1"));
    cluster.ship(going_back(&cluster));
    assert_eq!(cluster.started, ["restore-check", "restore"]);
    assert_eq!(
        (cluster.images(), name_in_force(&cluster)),
        (vec!["web:1".into()], "second".into())
    );
    assert_eq!(server(&cluster), before);

    cluster.ship(database(json!({"restore": null})));
    cluster
        .world
        .change(&cluster.world.application(), json!({"status": null}));
    cluster.settle();
    assert_eq!(server(&cluster), before);

    // Only a restart tells whether a database that it has used is still there.
    cluster.ship(database(json!({"dbname": "shop", "restore": {}})));
    assert_ne!(server(&cluster), before);
    assert_eq!(cluster.reason(Ready), "Ready");
}

#[test]
fn undoing_the_edit_during_the_restore_restarts_no_database() {
    let mut cluster = after_a_bad_release(json!({}));
    let before = server(&cluster);
    cluster.slow = vec![Role::Restore];
    cluster.ship(going_back(&cluster));
    assert_eq!(name_in_force(&cluster), "second");
    cluster.ship(database(json!({"dbname": "shop", "restore": null})));
    assert_eq!(
        (cluster.reason(Ready), server(&cluster)),
        ("Ready".into(), before)
    );
}

#[test]
fn a_primary_that_an_earlier_release_started_restarts_for_the_name() {
    let mut cluster = after_a_bad_release(json!({}));
    let note = json!({"metadata": {"annotations": {names::KNOWN_NAMES: null}}});
    cluster.world.change(&names::stateful_set("shop"), note);
    let before = server(&cluster);
    cluster.settle();
    assert_eq!(server(&cluster), before);
    cluster.ship(going_back(&cluster));
    assert_ne!(server(&cluster), before);
}

#[test]
fn only_the_images_in_the_record_count_as_migrated_and_the_restored_backup_is_not_taken_again() {
    let mut more_memory = image("1");
    more_memory["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"memory": "1Gi"}});
    for (when, template, migrates) in [
        ("NewImage", more_memory.clone(), false),
        ("AnyChange", more_memory, true),
        ("NewImage", image("2"), true),
    ] {
        let mut cluster = after_a_bad_release(json!({"migrate": {"when": when}}));
        cluster.world.edit(&template);
        cluster.ship(going_back(&cluster));
        let expected = ["restore-check", "restore", "migration"];
        assert_eq!(
            cluster.started,
            expected[..2 + usize::from(migrates)],
            "{when}"
        );
        assert_eq!(cluster.status().releases[0].backup.is_some(), migrates);
    }
}

#[test]
fn a_second_attempt_on_restored_data_gets_a_backup() {
    let mut cluster = after_a_bad_release(json!({}));
    cluster.world.edit(&image("bad"));
    cluster.ship(going_back(&cluster));
    let restored = cluster.status().releases[0].backup.clone();
    cluster.started.clear();
    cluster.delete(&names::migration("shop"));
    cluster.settle();
    assert_eq!(cluster.started, ["backup", "migration"]);
    assert_eq!(cluster.status().releases[0].backup, restored);
}

#[test]
fn an_app_keeps_its_pods_and_its_database_until_the_backup_is_found() {
    let no_claim = database(json!({"restore": {"claim": "mistyped"}}));
    for (mistake, cause) in [
        (json!({}), "no such backup"),
        (no_claim, "there is no PersistentVolumeClaim"),
    ] {
        let mut cluster = after_a_bad_release(json!({}));
        let pods = |cluster: &Cluster| {
            Vec::from_iter(
                cluster
                    .pods()
                    .filter(|it| it.has_role(Role::App) || it.has_role(Role::Database))
                    .cloned(),
            )
        };
        let (before, edit) = (pods(&cluster), going_back(&cluster));
        cluster.lacks_backup = true;
        cluster.world.edit(&edit);
        cluster.ship(mistake);
        cluster.assert_says(DatabaseReady, "RestoreFailed", cause);
        cluster.assert_says(
            DatabaseReady,
            "RestoreFailed",
            "undo both restore and the change",
        );
        assert_eq!(name_in_force(&cluster), "shop");
        assert_eq!(pods(&cluster), before);

        let mut reverted = cluster.clone();
        reverted.ship(database(json!({"dbname": "shop", "restore": null})));
        assert_eq!(reverted.reason(Ready), "Ready");
        assert_eq!(
            reverted.running(Role::App).next(),
            before.iter().find(|it| it.has_role(Role::App))
        );
        assert_eq!(server(&reverted), server(&cluster));

        cluster.lacks_backup = false;
        cluster.ship(database(
            json!({"restore": {"claim": null, "backup": null}}),
        ));
        assert_eq!(
            (cluster.reason(Ready), name_in_force(&cluster)),
            ("Ready".into(), "second".into())
        );
    }
}

#[test]
fn a_reverted_app_is_warned_of_its_schema_until_it_has_the_restored_data() {
    let mut cluster = after_a_bad_release(json!({}));
    let edit = going_back(&cluster);
    cluster.ship(image("1"));
    cluster.lacks_backup = true;
    cluster.ship(edit);
    assert_eq!(cluster.reason(SchemaMatches), "NewerMigrationRan");
    cluster.lacks_backup = false;
    cluster.delete(&names::restore_check("shop"));
    cluster.settle();
    assert_eq!(cluster.reason(SchemaMatches), "SchemaMatches");
}

/// Otherwise a crash between the two writes would leave an app that seems to run on the database.
#[test]
fn an_app_that_was_scaled_to_zero_is_paused_before_the_connection_changes() {
    let mut cluster = after_a_bad_release(json!({}));
    cluster.ship(json!({"replicas": 0}));
    cluster.world.edit(&json!({"replicas": 3}));
    cluster.world.edit(&going_back(&cluster));
    cluster.slow = vec![Role::Restore];
    while name_in_force(&cluster) == "shop" {
        cluster.sync_and_crash_after(1);
        cluster.tick();
    }
    assert_eq!(
        cluster
            .world
            .get(&names::deployment("shop"))
            .at("/spec/replicas"),
        0
    );
}

#[test]
fn a_name_that_is_used_again_is_checked_again() {
    let mut cluster = after_a_bad_release(json!({}));
    cluster.ship(going_back(&cluster));
    cluster.ship(database(json!({"dbname": "shop"})));
    cluster.started.clear();
    cluster.ship(database(json!({"dbname": "second"})));
    assert_eq!(cluster.started[0], "restore-check");
}

#[test]
fn what_a_restore_did_not_bring_back_is_named_until_someone_dismisses_it() {
    let mut cluster = after_a_bad_release(json!({}));
    cluster.remarks = "publication 3 636463\nlocale 2 61 43\nERROR: a row";
    cluster.ship(going_back(&cluster));
    cluster.delete(&names::restore("shop"));
    cluster.settle();
    let notice = cluster.notices(NoticeReason::NotRestored);
    let expected = r#"the publication "cdc" and 2 more again; the locale was "a" and is "C" here"#;
    assert!(
        notice.contains(expected) && !notice.contains("a row"),
        "{notice}"
    );

    let key = notice
        .split(' ')
        .find_map(|word| word.strip_suffix("-`"))
        .unwrap();
    cluster.world.change(
        &names::claim("shop", 0),
        json!({"metadata": {"annotations": {key: null}}}),
    );
    cluster.settle();
    assert_eq!(cluster.notices(NoticeReason::NotRestored), "");
}
