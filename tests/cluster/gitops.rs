//! What Argo CD and Flux see of an Application, and the recipes of `docs/gitops.md`.

use std::path::Path;
use std::process::Command;

use crate::restore::run_recipe;
use crate::support::*;
use crate::volumes::claim;

const SHOP: &str = "applications/shop";
const APP: &str = "deployments/shop-deployment";
const DB: &str = "statefulsets/shop-statefulset";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";

/// The annotations that keep Argo CD from deleting an object.
pub fn shield() -> Value {
    json!({SYNC_OPTIONS: "Prune=false,Delete=false", COMPARE_OPTIONS: "IgnoreExtraneous"})
}

fn annotations(ns: &Ns, object: &str) -> Value {
    ns.get(object)["metadata"]["annotations"].take()
}

#[test]
fn new_claims_are_shielded_from_the_start() {
    let ns = Ns::on(&FULL);
    ns.app("shop", database(json!({})));
    ns.once();
    // No reconciler runs while the StatefulSet makes this one.
    ns.wait_for(&claim(0));
    let image = json!({"example.delivion.de/default-image": "postgres:18-trixie"});
    assert_eq!(annotations(&ns, &claim(0)), merged(shield(), image));

    ns.requests();
    ns.edit(
        "shop",
        database(json!({"disksize": "2Gi", "clustersize": 2})),
    );
    ns.once();
    let expected = [format!("create {}", claim(1)), format!("update {DB}")];
    assert_eq!(ns.actions(), expected);
    assert_eq!(annotations(&ns, &claim(1)), shield());
}

#[test]
fn existing_claims_are_shielded_and_keep_the_users_options() {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(json!({})));
    let reconciler = ns.start(Mode::Watch, &[]);
    ns.synced("shop");
    let stateful_set = ns.get(DB);
    let claim = ns.claim("shop", 0, "growing");
    wait("the shield", || annotations(&ns, &claim) == shield());

    for (theirs, expected) in [
        ("", "Prune=false,Delete=false"),
        ("Replace=false", "Replace=false,Prune=false,Delete=false"),
        ("A=b, Prune=confirm", "A=b, Prune=confirm,Delete=false"),
        ("PruneLast=true", "PruneLast=true,Prune=false,Delete=false"),
    ] {
        let edited = json!({SYNC_OPTIONS: theirs, COMPARE_OPTIONS: "C=d", "other": "kept"});
        ns.patch(&claim, json!({"metadata": {"annotations": edited}}));
        let mended = json!({SYNC_OPTIONS: expected, COMPARE_OPTIONS: "C=d,IgnoreExtraneous"});
        let expected = merged(edited, mended);
        wait("the shield", || annotations(&ns, &claim) == expected);
    }
    ns.assert_idle(&reconciler);
    assert_eq!(ns.get(DB), stateful_set);
}

#[test]
fn retained_claims_are_shielded_and_other_peoples_are_not() {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(json!({})));
    ns.once();
    let retained =
        ["shop", "never-enabled", "gone", "going"].map(|app| ns.claim(app, 3, "growing"));
    let theirs = ns.claim("shop", 4, "growing");
    ns.patch(&theirs, json!({"metadata": {"labels": null}}));
    ns.edit("shop", json!({"database": {"enable": false}}));
    ns.app("never-enabled", json!({}));
    ns.app("going", json!({}));
    let hold = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    ns.patch("applications/going", hold);
    ns.delete("applications/going");

    ns.requests();
    ns.once();
    for claim in &retained {
        assert_eq!(annotations(&ns, claim), shield(), "{claim}");
    }
    assert_eq!(annotations(&ns, &theirs), Value::Null);
    let actions = ns.actions();
    let position = |action: String| actions.iter().position(|it| *it == action).unwrap();
    assert!(position(format!("update {}", retained[0])) < position(format!("delete {DB}")));
}

#[test]
fn a_claim_that_cannot_grow_is_still_shielded() {
    let ns = Ns::on(&BARE);
    let claim = ns.claim("shop", 0, "fixed");
    ns.app("shop", database(json!({"disksize": "2Gi"})));
    ns.run(&["--once"]).exits(1);
    ns.condition("shop", "DatabaseReady", "ChangeRefused");
    ns.synced("shop");
    assert_eq!(annotations(&ns, &claim), shield());
}

#[test]
fn a_new_application_says_that_it_was_never_observed() {
    let ns = Ns::on(&BARE);
    let created = ns.app("shop", json!({"disruptionBudget": {"minAvailable": 1}}));
    assert_eq!(
        created["status"],
        json!({"observedGeneration": -1, "format": 3})
    );
    assert_is_new(&ns);

    // What a crash leaves just before the first child of a kind that is listed only when used.
    let placeholder = json!({"PodDisruptionBudget shop": {"object": "/"}});
    let status = json!({"observedGeneration": null, "children": placeholder});
    let noted = ns.patch(&format!("{SHOP}/status"), json!({"status": status}));
    assert_eq!(noted["status"]["observedGeneration"], -1);
    assert_is_new(&ns);

    ns.once();
    assert_eq!(ns.get(SHOP)["status"]["observedGeneration"], 1);
    ns.edit("shop", image("web:2"));
    let plan = ns.run(&["--dry-run"]).ok();
    assert_has(&plan, "/shop (common)");
    assert_has(&plan, "shop-deployment: the spec changed");
}

#[track_caller]
fn assert_is_new(ns: &Ns) {
    let plan = ns.run(&["--dry-run"]).ok();
    assert_has(&plan, "/shop (added)");
    assert_has(&plan, "create PodDisruptionBudget shop: new");
    assert_has(ns.run(&["status"]).out, "NotObserved");
}

fn lua_literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => {
            let escaped: String = text.bytes().map(|byte| format!("\\{byte:03}")).collect();
            format!("'{escaped}'")
        }
        Value::Array(items) => table(items.iter().map(lua_literal).collect()),
        Value::Object(fields) => {
            let entry = |(key, value): (&String, &Value)| {
                format!("[{}] = {}", lua_literal(&json!(key)), lua_literal(value))
            };
            table(fields.iter().map(entry).collect())
        }
    }
}

/// What the documented health check says of an Application, as "status: message".
fn health(application: &Value) -> String {
    let config: Value = serde_saphyr::from_str(&documented("docs/gitops.md", "health")).unwrap();
    let check = &config["data"]["resource.customizations.health.example.delivion.de_Application"];
    // Argo CD gives a check the object and none of Lua's libraries.
    let program = format!(
        "local function check(_ENV) {} end
        local globals = {{obj = {}, ipairs = ipairs}}
        if setfenv then setfenv(check, globals) end
        local health = check(globals)
        io.write(health.status, ': ', health.message)",
        text(check),
        lua_literal(application)
    );
    run(Command::new("lua").arg("-"), program.as_bytes()).ok()
}

#[test]
fn the_health_check_reads_real_statuses() {
    const UNSEEN: &str = "Progressing: no reconciler has seen this spec yet";
    let ns = Ns::on(&BARE);
    let new = ns.app("shop", json!({}));
    assert_eq!(health(&new), UNSEEN);
    assert_eq!(health(&merged(new, json!({"status": null}))), UNSEEN);

    ns.once();
    let rolling_out = ns.condition("shop", "Ready", "Progressing");
    assert_eq!(health(&ns.get(SHOP)), format!("Progressing: {rolling_out}"));
    ns.roll_out(APP);
    ns.once();
    assert_eq!(health(&ns.get(SHOP)), "Healthy: ");

    let missing_secret = json!({"secret": {"metadata": {"name": "missing"}}});
    let migrate = json!({"migrate": {"command": ["migrate"]}});
    for (edit, reason, expected) in [
        (migrate, "Running", "Progressing"),
        (json!({"migrate": null}), "Ready", "Healthy"),
        (database(json!({"clustersize": 0})), "Stopped", "Suspended"),
        (
            database(json!({"clustersize": 1, "restore": {}})),
            "Restoring",
            "Progressing",
        ),
        (database(missing_secret), "MissingReference", "Degraded"),
        (json!({"suspend": true}), "Suspended", "Suspended"),
        (
            json!({"externalsecret": {"url": "nowhere"}}),
            "InvalidSpec",
            "Degraded",
        ),
    ] {
        assert_eq!(health(&ns.edit("shop", edit)), UNSEEN);
        ns.run(&["--once"]);
        let message = ns.condition("shop", "Ready", reason);
        assert_eq!(health(&ns.get(SHOP)), format!("{expected}: {message}"));
    }
}

#[track_caller]
fn recipe(ns: &Ns, name: &str) {
    run_recipe(ns, Path::new(ROOT), "docs/gitops.md", name);
}

#[test]
fn a_reload_by_hand_fetches_once() {
    let source = server::Source::new(r#"{"a": "b"}"#);
    let ns = Ns::on(&BARE);
    ns.app(
        "shop",
        json!({"externalsecret": {"url": source.server.url}}),
    );
    ns.once();
    recipe(&ns, "reload");
    ns.once();
    ns.once();
    assert_eq!(source.server.seen().len(), 2);
}

#[test]
fn a_rollout_undo_lasts_only_while_the_application_is_suspended() {
    let ns = Ns::on(&FULL);
    let reconciler = ns.start(Mode::Poll, &[]);
    let running_image = || ns.first_container(APP)["image"].take();
    let wait_for_revision = |number: &str| {
        wait("the Deployment's controller", || {
            annotations(&ns, APP)["deployment.kubernetes.io/revision"] == number
        });
    };
    ns.app("shop", image("web:good"));
    wait_for_revision("1");
    ns.edit("shop", image("web:bad"));
    wait_for_revision("2");

    ns.kubectl(&["rollout", "undo", APP]).ok();
    wait("the undo to be undone", || running_image() == "web:bad");
    wait("the Deployment's controller", || {
        let live = ns.get(APP);
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
    });

    recipe(&ns, "rollback");
    reconciler.ticks(3);
    assert_eq!(running_image(), "web:good");

    ns.edit("shop", image("web:good"));
    recipe(&ns, "resume");
    ns.synced("shop");
    assert_eq!(running_image(), "web:good");
}

#[test]
fn stalled_is_there_only_while_a_person_has_to_act() {
    let ns = Ns::on(&BARE);
    let stalled = || {
        ns.run(&["--once"]);
        let status = ns.get(SHOP)["status"].take();
        let found = items(&status["conditions"])
            .iter()
            .find(|it| it["type"] == "Stalled");
        found.map(|it| [text(&it["status"]), text(&it["reason"])].join(" "))
    };
    ns.app("shop", json!({"migrate": {"command": ["migrate"]}}));
    assert_eq!(stalled(), None);
    ns.end_job("jobs/shop-migrate", 1);
    assert_eq!(stalled().as_deref(), Some("True MigrationFailed"));
    ns.delete("jobs/shop-migrate");
    assert_eq!(stalled(), None);
    let resources = json!({"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}});
    ns.edit(
        "shop",
        json!({"valkey": {"enable": true, "resources": resources}}),
    );
    assert_eq!(stalled().as_deref(), Some("True ApplyFailed"));
    ns.edit("shop", json!({"valkey": null}));
    ns.edit(
        "shop",
        database(json!({"secret": {"metadata": {"name": "on-its-way"}}})),
    );
    assert_eq!(stalled(), None);
}

#[test]
fn a_null_for_replicas_counts_as_none() {
    let ns = Ns::on(&BARE);
    let mut file = application("shop", json!({}));
    file["spec"]["replicas"] = Value::Null;
    let file = ns.file("shop.json", file.to_string());
    for verb in ["create", "apply", "replace"] {
        let arguments = Vec::from_iter(verb.split(' ').chain(["-f", file.to_str().unwrap()]));
        ns.kubectl(&arguments).ok();
        assert_eq!(ns.get(SHOP)["spec"].get("replicas"), None);
    }
}

#[test]
fn every_pod_of_every_feature_passes_the_restricted_level_and_a_quota() {
    let ns = Ns::on(&FULL);
    let level = "pod-security.kubernetes.io/enforce=restricted";
    ns.kubectl(&["label", "namespace", &ns.name, level]).ok();
    let hard = json!({"requests.cpu": 9, "requests.memory": "9Gi", "limits.cpu": 9, "limits.memory": "9Gi"});
    ns.create(
        "resourcequotas",
        json!({"metadata": {"name": "all"}, "spec": {"hard": hard}}),
    );
    wait("the quota", || {
        ns.get("resourcequotas/all")["status"]["used"].is_object()
    });
    ns.wait_for("serviceaccounts/default");

    let resources = json!({"limits": {"cpu": 1, "memory": "256Mi"}});
    let confined = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let backup = json!({"schedule": "@daily", "keys": "Include"});
    let spec = merged_all([
        pod_spec(json!({
            "securityContext": {"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{"name": "web", "image": "web:1", "resources": resources, "securityContext": confined}],
        })),
        database(json!({"resources": resources, "backup": backup, "restore": {}})),
        json!({
            "generatedSecrets": [{"name": "KEY"}],
            "volumes": [{"name": "media", "mountPath": "/data"}],
            "files": {"/etc/app.conf": "a"},
            "valkey": {"enable": true, "resources": resources},
            "workers": [{"name": "mail"}],
            "cronJobs": [{"name": "report", "schedule": "@daily", "args": ["report"]}],
            "migrate": {"command": ["migrate"], "rehearse": true},
        }),
    ]);
    let mut roles = std::collections::BTreeSet::new();
    for spec in [
        spec.clone(),
        merged(spec, database(json!({"restore": null}))),
    ] {
        let file = application("shop", spec).to_string();
        let rendered = run(
            &mut ns.command(&["render", "-o", "json", "-f", "-"]),
            file.as_bytes(),
        )
        .json();
        for child in items(&rendered["items"]) {
            let workload = child.pointer("/spec/jobTemplate").unwrap_or(child);
            let Some(template) = workload.pointer("/spec/template") else {
                continue;
            };
            let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": child["metadata"]["name"]}, "spec": template["spec"]});
            if child["spec"]["volumeClaimTemplates"].is_array() {
                pod["spec"]["volumes"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"name": "data", "emptyDir": {}}));
            }
            let create = ["create", "-n", &ns.name, "--dry-run=server", "-f", "-"];
            ns.plane.kubectl(&create, &pod.to_string()).ok();
            roles.insert(text(
                &template["metadata"]["labels"]["example.delivion.de/role"],
            ));
        }
    }
    for role in [
        "backup",
        "restore",
        "restore-files",
        "rehearsal",
        "migration",
        "valkey",
    ] {
        assert!(roles.contains(role), "{role} is not in {roles:?}");
    }
}
