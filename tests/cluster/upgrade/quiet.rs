//! What an upgrade by itself may change. Anything else could restart a pod or run a Job.

use super::*;
use crate::gitops::shield;

in_both_modes!(an_upgrade_restarts_no_pod_and_fetches_nothing);

/// By "plural/name".
type Objects = BTreeMap<String, Value>;

fn children_and_pods(ns: &Ns) -> Objects {
    let mut objects = ns.children();
    for pod in ns.list("pods") {
        objects.insert(format!("pods/{}", name_of(&pod)), pod);
    }
    objects
}

fn may_get_new_data(name: &str) -> bool {
    name.starts_with("configmaps/") && name.ends_with("-scripts")
}

fn may_get_more_annotations(name: &str) -> bool {
    name.starts_with("persistentvolumeclaims/")
        || name.starts_with("clusters/")
        || name.starts_with("secrets/") && name.ends_with("-connection")
}

/// `now` may have more fields, at any depth.
#[track_caller]
fn assert_keeps(now: &Value, before: &Value, what: &str) {
    match before {
        Value::Null => {}
        Value::Object(fields) => {
            for (field, before) in fields {
                assert_keeps(&now[field], before, &format!("{what}.{field}"));
            }
        }
        _ => assert_eq!(now, before, "the upgrade changed {what}"),
    }
}

#[track_caller]
fn assert_child_is_kept(name: &str, mut now: Value, mut before: Value) {
    if may_get_more_annotations(name) {
        let [now, before] = [&now, &before].map(|it| &it["metadata"]["annotations"]);
        assert_keeps(now, before, &format!("the annotations of {name}"));
    }
    for object in [&mut now, &mut before] {
        if may_get_new_data(name) {
            remove(object, &["data"]);
        } else if may_get_more_annotations(name) {
            remove(&mut object["metadata"], &["annotations"]);
        } else {
            continue;
        }
        remove(
            &mut object["metadata"],
            &["resourceVersion", "managedFields"],
        );
    }
    assert_eq!(now, before, "the upgrade changed {name}");
}

#[track_caller]
fn assert_children_are_kept(ns: &Ns, before: &Objects, audit_start: u64) {
    assert_eq!(creations_and_deletions(ns, audit_start), [""; 0]);
    let now = children_and_pods(ns);
    assert_eq!(Vec::from_iter(now.keys()), Vec::from_iter(before.keys()));
    for (name, object) in now {
        assert_child_is_kept(&name, object, before[&name].clone());
    }
}

/// With the reason of each condition by its type, and without the hashes of children that may change.
fn lasting_status(application: &Value) -> Value {
    let mut status = application["status"].clone();
    remove(&mut status, &["observedGeneration"]);
    let conditions = items(&status["conditions"]).iter();
    let reasons = conditions.map(|it| (text(&it["type"]), it["reason"].clone()));
    status["conditions"] = Value::Object(reasons.collect());
    if let Some(Value::Object(records)) = status.get_mut("children") {
        records.retain(|child, _| {
            let (kind, name) = child.split_once(' ').unwrap();
            let name = format!("{}s/{name}", kind.to_lowercase());
            !may_get_new_data(&name) && !may_get_more_annotations(&name)
        });
    }
    status
}

#[track_caller]
fn assert_application_is_kept(ns: &Ns, before: &Value) {
    let name = name_of(before);
    let now = ns.get(&format!("applications/{name}"));
    // `start_and_settle` has spelled the default out.
    let spec = merged(json!({"suspend": false}), before["spec"].clone());
    assert_eq!(now["spec"], spec);
    assert_eq!(
        now["metadata"]["finalizers"],
        before["metadata"]["finalizers"]
    );
    let what = format!("{name}'s status");
    assert_keeps(&lasting_status(&now), &lasting_status(before), &what);
}

/// Loads the release's objects, and runs today's binary over them.
fn assert_upgrade_is_quiet(ns: &Ns, release: &Release, mode: Mode) {
    load(ns, &release.objects());
    let (applications, before) = (ns.list("applications"), children_and_pods(ns));
    let audit_start = ns.plane.audit_end();

    // The recorded URLs are on loopback, which is not allowed here. So a fetch would reach nobody,
    // and would be counted as a failure.
    let reconciler = start_and_settle(ns, mode);
    assert_children_are_kept(ns, &before, audit_start);
    for application in &applications {
        assert_application_is_kept(ns, application);
    }

    ns.edit("suspended", json!({"suspend": false}));
    ns.condition("suspended", "Ready", "Ready");
    ns.assert_idle(&reconciler);
    assert_children_are_kept(ns, &before, audit_start);
    assert_eq!(stored_scripts(ns), todays_scripts());
    assert_eq!(reconciler.metric("fetches_total"), 0.0);
    let claims = ns.list("persistentvolumeclaims");
    assert!(!claims.is_empty());
    for claim in claims {
        let annotations = &claim["metadata"]["annotations"];
        assert_eq!(*annotations, merged(annotations.clone(), shield()));
    }

    // A fetch would have been noticed.
    ns.edit("fetching", json!({"externalsecret": {"reload": true}}));
    ns.condition("fetching", "ExternalSecretReady", "NotAllowed");
    assert!(reconciler.metric("fetches_total") > 0.0);
}

/// Nor does it create or delete a Job, so it runs no migration.
fn an_upgrade_restarts_no_pod_and_fetches_nothing(mode: Mode) {
    for release in Release::all() {
        let plane = Plane::start("");
        assert_upgrade_is_quiet(&recorded_namespace(&plane), &release, mode);
    }
}
