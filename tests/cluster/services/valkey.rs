//! The pod's own command and probe, with real Valkey.

use std::process::Command;

use crate::support::postgres::{Node, Pod, tool};
use crate::support::*;

const LIMIT: u64 = 32 << 20;

fn start<'a>(node: &'a Node<'a>) -> Pod<'a> {
    node.ns.once();
    let server = node.spawn_valkey(LIMIT);
    wait("Valkey to be ready", || {
        server.probe("/readinessProbe").code == 0
    });
    server
}

#[test]
fn it_needs_its_password_keeps_a_queue_through_a_kill_and_refuses_writes_before_its_limit() {
    let ns = Ns::on(&BARE);
    ns.app("shop", json!({"valkey": {"enable": true}}));
    let node = Node::new(&ns, "shop", 18);
    let server = start(&node);
    let stranger = run(
        Command::new(tool("valkey-cli")).args(["-h", &node.address(0), "ping"]),
        b"",
    );
    assert_has(stranger.out, "NOAUTH");
    assert_eq!(node.valkey(&["rpush", "jobs", "first", "second"]), "2");
    assert_lacks(server.process.log(), &node.app_env()["REDIS_PASSWORD"]);
    drop(server);

    let server = start(&node);
    let megabyte = "1000000";
    let refusal = (0..32).find(|key| {
        node.valkey(&["setrange", &key.to_string(), megabyte, "x"])
            .starts_with("OOM")
    });
    assert!(
        refusal.is_some_and(|megabytes| (8..=16).contains(&megabytes)),
        "{refusal:?}"
    );
    assert_eq!(node.valkey(&["lpop", "jobs"]), "first");
    server.probe("/readinessProbe").ok();
    server.stop();
}

#[test]
fn a_parameter_stays_text_and_wins_and_one_that_is_refused_is_named_in_the_status() {
    let ns = Ns::on(&BARE);
    let odd = "a $HOME $(id) 'b\"";
    let parameters = json!({"maxmemory-policy": "allkeys-lru", "save": "60 1", "databases": 2, "syslog-ident": odd});
    ns.app(
        "shop",
        json!({"valkey": {"enable": true, "parameters": parameters}}),
    );
    let node = Node::new(&ns, "shop", 18);
    let server = start(&node);
    for (name, value) in [
        ("maxmemory-policy", "allkeys-lru"),
        ("save", "60 1"),
        ("databases", "2"),
        ("syslog-ident", odd),
    ] {
        assert_eq!(
            node.valkey(&["config", "get", name]),
            format!("{name}\n{value}")
        );
    }
    server.stop();

    ns.bind("persistentvolumeclaims/shop-valkey");
    for wrong in [
        json!({"maxmemory-policy": "lru"}),
        json!({"maxmemory-policy": null, "max-memory": "1gb"}),
    ] {
        ns.edit("shop", json!({"valkey": {"parameters": wrong}}));
        ns.once();
        let mut server = node.spawn_valkey(LIMIT);
        let code = server.process.exit_code().unwrap();
        let log = server.process.log();
        assert_lacks(&log, &node.app_env()["REDIS_PASSWORD"]);

        let stateful_set = "statefulsets/shop-valkey";
        let name = format!("valkey-{}", unique());
        ns.create_pod(merged(
            ns.template(stateful_set),
            json!({"metadata": {"name": name}}),
        ));
        let status = json!({"phase": "Running", "containerStatuses": [ended_container("valkey", code, &log)]});
        ns.patch(&format!("pods/{name}/status"), json!({"status": status}));
        let generation = ns.get(stateful_set)["metadata"]["generation"].take();
        ns.patch(
            &format!("{stateful_set}/status"),
            json!({"status": {"replicas": 1, "observedGeneration": generation}}),
        );
        ns.once();
        assert_has(
            ns.condition("shop", "ValkeyReady", "Progressing"),
            "correct spec.valkey.parameters",
        );
        ns.delete(&format!("pods/{name}"));
    }
}
