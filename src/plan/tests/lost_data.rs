//! A database that the app has used comes back empty.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::releases::with_backups;
use super::world::database;
use crate::api::ConditionType::{DatabaseReady, Ready};
use crate::api::NoticeReason;
use crate::objects::{Kind, Object, Role, items, names, remove};

fn losses() -> [fn(&mut Cluster); 2] {
    [Cluster::empty_the_volume, Cluster::lose_the_claim]
}

fn lost(spec: Value, lose: fn(&mut Cluster)) -> Cluster {
    let mut cluster = Cluster::serving(spec);
    lose(&mut cluster);
    cluster.settle();
    cluster
}

#[test]
fn the_app_its_jobs_and_its_backups_wait_until_a_person_decides() {
    let load: fn(&mut Cluster) = |cluster| cluster.postgres.add_tables("shop");
    let ways_out = [
        load,
        |cluster| cluster.world.edit(&database(json!({"restore": {}}))),
        |cluster| cluster.world.edit(&database(json!({"dbname": "empty"}))),
    ];
    for lose in losses() {
        let waiting = lost(with_backups(), lose);
        waiting.assert_says(Ready, "DataLost", "add restore: {}");
        assert_eq!(waiting.reason(DatabaseReady), "DataLost");
        assert_eq!((waiting.images().len(), waiting.migrations.len()), (0, 1));
        assert_eq!(
            waiting
                .world
                .get(&names::backup("shop"))
                .at("/spec/suspend"),
            true
        );

        for way_out in ways_out {
            let mut cluster = waiting.clone();
            way_out(&mut cluster);
            cluster.settle();
            assert_eq!(cluster.reason(Ready), "Ready");
            assert_eq!(cluster.migrations.len(), 2, "it is another database");
            assert!(!cluster.has(&names::data_watch("shop")));
        }
    }
}

#[test]
fn an_app_with_no_migration_and_no_backups_waits_too() {
    for lose in losses() {
        let mut cluster = lost(json!({"migrate": null}), lose);
        assert_eq!(
            (cluster.reason(Ready), cluster.images().len()),
            ("DataLost".into(), 0)
        );
        cluster.ship(database(json!({"restore": {}})));
        cluster.assert_says(Ready, "RestoreFailed", "and set a new dbname");
    }
}

#[test]
fn going_back_to_the_lost_name_is_a_loss_again() {
    let mut cluster = lost(json!({}), Cluster::empty_the_volume);
    cluster.ship(database(json!({"dbname": "empty"})));
    cluster.ship(database(json!({"dbname": "shop"})));
    assert_eq!(cluster.reason(Ready), "DataLost");
}

#[test]
fn with_restore_in_the_spec_each_loss_is_restored_and_migrated() {
    for lose in losses() {
        let mut cluster = Cluster::serving(with_backups());
        cluster.ship(database(json!({"restore": {}})));
        for migrations in [2, 3] {
            lose(&mut cluster);
            cluster.tick();
            cluster.sync();
            assert!(
                cluster
                    .notices(NoticeReason::DataReplaced)
                    .contains("a backup is restored")
            );
            cluster.settle();
            assert_eq!(
                (cluster.reason(Ready), cluster.migrations.len()),
                ("Ready".into(), migrations)
            );
            assert!(
                cluster
                    .status()
                    .database
                    .unwrap()
                    .restore
                    .unwrap()
                    .starts_with("restored from")
            );
        }
    }
}

#[test]
fn the_loss_of_one_database_is_not_taken_for_that_of_another() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(database(json!({"dbname": "second"})));
    cluster.drop_database("second");
    cluster.settle();
    assert_eq!(cluster.reason(Ready), "DataLost");
    cluster.ship(database(json!({"dbname": "third"})));

    cluster.world.edit(&database(json!({"dbname": "shop"})));
    for _ in 0..30 {
        cluster.sync();
        cluster.tick();
        assert_ne!(cluster.reason(DatabaseReady), "DataLost");
        assert!(!cluster.images().is_empty());
    }
    assert_eq!(
        cluster.connection(&names::connection("shop"), "PGDATABASE"),
        "shop"
    );
}

#[test]
fn a_claim_from_a_snapshot_is_no_loss() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.restart_the_primary();
    cluster.delete(&names::claim("shop", 0));
    for _ in 0..30 {
        cluster.tick();
        cluster.sync();
        assert_ne!(cluster.reason(DatabaseReady), "DataLost");
    }
    assert_eq!(cluster.reason(Ready), "Ready");
}

/// A new Application, with only those of the old one's objects that `is_kept`.
fn made_again(old: &Cluster, is_kept: fn(&Object) -> bool) -> Cluster {
    let mut cluster = Cluster::new(json!({}));
    for mut object in old.world.children().filter(|it| is_kept(it)).cloned() {
        remove(&mut object.json, "/metadata/ownerReferences");
        cluster.world.view.put(object.to_ref(), Some(object));
    }
    cluster.settle();
    cluster
}

#[test]
fn a_loss_is_known_from_restored_secrets_or_from_a_kept_claim_and_not_from_nothing() {
    let old = Cluster::serving(json!({}));
    let secrets = made_again(&old, |it| it.kind == Kind::Secret);
    let claim = made_again(&old, |it| it.kind == Kind::PersistentVolumeClaim);
    let nothing = made_again(&old, |_| false);
    assert_eq!(
        [secrets, claim, nothing].map(|it| it.reason(Ready)),
        ["DataLost", "DataLost", "Ready"]
    );
}

#[test]
fn a_refused_resize_does_not_stop_an_app_whose_restore_was_skipped() {
    let mut cluster = Cluster::serving(with_backups());
    cluster
        .world
        .edit(&database(json!({"disksize": "2Gi", "restore": {}})));
    let is_the_resize = |it: &&crate::plan::Action| it.reason.contains("grew");
    for resize in cluster.plan().actions.iter().filter(is_the_resize) {
        cluster.world.refuse_write(resize.id());
    }
    cluster.settle();
    cluster
        .unlisted
        .retain(|pod| !pod.has_role(Role::Inspection));
    cluster.writes.clear();
    cluster.settle();
    assert_eq!(
        (cluster.images(), &cluster.writes),
        (vec!["web:1".to_owned()], &vec![])
    );
    assert_eq!(cluster.reason(DatabaseReady), "ChangeRefused");
}

/// The steps of the restore's pod that fetch a backup.
fn fetches(cluster: &Cluster) -> Vec<&str> {
    let steps = items(
        cluster
            .world
            .get(&names::restore("shop"))
            .at("/spec/template/spec/initContainers"),
    );
    steps
        .iter()
        .filter_map(|step| step["name"].as_str())
        .collect()
}

#[test]
fn a_recovery_looks_for_the_databases_own_backups_unless_restore_was_edited_after_the_loss() {
    let before =
        |year: u32| database(json!({"restore": {"before": format!("{year}-01-01T00:00:00Z")}}));
    let mut filled = Cluster::serving(with_backups());
    filled.world.edit(&database(json!({"dbname": "second"})));
    filled.ship(before(2020));

    let mut edited_earlier = filled.clone();
    edited_earlier.ship(before(2021));
    for mut cluster in [filled.clone(), edited_earlier] {
        cluster.empty_the_volume();
        cluster.settle();
        assert_eq!(fetches(&cluster), ["fetch-own", "fetch"]);
    }

    filled.empty_the_volume();
    filled.tick();
    filled.ship(before(2021));
    assert_eq!(fetches(&filled), ["fetch"]);
}

#[test]
fn a_loss_is_still_reported_while_the_spec_is_suspended_or_invalid() {
    let waiting = lost(json!({}), Cluster::empty_the_volume);
    for edit in [
        json!({"suspend": true}),
        database(json!({"restore": {"before": "yesterday"}})),
    ] {
        let mut cluster = waiting.clone();
        cluster.ship(edit);
        assert_eq!(cluster.reason(DatabaseReady), "DataLost");
        assert_ne!(
            cluster.reason(Ready),
            "DataLost",
            "what keeps the fix from working comes first"
        );
    }
}
