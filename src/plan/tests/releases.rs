//! The history, going back, and when a migration runs.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::world::{container, database, database_with_secret};
use crate::api::ConditionType::{Migrated, Ready, SchemaMatches};
use crate::api::{MigrationResult, NoticeReason, Reason};
use crate::objects::{Role, names};
use crate::plan::model::pod;

pub fn with_backups() -> Value {
    database(json!({"backup": {"schedule": "@daily"}}))
}

pub fn memory(tag: &str, amount: &str) -> Value {
    container(json!({"image": format!("web:{tag}"), "resources": {"limits": {"memory": amount}}}))
}

fn backups_taken(cluster: &Cluster) -> usize {
    let writes = cluster.writes.iter();
    writes
        .filter(|it| it.starts_with("create Job shop-backup-first"))
        .count()
}

#[test]
fn a_release_goes_through_its_states_while_the_last_one_serves() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.world.edit(&json!({"migrate": {"stopFirst": true}}));
    cluster.world.edit(&image("2"));
    let mut seen = Vec::new();
    for _ in 0..20 {
        cluster.sync();
        let status = cluster.status();
        seen.push(format!(
            "{} {:?}",
            status.releases[0].state,
            status.serving.map(|it| it.image)
        ));
        cluster.tick();
    }
    seen.dedup();
    let expected = [
        "Stopping None",
        "BackingUp None",
        "Migrating None",
        "Rolling None",
        "Serving Some(\"web:2\")",
    ];
    assert_eq!(seen, expected);
    assert_eq!(cluster.history(), "2 web:2 Serving, 1 web:1 Replaced");
    assert_eq!(
        cluster.status().releases[0].migration,
        Some(MigrationResult::Succeeded)
    );
}

#[test]
fn only_the_template_the_command_and_the_database_start_a_release() {
    let cases = [
        (json!({"replicas": 2}), 1, 1),
        (
            database_with_secret("login", json!({"POSTGRES_PASSWORD": "new"})),
            1,
            1,
        ),
        (
            json!({"migrate": {"backupFirst": false, "stopFirst": true, "when": "AnyChange"}}),
            1,
            1,
        ),
        (json!({"migrate": {"timeout": "1h"}}), 1, 2),
        (memory("1", "1Gi"), 2, 2),
        (json!({"migrate": {"args": ["up"]}}), 2, 2),
        (database(json!({"dbname": "other"})), 2, 2),
    ];
    let serving = Cluster::serving(with_backups());
    for (edit, releases, migrations) in cases {
        let mut cluster = serving.clone();
        cluster.ship(edit.clone());
        assert_eq!(
            (cluster.status().releases.len(), cluster.migrations.len()),
            (releases, migrations),
            "{edit}"
        );
    }
}

#[test]
fn a_mistyped_image_gives_way_to_its_correction_at_once() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(image("typo"));
    cluster.assert_says(Ready, "Running", "cannot pull its image web:typo");
    assert_eq!(cluster.history(), "2 web:typo Migrating, 1 web:1 Serving");

    cluster.world.edit(&image("2"));
    cluster.sync();
    assert_eq!(
        pod::images(cluster.world.get(&names::migration("shop")).pod_template()),
        ["web:2"]
    );
    cluster.settle();
    assert_eq!(
        cluster.history(),
        "3 web:2 Serving, 2 web:typo Replaced, 1 web:1 Replaced"
    );
    assert_eq!(cluster.status().releases[1].migration, None);
}

#[test]
fn the_first_backup_outlasts_a_retry_a_second_attempt_and_a_revert() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(image("bad"));
    let good = cluster.status().releases[0].backup.clone().unwrap();
    let time = cluster.status().releases[0].backup_time.clone();
    let taken = backups_taken(&cluster);

    cluster.delete(&names::migration("shop"));
    cluster.settle();
    assert_eq!(
        backups_taken(&cluster),
        taken + 1,
        "each attempt gets a fresh one"
    );
    cluster.ship(image("2"));
    cluster.ship(image("1"));

    let status = cluster.status();
    assert_eq!(status.releases[2].backup.as_ref(), Some(&good));
    assert_eq!(
        status.database.unwrap().migration_backup.unwrap().time,
        time
    );
    cluster.assert_says(SchemaMatches, "NewerMigrationRan", &good);
}

#[test]
fn a_revert_after_half_a_migration_says_so_and_keeps_the_log() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(image("bad"));
    cluster.assert_says(Migrated, "MigrationFailed", "exit code 1");
    assert_eq!(cluster.reason(SchemaMatches), "SchemaMatches");

    cluster.world.edit(&image("1"));
    assert_eq!(cluster.plan().problems[0].reason, Reason::NewerMigrationRan);
    cluster.settle();
    cluster.assert_says(
        SchemaMatches,
        "NewerMigrationRan",
        "release 2 (web:bad) has run in part",
    );
    assert_eq!(cluster.reason(Ready), "Ready");
    assert_eq!(
        cluster.history(),
        "3 web:1 Serving, 2 web:bad Failed, 1 web:1 Replaced"
    );
    assert!(cluster.has(&names::migration("shop")));

    cluster.ship(image("bad"));
    assert_eq!(
        cluster.migrations,
        ["web:1", "web:bad", "web:bad"],
        "going forward is another try"
    );
}

#[test]
fn the_warning_of_a_newer_schema_ends_only_with_other_images_or_other_data() {
    let restore = database(json!({"dbname": "restored", "restore": {}}));
    let cases = [
        (memory("1", "1Gi"), "NewerMigrationRan"),
        (json!({"migrate": null}), "NewerMigrationRan"),
        (image("typo"), "NewerMigrationRan"),
        (image("bad"), "NewerMigrationRan"),
        (image("2"), "SchemaMatches"),
        (image("3"), "SchemaMatches"),
        (restore, "SchemaMatches"),
    ];
    let mut gone_back = Cluster::serving(with_backups());
    gone_back.ship(image("2"));
    gone_back.ship(image("1"));
    for (edit, expected) in cases {
        let mut cluster = gone_back.clone();
        cluster.ship(edit.clone());
        assert_eq!(cluster.reason(SchemaMatches), expected, "{edit}");
    }
}

#[test]
fn a_migration_that_never_started_leaves_nothing_behind() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(image("typo"));
    cluster.ship(image("1"));
    assert_eq!(cluster.reason(SchemaMatches), "SchemaMatches");
    assert!(!cluster.has(&names::migration("shop")));
}

#[test]
fn the_history_keeps_ten_and_those_that_serve_or_that_a_warning_names() {
    let mut cluster = Cluster::serving(json!({"migrate": {"when": "NewImage"}}));
    cluster.ship(image("2"));
    cluster.ship(image("1"));
    for amount in 1..=11 {
        cluster.world.edit(&memory("typo", &format!("{amount}Gi")));
        cluster.sync();
    }
    let numbers: Vec<i64> = cluster
        .status()
        .releases
        .iter()
        .map(|it| it.number)
        .collect();
    assert_eq!(numbers, [14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 3, 2]);
    cluster.assert_says(SchemaMatches, "NewerMigrationRan", "release 2 ");
    assert_eq!(cluster.status().serving.unwrap().release, 3);
}

#[test]
fn with_new_image_only_what_has_not_succeeded_on_this_database_migrates() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(json!({"migrate": {"when": "NewImage"}}));
    cluster.ship(image("2"));
    let taken = backups_taken(&cluster);
    for edit in [
        memory("2", "1Gi"),
        image("1"),
        image("2"),
        json!({"migrate": {"when": null}}),
    ] {
        cluster.ship(edit);
    }
    assert_eq!(cluster.migrations, ["web:1", "web:2"]);
    assert_eq!(backups_taken(&cluster), taken);

    cluster.ship(json!({"migrate": {"when": "NewImage", "args": ["up"]}}));
    cluster.ship(database(json!({"dbname": "other"})));
    assert_eq!(cluster.migrations.len(), 4);
    cluster
        .world
        .change(&cluster.world.application(), json!({"status": null}));
    cluster.ship(image("1"));
    assert_eq!(
        cluster.migrations.len(),
        5,
        "after a lost history, none counts"
    );
}

#[test]
fn with_new_image_a_name_that_can_move_gets_a_note() {
    for (name, is_noted) in [
        ("web", true),
        ("web:latest", true),
        ("host:5000/web", true),
        ("web:1", false),
        ("web@sha256:15ab", false),
    ] {
        let mut cluster = Cluster::new(json!({"migrate": {"when": "NewImage"}}));
        cluster.world.edit(&container(json!({"image": name})));
        cluster.sync();
        assert_eq!(
            cluster.notices(NoticeReason::MovingTag).contains(name),
            is_noted,
            "{name}"
        );
    }
}

#[test]
fn a_backup_comes_first_wherever_there_are_backups_unless_it_is_declined() {
    for (backup_first, expected) in [(Value::Null, true), (false.into(), false)] {
        let mut cluster = Cluster::serving(with_backups());
        cluster
            .world
            .edit(&json!({"migrate": {"backupFirst": backup_first}}));
        cluster.ship(image("2"));
        assert_eq!(cluster.status().releases[0].backup.is_some(), expected);
    }
}

fn stopping_first() -> Cluster {
    let mut cluster = Cluster::serving(with_backups());
    let cron_jobs = json!([{"name": "report", "schedule": "@daily", "args": ["report"]}]);
    cluster.ship(json!({"migrate": {"stopFirst": true}, "cronJobs": cron_jobs, "workers": [{"name": "mail"}]}));
    cluster
}

#[test]
fn the_app_stops_only_once_no_dump_and_no_scheduled_job_runs() {
    for (cron_job, role) in [
        (names::backup("shop"), Role::Backup),
        (names::cron_job("shop", "report"), Role::ScheduledJob),
    ] {
        let mut cluster = stopping_first();
        cluster.slow = vec![role, Role::Migration];
        cluster.fire(&cron_job);
        cluster.settle();
        cluster.ship(image("2"));
        cluster.assert_says(
            Migrated,
            "Waiting",
            &format!("`kubectl delete job -n ns {}-", cron_job.name),
        );
        assert_eq!(cluster.images(), ["web:1"]);
        assert!(cluster.notices(NoticeReason::Downtime).contains("are down"));

        cluster.slow = vec![Role::Migration];
        cluster.settle();
        assert_eq!(cluster.running(Role::Migration).count(), 1);
        assert_eq!(
            cluster
                .running(Role::App)
                .chain(cluster.running(Role::Worker))
                .count(),
            0
        );
    }
}

#[test]
fn a_stopped_app_comes_back_if_its_migration_cannot_start() {
    let mut mistyped = stopping_first();
    mistyped.ship(image("typo"));
    mistyped.assert_says(
        Migrated,
        "MigrationFailed",
        "could not start: container web",
    );

    let mut no_backup = stopping_first();
    no_backup.slow = vec![Role::Backup];
    no_backup.ship(image("2"));
    no_backup.fail(&names::migration_backup("shop"), 14);
    no_backup.settle();
    no_backup.assert_says(Migrated, "MigrationFailed", "the storage is full");

    let mut refused = stopping_first();
    refused.world.refuse(names::migration_backup("shop"));
    refused.ship(image("2"));
    refused.world.inputs.failed.clear();
    refused.settle();
    refused.assert_says(Migrated, "MigrationFailed", "a policy says no");

    for mut cluster in [mistyped, no_backup, refused] {
        assert_eq!(cluster.images(), ["web:1"]);
        assert!(
            cluster.history().ends_with("Failed, 1 web:1 Serving"),
            "{}",
            cluster.history()
        );
        cluster.slow.clear();
        cluster.ship(image("3"));
        assert_eq!(cluster.images(), ["web:3"]);
    }
}

#[test]
fn an_app_is_not_stopped_for_a_migration_that_mounts_a_missing_volume() {
    let mut cluster = stopping_first();
    let mount = json!({"name": "web", "volumeMounts": [{"name": "nope", "mountPath": "/a"}]});
    cluster.writes.clear();
    cluster.ship(json!({"migrate": {"template": {"spec": {"containers": [mount]}}}}));
    cluster.assert_says(Ready, "InvalidSpec", "mounts the volume \"nope\"");
    assert_eq!(cluster.writes, [""; 0]);
}

#[test]
fn a_stopped_app_stays_so_after_a_migration_that_started_and_failed() {
    let mut cluster = stopping_first();
    cluster.ship(image("bad"));
    assert_eq!(
        (cluster.images().len(), cluster.status().serving),
        (0, None)
    );

    cluster.slow = vec![Role::Backup];
    cluster.delete(&names::migration("shop"));
    cluster.settle();
    cluster.fail(&names::migration_backup("shop"), 14);
    cluster.settle();
    assert_eq!(
        cluster.images().len(),
        0,
        "a retry that cannot start changes nothing"
    );
    cluster.slow.clear();
    cluster.ship(image("typo"));
    assert_eq!(cluster.images().len(), 0, "neither does a mistyped fix");

    cluster.ship(image("1"));
    assert_eq!(cluster.images(), ["web:1"]);
    assert_eq!(cluster.reason(SchemaMatches), "NewerMigrationRan");
}

#[test]
fn a_field_that_has_no_effect_gets_a_note() {
    let cases = [
        (
            database_with_secret("login", json!({"POSTGRES_DB": "wins"})),
            "dbname has no effect",
        ),
        (
            json!({"database": {"enable": false, "spec": {"backup": {"schedule": "@daily"}}}}),
            "backup has no effect",
        ),
        (
            database(json!({"restore": {"before": "2026-01-01T00:00:00Z"}})),
            "also set a new dbname",
        ),
        (json!({"externalsecret": {"path": "/data"}}), "has no url"),
    ];
    let serving = Cluster::serving(json!({}));
    assert_eq!(serving.status().notices, []);
    for (edit, note) in cases {
        let mut cluster = serving.clone();
        cluster.ship(edit);
        assert!(
            cluster.notices(NoticeReason::NoEffect).contains(note),
            "{note}"
        );
    }
}
