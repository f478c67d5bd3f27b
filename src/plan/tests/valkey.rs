//! Valkey in a release.

use serde_json::{Value, json};

use super::cluster::{Cluster, image};
use super::world::database;
use crate::api::{ConditionType, NoticeReason};
use crate::objects::{Kind, Role, names};

fn valkey(mut spec: Value) -> Value {
    spec["enable"] = true.into();
    json!({"valkey": spec})
}

fn server(cluster: &Cluster) -> Value {
    cluster
        .world
        .get(&names::valkey("shop", Kind::StatefulSet))
        .pod_template()
        .clone()
}

#[test]
fn a_migration_waits_for_it_and_it_does_not_restart_under_one() {
    let mut cluster = Cluster::new(valkey(json!({"image": "typo"})));
    cluster.settle();
    cluster.assert_says(ConditionType::Migrated, "Waiting", "for Valkey");
    cluster.assert_says(ConditionType::ValkeyReady, "Progressing", "0 of 1");

    cluster.slow.push(Role::Migration);
    cluster.ship(valkey(json!({"image": null})));
    let before = server(&cluster);
    cluster.ship(valkey(json!({"parameters": {"databases": 2}})));
    cluster.assert_says(
        ConditionType::ValkeyReady,
        "Waiting",
        "waits for the migration",
    );
    assert_eq!(server(&cluster), before);
    cluster.slow.clear();
    cluster.settle();
    assert_ne!(server(&cluster), before);
    assert_eq!(cluster.migrations, ["web:1"]);

    cluster.ship(valkey(json!({"image": "typo"})));
    cluster.assert_says(ConditionType::Ready, "Progressing", "Valkey");
}

#[test]
fn it_runs_on_for_the_version_that_serves_and_leaves_its_claim() {
    let mut cluster = Cluster::serving(valkey(json!({})));
    cluster.world.edit(&image("bad"));
    cluster.ship(json!({"valkey": {"enable": false}}));
    assert!(
        cluster
            .notices(NoticeReason::StillInUse)
            .contains("shop-valkey")
    );
    cluster.ship(image("2"));
    let kinds = [
        Kind::StatefulSet,
        Kind::Service,
        Kind::Secret,
        Kind::PersistentVolumeClaim,
    ];
    assert_eq!(
        kinds.map(|kind| cluster.has(&names::valkey("shop", kind))),
        [false, false, false, true]
    );
}

#[test]
fn its_password_outlasts_an_edit_and_the_loss_of_either_secret() {
    let mut cluster = Cluster::serving(valkey(json!({})));
    let secret = names::valkey("shop", Kind::Secret);
    let before = cluster.world.get(&secret).data();
    let mishaps: [fn(&mut Cluster); 3] = [
        |it| {
            it.world.change(
                &names::valkey("shop", Kind::Secret),
                json!({"data": {"REDIS_PASSWORD": "YQ=="}}),
            )
        },
        |it| it.delete(&names::valkey("shop", Kind::Secret)),
        |it| {
            it.world.inputs.fresh.hash_key.0 = "another".into();
            it.delete(&names::internal("shop"));
        },
    ];
    for mishap in mishaps {
        mishap(&mut cluster);
        cluster.settle();
        assert!(cluster.world.get(&secret).data() == before);
    }
}

#[test]
fn a_lost_queue_and_one_that_a_restore_leaves_are_named() {
    let mut cluster = Cluster::serving(valkey(json!({})));
    cluster.lose(&names::valkey("shop", Kind::PersistentVolumeClaim));
    cluster.settle();
    cluster.assert_says(
        ConditionType::Synced,
        "DataLost",
        "jobs that were queued are gone",
    );
    cluster.world.edit(&database(
        json!({"dbname": "back", "restore": {"remote": "s3:a"}}),
    ));
    cluster.sync();
    assert!(
        cluster
            .notices(NoticeReason::Kept)
            .contains("queued jobs stay")
    );
}

#[test]
fn an_address_in_the_template_that_wins_over_it_is_named() {
    let with_url = |url: &str| {
        let variables = json!({"env": [{"name": "REDIS_URL", "value": url}]});
        let mut cluster = Cluster::serving(super::world::container(variables));
        cluster.ship(valkey(json!({})));
        cluster.notices(NoticeReason::NoEffect)
    };
    assert!(with_url("redis://old").contains("spec.valkey has no effect"));
    assert_eq!(with_url("$(REDIS_URL)/1"), "");
}
