//! The plan: that it is what a run does, and how it reads.

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::support::server::Source;
use crate::support::*;

fn plan(ns: &Ns, arguments: &[&str]) -> Output {
    ns.run(&[&["--dry-run"], arguments].concat())
}

pub fn planned(plan: &Value) -> Vec<String> {
    as_requests(&plan["actions"])
}

/// A list of a plan's actions, in the form of `Ns::actions`.
pub fn as_requests(actions: &Value) -> Vec<String> {
    let line = |action: &Value| {
        let verb = text(&action["verb"]);
        let kind = text(&action["kind"]).to_lowercase();
        let name = text(&action["name"]);
        format!("{verb} {kind}s/{name}")
    };
    items(actions).iter().map(line).collect()
}

fn changed_lines(plan: &Value) -> Vec<String> {
    let diffs: String = items(&plan["actions"])
        .iter()
        .map(|action| text(&action["diff"]))
        .collect();
    diffs
        .lines()
        .filter(|line| line.starts_with(['+', '-']))
        .map(|line| format!("{}{}", &line[..1], line[1..].trim()))
        .collect()
}

/// Deletes a child, changes one or finishes its rollout, or else makes one of the `edits`.
fn disturb(ns: &Ns, edits: &[Value], random: &mut StdRng) {
    let mut children = ns.names();
    children.retain(|name| !name.starts_with("persistentvolumeclaims"));
    let roll_of_ten = random.random_range(0..10);
    match (roll_of_ten, children.choose(random)) {
        (0, Some(child)) => ns.delete(child),
        (1, Some(child)) => {
            ns.patch(child, json!({"metadata": {"labels": null}}));
        }
        (2, Some(child)) if child.starts_with("statefulsets") => ns.roll_out(child),
        (2, Some(child)) if child.starts_with("deployments") => {
            ns.patch(child, json!({"spec": {"replicas": 9}}));
        }
        (3, Some(child)) if child.starts_with("secrets") && !child.ends_with("internal") => {
            ns.patch(child, json!({"stringData": {"added": "1"}}));
        }
        _ => {
            ns.edit("web", edits.choose(random).unwrap().clone());
        }
    }
}

#[test]
fn the_plan_is_the_run_also_when_only_a_create_finds_a_name_taken() {
    let model = Ns::on(&BARE);
    model.app("web", database(json!({})));
    model.once();
    let children = model.children();
    assert_eq!(children.len(), 8);
    for (name, child) in children {
        let ns = Ns::on(&BARE);
        let (plural, short_name) = name.split_once('/').unwrap();
        let spec = merged(
            child["spec"].clone(),
            json!({"clusterIP": null, "clusterIPs": null}),
        );
        let foreign = ns.create(
            plural,
            json!({"metadata": {"name": short_name}, "spec": spec}),
        );
        ns.app("web", database(json!({})));
        let expected = planned(&plan(&ns, &["-o", "json"]).json());
        ns.run(&["--once"]).exits(1);
        assert_eq!(ns.actions(), expected, "{name}");
        assert_has(ns.condition("web", "Synced", "Conflict"), short_name);
        assert_eq!(ns.get(&name), foreign);
    }
}

#[test]
fn the_plan_is_the_run() {
    let source = Source::new(r#"{"a": "b"}"#);
    let edits = [
        image("web:1"),
        image("web:2"),
        json!({"replicas": 3}),
        json!({"replicas": null}),
        json!({"expose": {"type": "NodePort"}}),
        json!({"expose": null}),
        json!({"strategy": {"type": "Recreate"}}),
        json!({"template": {"metadata": {"labels": {"tier": "front"}}}}),
        json!({"template": {"metadata": null}}),
        json!({"database": {"enable": false}}),
        database(json!({"clustersize": 2, "disksize": "2Gi"})),
        database(login("one", "first-password")),
        database(login("one", "second-password")),
        database(login("two", "first-password")),
        database(json!({"secret": null})),
        database(json!({"deletionPolicy": "Delete"})),
        database(json!({"deletionPolicy": "Retain"})),
        json!({"externalsecret": {"url": source.server.url}}),
        json!({"externalsecret": {"url": source.server.url, "reload": true}}),
        json!({"externalsecret": null}),
    ];
    let mut total = 0;
    for seed in 0..3 {
        let ns = Ns::on(&BARE);
        let mut random = StdRng::seed_from_u64(seed);
        ns.claim("web", 0, "growing");
        for step in 0..20 {
            if !ns.has("applications/web") {
                ns.app("web", json!({}));
            }
            for _ in 0..random.random_range(1..4) {
                disturb(&ns, &edits, &mut random);
            }
            if step % 7 == 6 {
                ns.delete("applications/web");
            }
            ns.requests();
            let before = plan(&ns, &["-o", "json"]).json();
            assert!(
                !ns.requests().iter().any(Request::is_write),
                "a dry run wrote"
            );
            ns.run(&["--once", "--secret-allow", "127.0.0.1"]);
            let mut expected = planned(&before);
            let mut done = ns.actions();
            // A fetch ends while the run goes on, so the order differs, and the Deployment is
            // scaled before it is rolled.
            if before["notes"].to_string().contains("a fetch is due") {
                for actions in [&mut expected, &mut done] {
                    actions.sort();
                    actions.dedup();
                }
            }
            assert_eq!(done, expected, "seed {seed}, step {step}: {before:#}");
            assert_eq!(
                plan(&ns, &["-o", "json"]).json()["actions"],
                json!([]),
                "seed {seed}, step {step}"
            );
            total += done.len();
        }
    }
    assert!(total > 150, "only {total} actions");
}

#[test]
fn one_changed_field_is_one_changed_line_with_any_credentials() {
    let mut ns = Ns::on(&BARE);
    let spec = |web_image: &str, expose: Value, database_image: &str| {
        let container = json!({
            "name": "web",
            "image": web_image,
            "ports": [{"containerPort": 80}],
            "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
            "livenessProbe": {"httpGet": {"port": 80}},
            "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        });
        let pod = json!({
            "containers": [container],
            "serviceAccountName": "web",
            "volumes": [{"name": "a", "configMap": {"name": "a"}}],
        });
        merged_all([
            pod_spec(pod),
            json!({"expose": expose}),
            database(json!({"image": database_image})),
        ])
    };
    ns.app(
        "web",
        spec("web:1", json!({"type": "NodePort"}), "postgres:18.1"),
    );
    ns.once();
    plan(&ns, &["--exit-code"]).exits(0);
    ns.edit("web", spec("web:2", json!({"port": 81}), "postgres:18.2"));
    let expected = [
        "-image: postgres:18.1",
        "+image: postgres:18.2",
        "-image: web:1",
        "+image: web:2",
        "-port: 80",
        "+port: 81",
    ];
    let checked = plan(&ns, &["-o", "json", "--exit-code"]).exits(3).json();
    assert_eq!(changed_lines(&checked), expected);
    assert_eq!(checked["notes"], Value::Null);

    // May create a Deployment, but not give it an owner that blocks deletion.
    ns.app("more", json!({}));
    ns.kubectl(&[
        "create",
        "clusterrole",
        &ns.name,
        "--verb=*",
        "--resource=appr,deployments,statefulsets,services,configmaps,secrets,pvc",
    ])
    .ok();
    ns.kubeconfig = ns.kubeconfig_for(&BARE.url, &ns.account(&ns.name));
    assert_has(plan(&ns, &[]).ok(), "did not check 1 write");
    ns.delete("applications/more");

    ns.kubeconfig = ns.kubeconfig_for(&BARE.url, &ns.account("app-reconciler-plan"));
    let unchecked = plan(&ns, &["-o", "json"]).exits(0).json();
    assert_eq!(unchecked["actions"], checked["actions"]);
    assert_has(text(&unchecked["notes"][0]), "did not check 3 writes");
    let file = ns.file("new.json", application("new", json!({})).to_string());
    let for_file = plan(&ns, &["-o", "json", "-f", file.to_str().unwrap()]).exits(0);
    assert_eq!(
        planned(&for_file.json()),
        ["create deployments/new-deployment"]
    );
}

#[test]
fn the_text_warns_and_masks() {
    let ns = Ns::on(&BARE);
    let with_passwords = |in_secret: &str, in_configmap: &str| {
        let config = json!({"configmap": {
            "metadata": {"name": "config"},
            "data": {"POSTGRES_DB": "shop", "POSTGRES_PASSWORD": in_configmap},
        }});
        database(merged(login("login", in_secret), config))
    };
    ns.app(
        "shop",
        merged(
            json!({"expose": {}}),
            with_passwords("MARKER-1", "MARKER-3"),
        ),
    );
    ns.app("old", database(json!({"deletionPolicy": "Delete"})));
    let first = plan(&ns, &[]).ok();
    ns.once();
    ns.claim("old", 0, "growing");
    ns.delete("applications/old");
    ns.patch(
        "secrets/login",
        json!({"metadata": {"annotations": {"example.com/copy": "MARKER-1"}}}),
    );
    ns.edit(
        "shop",
        merged(
            json!({"expose": null}),
            with_passwords("MARKER-2", "MARKER-4"),
        ),
    );
    let mistyped = json!({"name": "web", "image": "web:1", "\x1b[2Jport": 1});
    ns.app("typo", pod_spec(json!({"containers": [mistyped]})));
    let shown = plan(&ns, &[]).exits(1).out;
    insta::assert_snapshot!("plan", shown.replace(&ns.name, "default"));
    let as_json = plan(&ns, &["-o", "json"]).out;
    for output in [first, shown, as_json] {
        assert_no_marker(&output);
        assert_lacks(&output, "\x1b");
    }

    let red_minus = "\x1b[31m-";
    let mut dry_run = ns.command(&["--dry-run"]);
    dry_run.env("CLICOLOR_FORCE", "1");
    assert_has(run(&mut dry_run, b"").out, red_minus);
    dry_run.env("NO_COLOR", "1");
    assert_lacks(run(&mut dry_run, b"").out, red_minus);
}

#[test]
fn a_plan_for_files_is_what_applying_them_does() {
    let ns = Ns::on(&BARE);
    ns.app("web", json!({"expose": {}}));
    ns.app("untouched", json!({}));
    ns.once();
    ns.edit("untouched", image("web:2"));
    let documents = [
        application("new", database(login("login", "a-password"))),
        application("web", image("web:2")),
    ];
    let input = documents.each_ref().map(Value::to_string).join("\n---\n");
    ns.requests();
    let plan_input = |input: &str, flags: &[&str]| {
        let mut command = ns.command(&["--dry-run", "-f", "-"]);
        run(command.args(flags), input.as_bytes())
    };
    let before = plan_input(&input, &["-o", "json", "--exit-code"])
        .exits(3)
        .json();
    assert!(!ns.requests().iter().any(Request::is_write));
    assert!(!ns.has("applications/new"));

    ns.edit("untouched", image("web:1"));
    ns.create("applications", documents[0].clone());
    ns.edit("web", image("web:2"));
    ns.edit("web", json!({"expose": null}));
    ns.run(&["--once", "--concurrency", "1"]).ok();
    let mut done = ns.actions();
    let mut expected = planned(&before);
    done.sort();
    expected.sort();
    assert_eq!(done, expected);

    // What `kubectl get` prints plans nothing, and what the server would refuse is a problem.
    let stored = ns.kubectl(&["get", "appr", "-o", "yaml"]).ok();
    assert_eq!(
        plan_input(&stored, &["--exit-code"]).ok(),
        "No changes to 3 Applications.\n"
    );
    let bad = [
        application("a", database(json!({"disksize": "-1"}))),
        application("b", database(login("same", "x"))),
        application("c", database(login("same", "y"))),
    ];
    let input = bad.map(|app| app.to_string()).concat();
    let refused = plan_input(&input, &["-o", "json"]).exits(1).json();
    let reasons: Vec<String> = items(&refused["problems"])
        .iter()
        .map(|problem| text(&problem["reason"]))
        .collect();
    assert_eq!(reasons, ["InvalidSpec", "Conflict"]);
}

#[test]
fn a_password_among_a_containers_variables_is_hidden_and_its_change_shows() {
    let ns = Ns::on(&BARE);
    let with = |password: &str| {
        let variables = json!([{"name": "ADMIN_PASSWORD", "value": password}, {"name": "MODE", "value": "plain"}]);
        pod_spec(json!({"containers": [{"name": "web", "image": "web:1", "env": variables}]}))
    };
    ns.app("web", with("first-word"));
    ns.once();
    ns.edit("web", with("second-word"));
    let plan = plan(&ns, &[]).ok();
    assert_has(&plan, "*** (after)");
    assert_has(&plan, "value: plain");
    assert_lacks(&plan, "-word");
}

#[test]
fn a_plan_warns_of_what_pods_would_name_in_vain() {
    let ns = Ns::on(&BARE);
    ns.create(
        "secrets",
        json!({"metadata": {"name": "there"}, "stringData": {"a": "MARKER"}}),
    );
    let variable = |key: &str| json!({"name": key, "valueFrom": {"secretKeyRef": {"name": "there", "key": key}}});
    let sources = json!([{"secretRef": {"name": "typo"}}, {"secretRef": {"name": "spare", "optional": true}}, {"configMapRef": {"name": "beside"}}]);
    let of_ours = json!({"name": "URL", "valueFrom": {"secretKeyRef": {"name": "shop-connection", "key": "DB_URL"}}});
    let file_in = json!({"name": "file", "configMap": {"name": "beside", "items": [{"key": "c", "path": "c"}]}});
    let web = json!({"name": "web", "image": "web:1", "envFrom": sources, "env": [variable("a"), variable("b"), of_ours]});
    let claim = |name: &str| json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
    let settings = json!({"spec": {"volumes": [{"name": "settings", "configMap": {"name": "of-the-worker"}}]}});
    let spec = merged_all([
        pod_spec(
            json!({"containers": [web], "volumes": [claim("gone"), claim("beside"), file_in]}),
        ),
        database(json!({"restore": {"from": format!("{}/other", ns.name)}})),
        json!({"workers": [{"name": "mail", "template": settings}], "generatedSecrets": [{"name": "KEY"}]}),
    ]);
    let beside =
        |kind: &str| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "beside"}});
    let documents = [
        application("shop", spec),
        beside("ConfigMap"),
        beside("PersistentVolumeClaim"),
    ];
    let file = ns.file("all.json", documents.map(|it| it.to_string()).join("\n"));
    let plan = ns
        .run(&["--dry-run", "-o", "json", "-f", file.to_str().unwrap()])
        .json()
        .to_string();
    let missing = [
        "Secret typo",
        "PersistentVolumeClaim gone",
        "ConfigMap of-the-worker",
    ];
    for object in missing {
        assert_has(&plan, &format!("{object} does not exist, and the pods"));
    }
    for lack in [
        "there has no key b",
        "shop-connection has no key DB_URL",
        "beside has no key c",
    ] {
        assert_has(&plan, lack);
    }
    assert_has(&plan, "the restore would fail");
    assert_eq!(
        plan.matches("need it; create it").count(),
        missing.len() + 3,
        "{plan}"
    );
}
