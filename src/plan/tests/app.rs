//! The Deployment, the Service, and what keeps a child from being pruned.

use serde_json::{Value, json};

use super::world::{World, container, database, database_with_secret};
use crate::objects::{Kind, Object, Ref, items, names};

#[test]
fn the_service_has_each_container_port_once() {
    let ports = json!([
        {"containerPort": 53},
        {"containerPort": 53, "protocol": "UDP", "name": "dns"},
        {"containerPort": 53},
        {"containerPort": 9},
    ]);
    let mut world = World::new(container(json!({"ports": ports})));
    world.edit(&json!({"expose": {"port": 5353}}));
    world.sync();
    let describe = |port: &Value| json!([port["name"], port["port"], port["targetPort"]]);
    let ports = items(world.get(&names::app_service("shop")).at("/spec/ports"));
    assert_eq!(
        ports.iter().map(describe).collect::<Value>(),
        json!([["tcp-53", 5353, 53], ["dns", 53, 53], ["tcp-9", 9, 9]])
    );

    world.edit(&json!({"expose": {"port": 9}}));
    assert!(world.plan().problems[0].message.contains("already 9"));
}

#[test]
fn the_users_own_mount_and_prefixed_source_win() {
    let mount = json!({"name": "own", "mountPath": "/external-secret"});
    let prefixed = json!({"prefix": "DB_", "secretRef": {"name": "shop-connection"}});
    let own = json!({"volumeMounts": [mount], "envFrom": [prefixed]});
    let mut world = World::new(container(own));
    world.edit(&json!({"externalsecret": {"url": "http://a"}, "database": {"enable": true}}));
    world.sync();
    let template = world.get(&names::deployment("shop")).pod_template();
    let container = &template["spec"]["containers"][0];
    assert_eq!(container["volumeMounts"], json!([mount]));
    assert_eq!(container["envFrom"][2], prefixed);
}

#[test]
fn a_child_that_the_users_template_names_is_not_pruned() {
    let source = json!({"secretKeyRef": {"name": "shop-connection", "key": "PGHOST"}});
    let mut world = World::new(container(
        json!({"env": [{"name": "A", "valueFrom": source}]}),
    ));
    world.edit(&database(json!({})));
    world.sync();
    world.edit(&json!({"database": {"enable": false}}));
    world.sync();
    let left: Vec<&str> = world.children().map(Object::name).collect();
    assert_eq!(left, ["shop-deployment", "shop-connection"]);
}

#[test]
fn an_old_secret_stays_until_the_pods_that_use_it_are_replaced() {
    let report_pods = |world: &mut World, existing: u32| {
        let status = json!({"replicas": existing, "readyReplicas": 1, "updatedReplicas": 1});
        world.change(&names::deployment("shop"), json!({"status": status}));
    };
    let old = Ref::new(Kind::Secret, "old");
    let mut world = World::new(database_with_secret("old", json!({"A": "b"})));
    world.sync();
    report_pods(&mut world, 1);
    world.edit(&database_with_secret("new", json!({"A": "b"})));
    let actions = world.plan().actions;
    world.apply(&actions);

    report_pods(&mut world, 2);
    world.sync();
    assert!(world.view.get(&old).is_some());

    report_pods(&mut world, 1);
    world.sync();
    assert!(world.view.get(&old).is_none());
}
