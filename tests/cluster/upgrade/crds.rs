//! The CRDs and Roles of earlier releases.

use std::collections::BTreeSet;

use super::*;

#[test]
fn under_a_released_crd_nothing_changes_until_the_new_one_is_applied() {
    for (release, mode) in Release::all()
        .into_iter()
        .zip([Mode::Poll, Mode::Watch].into_iter().cycle())
    {
        let plane = Plane::start("");
        let mut ns = Ns::on(&plane);
        release.install_crd_and_role(&mut ns);
        ns.app("shop", json!({}));
        assert_has(ns.run(&["status"]).out, "NotObserved");
        let plan = ns.run(&["--dry-run"]).ok();
        assert_has(&plan, "create Deployment");
        assert_has(&plan, "holds only with the new CRD");

        let reconciler = ns.start(mode, &[]);
        assert_has(
            ns.condition("shop", "Synced", "OutdatedCrd"),
            "`app-reconciler crd | kubectl apply -f -`",
        );
        ns.assert_idle(&reconciler);
        assert_eq!(ns.names(), [""; 0]);

        ns.apply(&project_file("manifests/crd.yaml")).ok();
        ns.synced("shop");
        assert!(ns.has("deployments/shop-deployment"));
    }
}

/// Adds the fields under `schema`, and the choices of its enums, that none of `values` has.
fn find_unused(schema: &Value, path: &str, values: &[&Value], unused: &mut BTreeSet<String>) {
    if values.iter().all(|value| value.is_null()) {
        unused.insert(path.into());
    }
    for choice in items(&schema["enum"]) {
        if !choice.is_null() && !values.contains(&choice) {
            unused.insert(format!("{path}: {choice}"));
        }
    }
    for (field, schema) in schema["properties"].as_object().into_iter().flatten() {
        let members: Vec<&Value> = values.iter().map(|value| &value[field]).collect();
        find_unused(schema, &format!("{path}.{field}"), &members, unused);
    }
    if let Some(schema) = schema.get("items") {
        let elements: Vec<&Value> = values.iter().flat_map(|value| items(value)).collect();
        find_unused(schema, &format!("{path}[]"), &elements, unused);
    }
}

#[test]
fn the_recorded_specs_set_every_field_of_their_crd() {
    for release in Release::all() {
        let (crd, objects) = (release.yaml("crd.yaml"), release.objects());
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        assert!(schema["properties"]["template"].is_object());
        let specs: Vec<&Value> = objects
            .iter()
            .filter(|object| object["kind"] == "Application")
            .map(|application| &application["spec"])
            .collect();
        let mut unused = BTreeSet::new();
        find_unused(schema, "spec", &specs, &mut unused);
        assert!(unused.is_empty(), "{:?} lacks {unused:#?}", release.dir);
    }
}

#[test]
fn an_application_from_before_a_rule_on_names_gets_its_status_and_can_be_deleted() {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let install = |crd: &str| plane.kubectl(&["replace", "-f", "-"], crd).ok();
    let todays = project_file("manifests/crd.yaml");
    let name = "a".repeat(60);
    let file = merged(
        application(&name, json!({"migrate": {"command": ["migrate"]}})),
        json!({"metadata": {"finalizers": ["example.com/hold"]}}),
    );
    let is_admitted = || ns.apply(&file.to_string()).code == 0;
    assert!(!is_admitted());
    install(&todays.replace("<= 55", "<= 63"));
    wait("the laxer rule", is_admitted);
    install(&todays);
    let another = application(&"b".repeat(60), file["spec"].clone()).to_string();
    wait("today's rule", || {
        plane
            .kubectl(
                &["create", "--dry-run=server", "-n", &ns.name, "-f", "-"],
                &another,
            )
            .code
            != 0
    });

    ns.run(&["--once"]).exits(1);
    assert_has(ns.condition(&name, "Synced", "InvalidSpec"), "55");
    ns.patch(
        &format!("applications/{name}"),
        json!({"metadata": {"finalizers": null}}),
    );
}
