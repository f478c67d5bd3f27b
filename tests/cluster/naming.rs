//! Argo CD's kind is called Application too, and where both are installed kubectl may mean that one.

use std::fs;

use crate::support::*;

/// Whether a word of a kubectl command names our kind by a name that others have too.
fn is_ambiguous(word: &str) -> bool {
    let is_label = word.contains('=');
    let is_directory = word.ends_with('/');
    if is_label || is_directory || word.starts_with("applications.example.delivion.de") {
        return false;
    }
    let resource = word.split(['/', '.']).next().unwrap_or_default();
    ["application", "applications", "app", "apps"].contains(&resource)
}

#[test]
fn no_doc_message_or_script_gives_kubectl_an_ambiguous_name() {
    let folders = [
        "README.md",
        "CHANGELOG.md",
        "docs",
        "manifests",
        "scripts",
        "src",
    ];
    let files = folders.iter().flat_map(project_files);
    let mut commands = 0;
    for file in files {
        let content = fs::read_to_string(&file).unwrap();
        for rest in content.split("kubectl ").skip(1) {
            let command = rest.split(['\n', '`', '|', ';', '#']).next().unwrap();
            assert!(
                !command.split(' ').any(is_ambiguous),
                "{}: kubectl {command}",
                file.display()
            );
            commands += 1;
        }
    }
    assert!(commands > 20);
}

#[test]
fn the_uninstall_recipe_leaves_argo_cds_applications_alone() {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = json!({
        "metadata": {"name": "applications.argoproj.io"},
        "spec": {
            "group": "argoproj.io",
            "names": {"kind": "Application", "plural": "applications", "shortNames": ["app", "apps"]},
            "scope": "Namespaced",
            "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
        },
    });
    plane.ok(
        "POST",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &crd,
    );
    let theirs = format!(
        "/apis/argoproj.io/v1alpha1/namespaces/{}/applications",
        ns.name
    );
    let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "argo"}});
    wait("Argo CD's kind", || {
        plane.request("POST", &theirs, &object).0 == 201
    });
    ns.app("web", json!({}));
    fs::remove_dir_all(plane.dir.join("cache")).unwrap();
    assert_has(
        ns.kubectl(&["get", "appr", "-o=name"]).ok(),
        "application.example.delivion.de/web",
    );

    let recipe = documented("docs/installing.md", "orphan");
    let mut arguments: Vec<&str> = recipe.split_whitespace().skip(1).collect();
    // No garbage collector runs here to finish the deletion.
    arguments.push("--wait=false");
    plane.kubectl(&arguments, "").ok();

    let argo = plane.ok("GET", &format!("{theirs}/argo"), &Value::Null);
    assert!(
        argo["metadata"]["deletionTimestamp"].is_null(),
        "Argo CD's Application is being deleted"
    );
    assert_eq!(
        ns.get("applications/web")["metadata"]["finalizers"],
        json!(["orphan"])
    );
}
