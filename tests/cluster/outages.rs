//! The loop when etcd is restored, when connections go silent, and when it may not watch.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::proxy::Proxy;
use crate::support::relay::Relay;
use crate::support::server::{Incoming, hang};
use crate::support::*;

in_both_modes!(
    after_a_restore_no_version_from_before_it_is_believed,
    after_a_restore_a_version_that_is_used_again_is_read_again,
    silent_connections_are_all_left_at_once,
    silent_connections_do_not_cost_the_lease,
);

/// How many kinds are always listed or watched.
const KINDS: usize = 7;
const LAST_READ: &str = "last_good_tick_timestamp_seconds";

fn version(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"])
        .parse()
        .unwrap()
}

/// Makes one write that is none of the reconciler's business, and returns its version.
fn unrelated_write(ns: &Ns) -> u64 {
    let metadata = json!({"name": format!("unrelated-{}", unique())});
    version(&ns.create("configmaps", json!({"metadata": metadata})))
}

/// Takes the server's version further than a restart and a test's own writes do.
fn advance_version(ns: &Ns) {
    for _ in 0..200 {
        unrelated_write(ns);
    }
}

fn restore(ns: &Ns) {
    ns.plane.restore_etcd();
    wait("Applications to be served", || {
        let path = ns.path("applications");
        ns.plane.request("GET", &path, &Value::Null).0 == 200
    });
}

#[track_caller]
fn wait_for_image(ns: &Ns, app: &str, image: &str) {
    wait(&format!("{app} to run {image}"), || {
        ns.first_container(&format!("deployments/{app}-deployment"))["image"] == image
    });
}

fn after_a_restore_no_version_from_before_it_is_believed(mode: Mode) {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let reconciler = ns.start(mode, &[]);
    for name in ["edited", "deleted"] {
        ns.app(name, json!({}));
        ns.synced(name);
    }
    plane.back_up_etcd();
    advance_version(&ns);
    ns.delete("applications/deleted");
    ns.wait_gone("deployments/deleted-deployment");
    ns.edit("edited", image("web:2"));
    ns.synced("edited");
    let lost = ns.app("created", json!({}));
    ns.synced("created");

    restore(&ns);
    // Once an edit has been carried out, every kind has been listed again.
    ns.edit("edited", image("web:3"));
    wait_for_image(&ns, "edited", "web:3");
    let again = ns.app("created", json!({}));
    assert!(version(&again) < version(&lost));
    ns.synced("created");
    ns.delete("deployments/created-deployment");
    ns.wait_for("deployments/created-deployment");
    ns.edit("deleted", image("web:3"));
    wait_for_image(&ns, "deleted", "web:3");
    ns.assert_idle(&reconciler);
}

fn after_a_restore_a_version_that_is_used_again_is_read_again(mode: Mode) {
    let plane = Plane::start("");
    let ns = Ns::on(&plane);
    let reconciler = ns.start(mode, &[]);
    ns.app("web", json!({}));
    ns.synced("web");
    plane.back_up_etcd();
    advance_version(&ns);
    let deployment = "deployments/web-deployment";
    let harmless = json!({"metadata": {"labels": {"theirs": "kept"}}});
    let known = version(&ns.patch(deployment, harmless));
    advance_version(&ns);
    reconciler.ticks(3);

    reconciler.signal(Signal::STOP);
    restore(&ns);
    while unrelated_write(&ns) < known - 1 {}
    // This gets the known version, unless a write of the server's own happens to come between.
    ns.patch(deployment, json!({"spec": image("drifted:1")}));
    reconciler.signal(Signal::CONT);
    wait_for_image(&ns, "web", "web:1");
}

#[test]
fn a_restore_is_noticed_though_no_watch_fails() {
    let plane: &Plane = Box::leak(Box::new(Plane::start("")));
    let mut ns = Ns::on(plane);
    // The proxy ends a watch in good order when the server goes away.
    let _proxy = Proxy::before(&mut ns, |exchange| exchange.forward());
    ns.app("web", json!({}));
    plane.back_up_etcd();
    advance_version(&ns);
    let reconciler = ns.start(Mode::Watch, &[]);
    ns.synced("web");
    ns.assert_idle(&reconciler);

    // Frozen, it cannot find the server absent.
    reconciler.signal(Signal::STOP);
    restore(&ns);
    reconciler.signal(Signal::CONT);
    ns.edit("web", image("web:2"));
    ns.synced("web");
    wait_for_image(&ns, "web", "web:2");
    drop(reconciler);
    plane.stop();
}

/// Starts a reconciler on so much work that it is left with many idle connections.
fn start_with_many_connections(ns: &Ns, mode: Mode, flags: &[&str]) -> Reconciler {
    let names: Vec<String> = (0..16).map(|n| format!("app-{n}")).collect();
    for name in &names {
        ns.app(name, json!({}));
    }
    let reconciler = ns.start(mode, flags);
    for name in &names {
        ns.synced(name);
    }
    ns.assert_idle(&reconciler);
    reconciler
}

/// The most requests that an idle reconciler sends at one time, without those for the Lease.
fn requests_at_once(mode: Mode) -> usize {
    match mode {
        Mode::Poll => 1,
        Mode::Watch => KINDS,
    }
}

fn silent_connections_are_all_left_at_once(mode: Mode) {
    let mut ns = Ns::on(&BARE);
    let relay = Relay::before(&mut ns, &BARE.token);
    let reconciler = start_with_many_connections(&ns, mode, &[]);
    assert!(relay.silence() > 2 * KINDS);
    ns.edit("app-0", image("web:2"));

    let mut claimed_while_blind = BTreeSet::new();
    wait("a new connection", || {
        let last_read = reconciler.metric(LAST_READ) as u64;
        let is_blind = relay.new_connections() == 0;
        if is_blind {
            claimed_while_blind.insert(last_read);
        }
        !is_blind
    });
    // What arrived just before the silence may still move it once.
    assert!(claimed_while_blind.len() <= 2, "{claimed_while_blind:?}");

    wait_for_image(&ns, "app-0", "web:2");
    let lost = relay.lost_requests();
    assert!(lost <= requests_at_once(mode), "{lost} requests were lost");
    wait("the metric to move again", || {
        Some(&(reconciler.metric(LAST_READ) as u64)) > claimed_while_blind.last()
    });
}

fn silent_connections_do_not_cost_the_lease(mode: Mode) {
    let mut ns = Ns::on(&BARE);
    let account = json!({"metadata": {"name": "app-reconciler"}});
    ns.create("serviceaccounts", account);
    for role in ["role", "lease-role"] {
        ns.apply(&project_file(&format!("manifests/base/{role}.yaml")))
            .ok();
    }
    let token = BARE.token_of(&ns.name, "app-reconciler");
    let relay = Relay::before(&mut ns, &token);
    let _leader = start_with_many_connections(&ns, mode, &["--leader-elect"]);
    ns.kubeconfig = ns.kubeconfig_for(&BARE.url, &token);
    let standby = ns.start(mode, &["--leader-elect"]);
    standby.wait_log("standing by");
    let lease = || ns.get("leases/app-reconciler")["spec"].take();
    let before = lease();

    assert!(relay.silence() > 2 * KINDS);
    ns.edit("app-0", image("web:2"));
    wait_for_image(&ns, "app-0", "web:2");
    let after = lease();
    assert_eq!(after["holderIdentity"], before["holderIdentity"]);
    assert_eq!(after["acquireTime"], before["acquireTime"]);
    assert_ne!(after["renewTime"], before["renewTime"]);
    let lost = relay.lost_requests();
    let most = requests_at_once(mode) + 1;
    assert!(lost <= most, "{lost} requests were lost");
}

#[test]
fn neither_a_write_that_hangs_nor_a_renewal_makes_a_watch_list_again() {
    let mut ns = Ns::on(&BARE);
    let has_hung = Flag::default();
    let proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is("POST", "deployments") && has_hung.set_first() {
            return hang(exchange.client);
        }
        exchange.forward();
    });
    let count =
        |matches: fn(&Incoming) -> bool| proxy.server.seen().into_iter().filter(matches).count();
    let reconciler = ns.start(Mode::Watch, &[]);
    reconciler.ticks(1);
    let first_read = reconciler.metric(LAST_READ);
    ns.app("web", json!({}));
    ns.synced("web");
    assert_has(reconciler.log(), "no answer in time");

    wait("every watch to be renewed", || {
        count(|request| request.path.contains("watch=true")) >= 2 * KINDS
    });
    wait("the renewals to count as reads", || {
        reconciler.metric(LAST_READ) > first_read
    });
    ns.edit("web", image("web:2"));
    ns.synced("web");
    let whole_lists =
        count(|request| request.path.contains("limit=") && !request.path.contains("metadata.name"));
    assert_eq!(whole_lists, KINDS);
}

#[test]
fn a_watch_that_the_server_is_slow_to_begin_is_not_taken_for_silent() {
    let mut ns = Ns::on(&BARE);
    let was_slow = Flag::default();
    let proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is_watch() && exchange.is("GET", "/deployments?") && was_slow.set_first() {
            // Longer than a watch may be silent once its end is due.
            sleep(Duration::from_secs(7));
        }
        exchange.forward();
    });
    let reconciler = ns.start(Mode::Watch, &[]);

    wait("the slow watch to be renewed", || {
        let seen = proxy.server.seen().into_iter();
        let watches = seen.filter(|it| it.path.contains("watch=true"));
        watches
            .filter(|it| it.path.contains("/deployments?"))
            .count()
            >= 2
    });
    assert_lacks(reconciler.log(), "no answer in time");
}

#[test]
fn without_the_watch_verb_it_says_so_once_and_lists_until_it_may_watch() {
    let mut ns = Ns::on(&BARE);
    let account = json!({"metadata": {"name": "app-reconciler"}});
    ns.create("serviceaccounts", account);
    let role = project_file("manifests/base/role.yaml");
    ns.apply(&role.replace(" watch,", "")).ok();
    let token = BARE.token_of(&ns.name, "app-reconciler");
    ns.kubeconfig = ns.kubeconfig_for(&BARE.url, &token);
    let reconciler = ns.start(Mode::Watch, &[]);
    let mut refusals = 0;
    wait("many watches to be refused", || {
        let requests = ns.requests().into_iter();
        refusals += requests.filter(|request| request.code == 403).count();
        refusals > 5 * KINDS
    });
    ns.app("web", json!({}));
    ns.synced("web");
    let log = reconciler.log();
    assert_lacks(&log, "works again");
    assert_eq!(log.matches("forbidden").count(), 1, "{log}");
    assert_has(&log, "grant the rules in manifests/base/role.yaml");

    ns.apply(&role).ok();
    reconciler.wait_log("watching works again");
    ns.edit("web", image("web:2"));
    ns.synced("web");
    assert_eq!(reconciler.log().matches("works again").count(), 1);
}
