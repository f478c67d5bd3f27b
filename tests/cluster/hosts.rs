//! `expose.hosts`, by an Ingress and by an HTTPRoute.

use crate::support::*;

const INGRESS: &str = "ingresses/web";
const ROUTE: &str = "httproutes/web";

fn expose(expose: Value) -> Value {
    json!({"expose": expose})
}

fn urls(ns: &Ns) -> Value {
    ns.get("applications/web")["status"]["urls"].take()
}

#[test]
fn the_ingress_follows_the_spec_and_goes_before_the_service() {
    let ns = Ns::on(&BARE);
    ns.app("web", expose(json!({"port": 80})));
    let reconciler = ns.start(Mode::Poll, &[]);
    ns.synced("web");
    reconciler.ticks(2);
    let is_for_route = |it: &Request| ["ingresses", "httproutes"].contains(&it.resource.as_str());
    assert!(!ns.requests().iter().any(is_for_route));
    assert_eq!(urls(&ns), Value::Null);

    let hosts = json!(["web.example.com", "*.example.org"]);
    let settings = json!({"className": "edge", "tlsSecret": "tls", "annotations": {"a": "b"}});
    ns.edit("web", expose(json!({"hosts": hosts, "ingress": settings})));
    ns.synced("web");
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let http = json!({"paths": [{"path": "/", "pathType": "Prefix", "backend": backend}]});
    let rules = json!([{"host": hosts[0], "http": http}, {"host": hosts[1], "http": http}]);
    let tls = json!([{"hosts": hosts, "secretName": "tls"}]);
    let wanted = json!({"ingressClassName": "edge", "rules": rules, "tls": tls});
    assert_eq!(ns.get(INGRESS)["spec"], wanted);
    assert_eq!(ns.get(INGRESS)["metadata"]["annotations"]["a"], "b");
    assert_eq!(
        urls(&ns),
        json!(["https://web.example.com", "https://*.example.org"])
    );
    assert_has(
        ns.run(&["status", "web"]).ok(),
        "Ingress web: https://web.example.com",
    );

    ns.patch(
        INGRESS,
        json!({"spec": {"tls": null, "ingressClassName": "x"}}),
    );
    wait("the edit to be undone", || {
        ns.get(INGRESS)["spec"] == wanted
    });
    ns.edit("web", expose(json!({"ingress": null})));
    ns.synced("web");
    assert_eq!(ns.get(INGRESS)["spec"], json!({"rules": rules}));
    assert_eq!(ns.get(INGRESS)["metadata"]["annotations"], Value::Null);
    assert_eq!(urls(&ns)[0], "http://web.example.com");

    // As the server gives a default class.
    ns.patch(INGRESS, json!({"spec": {"ingressClassName": "default"}}));
    ns.edit("web", expose(json!({"port": 81})));
    ns.synced("web");
    let spec = ns.get(INGRESS)["spec"].take();
    assert_eq!(spec["ingressClassName"], "default");
    assert_has(spec["rules"].to_string(), r#""number":81"#);
    ns.assert_idle(&reconciler);

    ns.edit("web", expose(Value::Null));
    ns.synced("web");
    assert_eq!(
        ns.actions(),
        ["delete ingresses/web", "delete services/web"]
    );
    assert_eq!(urls(&ns), Value::Null);
}

#[test]
fn no_host_is_routed_to_someone_elses_service() {
    let ns = Ns::on(&BARE);
    let theirs = json!({"metadata": {"name": "web"}, "spec": {"ports": [{"port": 8080}]}});
    ns.create("services", theirs);
    ns.app("web", expose(json!({"hosts": ["web.example.com"]})));
    ns.run(&["--once"]).exits(1);
    assert_has(ns.condition("web", "Synced", "Conflict"), "Service web");
    assert!(!ns.has(INGRESS));

    ns.delete("services/web");
    assert_has(ns.run(&["--dry-run"]).ok(), "+ create Ingress web");
}

#[test]
fn a_route_waits_for_its_crd_and_reports_the_gateways_verdict() {
    let plane = Plane::start("");
    let gateway = json!({"name": "edge", "namespace": "infra", "sectionName": "https"});
    let namespaces = [Mode::Poll, Mode::Watch].map(|mode| {
        let ns = Ns::on(&plane);
        ns.app("web", expose(json!({"hosts": ["web.example.com"]})));
        let reconciler = ns.start(mode, &[]);
        ns.synced("web");
        ns.edit("web", expose(json!({"gateway": gateway})));
        let message = ns.condition("web", "Synced", "MissingKind");
        assert_has(message, "install the Gateway API's CRDs");
        assert!(ns.has(INGRESS));
        ns.app("other", expose(json!({"hosts": ["other.example.com"]})));
        ns.synced("other");
        (ns, reconciler)
    });

    plane.serve_http_routes();
    for (ns, reconciler) in &namespaces {
        ns.synced("web");
        assert!(!ns.has(INGRESS));
        let spec = ns.get(ROUTE)["spec"].take();
        let parent = &spec["parentRefs"][0];
        assert_eq!(merged(parent.clone(), gateway.clone()), *parent);
        assert_eq!(spec["hostnames"], json!(["web.example.com"]));
        assert_eq!(spec["rules"][0]["backendRefs"][0]["name"], "web");
        assert_eq!(spec["rules"][0]["backendRefs"][0]["port"], 8080);
        assert_eq!(urls(ns), json!(["https://web.example.com"]));

        ns.roll_out("deployments/web-deployment");
        for type_ in ["Accepted", "ResolvedRefs"] {
            reject(ns, parent, type_);
            let message = ns.condition("web", "Ready", "RouteRejected");
            assert_has(message, "Gateway edge: NotAllowed: not from here");
            assert_has(
                ns.run(&["status", "--wait", "web"]).exits(1).err,
                "RouteRejected",
            );
            reject(ns, &json!({"name": "another"}), type_);
            ns.condition("web", "Ready", "Ready");
        }
        reject(ns, parent, "Accepted");
        ns.condition("web", "Ready", "RouteRejected");
        // The verdict was on the route before this edit.
        ns.edit("web", expose(json!({"hosts": ["new.example.com"]})));
        ns.condition("web", "Ready", "Ready");
        ns.assert_idle(reconciler);

        ns.edit("web", expose(json!({"gateway": null})));
        ns.synced("web");
        assert_eq!(
            ns.actions(),
            ["create ingresses/web", "delete httproutes/web"]
        );
    }
}

/// Reports on the route as a Gateway's controller would.
fn reject(ns: &Ns, parent: &Value, type_: &str) {
    let condition = json!({
        "type": type_,
        "status": "False",
        "reason": "NotAllowed",
        "message": "not from here",
        "observedGeneration": ns.get(ROUTE)["metadata"]["generation"],
    });
    let status = json!({"parents": [{"parentRef": parent, "conditions": [condition]}]});
    ns.patch(&format!("{ROUTE}/status"), json!({"status": status}));
}

#[test]
fn bad_hosts_get_the_field_and_the_fix() {
    let ns = Ns::on(&BARE);
    let gateway = json!({"name": "edge"});
    let many: Vec<String> = (0..17).map(|n| format!("h{n}.example.com")).collect();
    for (spec, fix) in [
        (
            json!({"hosts": ["a.b"], "ingress": {}, "gateway": gateway}),
            "not both",
        ),
        (json!({"ingress": {}}), "need hosts"),
        (json!({"gateway": gateway, "hosts": []}), "need hosts"),
        (
            json!({"gateway": gateway, "hosts": many}),
            "at most 16 hosts",
        ),
    ] {
        ns.assert_refused_everywhere(expose(spec), fix);
    }
    for host in ["https://a.b", "A.b", "192.0.2.1", "a.*.b"] {
        ns.assert_refused_everywhere(expose(json!({"hosts": [host]})), "use a DNS name");
    }

    ns.app("web", expose(json!({"hosts": ["a.b"]})));
    ns.once();
    let before = ns.children();
    let no_ports = pod_spec(json!({"containers": [{"name": "web", "image": "web:2"}]}));
    let udp = json!({"service": {"spec": {"ports": [{"port": 53, "protocol": "UDP"}]}}});
    for (edit, fix) in [
        (no_ports, "or set `port`"),
        (expose(udp), "put a TCP port first"),
    ] {
        ns.edit("web", edit);
        ns.run(&["--once"]).exits(1);
        assert_has(ns.condition("web", "Synced", "InvalidSpec"), fix);
        ns.assert_unchanged(&before);
        assert_eq!(urls(&ns), json!(["http://a.b"]));
    }
}

#[test]
fn a_challenge_of_cert_managers_stays_in_the_ingress_and_any_other_path_goes() {
    const INGRESS: &str = "ingresses/shop";
    let ns = Ns::on(&BARE);
    let port = json!({"containers": [{"name": "web", "image": "web:1", "ports": [{"containerPort": 80}]}]});
    ns.app(
        "shop",
        merged(pod_spec(port), json!({"expose": {"hosts": ["a.example"]}})),
    );
    ns.once();
    let rules = || ns.get(INGRESS)["spec"]["rules"].take();
    let ours = rules();
    let path = |path: &str| {
        let solver = json!({"name": "cm-acme-http-solver-x", "port": {"number": 8089}});
        json!({"path": path, "pathType": "Exact", "backend": {"service": solver}})
    };
    let (challenge, app) = (
        path("/.well-known/acme-challenge/token"),
        &ours[0]["http"]["paths"][0],
    );
    let rule = |host: &str, paths: &[&Value]| json!({"host": host, "http": {"paths": paths}});
    let solving = json!([
        rule("a.example", &[&challenge, app]),
        rule("www.a.example", &[&challenge])
    ]);
    let rules_after = |edited: &Value| {
        ns.patch(INGRESS, json!({"spec": {"rules": edited}}));
        ns.requests();
        ns.once();
        (rules(), ns.actions().len())
    };
    assert_eq!(rules_after(&solving), (solving.clone(), 0));
    assert_eq!(
        ns.get("applications/shop")["status"]["urls"],
        json!(["http://a.example"])
    );
    let with_more = json!([
        rule("a.example", &[&challenge, &path("/admin"), app]),
        solving[1]
    ]);
    assert_eq!(rules_after(&with_more), (solving, 1));
    assert_eq!(rules_after(&ours), (ours, 0));
}
