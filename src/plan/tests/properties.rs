//! What must hold for any history of edits, drift and other people's objects.

use std::collections::BTreeSet;
use std::slice;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::migration::migrate;
use super::world::{World, container, database, database_with_secret};
use crate::objects::Verb;
use crate::objects::names;
use crate::objects::{JobState, Kind, Object, Ref};
use crate::plan::model::pod;
use crate::plan::{App, Fetch, Keys};

#[derive(Clone, Debug)]
enum Step {
    Edit(Value),
    Delete(Ref),
    Tamper(Ref),
    /// Someone else's object takes this name.
    Occupy(Ref),
    /// A running migration ends with this condition.
    EndMigration(&'static str),
    StartMigration,
    DatabaseGetsReady,
    /// The process dies after so many actions.
    Crash(usize),
    Sync,
}

fn cron_job() -> Value {
    json!({"cronJobs": [{"name": "report", "schedule": "0 6 * * *", "args": ["report"]}]})
}

fn edits() -> Vec<Value> {
    vec![
        container(json!({"image": "web:2"})),
        container(json!({"envFrom": [{"secretRef": {"name": "shop-dbdefaultsecret"}}]})),
        json!({"replicas": 3}),
        json!({"replicas": null}),
        json!({"expose": {"port": 80}}),
        json!({"expose": null}),
        json!({"database": {"enable": false}}),
        database(json!({"clustersize": 2, "disksize": "2Gi"})),
        database(json!({"deletionPolicy": "Delete"})),
        database(json!({"secret": null})),
        database_with_secret("one", json!({"POSTGRES_PASSWORD": "SECRET-1"})),
        database_with_secret("one", json!({"POSTGRES_PASSWORD": "SECRET-2"})),
        database_with_secret("two", json!({"POSTGRES_PASSWORD": "SECRET-1"})),
        database_with_secret("one", Value::Null),
        json!({"externalsecret": {"url": "https://SECRET@a/?SECRET", "reload": true}}),
        json!({"externalsecret": null}),
        migrate(),
        json!({"migrate": null}),
        json!({"workers": [{"name": "mail"}]}),
        json!({"workers": null}),
        cron_job(),
        json!({"cronJobs": null}),
        database(json!({"backup": {"schedule": "@daily"}})),
        database(json!({"backup": null})),
        database(json!({"restore": {}, "dbname": "restored"})),
        database(json!({"restore": null})),
        database(json!({"superuser": false})),
    ]
}

fn targets() -> Vec<Ref> {
    vec![
        names::deployment("shop"),
        names::worker("shop", "mail"),
        names::cron_job("shop", "report"),
        names::migration("shop"),
        names::app_service("shop"),
        names::stateful_set("shop"),
        names::primary_service("shop"),
        names::scripts("shop"),
        names::backup("shop"),
        names::backup_scripts("shop"),
        names::restore("shop"),
        names::default_secret("shop"),
        names::connection("shop"),
        names::internal("shop"),
        names::external_secret("shop"),
        Ref::new(Kind::Secret, "one"),
        Ref::new(Kind::Secret, "two"),
    ]
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let target = || prop::sample::select(targets());
    let step = prop_oneof![
        6 => prop::sample::select(edits()).prop_map(Step::Edit),
        1 => target().prop_map(Step::Delete),
        1 => target().prop_map(Step::Tamper),
        1 => target().prop_map(Step::Occupy),
        1 => end_of_migration(),
        3 => Just(Step::Sync),
    ];
    prop::collection::vec(step, 1..14)
}

fn end_of_migration() -> impl Strategy<Value = Step> {
    prop::sample::select(vec!["Complete", "Complete", "Failed"]).prop_map(Step::EndMigration)
}

/// Longer histories, in which versions and the ends of Jobs are frequent.
fn migration_steps() -> impl Strategy<Value = Vec<Step>> {
    let version = |number: u32| container(json!({"image": format!("web:{number}")}));
    let step = prop_oneof![
        3 => (1..4u32).prop_map(version).prop_map(Step::Edit),
        3 => prop::sample::select(edits()).prop_map(Step::Edit),
        1 => prop::sample::select(targets()).prop_map(Step::Delete),
        1 => Just(Step::Delete(names::migration("shop"))),
        3 => Just(Step::StartMigration),
        4 => end_of_migration(),
        2 => Just(Step::DatabaseGetsReady),
        2 => (1..4usize).prop_map(Step::Crash),
        5 => Just(Step::Sync),
    ];
    prop::collection::vec(step, 1..24)
}

fn after(steps: &[Step]) -> World {
    let mut world = World::new(json!({}));
    for step in steps {
        take(&mut world, step);
    }
    world
}

fn take(world: &mut World, step: &Step) {
    match step {
        Step::Edit(spec) => world.edit(spec),
        Step::Delete(target) => world.view.put(target.clone(), None),
        Step::Tamper(target) => tamper(world, target),
        Step::Occupy(target) => {
            world.view.put(target.clone(), None);
            world.change(target, json!({"metadata": {"uid": "theirs"}}));
        }
        Step::EndMigration(condition) => {
            let job = world.view.get(&names::migration("shop"));
            if job.is_some_and(is_running) {
                world.end_migration(condition);
            }
        }
        Step::StartMigration => {
            if world
                .view
                .get(&names::migration("shop"))
                .is_some_and(is_running)
            {
                world.start_migration();
            }
        }
        Step::DatabaseGetsReady => {
            let stateful_set = names::stateful_set("shop");
            if world.view.get(&stateful_set).is_some() {
                world.roll_out(&stateful_set);
            }
        }
        Step::Crash(count) => {
            let mut actions = world.plan().actions;
            actions.truncate(*count);
            world.apply(&actions);
            world.inputs.written.clear();
            world.inputs.fetched = None;
        }
        Step::Sync => {
            world.sync();
        }
    }
}

fn is_running(job: &Object) -> bool {
    JobState::of(job) == JobState::Running
}

fn image_of(workload: Option<&Object>) -> Option<Value> {
    Some(workload?.pod_template()["spec"]["containers"][0]["image"].clone())
}

fn tamper(world: &mut World, target: &Ref) {
    if world.view.get(target).is_none() {
        return;
    }
    let patch = if target.kind.holds_settings() {
        json!({"data": {"added": "QQ=="}})
    } else {
        json!({"metadata": {"labels": {names::INSTANCE: "other"}}})
    };
    world.change(target, patch);
}

fn stored(world: &World) -> Vec<&Value> {
    world.children().map(|object| &object.json).collect()
}

fn is_theirs(world: &World, target: &Ref) -> bool {
    let live = world.view.get(target);
    live.is_some_and(|live| live.uid() == "theirs")
}

fn named_by(workload: Option<&Object>) -> BTreeSet<Ref> {
    let names = workload.map(|workload| pod::names_in(workload.pod_template()));
    names.unwrap_or_default()
}

/// A restore goes in steps, each of which waits for what the one before has written.
fn is_restoring(world: &World) -> bool {
    let application = world.get(&world.application());
    !application.at("/spec/database/spec/restore").is_null()
}

fn check_that_the_next_plan_is_empty(mut world: World) {
    if is_restoring(&world) {
        world.sync();
    }
    let app = names::deployment("shop");
    let actions = world.plan().actions;
    world.apply(&actions);
    // As the server stores it. Otherwise it would count as rolled out already.
    if actions.iter().any(|it| it.target == app) {
        let generation = world.get(&app).generation() + 1;
        world.change(&app, json!({"metadata": {"generation": generation}}));
    }
    let next = world.plan().actions;
    assert!(next.is_empty(), "{next:?}");
    let first = world.sync();
    let restarted = world.bare_plan();
    assert!(restarted.actions.is_empty());
    assert!(!matches!(restarted.fetch, Fetch::Due(..)));
    assert_eq!(restarted.status, first.status);
}

fn check_a_crash_after_each_action(mut whole: World) {
    let start = whole.clone();
    let actions = whole.plan().actions;
    whole.sync();
    if is_restoring(&whole) {
        whole.sync();
    }
    for count in 0..actions.len() {
        let done = &actions[..count];
        let mut crashed = start.clone();
        crashed.apply(done);
        crashed.inputs.written.clear();
        // The next process has other random values, which must lose to the stored ones.
        if done.iter().any(|it| it.target == names::internal("shop")) {
            crashed.inputs.fresh = Keys::from_fn(|| "other".into());
        }
        crashed.sync();
        if is_restoring(&crashed) {
            crashed.sync();
        }
        assert_eq!(stored(&crashed), stored(&whole));
    }
}

fn check_that_each_action_is_harmless(mut world: World) {
    let app = App::read(world.get(&world.application())).unwrap();
    let references: Vec<Ref> = app.references().cloned().collect();
    for action in world.plan().actions {
        assert!(!is_theirs(&world, &action.target), "{action}");
        world.apply(slice::from_ref(&action));

        let named_before = named_by(action.before.as_ref());
        for new in named_by(action.after.as_ref()).difference(&named_before) {
            let exists = world.view.get(new).is_some();
            let may_be_used = !is_theirs(&world, new) || references.contains(new);
            assert!(exists && may_be_used, "{action} names {new}");
        }
        let names_it = |workload: &Object| {
            let has_ended = workload.kind == Kind::Job && !is_running(workload);
            !has_ended && named_by(Some(workload)).contains(&action.target)
        };
        if action.verb == Verb::Delete {
            assert!(!world.children().any(names_it), "{action}");
        }
    }
}

/// The images stand for the versions.
fn check_the_order_of_migrations(steps: &[Step]) {
    let mut world = World::new(json!({"workers": [{"name": "mail"}]}));
    world.edit(&cron_job());
    world.edit(&migrate());
    App::read(world.get(&world.application())).unwrap();
    let mut migrated = Vec::new();
    for step in steps {
        let before = world.view.clone();
        take(&mut world, step);
        let target = names::migration("shop");
        let job = world.view.get(&target);
        let succeeded = job.filter(|job| JobState::of(job) == JobState::Succeeded);
        migrated.extend(image_of(succeeded));
        if !matches!(step, Step::Sync | Step::Crash(_)) {
            continue;
        }

        let has_started = |job: &&Object| is_running(job) && job.number("/status/ready") > 0;
        if let Some(running) = before.get(&target).filter(has_started) {
            assert_eq!(job, Some(running), "a running migration was killed");
        }
        let spec = world.get(&world.application()).at("/spec");
        let is_gated = |it: &&Object| {
            matches!(it.kind, Kind::Deployment | Kind::CronJob)
                && it.to_ref() != names::backup("shop")
        };
        for workload in world.children().filter(is_gated) {
            let image = image_of(Some(workload));
            let has_moved = image != image_of(before.get(&workload.to_ref()));
            if has_moved && !spec["migrate"].is_null() {
                let is_migrated = image.is_some_and(|it| migrated.contains(&it));
                assert!(is_migrated, "{workload:?} precedes its migration");
            }
        }
    }
}

fn check_that_no_output_holds_a_secret(mut world: World) {
    let plan = world.plan();
    let mut shown = format!("{plan:?}");
    let written = plan.actions.iter().flat_map(|action| &action.after);
    for child in written.filter(|object| object.kind != Kind::Application) {
        shown += &format!("{}{}", child.at("/metadata"), child.at("/spec"));
    }
    let in_base64 = "U0VDUkVU";
    assert!(!shown.contains("SECRET"), "{shown}");
    assert!(!shown.contains(in_base64), "{shown}");
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn after_a_plan_the_next_is_empty(steps in steps()) {
        check_that_the_next_plan_is_empty(after(&steps));
    }

    #[test]
    fn a_crash_after_any_action_leads_to_the_same_end(steps in steps()) {
        check_a_crash_after_each_action(after(&steps));
    }

    #[test]
    fn nothing_of_others_is_written_or_used_and_nothing_in_use_is_deleted(steps in steps()) {
        check_that_each_action_is_harmless(after(&steps));
    }

    #[test]
    fn no_output_holds_a_secret(steps in steps()) {
        check_that_no_output_holds_a_secret(after(&steps));
    }
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn no_version_precedes_its_migration_and_none_is_killed(steps in migration_steps()) {
        check_the_order_of_migrations(&steps);
    }

    #[test]
    fn migrations_harm_nothing_and_show_no_secret(steps in migration_steps()) {
        let steps = [vec![Step::Edit(migrate())], steps].concat();
        check_that_each_action_is_harmless(after(&steps));
        check_that_no_output_holds_a_secret(after(&steps));
    }
}
