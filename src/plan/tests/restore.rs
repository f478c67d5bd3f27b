//! When the connection may lead to a database that awaits its restore.

use serde_json::json;

use super::world::{World, database};
use crate::objects::names;
use crate::plan::model::hash;

fn connection_is_written(world: &mut World) -> bool {
    let actions = world.plan().actions;
    actions
        .iter()
        .any(|it| it.target == names::connection("shop"))
}

/// Otherwise a crash between the two writes would leave an app that seems to run on the database.
#[test]
fn an_app_that_was_scaled_to_zero_is_paused_before_the_connection_changes() {
    let mut world = World::new(database(json!({})));
    world.edit(&json!({"replicas": 0}));
    world.sync();
    world.edit(&json!({"replicas": 3}));
    world.edit(&database(json!({"dbname": "other", "restore": {}})));
    assert!(!connection_is_written(&mut world));
    world.sync();
    assert!(connection_is_written(&mut world));
    assert_eq!(
        world.get(&names::deployment("shop")).at("/spec/replicas"),
        0
    );
}

#[test]
fn a_name_that_is_used_again_is_checked_again() {
    let mut world = World::new(database(json!({"dbname": "second"})));
    world.edit(&json!({"replicas": 1}));
    world.sync();
    let claim = names::claim("shop", 0);
    let key = format!("{}{}", names::RESTORED, hash("", &"first"));
    let labels = json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: "shop"});
    world.change(
        &claim,
        json!({"metadata": {"labels": labels, "annotations": {&key: "skipped"}}}),
    );

    world.edit(&database(json!({"dbname": "first", "restore": {}})));
    assert!(!connection_is_written(&mut world));
    world.sync();
    assert_eq!(world.get(&claim).annotation(&key), None);
    assert_eq!(
        world.get(&names::deployment("shop")).at("/spec/replicas"),
        0
    );
}
