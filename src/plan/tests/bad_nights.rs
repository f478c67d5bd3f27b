//! Random edits, failures, evictions and restarts against the model of a cluster. The model checks
//! at every step that:
//!
//! - no version gets pods before its migration has succeeded on that database;
//! - nothing that a running pod uses is deleted;
//! - no pod runs on a database whose data is lost;
//! - no pod runs on a volume that waits for its files, and no key or claim is changed or deleted;
//! - two migrations never overlap, and one that has started is never interrupted.
//!
//! Here we add that the app gets ready, and the writes end, once the spec is good and the faults stop.

use proptest::prelude::{Just, Strategy, prop, prop_oneof, proptest};
use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::world::{database, database_with_secret};
use crate::api::ConditionType;
use crate::objects::{Ref, Role, names};

#[derive(Clone, Debug)]
enum Event {
    Edit(Value),
    /// A sync, and then a step of every controller, this many times.
    Pass(usize),
    /// The controllers go on while the reconciler is away.
    Tick,
    /// The reconciler dies after so many writes.
    Crash(usize),
    Fail(Ref),
    Evict(Ref),
    Delete(Ref),
    Fire(Ref),
    EvictTheApp,
    RestartThePrimary,
    EmptyTheVolume,
    LoseTheClaim,
    LoseTheVolume,
    LoseTheStatus,
    /// Whether a restore finds no backup from now on.
    LackBackup(bool),
    /// Whether migrations, backups and scheduled jobs take long from now on.
    Slow(bool),
}

fn edits() -> Vec<Value> {
    let login = |user: &str, password: &str| {
        database_with_secret(
            "login",
            json!({"POSTGRES_USER": user, "POSTGRES_PASSWORD": password}),
        )
    };
    vec![
        json!({"migrate": {"stopFirst": true}}),
        json!({"migrate": {"stopFirst": false}}),
        json!({"migrate": {"rehearse": true}}),
        json!({"migrate": {"rehearse": true, "stopFirst": true}}),
        json!({"migrate": {"when": "NewImage"}}),
        json!({"migrate": {"backupFirst": false}}),
        json!({"migrate": {"timeout": "1h"}}),
        json!({"valkey": {"enable": false}}),
        json!({"valkey": {"enable": true, "parameters": {"databases": 2}}}),
        json!({"files": {"/settings": "b"}}),
        json!({"database": {"enable": false}}),
        database(json!({"dbname": "shop"})),
        database(json!({"dbname": "second"})),
        database(json!({"dbname": "third", "restore": {}})),
        database(json!({"restore": {}})),
        database(json!({"restore": null})),
        database(json!({"parameters": {"work_mem": "8MB"}})),
        database(json!({"parameters": null})),
        database(json!({"clustersize": 0})),
        database(json!({"clustersize": 1})),
        database(json!({"secret": null})),
        login("postgres", "one"),
        login("postgres", "two"),
        login("other", "two"),
    ]
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    use prop::sample::select;
    let job = || {
        let jobs = [
            names::migration,
            names::migration,
            names::migration_backup,
            names::rehearsal,
            names::restore,
            names::restore_check,
        ];
        select(jobs.map(|name| name("shop")).to_vec())
    };
    let event = prop_oneof![
        6 => select(vec!["1", "2", "3", "bad", "typo"]).prop_map(|tag| Event::Edit(image(tag))),
        8 => select(edits()).prop_map(Event::Edit),
        14 => (1..6usize).prop_map(Event::Pass),
        3 => Just(Event::Tick),
        4 => (0..4usize).prop_map(Event::Crash),
        1 => job().prop_map(Event::Fail),
        2 => job().prop_map(Event::Evict),
        2 => job().prop_map(Event::Delete),
        2 => select(vec![names::backup("shop"), names::cron_job("shop", "report")]).prop_map(Event::Fire),
        2 => Just(Event::EvictTheApp),
        1 => Just(Event::RestartThePrimary),
        1 => Just(Event::EmptyTheVolume),
        1 => Just(Event::LoseTheClaim),
        2 => Just(Event::LoseTheVolume),
        1 => Just(Event::LoseTheStatus),
        1 => proptest::bool::ANY.prop_map(Event::LackBackup),
        2 => proptest::bool::ANY.prop_map(Event::Slow),
    ];
    prop::collection::vec(event, 1..30)
}

fn happen(cluster: &mut Cluster, event: &Event) {
    match event {
        Event::Edit(edit) => cluster.world.edit(edit),
        Event::Pass(times) => {
            for _ in 0..*times {
                cluster.sync();
                cluster.tick();
            }
        }
        Event::Tick => cluster.tick(),
        Event::Crash(writes) => cluster.sync_and_crash_after(*writes),
        Event::Fail(job) => cluster.fail(job, 10),
        Event::Evict(job) => cluster.evict(job),
        Event::Delete(job) => cluster.delete(job),
        Event::Fire(cron_job) => cluster.fire(cron_job),
        Event::EvictTheApp => cluster.evict_the_app(),
        Event::RestartThePrimary => cluster.restart_the_primary(),
        Event::EmptyTheVolume => cluster.empty_the_volume(),
        Event::LoseTheClaim => cluster.lose_the_claim(),
        Event::LoseTheVolume => cluster.lose(&names::volume("shop", "media")),
        Event::LoseTheStatus => cluster
            .world
            .change(&cluster.world.application(), json!({"status": null})),
        Event::LackBackup(lacks) => cluster.lacks_backup = *lacks,
        Event::Slow(true) => cluster.slow = vec![Role::Migration, Role::Backup, Role::ScheduledJob],
        Event::Slow(false) => cluster.slow.clear(),
    }
}

fn night(events: &[Event], has_mesh: bool) {
    static SERVING: std::sync::LazyLock<Cluster> = std::sync::LazyLock::new(|| {
        let mut spec = database(json!({"backup": {"schedule": "@daily", "keys": "Include"}}));
        spec["generatedSecrets"] = json!([{"name": "KEY"}]);
        spec["volumes"] = json!([{"name": "media", "mountPath": "/data"}]);
        spec["valkey"] = json!({"enable": true});
        spec["files"] = json!({"/settings": "a"});
        spec["workers"] = json!([{"name": "mail"}]);
        spec["cronJobs"] = json!([{"name": "report", "schedule": "@daily", "args": ["report"]}]);
        Cluster::serving(spec)
    });
    let mut cluster = SERVING.clone();
    cluster.has_mesh = has_mesh;
    for event in events {
        happen(&mut cluster, event);
    }

    // The morning after. Only a database or a volume that is lost needs a decision about the data.
    cluster.slow.clear();
    cluster.lacks_backup = false;
    cluster.world.edit(&image("good"));
    cluster.ship(database(json!({"clustersize": 1})));
    if cluster.reason(ConditionType::Synced) == "DataLost" {
        cluster.ship(database(json!({"restore": {}})));
    }
    match cluster.reason(ConditionType::DatabaseReady).as_str() {
        "DataLost" => cluster.ship(database(json!({"restore": {}}))),
        "RestoreFailed" => cluster.ship(database(json!({"disksize": "2Gi"}))),
        _ => {}
    }
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    assert_eq!(cluster.images(), ["web:good"]);
    assert!(
        cluster.history().contains("web:good Serving"),
        "{}",
        cluster.history()
    );
}

#[test]
fn a_scheduled_run_that_fails_beside_a_sidecar_is_cleared_away() {
    let events = [
        Event::Edit(database(json!({"clustersize": 0}))),
        Event::Fire(names::cron_job("shop", "report")),
        Event::Pass(3),
    ];
    night(&events, true);
}

proptest! {
    #![proptest_config(crate::seeded(16))]

    #[test]
    fn a_release_survives_any_night(events in events(), has_mesh in proptest::bool::weighted(0.2)) {
        night(&events, has_mesh);
    }
}
