//! The CRDs and Roles of earlier releases.

use std::collections::BTreeSet;

use super::*;

/// A released CRD may have no default for the status.
#[test]
fn status_shows_a_new_application_as_not_observed_under_a_released_crd() {
    for release in Release::all() {
        let plane = Plane::start("");
        let mut ns = Ns::on(&plane);
        release.install_crd_and_role(&mut ns);
        ns.app("shop", json!({}));
        assert_has(ns.run(&["status"]).out, "NotObserved");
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
