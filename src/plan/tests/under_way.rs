//! What happens to a release that is under way, and to what the running version needs.

use std::time::Duration;

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::releases::with_backups;
use super::world::{database, database_with_secret};
use crate::api::ConditionType::{DatabaseReady, Migrated, Ready, Synced};
use crate::api::NoticeReason;
use crate::objects::{Claim, Kind, Object, PodState, Ref, Role, names};
use crate::plan::model::{Unavailable, pod, tag};

const WEB_1: [&str; 1] = ["web:1"];

fn migrating(more: Value) -> Cluster {
    let mut cluster = Cluster::serving(more);
    cluster.slow = vec![Role::Migration];
    cluster.ship(image("2"));
    cluster.assert_says(Migrated, "Running", "is running");
    cluster
}

fn finish(cluster: &mut Cluster) {
    cluster.slow.clear();
    cluster.settle();
    cluster.assert_says(Ready, "Ready", "");
}

fn password(password: &str) -> Value {
    database_with_secret("login", json!({"POSTGRES_PASSWORD": password}))
}

fn in_force(cluster: &Cluster, key: &str) -> String {
    cluster.connection(&names::connection("shop"), key)
}

fn with_a_scheduled_job() -> Cluster {
    let cron_jobs = json!([{"name": "report", "schedule": "@daily", "args": ["report"]}]);
    Cluster::serving(json!({"migrate": null, "cronJobs": cron_jobs}))
}

#[test]
fn an_edit_that_restarts_or_stops_the_database_waits_for_the_migration() {
    let edits = [
        database(json!({"parameters": {"work_mem": "8MB"}})),
        database(json!({"clustersize": 0})),
        database(json!({"dbname": "other"})),
        database(json!({"dbname": "other", "restore": {}})),
        database_with_secret("login", json!({"POSTGRES_USER": "other"})),
    ];
    let before = migrating(json!({}));
    let server = |cluster: &Cluster| cluster.world.get(&names::stateful_set("shop")).generation();
    for edit in edits {
        let mut cluster = before.clone();
        cluster.ship(edit.clone());
        assert_eq!(
            (server(&cluster), cluster.images()),
            (server(&before), before.images()),
            "{edit}"
        );
        assert!(
            cluster
                .status()
                .conditions
                .iter()
                .any(|it| it.message.contains("delete job -n ns shop-migrate")),
            "{edit}"
        );
        cluster.slow.clear();
        cluster.settle();
        let restores = edit["database"]["spec"]["restore"].is_object();
        assert_eq!(server(&cluster) > server(&before), !restores, "{edit}");
    }
}

#[test]
fn a_volume_still_grows_under_a_migration() {
    let mut cluster = migrating(json!({}));
    cluster.ship(database(json!({"disksize": "2Gi"})));
    let claim = Claim::of(&cluster.world.get(&names::claim("shop", 0)).json);
    assert_eq!(claim.requested_size(), "2Gi");
}

#[test]
fn a_migration_waits_for_a_dump_and_names_it() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.slow = vec![Role::Backup];
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    cluster
        .world
        .edit(&json!({"migrate": {"backupFirst": false}}));
    cluster.ship(image("2"));
    cluster.assert_says(Migrated, "Waiting", "for the dump of Job shop-backup-");
    assert_eq!(cluster.migrations, WEB_1);
    finish(&mut cluster);
}

#[test]
fn a_disabled_database_stays_for_as_long_as_the_version_that_uses_it() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.world.edit(&json!({"database": {"enable": false}}));
    cluster.ship(image("bad"));
    assert_eq!(cluster.images(), WEB_1);
    assert!(cluster.postgres.is_up() && cluster.has(&names::primary_service("shop")));
    assert!(
        cluster
            .notices(NoticeReason::StillInUse)
            .contains("Deployment shop-deployment")
    );

    cluster.ship(image("2"));
    assert!(!cluster.has(&names::stateful_set("shop")) && !cluster.has(&names::connection("shop")));
}

#[test]
fn a_new_user_with_no_dbname_is_refused_until_the_spec_says_which_database() {
    let mut cluster = Cluster::serving(database(json!({"dbname": null})));
    cluster.ship(database_with_secret(
        "login",
        json!({"POSTGRES_USER": "other"}),
    ));
    cluster.assert_says(DatabaseReady, "ChangeRefused", "set dbname");
    assert_eq!(in_force(&cluster, "PGUSER"), "postgres");

    cluster.ship(database(json!({"dbname": "postgres"})));
    assert_eq!(
        [
            in_force(&cluster, "PGUSER"),
            in_force(&cluster, "PGDATABASE")
        ],
        ["other", "postgres"]
    );
}

#[test]
fn removing_dbname_leads_only_to_a_database_that_the_app_has_used() {
    let mut cluster = Cluster::serving(json!({}));
    cluster.ship(database(json!({"dbname": null})));
    cluster.assert_says(DatabaseReady, "ChangeRefused", "set dbname");

    let mut cluster = Cluster::serving(database(json!({"dbname": null})));
    cluster.ship(database(json!({"dbname": "second"})));
    cluster.ship(database(json!({"dbname": null})));
    assert_eq!(in_force(&cluster, "PGDATABASE"), "postgres");
}

#[test]
fn a_cluster_that_cannot_be_read_is_not_taken_for_absent() {
    let mut cluster = Cluster::new(json!({}));
    let forbidden = Unavailable::Forbidden("no rule".into());
    cluster
        .world
        .view
        .unavailable
        .insert(Kind::Cluster, forbidden);
    cluster.settle();
    cluster.assert_says(Synced, "ApplyFailed", "may hold the app's data");
    assert_eq!(cluster.writes, [""; 0]);
}

#[test]
fn a_failed_job_that_the_cluster_deletes_by_itself_is_not_retried() {
    let job = names::migration("shop");
    let mut failed = Cluster::serving(json!({}));
    failed.world.edit(&image("bad"));
    failed.sync();
    assert_eq!(
        failed.world.get(&job).at("/spec/ttlSecondsAfterFinished"),
        i32::MAX
    );
    failed
        .world
        .change(&job, json!({"spec": {"ttlSecondsAfterFinished": 600}}));
    failed.settle();

    for (seconds, runs) in [(700, 1), (0, 2)] {
        let mut cluster = failed.clone();
        cluster.world.inputs.now += Duration::from_secs(seconds);
        cluster.delete(&job);
        cluster.settle();
        assert_eq!(
            cluster.migrations.len() - 1,
            runs,
            "deleted after {seconds} s"
        );
        assert_eq!(cluster.reason(Migrated), "MigrationFailed");
    }
}

#[test]
fn a_sidecar_that_never_ends_holds_up_no_job() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.has_mesh = true;
    cluster.ship(image("bad"));
    cluster.assert_says(Migrated, "MigrationFailed", "exit code 1; `kubectl logs");

    cluster
        .world
        .edit(&database(json!({"dbname": "restored", "restore": {}})));
    cluster.ship(image("2"));
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    assert_eq!(
        (cluster.reason(Ready), cluster.images()),
        ("Ready".into(), vec!["web:2".into()])
    );
    let lingering: Vec<&Object> = cluster
        .pods()
        .filter(|pod| PodState::of(pod).is_running("proxy"))
        .collect();
    assert!(lingering.is_empty(), "{lingering:?}");
    assert!(
        cluster.status().database.unwrap().last_backup_time
            > cluster.status().releases[0].backup_time
    );
}

#[test]
fn an_evicted_migration_says_so_and_is_retried_only_if_it_never_started() {
    let job = names::migration("shop");
    let mut started = migrating(json!({}));
    let annotations = &started.world.get(&job).pod_template()["metadata"]["annotations"];
    assert_eq!(
        annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"],
        "false"
    );
    started.evict(&job);
    started.settle();
    started.assert_says(
        Migrated,
        "MigrationFailed",
        "evicted while it ran, so its work may be half done; to retry",
    );

    let mut waiting = Cluster::serving(json!({}));
    waiting.world.edit(&image("2"));
    waiting.sync();
    waiting.tick();
    let mut unseen = waiting.clone();
    waiting.evict(&job);
    finish(&mut waiting);
    assert_eq!(waiting.migrations, ["web:1", "web:2"]);

    // With no reconciler to watch it, it may have started.
    unseen.evict(&job);
    unseen.world.inputs.now += Duration::from_secs(600);
    unseen.settle();
    assert_eq!(unseen.reason(Migrated), "MigrationFailed");
}

#[test]
fn a_run_that_cannot_start_is_named_and_gives_way_to_the_corrected_image() {
    let cron_job = names::cron_job("shop", "report");
    let mut cluster = with_a_scheduled_job();
    cluster.ship(image("typo"));
    cluster.fire(&cron_job);
    cluster.settle();
    assert!(
        cluster
            .notices(NoticeReason::RunStuck)
            .contains("Job shop-cron-report-")
    );

    let mut restored = cluster.clone();
    restored.world.edit(&image("1"));
    restored.ship(database(
        json!({"dbname": "restored", "restore": {}, "backup": {"schedule": "@daily"}}),
    ));
    assert_eq!(restored.reason(Ready), "Ready");

    cluster.ship(image("bad"));
    assert_eq!(
        (cluster.jobs().len(), cluster.status().notices),
        (0, vec![])
    );
    cluster.fire(&cron_job);
    cluster.settle();
    assert!(
        cluster
            .notices(NoticeReason::RunFailed)
            .contains("`kubectl logs -n ns job/shop-cron-report-")
    );
}

#[test]
fn an_unfinished_run_keeps_its_secrets_and_its_database() {
    let cases = [
        (password("own"), names::default_secret("shop")),
        (
            json!({"database": {"enable": false}}),
            names::stateful_set("shop"),
        ),
    ];
    for (edit, needed) in cases {
        let mut cluster = with_a_scheduled_job();
        cluster.slow = vec![Role::ScheduledJob];
        cluster.fire(&names::cron_job("shop", "report"));
        cluster.settle();
        cluster.ship(edit);
        assert!(cluster.has(&needed), "{needed}");
        finish(&mut cluster);
        assert!(!cluster.has(&needed), "{needed}");
    }
}

#[test]
fn only_the_password_waits_and_the_other_settings_arrive_with_the_version() {
    let mut cluster = Cluster::serving(password("old"));
    cluster.slow = vec![Role::Migration];
    cluster.world.edit(&password("new"));
    cluster.world.edit(&database(
        json!({"configmap": {"metadata": {"name": "config"}, "data": {"KEY": "a"}}}),
    ));
    cluster.ship(image("2"));
    let config = Ref::new(Kind::ConfigMap, "config");
    assert!(
        pod::names_in(&cluster.running(Role::Migration).next().unwrap().json).contains(&config)
    );
    assert_eq!(cluster.reason(DatabaseReady), "PasswordWaiting");
    assert_eq!(
        cluster.connection(&Ref::new(Kind::Secret, "login"), "POSTGRES_PASSWORD"),
        "old"
    );
    finish(&mut cluster);
    assert_eq!(in_force(&cluster, "PGPASSWORD"), "new");
}

#[test]
fn with_a_new_password_and_a_new_name_the_old_pods_can_connect_until_they_go() {
    let mut cluster = Cluster::serving(password("old"));
    cluster.slow = vec![Role::Migration];
    cluster.world.edit(&password("new"));
    cluster.ship(database(json!({"dbname": "other"})));
    cluster.evict_the_app();
    cluster.settle();
    let database_of = |role| {
        cluster
            .running(role)
            .next()
            .unwrap()
            .text("/model/database")
    };
    assert_eq!(
        [database_of(Role::App), database_of(Role::Migration)],
        ["shop", "other"]
    );
    assert_eq!(in_force(&cluster, "PGPASSWORD"), "old");

    let server = cluster.world.get(&names::stateful_set("shop")).generation();
    finish(&mut cluster);
    assert_eq!(
        [
            in_force(&cluster, "PGPASSWORD"),
            in_force(&cluster, "PGDATABASE")
        ],
        ["new", "other"]
    );
    assert_eq!(
        cluster.world.get(&names::stateful_set("shop")).generation(),
        server,
        "it restarts once"
    );
}

#[test]
fn an_earlier_login_is_closed_once_no_pod_uses_it() {
    let closed = |cluster: &Cluster| {
        cluster
            .world
            .get(&names::scripts("shop"))
            .text("/data/closed-logins")
            .trim()
            .to_owned()
    };
    let mut cluster = with_a_scheduled_job();
    cluster.slow = vec![Role::ScheduledJob];
    cluster.fire(&names::cron_job("shop", "report"));
    cluster.settle();
    cluster.ship(database_with_secret(
        "login",
        json!({"POSTGRES_USER": "other"}),
    ));
    assert_eq!(closed(&cluster), "");
    finish(&mut cluster);
    assert_eq!(closed(&cluster), tag("postgres"));

    cluster.ship(database(json!({"secret": null})));
    assert_eq!(closed(&cluster), tag("other"));
}

#[test]
fn a_stopped_database_with_a_pending_restore_reads_stopped() {
    let mut cluster = Cluster::serving(with_backups());
    cluster.ship(database(
        json!({"clustersize": 0, "dbname": "restored", "restore": {}}),
    ));
    assert_eq!(cluster.reason(DatabaseReady), "Stopped");
}
