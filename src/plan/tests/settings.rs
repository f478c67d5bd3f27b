//! `files` and `restartOnChange`.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::world::container;
use crate::api::ConditionType;
use crate::objects::{Kind, Ref, Role, names};
use crate::plan::model::pod;

fn pods(cluster: &Cluster, workload: &Ref) -> Value {
    cluster.world.get(workload).pod_template().clone()
}

#[test]
fn new_text_is_a_new_version_and_old_pods_keep_the_old_text() {
    let files = |text: &str| json!({"files": {"/etc/ü b/a.conf": text}});
    let text_of_the_app = |cluster: &Cluster| {
        let template = pods(cluster, &names::deployment("shop"));
        let mount = &template["spec"]["containers"][0]["volumeMounts"][0];
        assert_eq!(
            (&mount["mountPath"], &mount["readOnly"]),
            (&json!("/etc/ü b/a.conf"), &json!(true))
        );
        let config_map = pod::names_in(&template)
            .into_iter()
            .find(|it| it.kind == Kind::ConfigMap)
            .unwrap();
        cluster.connection(&config_map, mount["subPath"].as_str().unwrap())
    };
    let mut cluster = Cluster::serving(files("old"));
    cluster.slow.push(Role::Migration);
    cluster.ship(files("new"));
    assert_eq!(text_of_the_app(&cluster), "old");
    cluster.slow.clear();
    cluster.settle();
    assert_eq!(text_of_the_app(&cluster), "new");
    assert_eq!(cluster.history(), "2 web:1 Serving, 1 web:1 Replaced");
    assert_eq!(
        cluster
            .world
            .children()
            .filter(|it| it.name().starts_with("shop-files-"))
            .count(),
        1
    );
}

#[test]
fn a_change_to_what_a_template_names_rolls_those_pods_and_is_no_version() {
    let [shared, of_the_worker] = [
        Ref::new(Kind::Secret, "shared"),
        Ref::new(Kind::ConfigMap, "mail"),
    ];
    let mut spec = container(json!({"envFrom": [{"secretRef": {"name": "shared"}}]}));
    let volumes = json!([{"name": "mail", "configMap": {"name": "mail", "optional": true}}]);
    spec["workers"] = json!([{"name": "mail", "template": {"spec": {"volumes": volumes}}}]);
    let mut cluster = Cluster::new(spec);
    cluster
        .world
        .change(&shared, json!({"data": {"A": "YQ=="}}));
    cluster.settle();
    let rolls = |cluster: &mut Cluster, change: &dyn Fn(&mut Cluster)| {
        let both = |cluster: &Cluster| {
            [names::deployment("shop"), names::worker("shop", "mail")].map(|it| pods(cluster, &it))
        };
        let before = both(cluster);
        change(cluster);
        cluster.settle();
        [0, 1].map(|index| both(cluster)[index] != before[index])
    };
    let set = |target: &Ref, value: &'static str| {
        let target = target.clone();
        move |it: &mut Cluster| it.world.change(&target, json!({"data": {"A": value}}))
    };
    assert_eq!(rolls(&mut cluster, &set(&shared, "Yg==")), [false, false]);
    cluster.ship(json!({"restartOnChange": true}));
    assert_eq!(rolls(&mut cluster, &set(&shared, "Yw==")), [true, true]);
    assert_eq!(
        rolls(&mut cluster, &set(&of_the_worker, "a")),
        [false, true]
    );
    assert_eq!(
        rolls(&mut cluster, &|it| it.delete(&shared)),
        [false, false]
    );
    assert_eq!(rolls(&mut cluster, &set(&shared, "Yw==")), [false, false]);
    assert_eq!(
        (cluster.history().as_str(), cluster.migrations.len()),
        ("1 web:1 Serving", 1)
    );
    cluster.assert_says(ConditionType::Ready, "Ready", "");
}
