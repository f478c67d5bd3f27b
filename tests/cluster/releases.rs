//! Releases beside the real controllers of Jobs, webhooks, the garbage collector and kubectl. What
//! the planner decides is tested in `src/plan/tests/`.

use std::sync::LazyLock;

use crate::support::proxy::Proxy;
use crate::support::webhook::{self, Verdict};
use crate::support::*;

const JOB: &str = "jobs/shop-migrate";
const APP: &str = "deployments/shop-deployment";

static WITH_SCHEDULES: LazyLock<Plane> = LazyLock::new(|| {
    Plane::start("garbagecollector,serviceaccount,job,cronjob,ttl-after-finished")
});

fn migrating(more: Value) -> Value {
    merged(json!({"migrate": {"command": ["migrate"]}}), more)
}

/// Waits for a pod of this role and image that nothing has reported on.
fn new_pod(ns: &Ns, role: &str, image: &str) -> String {
    let pods = format!("pods?labelSelector=example.delivion.de/role={role}");
    let is_new = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == image
            && pod["status"]["containerStatuses"].is_null()
    };
    let pod = wait_for(image, || ns.list(&pods).into_iter().find(is_new));
    format!("pods/{}", text(&pod["metadata"]["name"]))
}

fn container(name: &str, state: Value) -> Value {
    let mut container = ended_container(name, 0, "");
    container["state"] = state;
    container
}

fn report(ns: &Ns, pod: &str, phase: &str, containers: &[Value]) {
    let status = json!({"phase": phase, "containerStatuses": containers});
    ns.patch(&format!("{pod}/status"), json!({"status": status}));
}

fn exit(ns: &Ns, pod: &str, code: i32) {
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    report(ns, pod, phase, &[ended_container("web", code, "")]);
}

fn cannot_pull(ns: &Ns, pod: &str) {
    report(
        ns,
        pod,
        "Pending",
        &[container(
            "web",
            json!({"waiting": {"reason": "ImagePullBackOff"}}),
        )],
    );
}

/// web:1 has migrated and serves.
fn serving(spec: Value) -> (Ns<'static>, Reconciler) {
    let ns = Ns::on(&WITH_SCHEDULES);
    ns.app("shop", migrating(spec));
    let reconciler = ns.start(Mode::Watch, &[]);
    exit(&ns, &new_pod(&ns, "migration", "web:1"), 0);
    ns.wait_for(APP);
    ns.roll_out(APP);
    ns.condition("shop", "Ready", "Ready");
    (ns, reconciler)
}

#[test]
fn a_mistyped_image_gives_way_at_once_and_kubectl_shows_what_serves() {
    let (ns, _reconciler) = serving(json!({}));
    ns.edit("shop", image("web:typo"));
    cannot_pull(&ns, &new_pod(&ns, "migration", "web:typo"));
    wait("the cause", || {
        ns.condition("shop", "Migrated", "Running")
            .contains("cannot pull its image")
    });
    let wide = ns.kubectl(&["get", "appr", "-o=wide", "--no-headers"]).ok();
    assert_has(
        Vec::from_iter(wide.split_whitespace()).join(" "),
        " 1 web:1 ",
    );

    ns.edit("shop", image("web:2"));
    exit(&ns, &new_pod(&ns, "migration", "web:2"), 0);
    ns.condition("shop", "Migrated", "Migrated");
    ns.roll_out(APP);
    assert_has(
        ns.run(&["status", "--wait", "shop"]).ok(),
        "Release 3: Serving, web:2",
    );
}

#[test]
fn a_stopped_app_comes_back_and_its_mistyped_migration_can_never_start_under_it() {
    let (ns, reconciler) = serving(json!({}));
    let typo = merged(image("web:typo"), json!({"migrate": {"stopFirst": true}}));
    let file = ns.file(
        "shop.json",
        application("shop", migrating(typo.clone())).to_string(),
    );
    let plan = ns.run(&["--dry-run", "-f", file.to_str().unwrap()]).ok();
    assert_has(&plan, "warning: this stops the app");
    assert_has(&plan, "migrate.stopFirst is true");

    ns.edit("shop", typo);
    wait("the stop", || ns.replicas(APP) == 0);
    ns.roll_out(APP);
    cannot_pull(&ns, &new_pod(&ns, "migration", "web:typo"));
    let message = ns.condition("shop", "Migrated", "MigrationFailed");
    wait("the old version", || ns.replicas(APP) == 1);
    let is_going = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    assert!(ns.list("pods").iter().all(is_going));
    ns.assert_idle(&reconciler);

    ns.run_suggested_command(&message);
    wait("another try", || ns.replicas(APP) == 0);
}

#[test]
fn a_webhooks_short_life_for_jobs_retries_nothing_and_a_deletion_does() {
    let (ns, reconciler) = serving(json!({}));
    let _webhook = webhook::install(
        &ns,
        "jobs",
        |job| match job["spec"]["ttlSecondsAfterFinished"] {
            Value::Null => Verdict::Patch(
                json!([{"op": "add", "path": "/spec/ttlSecondsAfterFinished", "value": 0}]),
            ),
            _ => Verdict::Allow,
        },
    );
    ns.edit("shop", image("web:2"));
    let pod = new_pod(&ns, "migration", "web:2");
    let failed = ns.uid(JOB);
    exit(&ns, &pod, 1);
    ns.condition("shop", "Migrated", "MigrationFailed");
    ns.assert_idle(&reconciler);
    assert_eq!(ns.uid(JOB), failed);
    assert_has(
        ns.run(&["status", "--wait", "shop"]).exits(1).err,
        "MigrationFailed",
    );

    // The status still has the failure, since no reconciler has seen the deletion.
    drop(reconciler);
    ns.kubectl(&["delete", JOB]).ok();
    let mut waiting = Process::spawn(&mut ns.command(&["status", "--wait", "shop"]));
    waiting.wait_log("has yet to see");
    let _reconciler = ns.start(Mode::Watch, &[]);
    exit(&ns, &new_pod(&ns, "migration", "web:2"), 0);
    ns.condition("shop", "Migrated", "Migrated");
    ns.roll_out(APP);
    assert_eq!(waiting.exit_code(), Some(0));
}

#[test]
fn a_migration_is_done_though_an_injected_sidecar_runs_on() {
    let (ns, _reconciler) = serving(json!({}));
    let _webhook = webhook::install(&ns, "pods", |pod| {
        if items(&pod["spec"]["containers"]).len() > 1 {
            return Verdict::Allow;
        }
        let proxy = json!({"name": "proxy", "image": "proxy:1"});
        Verdict::Patch(json!([{"op": "add", "path": "/spec/containers/-", "value": proxy}]))
    });
    ns.edit("shop", image("web:2"));
    let pod = new_pod(&ns, "migration", "web:2");
    report(
        &ns,
        &pod,
        "Running",
        &[
            ended_container("web", 0, ""),
            container("proxy", json!({"running": {}})),
        ],
    );
    ns.wait_gone(&pod);
    ns.condition("shop", "Migrated", "Migrated");
    assert_eq!(ns.first_container(APP)["image"], "web:2");
}

#[test]
fn an_eviction_is_named_and_retried_only_before_the_start() {
    let (ns, _reconciler) = serving(json!({}));
    let evict = |pod: &str, containers: &[Value]| {
        let status = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
        ns.patch(&format!("{pod}/status"), json!({"status": status}));
        report(&ns, pod, "Failed", containers);
    };
    ns.edit("shop", image("web:2"));
    let never_ran = json!({"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}});
    evict(
        &new_pod(&ns, "migration", "web:2"),
        &[container("web", never_ran)],
    );

    evict(
        &new_pod(&ns, "migration", "web:2"),
        &[ended_container("web", 143, "")],
    );
    let message = ns.condition("shop", "Migrated", "MigrationFailed");
    assert_has(&message, "was evicted while it ran");
    assert_lacks(&message, "kubectl logs");
}

#[test]
fn a_stuck_run_gets_an_event_and_gives_way_to_the_corrected_image() {
    let ns = Ns::on(&WITH_SCHEDULES);
    let cron_jobs = json!({"cronJobs": [{"name": "report", "schedule": "@every 2s", "args": ["report"], "retries": 0}]});
    ns.app("shop", merged(image("web:typo"), cron_jobs));
    let _reconciler = ns.start(Mode::Watch, &[]);
    cannot_pull(&ns, &new_pod(&ns, "cron-report", "web:typo"));
    assert_has(
        ns.wait_for_warning("RunStuck"),
        "cannot pull its image web:typo",
    );
    assert_has(
        ns.run(&["status", "shop"]).ok(),
        "Note: Job shop-cron-report-",
    );

    ns.edit("shop", image("web:2"));
    new_pod(&ns, "cron-report", "web:2");
}

#[test]
fn jobs_that_were_orphaned_are_taken_back_and_go_with_the_data() {
    let ns = Ns::on(&FULL);
    let _reconciler = ns.start(Mode::Watch, &[]);
    let spec = migrating(database(json!({"deletionPolicy": "Delete"})));
    ns.app("shop", migrating(json!({})));
    ns.wait_for(JOB);
    ns.end_job(JOB, 1);
    ns.edit("shop", spec.clone());
    let claim = crate::volumes::claim(0);
    ns.wait_for(&claim);

    ns.kubectl(&["delete", "appr", "shop", "--cascade=orphan"])
        .ok();
    let owner = ns.app("shop", spec)["metadata"]["uid"].take();
    wait("the Job to be taken back", || {
        ns.get(JOB)["metadata"]["ownerReferences"][0]["uid"] == owner
    });
    ns.synced("shop");
    ns.delete("applications/shop");
    ns.wait_gone(JOB);
    ns.wait_gone(&claim);
}

#[test]
fn a_read_that_fails_shows_in_the_status_and_in_an_event() {
    let mut ns = Ns::on(&BARE);
    ns.app("shop", json!({}));
    ns.once();
    ns.roll_out(APP);
    ns.once();
    let is_mended = Flag::default();
    let mended = is_mended.clone();
    let _proxy = Proxy::before(&mut ns, move |exchange| {
        if exchange.is("GET", "/secrets/mine") && !mended.is_set() {
            exchange.fail(500, "");
        } else {
            exchange.forward();
        }
    });
    let _reconciler = ns.start(Mode::Poll, &[]);
    ns.edit(
        "shop",
        database(json!({"secret": {"metadata": {"name": "mine"}}})),
    );
    assert_has(
        ns.condition("shop", "Ready", "ReadFailed"),
        "is not carried out",
    );
    ns.wait_for_warning("ReadFailed");
    is_mended.set();
    ns.condition("shop", "Ready", "MissingReference");
}

#[test]
fn a_role_that_cannot_read_clusters_makes_no_database_beside_one() {
    let mut ns = crate::cloudnativepg::namespace(&BARE);
    ns.app("shop", crate::cloudnativepg::on_cluster(json!({})));
    ns.once();
    ns.use_the_released_role();
    ns.edit("shop", database(json!({"provider": null})));
    ns.run(&["--once"]).exits(1);
    assert_has(
        ns.condition("shop", "Ready", "ApplyFailed"),
        "may hold the app's data",
    );
    assert!(!ns.has("statefulsets/shop-statefulset"));
}

/// kubectl's own apply stores no null, whether it creates or patches.
#[test]
fn a_null_in_a_template_deletes_however_kubectl_applies_it() {
    const DB: &str = "statefulsets/shop-statefulset";
    let ns = Ns::on(&BARE);
    let file = |pod: Value| {
        let mut manifest = application("shop", database(json!({})));
        manifest["spec"]["database"]["spec"]["template"] = json!({"spec": pod});
        manifest.to_string()
    };
    let no_probe = json!([{"name": "postgres", "readinessProbe": null}]);
    let present = || {
        [
            &ns.template(DB)["spec"]["affinity"],
            &ns.first_container(DB)["readinessProbe"],
        ]
        .map(Value::is_object)
    };
    let steps = [
        (
            json!({"affinity": null, "containers": no_probe}),
            [false, false],
        ),
        (json!({"hostname": "a"}), [true, true]),
        (json!({"hostname": "a", "affinity": null}), [false, true]),
    ];
    for (pod, expected) in steps {
        let path = ns.file("shop.json", file(pod.clone()));
        let plan = || ns.run(&["--dry-run", "--exit-code", "-f", path.to_str().unwrap()]);
        plan().exits(3);
        ns.apply(&file(pod)).ok();
        ns.once();
        assert_eq!(present(), expected);
        plan().exits(0);
    }
}
