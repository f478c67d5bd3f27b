//! The login, the keys, the image and stuck pods.

use std::time::Duration;

use serde_json::{Value, json};

use super::world::{World, database, database_with_secret};
use crate::api::Reason;
use crate::objects::names;
use crate::plan::model::Keys;

#[test]
fn the_login_comes_from_the_secret_then_the_configmap_then_the_defaults() {
    const GENERATED: &str = "SECRET-fresh-2";
    let text = |data: Value| json!({"metadata": {"name": "own"}, "stringData": data});
    let config = json!({
        "metadata": {"name": "own"},
        "data": {"POSTGRES_USER": "c-user", "POSTGRES_PASSWORD": "c-pass", "POSTGRES_DB": "c-db"},
    });
    let no_password = text(json!({"POSTGRES_PASSWORD": ""}));
    let encoded = json!({"metadata": {"name": "own"}, "data": {"POSTGRES_USER": "c2hv\ncA=="}});
    let only_password = text(json!({"POSTGRES_PASSWORD": "s-pass", "POSTGRES_DB": ""}));
    let cases = [
        (json!({}), ["postgres", GENERATED, "postgres"]),
        (
            json!({"dbname": "named", "secret": no_password}),
            ["postgres", GENERATED, "named"],
        ),
        (json!({"secret": encoded}), ["shop", GENERATED, "shop"]),
        (
            json!({"dbname": "named", "configmap": config}),
            ["c-user", "c-pass", "c-db"],
        ),
        (
            json!({"configmap": config, "secret": only_password}),
            ["c-user", "s-pass", "c-db"],
        ),
    ];
    for (spec, expected) in cases {
        let mut world = World::new(database(spec));
        world.sync();
        let details = world.get(&names::connection("shop")).data();
        let value = |key: &str| str::from_utf8(&details[key]).unwrap();
        assert_eq!(["PGUSER", "PGPASSWORD", "PGDATABASE"].map(value), expected);
    }
}

#[test]
fn a_key_that_could_not_be_stored_does_not_change_the_status() {
    let mut world = World::new(database(json!({})));
    world.refuse(names::internal("shop"));
    let status = world.sync().status;
    world.inputs.fresh = Keys::from_fn(|| "other".into());
    assert_eq!(world.plan().status, status);
}

#[test]
fn a_new_default_image_does_not_move_an_existing_database() {
    let stateful_set = names::stateful_set("shop");
    let mut world = World::new(database(json!({})));
    world.sync();
    let earlier_default = json!({"metadata": {"annotations": {names::IMAGE: "postgres:9"}}});
    world.change(&stateful_set, earlier_default);
    world.sync();
    let template = world.get(&stateful_set).pod_template();
    assert_eq!(template["spec"]["containers"][0]["image"], "postgres:9");
}

#[test]
fn a_deletion_waits_a_while_for_a_controller_that_is_making_claims() {
    let stateful_set = names::stateful_set("shop");
    let mut world = World::new(database(json!({"deletionPolicy": "Delete"})));
    world.sync();
    let deleting = json!({"metadata": {"deletionTimestamp": world.inputs.now.to_string()}});
    world.change(&world.application(), deleting);
    world.change(
        &stateful_set,
        json!({"metadata": {"uid": "set", "generation": 1}}),
    );
    let goes_ahead = |world: &World| !world.bare_plan().actions.is_empty();
    assert!(goes_ahead(&world), "no controller is at work");

    let owner = json!({"uid": "set", "controller": true});
    let pod = json!({"metadata": {"ownerReferences": [owner]}});
    world.change(&names::database_pod("shop", 0), pod);
    assert!(!goes_ahead(&world));

    let mut later = world.clone();
    later.inputs.now += Duration::from_secs(30);
    assert!(goes_ahead(&later));
    world.change(&stateful_set, json!({"status": {"observedGeneration": 1}}));
    assert!(goes_ahead(&world));
}

#[test]
fn only_a_pod_that_is_outdated_and_not_running_is_replaced() {
    let mut world = World::new(database(json!({"clustersize": 5})));
    world.sync();
    let stateful_set = json!({
        "metadata": {"uid": "set"},
        "status": {"replicas": 4, "updatedReplicas": 1, "updateRevision": "new"},
    });
    world.change(&names::stateful_set("shop"), stateful_set);
    let pods = [
        (0, "old", "running", "set"),
        (1, "old", "waiting", "set"),
        (2, "new", "waiting", "set"),
        (3, "old", "terminated", "set"),
        (4, "old", "waiting", "other"),
    ];
    for (ordinal, revision, state, owner) in pods {
        let pod = json!({
            "metadata": {
                "labels": {"controller-revision-hash": revision},
                "ownerReferences": [{"uid": owner, "controller": true}],
            },
            "status": {"containerStatuses": [{"name": "postgres", "state": {state: {}}}]},
        });
        world.change(&names::database_pod("shop", ordinal), pod);
    }
    let actions = world.plan().actions;
    let targets: Vec<&String> = actions.iter().map(|it| &it.target.name).collect();
    assert_eq!(targets, ["shop-statefulset-1"]);
}

#[test]
fn claims_that_outlive_their_stateful_set_keep_the_default_that_they_were_made_under() {
    let stateful_set = names::stateful_set("shop");
    let image = |world: &World| {
        world.get(&stateful_set).pod_template()["spec"]["containers"][0]["image"].clone()
    };
    let mut new = World::new(database(json!({})));
    new.sync();
    let released = World::of_first_release(database(json!({})));

    for (before, expected) in [(new, "postgres:18-trixie"), (released, "postgres:18")] {
        assert_eq!(image(&before), expected);
        // The claim as the StatefulSet's controller makes it, with no image noted yet.
        let mut claim = before.get(&stateful_set).json["spec"]["volumeClaimTemplates"][0].clone();
        claim["metadata"]["name"] = names::claim("shop", 0).name.into();
        let mut re_created = World::new(database(json!({})));
        re_created.change(&names::claim("shop", 0), claim);
        re_created.sync();
        assert_eq!(image(&re_created), expected);
    }
}

#[test]
fn an_edit_to_the_keys_does_not_change_the_generated_password() {
    let mut world = World::new(database(json!({})));
    world.sync();
    let secrets = [names::internal("shop"), names::connection("shop")];
    let before = secrets.clone().map(|secret| world.get(&secret).clone());
    let edit = json!({"data": {"GENERATED_PASSWORD": "ZWRpdGVk"}});
    world.change(&names::internal("shop"), edit);
    world.sync();
    assert!(secrets.map(|secret| world.get(&secret).clone()) == before);
}

#[test]
fn a_login_that_cannot_be_lowered_never_becomes_a_superuser_by_it() {
    let as_user = |user: &str| {
        let mut spec = database_with_secret("login", json!({"POSTGRES_USER": user}));
        spec["database"]["spec"]["superuser"] = false.into();
        spec
    };
    let new = World::new(as_user("postgres")).sync();
    assert_eq!(new.problems[0].reason, Reason::InvalidSpec);

    let mut world = World::new(as_user("shop"));
    world.sync();
    world.edit(&as_user("postgres"));
    assert_eq!(world.sync().problems[0].reason, Reason::ChangeRefused);
    let connection = world.get(&names::connection("shop")).data();
    assert_eq!(connection["PGUSER"], b"shop");
}

#[test]
fn retained_claims_keep_the_default_user_that_they_were_made_under() {
    for (made_with, later_with, user) in [(true, false, "postgres"), (false, true, "app")] {
        let mut first = World::new(database(json!({"superuser": made_with})));
        first.sync();
        let stateful_set = first.get(&names::stateful_set("shop"));
        let mut claim = stateful_set.json["spec"]["volumeClaimTemplates"][0].clone();
        claim["metadata"]["name"] = names::claim("shop", 0).name.into();

        let mut second = World::new(database(json!({"superuser": later_with})));
        second.change(&names::claim("shop", 0), claim);
        second.sync();
        let connection = second.get(&names::connection("shop")).data();
        assert_eq!(connection["PGDATABASE"], user.as_bytes());
    }
}

#[test]
fn a_password_that_is_found_only_after_the_keys_were_made_is_kept() {
    let mut world = World::new(database(json!({})));
    let internal = world.plan().actions.remove(0);
    assert_eq!(internal.target, names::internal("shop"));
    world.view.put(internal.target, internal.after);

    let labels = json!({names::MANAGED_BY: names::PROGRAM, names::INSTANCE: "shop"});
    let earlier = json!({"metadata": {"labels": labels}, "data": {"POSTGRES_PASSWORD": "b2xk"}});
    world.change(&names::default_secret("shop"), earlier);
    world.sync();
    let connection = world.get(&names::connection("shop")).data();
    assert_eq!(connection.0["PGPASSWORD"], b"old");
}

#[test]
fn an_application_whose_spec_cannot_be_read_is_never_written() {
    for deletion in [Value::Null, json!("2026-01-01T00:00:00Z")] {
        let mut world = World::new(database(json!({"deletionPolicy": "Delete"})));
        world.sync();
        let unread = json!({"metadata": {"deletionTimestamp": deletion}, "spec": null});
        world.change(&world.application(), unread);
        let plan = world.plan();
        assert!(plan.actions.is_empty(), "{:?}", plan.actions);
        assert_eq!(plan.problems[0].reason, Reason::InvalidSpec);
    }
}
