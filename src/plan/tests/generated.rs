//! Generated keys: when one is made, and when it must not be.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::cluster::{Cluster, Postgres};
use super::world::{World, database, database_with_secret};
use crate::api::{ConditionType, NoticeReason, Reason};
use crate::objects::{Hidden, Kind, Ref, Role, Verb, names};

fn keys(list: Value) -> Value {
    json!({"generatedSecrets": list})
}

fn serving() -> Cluster {
    let mut spec = database(json!({"backup": {"schedule": "@daily", "keys": "Include"}}));
    spec["generatedSecrets"] = json!([{"name": "KEY"}]);
    Cluster::serving(spec)
}

fn secret() -> Ref {
    names::generated("shop")
}

fn value(world: &World, key: &str) -> String {
    String::from_utf8(world.get(&secret()).data()[key].clone()).unwrap()
}

#[test]
fn each_key_has_its_form_and_no_edit_changes_it() {
    let laravel = json!({"name": "B", "encoding": "Base64", "prefix": "base64:"});
    let mut world = World::new(keys(
        json!([{"name": "A"}, laravel, {"name": "C", "bytes": 100}]),
    ));
    world.sync();
    let before = world.get(&secret()).clone();
    assert!(before.owners().is_empty());
    assert!(
        value(&world, "A").len() == 64 && value(&world, "A").chars().all(|c| c.is_ascii_hexdigit())
    );
    assert_eq!(
        STANDARD
            .decode(value(&world, "B").strip_prefix("base64:").unwrap())
            .unwrap()
            .len(),
        32
    );
    let long = value(&world, "C");
    assert!(long.len() == 200 && long[..64] != long[64..128] && long[..64] != value(&world, "A"));

    world.inputs.seed = Hidden("another".into());
    world.edit(&keys(json!([{"name": "A", "bytes": 16}])));
    let notices = world.sync().status.unwrap().notices;
    assert!(
        notices[0]
            .message
            .contains("generatedSecrets[0] have no effect")
    );
    world.edit(&keys(Value::Null));
    world.sync();
    assert_eq!(*world.get(&secret()), before);
}

#[test]
fn a_users_value_is_kept_and_rolls_the_pods_with_no_migration() {
    let mut cluster = Cluster::new(keys(json!([{"name": "KEY"}, {"name": "OTHER"}])));
    cluster
        .world
        .change(&secret(), json!({"data": {"KEY": STANDARD.encode("mine")}}));
    cluster.settle();
    assert_eq!(
        (
            value(&cluster.world, "KEY").as_str(),
            value(&cluster.world, "OTHER").len()
        ),
        ("mine", 64)
    );

    let pods = cluster
        .world
        .get(&names::deployment("shop"))
        .pod_template()
        .clone();
    cluster
        .world
        .change(&secret(), json!({"data": {"KEY": STANDARD.encode("next")}}));
    cluster.settle();
    assert_ne!(
        *cluster.world.get(&names::deployment("shop")).pod_template(),
        pods
    );
    assert_eq!(
        (
            value(&cluster.world, "KEY").as_str(),
            cluster.migrations.len()
        ),
        ("next", 1)
    );
}

#[test]
fn a_secret_that_another_tool_keeps_is_used_and_never_written() {
    let owner = json!({"ownerReferences": [{"kind": "SealedSecret", "name": "keys"}]});
    for metadata in [
        owner,
        json!({"labels": {names::MANAGED_BY: "Helm"}}),
        json!({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}),
        json!({"annotations": {"argocd.argoproj.io/tracking-id": "apps:/Secret:ns/shop-generated"}}),
        json!({"labels": {names::INSTANCE: "apps"}}),
    ] {
        let mut world = World::new(keys(json!([{"name": "KEY"}])));
        world.change(
            &secret(),
            json!({"metadata": metadata, "data": {"KEY": "YQ=="}}),
        );
        let theirs = world.get(&secret()).clone();
        assert_eq!(world.sync().problems, []);
        world.edit(&keys(json!([{"name": "KEY"}, {"name": "OTHER"}])));
        let problem = world.sync().problems.remove(0);
        assert!(problem.reason == Reason::Conflict && problem.message.contains("lacks OTHER"));
        assert_eq!(*world.get(&secret()), theirs);
    }
}

#[test]
fn the_record_of_a_key_lasts_as_long_as_the_data_and_no_longer() {
    let mut cluster = serving();
    let claim = names::claim("shop", 0);
    // The Application is made again, on the data that was kept.
    let mut again = Cluster::new(keys(json!([{"name": "KEY"}])));
    again
        .world
        .view
        .put(claim.clone(), Some(cluster.world.get(&claim).clone()));
    again.postgres = cluster.postgres.clone();
    again.settle();
    again.assert_says(
        ConditionType::Synced,
        "KeyLost",
        "persistentvolumeclaim/data-shop-statefulset-0",
    );
    assert!(!again.has(&secret()) && again.migrations.is_empty());

    cluster.delete(&secret());
    cluster.lose_the_claim();
    cluster.settle();
    assert!(!cluster.has(&secret()), "a restore may yet follow");
    cluster.ship(database(json!({"dbname": "empty"})));
    cluster.assert_says(ConditionType::Ready, "Ready", "");
}

#[test]
fn a_restore_brings_a_key_that_was_lost_with_the_data_and_makes_a_new_one_only_afterwards() {
    let mut cluster = serving();
    cluster.fire(&names::backup("shop"));
    cluster.settle();
    let key = value(&cluster.world, "KEY");
    cluster.world.inputs.seed = Hidden("another".into());
    cluster.delete(&secret());
    cluster.lose_the_claim();
    cluster.slow.push(Role::Restore);
    cluster
        .world
        .edit(&keys(json!([{"name": "KEY"}, {"name": "NEW"}])));
    cluster.ship(database(json!({"restore": {}})));
    assert_eq!(Vec::from_iter(cluster.keys().keys()), ["KEY"]);
    cluster.slow.clear();
    cluster.settle();
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    assert_eq!(
        (value(&cluster.world, "KEY"), cluster.keys().len()),
        (key, 2)
    );
}

#[test]
fn rows_that_outlast_their_namespace_get_their_key_from_the_backup() {
    let url = json!({"DATABASE_URL": "postgresql://a:b@managed/shop"});
    let mut cluster = Cluster::new(database_with_secret("managed", url));
    cluster.world.edit(&keys(json!([{"name": "KEY"}])));
    cluster.world.edit(&database(json!({"provider": "External", "dbname": null, "image": "postgres:18", "restore": {"remote": "s3:a"}})));
    cluster.postgres = Postgres::external(&["shop"]);
    cluster.postgres.add_tables("shop");
    cluster.keys_of_the_backup = Hidden([("KEY".into(), "earlier".into())].into());
    cluster.settle();
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    assert_eq!(value(&cluster.world, "KEY"), "earlier");
}

#[test]
fn a_revert_ends_the_wait_for_another_key() {
    let mut cluster = serving();
    cluster.keys_of_the_backup = Hidden([("KEY".into(), "earlier".into())].into());
    cluster.ship(database(json!({"dbname": "back", "restore": {}})));
    cluster.assert_says(ConditionType::Synced, "KeyLost", "restore.newKeys");
    assert_eq!(cluster.images(), ["web:1"]);
    cluster.ship(database(json!({"dbname": "shop", "restore": null})));
    cluster.assert_says(ConditionType::Ready, "Ready", "");
    assert_eq!(cluster.notices(NoticeReason::NoEffect), "");
}

#[test]
fn new_keys_that_stays_in_the_spec_does_not_decline_the_databases_own_backup_in_silence() {
    let mut cluster = serving();
    cluster.ship(database(json!({"restore": {"newKeys": true}})));
    assert!(
        cluster
            .notices(NoticeReason::KeysDeclined)
            .contains("remove newKeys")
    );

    cluster.ship(database(
        json!({"restore": {"from": "other/shop", "remote": "s3:a"}}),
    ));
    cluster.keys_of_the_backup = Hidden([("KEY".into(), "earlier".into())].into());
    cluster.lose_the_claim();
    cluster.settle();
    cluster.assert_says(ConditionType::Synced, "KeyLost", "it is the database's own");
}

#[test]
fn the_keys_are_deleted_only_with_the_last_data() {
    let delete = json!({"deletionPolicy": "Delete"});
    let remote = |keys: &str| json!({"deletionPolicy": "Delete", "backup": {"schedule": "@daily", "remote": "s3:a", "keys": keys}});
    let to_a_claim =
        json!({"deletionPolicy": "Delete", "backup": {"schedule": "@daily", "keys": "Include"}});
    let (rows, files, keys_too) = (
        "data-shop-statefulset-0",
        "shop-volume-media",
        "shop-generated",
    );
    for (policy, database_spec, deleted) in [
        ("Retain", delete.clone(), vec![rows]),
        ("Delete", json!({}), vec![files]),
        ("Delete", delete, vec![rows, files, keys_too]),
        ("Delete", to_a_claim, vec![rows, files]),
        ("Delete", remote("Omit"), vec![rows, files]),
        ("Delete", remote("Include"), vec![rows, files]),
    ] {
        let mut spec = database(database_spec);
        spec["deletionPolicy"] = policy.into();
        spec["generatedSecrets"] = json!([{"name": "KEY"}]);
        spec["volumes"] = json!([{"name": "media", "mountPath": "/data"}]);
        let mut world = Cluster::serving(spec.clone()).world;
        world.change(
            &world.application(),
            json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}}),
        );
        let actions = world.plan().actions;
        let deletions = actions
            .iter()
            .filter(|it| it.verb == Verb::Delete && it.target.kind != Kind::StatefulSet);
        assert_eq!(
            Vec::from_iter(deletions.map(|it| &it.target.name)),
            deleted,
            "{spec}"
        );
    }
}
