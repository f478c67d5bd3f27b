//! `template` on each kind of pod, and the pods beside an app that needs a node for each of its own.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::world::{World, database};
use crate::api::Reason;
use crate::objects::{Object, Ref, items, names};

fn with_variable(container: &str) -> Value {
    json!({
        "metadata": {"annotations": {"mesh": "off"}},
        "spec": {"containers": [{"name": container, "env": [{"name": "OWN", "value": "1"}]}]},
    })
}

fn scheduled_job(more: Value) -> Value {
    let mut job = json!({"name": "report", "schedule": "@daily", "args": ["report"]});
    json_patch::merge(&mut job, &more);
    json!([job])
}

#[test]
fn each_template_shapes_its_own_pods_and_no_others() {
    let backup = json!({"schedule": "@daily", "template": with_variable("store")});
    let cases = [
        (
            json!({"migrate": {"template": with_variable("web")}}),
            vec![names::migration("shop")],
        ),
        (
            json!({"workers": [{"name": "mail", "template": with_variable("web")}]}),
            vec![names::worker("shop", "mail")],
        ),
        (
            json!({"cronJobs": scheduled_job(json!({"template": with_variable("web")}))}),
            vec![names::cron_job("shop", "report")],
        ),
        (
            database(json!({"template": with_variable("postgres")})),
            vec![names::stateful_set("shop")],
        ),
        (
            database(json!({"backup": backup})),
            vec![names::backup("shop"), names::migration_backup("shop")],
        ),
    ];
    for (spec, expected) in cases {
        let cluster = Cluster::serving(spec);
        let has_variable = |it: &&Object| {
            items(&it.pod_template()["spec"]["containers"][0]["env"])
                .iter()
                .any(|it| it["name"] == "OWN")
        };
        let shaped: Vec<Ref> = cluster
            .world
            .children()
            .filter(has_variable)
            .map(Object::to_ref)
            .collect();
        assert_eq!(shaped, expected);
    }
}

#[test]
fn a_null_in_a_template_deletes_what_we_would_have_made() {
    let template = json!({"spec": {"affinity": null, "containers": [{"name": "postgres", "readinessProbe": null}]}});
    let mut world = World::new(database(json!({"template": template})));
    world.sync();
    let pod = &world.get(&names::stateful_set("shop")).pod_template()["spec"];
    assert!(pod.get("affinity").is_none() && pod["containers"][0].get("readinessProbe").is_none());
    assert!(pod["containers"][0]["ports"].is_array());
}

#[test]
fn a_template_that_cannot_work_is_refused_with_its_field_and_the_fix() {
    let worker =
        |template: Value| json!({"workers": [{"name": "a"}, {"name": "b", "template": template}]});
    let pod = |pod: Value| database(json!({"template": {"spec": pod}}));
    let server = |mut fields: Value| {
        fields["name"] = "postgres".into();
        pod(json!({"containers": [fields]}))
    };
    let cases = [
        (
            worker(with_variable("wbe")),
            "spec.workers[1].template.spec.containers: \"wbe\" has no image; the pod has the containers web",
        ),
        (
            worker(json!({"containers": []})),
            "has only metadata and spec",
        ),
        (
            worker(json!({"spec": {"containers": [{"env": []}]}})),
            "each with a name",
        ),
        (
            worker(json!({"spec": {"containers": null}})),
            "cannot be deleted",
        ),
        (
            worker(json!({"metadata": {"labels": {names::ROLE: "x"}}})),
            "own prefix",
        ),
        (
            worker(json!({"metadata": {"labels": "x"}})),
            "metadata.labels must be a map",
        ),
        (server(json!({"command": ["sh"]})), "the server's command"),
        (server(json!({"args": null})), "the server's command"),
        (
            server(json!({"image": "other"})),
            "use spec.database.spec.image",
        ),
        (
            server(json!({"env": [{"name": "PGDATA", "value": "/tmp"}]})),
            "PGDATA",
        ),
        (server(json!({"env": null})), "PGDATA"),
        (
            server(json!({"volumeMounts": [{"mountPath": "/data", "subPath": "a"}]})),
            "mount at /data",
        ),
        (
            server(json!({"volumeMounts": [{"mountPath": "/data/pgdata", "name": "tmp"}]})),
            "mount at /data",
        ),
        (
            pod(json!({"volumes": [{"name": "data", "emptyDir": {}}]})),
            "the volume data",
        ),
        (
            pod(json!({"volumes": [{"name": "scripts", "emptyDir": {}}]})),
            "the volume scripts",
        ),
        (
            server(json!({"env": [{"name": "POSTGRES_DB", "value": "a"}]})),
            "POSTGRES_DB",
        ),
        (
            database(json!({"provider": "CloudNativePG", "template": {}})),
            "is for the built-in database",
        ),
        (
            json!({"cronJobs": scheduled_job(json!({"timeout": "5"}))}),
            "spec.cronJobs[0].timeout must be a time",
        ),
        (
            json!({"cronJobs": scheduled_job(json!({"retries": -1}))}),
            "spec.cronJobs[0].retries",
        ),
    ];
    for (spec, cause) in cases {
        let problem = World::new(spec).plan().problems.remove(0);
        assert!(
            problem.reason == Reason::InvalidSpec && problem.message.contains(cause),
            "{cause}: {problem:?}"
        );
    }
}

#[test]
fn a_workers_strategy_and_a_jobs_limits_come_and_go_with_the_spec() {
    let mut world = World::new(json!({
        "strategy": {"type": "RollingUpdate"},
        "workers": [{"name": "mail", "strategy": {"type": "Recreate"}}],
        "cronJobs": scheduled_job(json!({"timeout": "10m", "retries": 0})),
    }));
    let settings = |world: &World| {
        let run = world
            .get(&names::cron_job("shop", "report"))
            .at("/spec/jobTemplate/spec");
        let strategy = world
            .get(&names::worker("shop", "mail"))
            .at("/spec/strategy/type");
        json!([strategy, run["activeDeadlineSeconds"], run["backoffLimit"]])
    };
    world.sync();
    assert_eq!(settings(&world), json!(["Recreate", 600, 0]));
    world.edit(&json!({"workers": [{"name": "mail"}], "cronJobs": scheduled_job(json!({}))}));
    world.sync();
    assert_eq!(settings(&world), json!(["RollingUpdate", null, null]));
}

#[test]
fn only_the_apps_own_pods_need_a_node_each() {
    const RULES: &str =
        "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";
    let rule = |selector: Value| json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
    let from_others = rule(json!({"matchLabels": {"app": "noisy"}}));
    let by_expression =
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["shop"]}]});
    for selector in [json!({"matchLabels": {"app": "shop"}}), by_expression] {
        let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": [rule(selector), from_others]});
        let cluster = Cluster::serving(json!({
            "replicas": 2,
            "template": {"metadata": {"labels": {"app": "shop", "team": "a"}}, "spec": {"affinity": {"podAntiAffinity": rules}}},
            "workers": [{"name": "mail"}],
            "cronJobs": scheduled_job(json!({})),
        }));
        for other in [
            names::migration("shop"),
            names::worker("shop", "mail"),
            names::cron_job("shop", "report"),
        ] {
            let template = cluster.world.get(&other).pod_template();
            let labels = &template["metadata"]["labels"];
            assert_eq!(
                json!([template.pointer(RULES), labels["app"], labels["team"]]),
                json!([[from_others], null, "a"]),
                "{other}"
            );
        }
        let app = cluster.world.get(&names::deployment("shop"));
        assert_eq!(items(app.pod_template().pointer(RULES).unwrap()).len(), 2);
        assert_eq!(app.at("/spec/strategy/rollingUpdate/maxUnavailable"), 1);
    }
}
