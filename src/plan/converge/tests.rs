//! The engine alone: an intent and what is there go in, and actions and problems come out.

use serde_json::{Value, json};

use super::{Converged, converge_and_prune};
use crate::objects::{Kind, Ref, names};
use crate::plan::model::{Child, Desired, Intent, Observed};
use crate::plan::tests::world::World;

fn target(kind: Kind) -> Ref {
    Ref::new(kind, "x")
}

fn desired(kind: Kind, tier: &str) -> Desired {
    Desired::new(
        target(kind),
        &json!({"metadata": {"labels": {"tier": tier}}}),
    )
}

fn run(world: &World, children: impl IntoIterator<Item = Child>) -> Converged {
    let observed = Observed::new(&world.view, &world.inputs);
    converge_and_prune(&observed, [Intent::of(children)])
}

/// The verbs of the actions, then the reasons of the problems.
fn outcome(converged: &Converged) -> String {
    let verbs = converged.actions.iter().map(|it| it.verb.to_string());
    let reasons = converged.problems.iter().map(|it| it.reason.to_string());
    verbs.chain(reasons).collect::<Vec<_>>().join(" ")
}

/// A world in which we made `x` with the tier "old", and then `patch` happened to it.
fn world_with(kind: Kind, patch: &Value) -> World {
    let mut world = World::new(json!({}));
    let created = run(&world, [Child::Apply(desired(kind, "old"))]);
    world.apply(&created.actions);
    world.change(&target(kind), patch.clone());
    world
}

#[test]
fn what_is_done_follows_from_the_intent_and_from_whose_the_object_is() {
    let kind = Kind::Service;
    let metadata = |metadata: Value| world_with(kind, &json!({"metadata": metadata}));
    let other_owner = json!([{"kind": "Other", "name": "o", "uid": "o", "controller": true}]);
    let absent = World::new(json!({}));
    let ours = metadata(json!({}));
    let orphan = metadata(json!({"ownerReferences": null}));
    let unlabelled = metadata(json!({"ownerReferences": null, "labels": null}));
    let theirs = metadata(json!({"ownerReferences": other_owner}));
    let deleting = metadata(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}));

    let intents = || {
        let create_once = Child::CreateOnce {
            desired: desired(kind, "new"),
            reason: "",
        };
        [
            Some(Child::Apply(desired(kind, "old"))),
            Some(Child::Apply(desired(kind, "new"))),
            Some(create_once),
            Some(Child::Hold(target(kind))),
            Some(Child::Keep(target(kind))),
            None,
        ]
    };
    const CONFLICT: &str = "Conflict";
    let blocked = [CONFLICT, CONFLICT, CONFLICT, CONFLICT, "", ""];
    // The columns are the intents above.
    let table = [
        ("absent", absent, ["create", "create", "create", "", "", ""]),
        ("ours", ours, ["", "update", "", "", "", "delete"]),
        ("orphan", orphan, ["update", "update", "", "", "", ""]),
        ("unlabelled", unlabelled, blocked),
        ("theirs", theirs, blocked),
        ("deleting", deleting, blocked),
    ];
    for (case, world, expected) in table {
        let outcomes = intents().map(|child| outcome(&run(&world, child)));
        assert_eq!(outcomes, expected, "{case}");
    }
}

#[test]
fn a_kind_that_cannot_be_updated_is_replaced() {
    let world = world_with(Kind::Pod, &json!({}));
    let apply = |tier: &str| run(&world, [Child::Apply(desired(Kind::Pod, tier))]);
    assert_eq!(outcome(&apply("old")), "");
    assert_eq!(outcome(&apply("new")), "delete create");
}

#[test]
fn a_kind_that_holds_data_has_no_owner_and_is_never_pruned() {
    let kind = Kind::PersistentVolumeClaim;
    let mut world = world_with(kind, &json!({}));
    assert!(world.get(&target(kind)).owners().is_empty());
    let again = run(&world, [Child::Apply(desired(kind, "old"))]);
    assert_eq!(outcome(&again), "");
    assert!(again.records.contains_key("PersistentVolumeClaim x"));

    // Not even if someone makes the Application its owner.
    let owner = json!({"uid": "uid", "controller": true});
    world.change(
        &target(kind),
        json!({"metadata": {"ownerReferences": [owner]}}),
    );
    assert_eq!(outcome(&run(&world, None)), "");
}

#[test]
fn every_kind_that_holds_data_is_shielded_when_it_is_written() {
    for kind in Kind::all().filter(|kind| *kind != Kind::Application) {
        let world = world_with(kind, &json!({}));
        let options = world
            .get(&target(kind))
            .annotation(names::ARGO_SYNC_OPTIONS);
        let expected = kind.holds_data().then_some("Prune=false,Delete=false");
        assert_eq!(options, expected, "{kind}");
    }
}

#[test]
fn a_failed_write_is_reported_and_not_repeated_and_nothing_may_rely_on_it() {
    let kind = Kind::Service;
    let mut world = world_with(kind, &json!({}));
    world.refuse(target(kind));
    let observed = Observed::new(&world.view, &world.inputs);
    for (tier, expected, can_apply) in [("new", "ApplyFailed", false), ("old", "", true)] {
        let converged = run(&world, [Child::Apply(desired(kind, tier))]);
        assert_eq!(outcome(&converged), expected);
        assert_eq!(observed.can_apply(&desired(kind, tier)), can_apply);
    }
}

#[test]
fn an_edit_builds_on_the_one_before() {
    let kind = Kind::Service;
    let edit = |label: &str| Child::Edit {
        target: target(kind),
        patch: json!({"metadata": {"labels": {label: "set"}}}),
        reason: "",
    };
    let world = world_with(kind, &json!({}));
    let converged = run(&world, [Child::Keep(target(kind)), edit("a"), edit("b")]);
    let last = converged.actions[1].after.as_ref().unwrap();
    assert_eq!([last.label("a"), last.label("b")], [Some("set"); 2]);
}

#[test]
fn no_feature_gets_data_deleted_or_another_persons_object_changed() {
    let delete = |kind| Child::Delete {
        target: target(kind),
        reason: "",
    };
    let edit = |kind| Child::Edit {
        target: target(kind),
        patch: json!({"a": 1}),
        reason: "",
    };
    let theirs = json!({"metadata": {"ownerReferences": null, "labels": null}});
    let (claim, service) = (Kind::PersistentVolumeClaim, Kind::Service);
    let cases = [
        (claim, json!({}), delete(claim)),
        (claim, json!({}), Child::Destroy(target(claim))),
        (claim, theirs.clone(), edit(claim)),
        (service, theirs.clone(), delete(service)),
        (service, theirs, edit(service)),
    ];
    for (kind, patch, child) in cases {
        let case = format!("{child:?}");
        assert_eq!(
            outcome(&run(&world_with(kind, &patch), [child])),
            "Conflict",
            "{case}"
        );
    }
}

#[test]
fn a_refused_edit_holds_back_no_other_edit_of_its_object() {
    let kind = Kind::PersistentVolumeClaim;
    let edit = |reason: &'static str| Child::Edit {
        target: target(kind),
        patch: json!({reason: 1}),
        reason,
    };
    let mut world = world_with(kind, &json!({}));
    let first = run(&world, [edit("grow")]).actions.remove(0);
    world.refuse_write(first.id());
    let converged = run(&world, [edit("grow"), edit("note")]);
    assert_eq!(outcome(&converged), "update ApplyFailed");
    assert_eq!(converged.actions[0].reason, "note");
}

#[test]
fn a_record_stays_while_its_child_is_ours_or_is_wanted_back() {
    let kind = Kind::Service;
    let has_record = |world: &World, child: Option<Child>| !run(world, child).records.is_empty();
    let hold = || Some(Child::Hold(target(kind)));
    let mut world = world_with(kind, &json!({}));
    assert!(has_record(&world, None));

    let disowned = json!({"metadata": {"ownerReferences": null, "labels": {names::INSTANCE: "b"}}});
    world.change(&target(kind), disowned);
    assert!(!has_record(&world, hold()));

    world.view.put(target(kind), None);
    assert!(has_record(&world, hold()));
    assert!(!has_record(&world, None));
}
