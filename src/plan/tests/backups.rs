//! What the backups' Jobs are told, and what the status says of them.

use std::time::Duration;

use serde_json::json;

use super::cluster::{Cluster, image};
use super::releases::with_backups;
use super::world::{World, database};
use crate::api::ConditionType::{BackupReady, Ready};
use crate::api::NoticeReason;
use crate::objects::{backup_file, names};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// The rest of the line that pins the backup of this release.
fn pin_of(cluster: &Cluster, number: i64) -> Option<String> {
    let release = cluster
        .status()
        .releases
        .into_iter()
        .find(|it| it.number == number)?;
    let start = format!("pin {}", backup_file::stem(release.backup_time?.0));
    let mut lines = cluster.facts("history").lines();
    lines.find_map(|line| Some(line.strip_prefix(&start)?.trim().into()))
}

#[test]
fn a_failed_releases_backup_is_pinned_until_a_later_one_has_served_for_a_week() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(image("bad"));
    cluster.world.inputs.now += 30 * DAY;
    cluster.settle();
    assert_eq!(pin_of(&cluster, 2).as_deref(), Some(""));

    let earliest_end = backup_file::stem(cluster.world.inputs.now + 7 * DAY);
    cluster.ship(image("3"));
    let end = pin_of(&cluster, 2).unwrap();
    assert!(earliest_end < end && end < backup_file::stem(cluster.world.inputs.now + 7 * DAY));
    assert_eq!(pin_of(&cluster, 3), None);

    for tag in 4..14 {
        cluster.ship(image(&tag.to_string()));
    }
    assert_eq!(
        (pin_of(&cluster, 2), cluster.status().releases.len()),
        (Some(end), 11)
    );
    cluster.world.inputs.now += 7 * DAY;
    cluster.settle();
    assert_eq!(cluster.status().releases.len(), 10);
}

#[test]
fn the_backup_that_schema_matches_names_stays_pinned() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(image("2"));
    cluster.ship(image("1"));
    cluster.world.inputs.now += 8 * DAY;
    cluster.settle();
    assert_eq!(pin_of(&cluster, 2).as_deref(), Some(""));
}

#[test]
fn only_a_first_attempt_with_new_images_counts_towards_keep_releases() {
    let is_a_first = |cluster: &Cluster| {
        let job = cluster.world.get(&names::migration_backup("shop"));
        job.pod_template().to_string().contains("FIRST_OF")
    };
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(json!({"migrate": {"command": ["other"]}}));
    assert!(!is_a_first(&cluster));
    // The first release with this image is replaced before it gets a backup.
    cluster.ship(database(json!({"clustersize": 0})));
    cluster.ship(image("bad"));
    cluster
        .world
        .edit(&json!({"migrate": {"command": ["corrected"]}}));
    cluster.ship(database(json!({"clustersize": 1})));
    assert!(is_a_first(&cluster));
    cluster.delete(&names::migration("shop"));
    cluster.settle();
    assert!(!is_a_first(&cluster));
}

#[test]
fn backup_ready_says_nothing_untrue_of_tables_and_keeps_the_last_backups_warning() {
    let mut cluster = Cluster::serving(with_backups());
    assert_eq!(
        cluster.condition(BackupReady).message,
        "`app-reconciler backup -n ns shop` takes one now"
    );

    cluster.remarks = "locks 90\nunsaved 1 6f74686572";
    cluster.ship(image("2"));
    cluster.delete(&names::migration_backup("shop"));
    cluster.settle();
    cluster.assert_says(
        BackupReady,
        "BackupReady",
        "max_locks_per_transaction to 90",
    );
    cluster.assert_says(BackupReady, "BackupReady", "in no backup: \"other\"");

    cluster.remarks = "";
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    assert_eq!(cluster.condition(BackupReady).message, "");
}

#[test]
fn the_storage_is_told_of_each_move_and_not_of_the_first_database() {
    let mut cluster = Cluster::serving(with_backups());
    for (name, moves) in [("shop", 0), ("second", 1), ("shop", 2)] {
        cluster.ship(database(json!({"dbname": name})));
        assert_eq!(cluster.facts("history").matches("moved").count(), moves);
    }
}

#[test]
fn a_schedule_that_never_comes_gets_a_note() {
    let cluster = Cluster::serving(database(json!({"backup": {"schedule": "0 3 31 2 *"}})));
    assert!(
        cluster
            .notices(NoticeReason::NoEffect)
            .contains("backup.schedule never comes")
    );
}

#[test]
fn the_default_claim_has_room_for_all_that_is_kept_and_an_older_one_grows_where_it_can() {
    const SIZE: &str = "/spec/resources/requests/storage";
    let claim = names::backup_claim("shop");
    let mut old = Cluster::serving(with_backups());
    assert_eq!(old.world.get(&claim).at(SIZE), "4Gi");
    let of_the_last_release = json!({"resources": {"requests": {"storage": "1Gi"}}});
    old.world.change(
        &claim,
        json!({"spec": of_the_last_release, "status": {"phase": "Bound"}}),
    );

    let mut growing = old.clone();
    growing.ship(database(json!({"backup": {"keep": 30, "keepReleases": 6}})));
    assert_eq!(growing.world.get(&claim).at(SIZE), "10Gi");

    let resize = old.plan().actions.remove(0);
    old.world.refuse_write(resize.id());
    old.settle();
    old.world.inputs.failed.clear();
    assert_eq!(
        (old.plan().actions.len(), old.reason(Ready)),
        (0, "Ready".into())
    );
}

#[test]
fn the_scratch_server_gets_the_parameters_that_are_about_the_data() {
    let parameters = json!({
        "app.memory_of": "it's\\\n", "TimeZone": "Asia/Tokyo", "search_path": "a, b",
        "shared_buffers": "8GB", "work_mem": "1GB", "archive_command": "cp", "wal_level": "logical",
        "synchronous_standby_names": "*", "statement_timeout": "1s", "max_connections": 5,
    });
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(database(json!({"parameters": parameters})));
    let expected = [
        r"app.memory_of = 'it''s\\\n'",
        "search_path = 'a, b'",
        "timezone = 'Asia/Tokyo'",
    ];
    assert_eq!(
        Vec::from_iter(cluster.facts("parameters.conf").lines()),
        expected
    );
}

#[test]
fn a_new_cluster_compares_text_as_the_builtin_database_does_and_verifies_with_its_libraries() {
    let made = |more| {
        let mut world = World::new(with_backups());
        world.edit(&database(
            json!({"provider": "CloudNativePG", "image": "pg:18", "extensions": ["pgaudit"]}),
        ));
        world.edit(&database(more));
        world.sync();
        world
    };
    let initdb = |world: &World, field: &str| {
        world
            .get(&names::cluster("shop"))
            .at("/spec/bootstrap/initdb")[field]
            .clone()
    };
    let plain = made(json!({}));
    assert_eq!(
        [
            initdb(&plain, "localeCollate"),
            initdb(&plain, "localeCType")
        ],
        ["en_US.utf8"; 2]
    );
    assert_eq!(
        initdb(&made(json!({"image": "pg:18-minimal-trixie"})), "icuLocale"),
        "en-US"
    );
    let chosen =
        made(json!({"cloudNativePG": {"bootstrap": {"initdb": {"locale": "de_DE.utf8"}}}}));
    assert!(initdb(&chosen, "localeCollate").is_null());

    let variables =
        &plain.get(&names::backup("shop")).pod_template()["spec"]["initContainers"][0]["env"];
    assert_eq!(
        variables[1],
        json!({"name": "LIBRARIES", "value": "pgaudit"})
    );
}

#[test]
fn a_template_cannot_send_the_backups_to_a_place_that_goes_with_the_pod() {
    let serving = Cluster::serving(with_backups());
    let store = |field: &str, item| json!({"containers": [{"name": "store", field: [item]}]});
    for pod in [
        json!({"volumes": [{"name": "backups", "emptyDir": {}}]}),
        store(
            "volumeMounts",
            json!({"name": "work", "mountPath": "/backups/ns"}),
        ),
        store("env", json!({"name": "BACKUPS", "value": "/work"})),
    ] {
        let mut cluster = serving.clone();
        cluster.ship(database(json!({"backup": {"template": {"spec": pod}}})));
        cluster.assert_says(Ready, "InvalidSpec", "backup.template cannot change");
    }
}
