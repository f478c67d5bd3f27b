//! When a fetch is due, and what the status says until it ends.

use std::collections::BTreeSet;

use serde_json::json;

use super::world::World;
use crate::api::Reason;
use crate::objects::{Kind, Ref, names};
use crate::plan::Plan;
use crate::plan::model::{Fetch, FetchReason, Fetched, Problem};

fn fetching_world() -> World {
    World::new(json!({"externalsecret": {"url": "http://a"}}))
}

fn fetch_reason(plan: &Plan) -> Option<FetchReason> {
    match plan.fetch {
        Fetch::Due(_, reason) => Some(reason),
        Fetch::NotNeeded | Fetch::KeepResult => None,
    }
}

/// Stores the status of the present plan, and forgets what only the process knew.
fn restart(world: &mut World) {
    let plan = world.bare_plan();
    world.apply(&plan.actions);
    world.change(&world.application(), json!({"status": plan.status}));
    world.inputs.fetched = None;
}

#[test]
fn a_fetched_secret_that_a_webhook_adds_to_is_not_fetched_again_until_it_is_edited() {
    let secret = names::external_secret("shop");
    let mut world = fetching_world();
    let mut actions = world.plan().actions;
    let create = actions.iter_mut().find(|it| it.target == secret).unwrap();
    create.after.as_mut().unwrap().json["data"]["added"] = "QQ==".into();
    world.apply(&actions);
    world.sync();
    let next = world.bare_plan();
    assert!(next.actions.is_empty());
    assert_eq!(next.fetch, Fetch::NotNeeded);

    world.change(&secret, json!({"data": {"key": "QQ=="}}));
    assert_eq!(fetch_reason(&world.bare_plan()), Some(FetchReason::Altered));
}

#[test]
fn a_reload_replaces_a_result_that_the_server_refused() {
    let mut world = fetching_world();
    world.refuse(names::external_secret("shop"));
    assert_eq!(world.plan().fetch, Fetch::KeepResult);
    world.edit(&json!({"externalsecret": {"reload": true}}));
    assert_eq!(fetch_reason(&world.bare_plan()), Some(FetchReason::Reload));
}

#[test]
fn the_refresh_comes_within_a_tenth_after_its_interval() {
    let mut waits = BTreeSet::new();
    for uid in 0..50 {
        let mut world = fetching_world();
        world.edit(&json!({"externalsecret": {"refreshInterval": "1000s"}}));
        let metadata = json!({"metadata": {"uid": uid.to_string()}});
        world.change(&world.application(), metadata);
        world.sync();
        // A rollout that lags would bring an earlier look.
        world.change(
            &names::deployment("shop"),
            json!({"metadata": {"generation": 1}}),
        );
        waits.insert(world.bare_plan().expires.unwrap().as_secs());
    }
    assert!(waits.len() > 20, "{waits:?}");
    assert!(
        waits.iter().all(|it| (1000..1100).contains(it)),
        "{waits:?}"
    );
}

#[test]
fn a_failed_fetch_stands_after_a_restart_whatever_its_message_begins_with() {
    for message in ["the connection failed", "headersSecret may not set Host"] {
        let failure = Problem::external_secret(Reason::FetchFailed, message);
        let mut world = fetching_world();
        let Fetch::Due(request, _) = world.bare_plan().fetch else {
            panic!("no fetch is due");
        };
        world.inputs.fetched = Some(Fetched {
            request: *request,
            at: world.inputs.now,
            result: Err(failure.clone()),
        });
        restart(&mut world);
        assert_eq!(world.bare_plan().problems, [failure]);
    }
}

#[test]
fn a_missing_headers_secret_is_no_longer_reported_once_it_exists() {
    let mut world = fetching_world();
    world.edit(&json!({"externalsecret": {"headersSecret": "token"}}));
    assert_eq!(world.bare_plan().problems[0].reason, Reason::FetchFailed);
    restart(&mut world);
    let marked = json!({"metadata": {"labels": {names::SECRET_HEADERS: "true"}}});
    world.change(&Ref::new(Kind::Secret, "token"), marked);
    assert_eq!(world.bare_plan().problems[0].reason, Reason::Fetching);
}
