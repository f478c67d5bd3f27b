//! When the database's pod template moves to the latest revision.

use serde_json::{Value, json};

use super::world::{World, database};
use crate::objects::{names, remove};

fn spec() -> Value {
    database(json!({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}))
}

fn template(world: &World) -> Value {
    let stateful_set = world.get(&names::stateful_set("shop"));
    stateful_set.pod_template().clone()
}

fn revision(world: &World) -> Value {
    template(world)["metadata"]["annotations"][names::REVISION].clone()
}

fn both_revisions() -> [World; 2] {
    let mut new = World::new(spec());
    new.sync();
    let released = World::of_first_release(spec());
    assert_eq!(revision(&new), "3");
    assert_eq!(revision(&released), Value::Null);
    [released, new]
}

fn change_template(world: &mut World, patch: Value) {
    let patch = json!({"spec": {"template": patch}});
    world.change(&names::stateful_set("shop"), patch);
}

fn lose_status(world: &mut World) {
    let application = world.view.application.as_mut().unwrap();
    remove(&mut application.json, "/status");
}

#[test]
fn what_is_no_edit_to_the_pods_leaves_their_template_as_it_is() {
    type Event = fn(&mut World);
    let cases: [(&str, Event); 8] = [
        ("scaling", |world| {
            world.edit(&database(json!({"clustersize": 3})));
        }),
        ("growing", |world| {
            world.edit(&database(json!({"disksize": "5Gi"})));
        }),
        ("naming the image that runs", |world| {
            let image = template(world)["spec"]["containers"][0]["image"].clone();
            world.edit(&database(json!({"image": image})));
        }),
        ("a lost status", lose_status),
        ("being taken back", |world| {
            lose_status(world);
            let no_owner = json!({"metadata": {"ownerReferences": []}});
            world.change(&names::stateful_set("shop"), no_owner);
        }),
        ("drift", |world| {
            change_template(world, json!({"spec": {"hostname": "other"}}));
        }),
        ("drift of the revision itself", |world| {
            let other = if revision(world) == "3" { "1" } else { "3" };
            let annotations = json!({names::REVISION: other});
            change_template(world, json!({"metadata": {"annotations": annotations}}));
        }),
        ("a deletion, which the pods may outlive", |world| {
            let stateful_set = names::stateful_set("shop");
            let mut claim =
                world.get(&stateful_set).json["spec"]["volumeClaimTemplates"][0].clone();
            claim["metadata"]["name"] = names::claim("shop", 0).name.into();
            world.change(&names::claim("shop", 0), claim);
            world.view.put(stateful_set, None);
        }),
    ];
    for (case, event) in cases {
        for mut world in both_revisions() {
            let before = template(&world);
            event(&mut world);
            world.sync();
            assert_eq!(template(&world), before, "{case}");
        }
    }
}

#[test]
fn an_edit_that_rolls_the_pods_brings_the_latest_revision_in_the_same_write() {
    let edits = [
        json!({"image": "postgres:18.1"}),
        json!({"resources": {"requests": {"cpu": 1}}}),
        json!({"resources": null}),
        json!({"nodeSelector": {"disk": "fast"}}),
        json!({"dbname": "other"}),
    ];
    for edit in edits {
        let mut world = World::of_first_release(spec());
        world.edit(&database(edit.clone()));
        let next = world.sync();
        assert_eq!(revision(&world), "3", "{edit}");
        assert!(next.actions.is_empty(), "{edit}");
    }
}

#[test]
fn another_spelling_of_an_amount_keeps_the_revision() {
    let mut world = World::of_first_release(spec());
    let requests = json!({"cpu": 0.5, "memory": "1024Mi"});
    world.edit(&database(json!({"resources": {"requests": requests}})));
    world.sync();
    assert_eq!(revision(&world), Value::Null);
}

/// The earlier release carried out an edit, and was stopped before it stored the record.
#[test]
fn an_edit_that_is_written_but_not_recorded_keeps_the_revision() {
    let mut world = World::of_first_release(spec());
    world.edit(&database(json!({"image": "postgres:18.1"})));
    let mut written = template(&world);
    written["spec"]["containers"][0]["image"] = "mirror.example/postgres:18.1".into();
    change_template(&mut world, written);
    world.sync();
    assert_eq!(revision(&world), Value::Null);
}
