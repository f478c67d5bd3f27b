//! Keys, volumes, Valkey and files on a real API server.

mod placement;
mod valkey;

use crate::support::*;

const APP: &str = "deployments/shop-deployment";
const KEYS: &str = "secrets/shop-generated";
const MEDIA: &str = "persistentvolumeclaims/shop-volume-media";

pub fn every_service() -> Value {
    json!({
        "generatedSecrets": [{"name": "SECRET_KEY"}],
        "volumes": [{"name": "media", "mountPath": "/data/", "storageClassName": "growing"}],
        "valkey": {"enable": true},
        "files": {"/etc/shop/settings.conf": "a = $b\n"},
        "restartOnChange": true,
    })
}

#[test]
fn a_plan_of_every_service_equals_the_run_and_then_nothing_is_written() {
    let ns = Ns::on(&BARE);
    let rest = json!({
        "workers": [{"name": "mail"}],
        "cronJobs": [{"name": "report", "schedule": "@daily", "args": ["report"]}],
        "expose": {"hosts": ["shop.example.com"], "path": "/api/"},
    });
    let backup = database(json!({"backup": {"schedule": "@daily", "keys": "Include"}}));
    let manifest = application("shop", merged_all([every_service(), rest, backup])).to_string();
    let file = ns.file("shop.json", &manifest);
    let plan = ns
        .run(&["--dry-run", "-o", "json", "-f", file.to_str().unwrap()])
        .json();
    let planned = items(&plan["actions"]).iter();
    let planned: Vec<String> = planned
        .map(|it| format!("{} {}", text(&it["verb"]), text(&it["name"])))
        .collect();
    assert_has(plan.to_string(), "go to one node");

    ns.apply(&manifest).ok();
    ns.requests();
    let reconciler = ns.start(Mode::Watch, &["-vv"]);
    ns.synced("shop");
    let without_kind = |action: &String| {
        let (verb, object) = action.split_once(' ').unwrap();
        format!("{verb} {}", object.split_once('/').unwrap().1)
    };
    assert_eq!(
        Vec::from_iter(ns.actions().iter().map(without_kind)),
        planned
    );
    ns.assert_idle(&reconciler);
    assert_eq!(
        ns.get("applications/shop")["status"]["urls"],
        json!(["http://shop.example.com/api"])
    );
    assert_eq!(
        ns.get("ingresses/shop")["spec"]["rules"][0]["http"]["paths"][0]["path"],
        "/api"
    );

    let status = ns.run(&["status", "shop"]).ok();
    for part in [
        "shop-valkey",
        "shop-volume-media",
        "shop-generated",
        "ValkeyReady",
    ] {
        assert_has(&status, part);
    }
    let rendered = ns
        .run(&["render", "--show-secrets", "-f", file.to_str().unwrap()])
        .ok();
    for variable in ["SECRET_KEY", "REDIS_PASSWORD", "REDIS_URL"] {
        assert_has(&rendered, &format!("{variable}: (known only at run time)"));
    }
    let shown = status
        + &reconciler.log()
        + &ns
            .kubectl(&["get", "appr,events,deploy,sts,pvc", "-o", "json"])
            .ok();
    assert_lacks(&shown, &ns.secret("shop-generated")["SECRET_KEY"]);
    assert_lacks(&shown, &ns.secret("shop-valkey")["REDIS_PASSWORD"]);
}

#[test]
fn keys_and_claims_outlast_every_edit_and_the_application_unless_the_policy_says_delete() {
    let ns = Ns::on(&FULL);
    ns.app("shop", every_service());
    let _reconciler = ns.start(Mode::Watch, &[]);
    ns.synced("shop");
    let data = [KEYS, MEDIA, "persistentvolumeclaims/shop-valkey"];
    let state = || (data.map(|it| ns.uid(it)), ns.secret("shop-generated"));
    let before = state();
    for object in data {
        assert_has(
            ns.get(object)["metadata"]["annotations"].to_string(),
            "Prune=false",
        );
    }

    ns.edit(
        "shop",
        json!({"generatedSecrets": null, "volumes": null, "valkey": null, "files": null}),
    );
    ns.wait_gone("statefulsets/shop-valkey");
    ns.wait_gone("secrets/shop-valkey");
    assert_has(ns.run(&["status", "shop"]).ok(), "has left the spec");
    ns.delete("applications/shop");
    ns.wait_gone(APP);
    ns.app(
        "shop",
        merged(every_service(), json!({"deletionPolicy": "Delete"})),
    );
    ns.synced("shop");
    assert_eq!(state(), before);

    ns.delete("applications/shop");
    wait("all to go", || {
        ns.names().iter().all(|it| !it.contains("shop"))
    });
}

#[test]
fn a_lost_key_is_not_made_again_and_both_commands_of_the_message_work() {
    let ns = Ns::on(&BARE);
    ns.app("shop", every_service());
    let _reconciler = ns.start(Mode::Watch, &[]);
    ns.synced("shop");
    let (key, pods) = (ns.secret("shop-generated"), ns.template(APP));

    ns.delete(KEYS);
    let message = ns.condition("shop", "Synced", "KeyLost");
    ns.wait_for_warning("KeyLost");
    assert!(!ns.has(KEYS));
    ns.run_command_with("secret", &message.replace("VALUE", &key["SECRET_KEY"]));
    ns.synced("shop");
    assert_eq!(
        (ns.secret("shop-generated"), ns.template(APP)),
        (key.clone(), pods.clone())
    );

    ns.patch(KEYS, json!({"data": {"SECRET_KEY": ""}}));
    ns.run_command_with("annotate", &ns.condition("shop", "Synced", "KeyLost"));
    ns.synced("shop");
    assert_eq!(ns.secret("shop-generated")["SECRET_KEY"].len(), 64);
    assert_ne!(ns.secret("shop-generated"), key);
    assert_ne!(ns.template(APP), pods);
}
