//! What bounds the reconciler's memory: the limits on a spec, and the objects that it does not hold.

use std::io::Read;
use std::process::Stdio;

use crate::support::server::Source;
use crate::support::*;

in_both_modes!(
    large_secrets_are_read_when_they_are_needed,
    a_shard_reads_the_children_of_an_application_that_joins_it
);

#[test]
fn a_spec_beyond_a_limit_is_refused_and_what_runs_stays() {
    let ns = Ns::on(&BARE);
    ns.app("web", json!({"workers": [{"name": "mail"}]}));
    ns.once();
    let before = ns.children();
    let with_containers = |count: usize| {
        let containers = (0..count).map(|n| json!({"name": format!("c{n}"), "image": "a"}));
        pod_spec(json!({"containers": containers.collect::<Value>()}))
    };
    for (containers, limit) in [
        (2000, "has 2000 containers, and the limit is 100"),
        (22_000, "beyond the limit of about 20,000 maps"),
    ] {
        let edited = ns.edit("web", with_containers(containers));
        ns.run(&["--once"]).exits(1);
        assert_has(ns.condition("web", "Synced", "InvalidSpec"), limit);
        assert!(ns.get("applications/web")["spec"] == edited["spec"]);
        ns.assert_unchanged(&before);
    }
    ns.edit("web", image("web:2"));
    ns.once();
    ns.synced("web");
}

#[test]
fn a_text_that_no_child_could_hold_is_refused_before_the_database_is_touched() {
    let ns = Ns::on(&BARE);
    ns.app("web", database(json!({})));
    ns.once();
    let before = ns.children();
    for (field, value, cause) in [
        (
            "secret",
            json!({"stringData": {"A": "x".repeat(1100 << 10)}}),
            "values have over 1 MiB",
        ),
        (
            "secret",
            json!({"metadata": {"annotations": {"a": "x".repeat(300 << 10)}}}),
            "annotations have over 256 KiB",
        ),
        (
            "image",
            "x".repeat(900 << 10).into(),
            "image has 900 KiB, and the limit is 16 KiB",
        ),
        (
            "storageClassName",
            "Fast_SSD".into(),
            "storageClassName is not a valid name",
        ),
    ] {
        ns.edit("web", database(json!({field: value})));
        ns.run(&["--once"]).exits(1);
        assert_has(ns.condition("web", "Synced", "InvalidSpec"), cause);
        ns.assert_unchanged(&before);
        ns.edit("web", database(json!({field: null})));
    }
}

#[test]
fn render_needs_no_more_memory_for_more_applications() {
    let apps = (0..250).map(|n| application(&format!("app-{n}"), database(json!({}))).to_string());
    let input = Vec::from_iter(apps).join("\n---\n");
    let ns = Ns::on(&BARE);
    let file = ns.file("apps.yaml", input);
    let mut render = binary();
    render
        .args(["render", "-f"])
        .arg(file)
        .stdout(Stdio::piped());
    let mut child = render.spawn().unwrap();
    // It lives until we have read the rest.
    let mut output = child.stdout.take().unwrap();
    output.read_exact(&mut vec![0; 8 << 20]).unwrap();
    let peak = peak_memory_of(&child);
    drop(output);
    assert!(child.wait().unwrap().success());
    assert!(peak < 70.0, "{peak} MiB");
}

#[test]
fn a_scope_with_nothing_in_it_is_named() {
    let ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    let scope = format!("{} with the labels shard=a", ns.name);
    assert_has(
        ns.run(&["status", "web", "-l", "shard=a"]).exits(1).err,
        &scope,
    );
    assert_has(ns.run(&["--once", "-l", "shard=a"]).exits(0).err, &scope);
}

#[test]
fn more_objects_with_our_labels_than_memory_holds_stop_only_their_application() {
    let ns = Ns::on(&BARE);
    let labels = json!({
        "app.kubernetes.io/managed-by": "app-reconciler",
        "app.kubernetes.io/instance": "heavy",
    });
    // Small maps weigh the most for their size.
    let tolerations = vec![json!({"operator": "Exists"}); 45_000];
    let filler = json!({"containers": [{"name": "a", "image": "a"}], "tolerations": tolerations});
    for name in ["a", "b", "c"] {
        let template = json!({"metadata": {"labels": labels}, "spec": filler});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        ns.create(
            "deployments",
            json!({"metadata": {"name": name, "labels": labels}, "spec": spec}),
        );
    }
    ns.app("web", json!({}));
    let log = ns.run(&["--once"]).exits(1).err;
    assert_has(log, "instance=heavy would take over 80 MiB of memory");
    ns.synced("web");
}

fn large_secrets_are_read_when_they_are_needed(mode: Mode) {
    let large = "x".repeat(50_000);
    let source = Source::new(&json!({"key": large}).to_string());
    let ns = Ns::on(&BARE);
    let login = json!({"POSTGRES_PASSWORD": "given", "MORE": large});
    ns.create(
        "secrets",
        json!({"metadata": {"name": "login"}, "stringData": login}),
    );
    let reference = database(json!({"secret": {"metadata": {"name": "login"}}}));
    let external = json!({"externalsecret": {"url": source.server.url}});
    ns.app("web", merged(reference, external));
    let reconciler = ns.start(mode, &["--secret-allow", "127.0.0.1"]);
    ns.condition("web", "ExternalSecretReady", "ExternalSecretReady");
    ns.assert_idle(&reconciler);

    ns.edit("web", json!({"replicas": 2}));
    ns.synced("web");
    assert_eq!(ns.actions(), ["update deployments/web-deployment"]);
    assert_eq!(source.fetches(), 1);

    ns.patch(
        "secrets/web-externalsecret",
        json!({"stringData": {"added": "a"}}),
    );
    wait("the repair", || ns.secret("web-externalsecret").len() == 1);
    ns.edit("web", json!({"externalsecret": null}));
    ns.wait_gone("secrets/web-externalsecret");
}

fn a_shard_reads_the_children_of_an_application_that_joins_it(mode: Mode) {
    let ns = Ns::on(&BARE);
    ns.app("web", database(json!({"storageClassName": "growing"})));
    // No plan asks for this claim by name.
    let scaled_away = ns.claim("web", 5, "growing");
    ns.once();
    let reconciler = ns.start(mode, &["--selector", "shard=a"]);
    reconciler.ticks(2);

    let labels = json!({"labels": {"shard": "a"}});
    let spec = database(json!({"disksize": "2Gi"}));
    ns.requests();
    ns.patch(
        "applications/web",
        json!({"metadata": labels, "spec": spec}),
    );
    wait("the claim to grow", || {
        ns.get(&scaled_away)["spec"]["resources"]["requests"]["storage"] == "2Gi"
    });
    ns.synced("web");
    assert_lacks(ns.actions().join(" "), "secrets/");
}
