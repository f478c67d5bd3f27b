//! What the reconciler asks of the server, and what it does when a request goes wrong.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::proxy::Proxy;
use crate::support::server::hang;
use crate::support::*;

in_both_modes!(
    the_loop_outlasts_the_server_and_the_crd,
    a_slow_application_holds_up_no_other,
    a_failed_list_deletes_nothing
);

#[test]
fn an_idle_tick_costs_the_same_for_1_application_as_for_100() {
    let ns = Ns::on(&BARE);
    let idle = |count: usize| {
        for n in ns.list("applications").len()..count {
            ns.app(&format!("app-{n}"), json!({"expose": {}}));
        }
        ns.once();
        ns.requests();
        ns.once();
        ns.requests()
            .into_iter()
            .map(|request| request.verb)
            .collect::<Vec<_>>()
    };
    assert_eq!(idle(1), ["list"; 7]);
    assert_eq!(idle(100), ["list"; 7]);
    assert_eq!(ns.names().len(), 200);
}

#[test]
fn a_new_application_costs_four_reads() {
    let ns = Ns::on(&BARE);
    ns.app("web", merged(database(json!({})), json!({"expose": {}})));
    ns.once();
    let reads = ns.requests().into_iter().filter(|it| it.verb == "get");
    let mut reads: Vec<String> = reads.map(|it| it.resource).collect();
    reads.sort();
    let expected = [
        "applications",
        "clusters",
        "persistentvolumeclaims",
        "statefulsets",
    ];
    assert_eq!(reads, expected);
    assert_eq!(ns.names().len(), 9);
}

#[test]
fn an_idle_watch_only_renews_itself_and_a_change_does_not_wait_for_the_interval() {
    let ns = Ns::on(&BARE);
    ns.app("web", database(json!({})));
    let quick = ns.start(Mode::Watch, &[]);
    ns.synced("web");
    ns.assert_idle(&quick);
    quick.ticks(5);
    // A renewal asks for the server's version with a list of one name.
    let others: Vec<_> = ns
        .requests()
        .into_iter()
        .filter(|request| request.verb != "watch" && request.name != "app-reconciler")
        .map(|request| request.uri)
        .collect();
    assert_eq!(others, [""; 0]);
    drop(quick);

    let slow = ns.start(Mode::Watch, &["--interval", "1h"]);
    wait("the first list", || slow.is_ready());
    ns.edit("web", image("web:2"));
    ns.synced("web");
}

#[test]
fn a_conflict_is_planned_again_and_the_other_writer_survives() {
    let mut ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    ns.once();
    let path = ns.path("deployments/web-deployment");
    let raced = Flag::default();
    let _proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is("PUT", "deployments/") && raced.set_first() {
            let label = json!({"metadata": {"labels": {"theirs": "kept"}}});
            BARE.ok("PATCH", &path, &label);
        }
        exchange.forward();
    });
    ns.edit("web", image("web:2"));
    ns.requests();
    let reconciler = ns.start(Mode::Poll, &["--interval", "1h"]);
    ns.synced("web");
    let live = ns.get("deployments/web-deployment");
    assert_eq!(live["metadata"]["labels"]["theirs"], "kept");
    assert_eq!(
        live["spec"]["template"]["spec"]["containers"][0]["image"],
        "web:2"
    );
    let actions = ns.requests().into_iter().filter(Request::is_action);
    let codes: Vec<u64> = actions.map(|request| request.code).collect();
    assert_eq!(codes, [409, 200]);
    assert_eq!(reconciler.metric("conflicts_total"), 1.0);
}

#[test]
fn a_delete_does_not_take_a_child_that_was_orphaned_after_it_was_read() {
    let mut ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    ns.once();
    let path = ns.path("deployments/web-deployment");
    let _proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is("DELETE", "deployments/") {
            let orphan = json!({"metadata": {"ownerReferences": null}});
            BARE.ok("PATCH", &path, &orphan);
        }
        exchange.forward();
    });
    ns.delete("applications/web");
    ns.requests();
    ns.once();
    assert!(
        ns.requests()
            .iter()
            .any(|request| request.verb == "delete" && request.code == 409)
    );
    assert!(ns.has("deployments/web-deployment"));
}

#[test]
fn retry_after_is_honoured() {
    let mut ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    let times = Arc::new(Mutex::new(Vec::new()));
    let seen = times.clone();
    let _proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is("POST", "deployments") {
            seen.lock().unwrap().push(Instant::now());
            if seen.lock().unwrap().len() == 1 {
                return exchange.fail(429, "Retry-After: 2\r\n");
            }
        }
        exchange.forward();
    });
    ns.once();
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_secs(2));
}

#[test]
fn a_signal_finishes_the_write_in_flight_and_exits_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut ns = Ns::on(&BARE);
        ns.app("web", json!({}));
        let writing = Flag::default();
        let signalled = Flag::default();
        let _proxy = Proxy::before(&mut ns, {
            let writing = writing.clone();
            let signalled = signalled.clone();
            move |exchange| {
                if exchange.is("POST", "deployments") {
                    writing.set();
                    wait("the signal", || signalled.is_set());
                }
                exchange.forward();
            }
        });
        let mut reconciler = ns.start(Mode::Poll, &[]);
        wait("the write", || writing.is_set());
        reconciler.signal(signal);
        reconciler.wait_log("stopping");
        signalled.set();
        assert_eq!(reconciler.process.exit_code(), Some(0));
        ns.synced("web");
    }
}

#[test]
fn a_secret_that_the_server_echoes_reaches_no_message() {
    let mut ns = Ns::on(&BARE);
    ns.app("web", database(login("login", "MARKER-password")));
    let _proxy = Proxy::before(&mut ns, |exchange| {
        let body = String::from_utf8_lossy(&exchange.request.body);
        if exchange.is("POST", "secrets") && body.contains("\"login\"") {
            let echo = json!({"message": format!("denied\x1b[2J MARKER-password in {body}")});
            return exchange.answer((400, echo.to_string().into()));
        }
        exchange.forward();
    });
    let run = ns.run(&["--once", "-vv"]).exits(1);
    let plan = ns.run(&["--dry-run"]).exits(1);
    assert_has(
        ns.condition("web", "Synced", "ApplyFailed"),
        "denied\\u{1b}[2J *** in",
    );
    for shown in [
        run.err,
        plan.out,
        ns.run(&["status", "web"]).ok(),
        ns.get("applications/web")["status"].to_string(),
        ns.get("events").to_string(),
    ] {
        assert_no_marker(&shown);
        assert_lacks(&shown, "\x1b");
    }
}

fn a_slow_application_holds_up_no_other(mode: Mode) {
    let mut ns = Ns::on(&BARE);
    ns.app("slow", json!({}));
    let hanging = Flag::default();
    let gave_up = Flag::default();
    let _proxy = Proxy::before(&mut ns, {
        let hanging = hanging.clone();
        let gave_up = gave_up.clone();
        move |exchange| {
            if exchange.is("POST", "deployments") && hanging.set_first() {
                hang(exchange.client);
                return gave_up.set();
            }
            exchange.forward();
        }
    });
    let reconciler = ns.start(mode, &[]);
    wait("the write to hang", || hanging.is_set());
    ns.app("quick", json!({}));
    ns.synced("quick");
    assert!(!gave_up.is_set());
    ns.synced("slow");
    assert_has(
        reconciler.log(),
        "no answer in time to a write, which an admission webhook",
    );
}

/// How the proxy answers a list of Applications.
#[derive(Clone, Copy)]
enum ListReply {
    Real,
    ServerError,
    CutShort,
    /// Whole, and wrong.
    Empty,
}

fn a_failed_list_deletes_nothing(mode: Mode) {
    let mut ns = Ns::on(&BARE);
    ns.app("web", json!({"expose": {}}));
    let list_reply = Arc::new(Mutex::new(ListReply::Real));
    let shared = list_reply.clone();
    let proxy = Proxy::before(&mut ns, move |exchange| {
        if !(exchange.is_list() && exchange.is("GET", "applications")) {
            return exchange.forward();
        }
        let empty = r#"{"metadata": {"resourceVersion": "1"}, "items": []}"#;
        let list_reply = *shared.lock().unwrap();
        match list_reply {
            ListReply::Real => exchange.forward(),
            ListReply::ServerError => exchange.fail(500, ""),
            ListReply::CutShort => exchange.answer((200, empty.trim_end_matches("]}").into())),
            ListReply::Empty => exchange.answer((200, empty.into())),
        }
    });
    let reconciler = ns.start(mode, &[]);
    ns.synced("web");
    ns.requests();
    for (reply, logged) in [
        (ListReply::ServerError, "injected 500"),
        (ListReply::CutShort, "cannot reach the API server"),
        (ListReply::Empty, "listing works again"),
    ] {
        *list_reply.lock().unwrap() = reply;
        proxy.expire_watches();
        reconciler.wait_log(logged);
        reconciler.ticks(3);
    }
    assert_eq!(ns.actions(), [""; 0]);
    assert_eq!(reconciler.log().matches("injected 500").count(), 1);
}

fn the_loop_outlasts_the_server_and_the_crd(mode: Mode) {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let crd = format!("{ROOT}/manifests/crd.yaml");
    ns.kubectl(&["delete", "-f", &crd]).ok();
    const FIX: &str = "install it with `app-reconciler crd | kubectl apply -f -`";
    wait("the CRD to go", || ns.run(&["--once"]).err.contains(FIX));
    let reconciler = ns.start(mode, &[]);
    reconciler.wait_log(FIX);
    assert_eq!(reconciler.get("/healthz").0, 200);
    assert_eq!(reconciler.get("/readyz").0, 503);
    ns.apply(&ns.run(&["crd"]).ok()).ok();
    wait("the CRD to come", || ns.has("applications"));
    ns.app("web", database(json!({})));
    ns.synced("web");
    let before = ns.children();

    plane.apiserver("stop");
    reconciler.wait_log("cannot reach the API server");
    assert_eq!(reconciler.get("/healthz").0, 200);
    plane.apiserver("start");
    ns.app("later", json!({}));
    ns.synced("later");
    ns.assert_unchanged(&before);
}
