//! When a migration runs, and what waits for it.

use serde_json::{Value, json};

use super::world::{World, container, database_with_secret};
use crate::api::Reason;
use crate::objects::names;
use crate::plan::model::hash;

pub fn migrate() -> Value {
    json!({"migrate": {"command": ["migrate"]}})
}

fn password(password: &str) -> Value {
    database_with_secret("login", json!({"POSTGRES_PASSWORD": password}))
}

/// web:1 serves with the password "first", while the migration of web:2 runs.
fn during_an_upgrade() -> World {
    let mut world = World::new(password("first"));
    world.edit(&migrate());
    world.sync();
    world.roll_out(&names::stateful_set("shop"));
    world.sync();
    world.end_migration("Complete");
    world.sync();
    world.roll_out(&names::deployment("shop"));
    world.edit(&container(json!({"image": "web:2"})));
    world.sync();
    world.start_migration();
    world
}

#[test]
fn a_password_waits_for_a_running_migration_whose_version_has_left_the_spec() {
    for edit in [container(json!({})), json!({"migrate": null})] {
        let mut world = during_an_upgrade();
        world.edit(&container(json!({})));
        world.edit(&edit);
        world.edit(&password("second"));
        let plan = world.plan();
        assert!(plan.actions.is_empty(), "{edit}: {:?}", plan.actions);
        assert_eq!(plan.problems[0].reason, Reason::PasswordWaiting);

        world.end_migration("Failed");
        world.sync();
        let connection = world.get(&names::connection("shop")).data();
        assert_eq!(connection.0["PGPASSWORD"], b"second");
    }
}

/// A field that `migrate` gains must stay out of the hash while it is absent. Otherwise a new
/// release of ours would run every user's migration.
#[test]
fn a_version_is_a_hash_of_only_what_the_user_wrote() {
    let mut world = World::new(migrate());
    world.sync();
    let written = json!([container(json!({}))["template"], migrate()["migrate"], null]);
    let job = world.get(&names::migration("shop"));
    assert_eq!(job.annotation(names::VERSION), Some(&*hash("", &written)));
}
