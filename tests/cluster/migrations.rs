//! Migrations. No Job controller runs here, so the tests end each Job themselves.

use crate::dry_run::as_requests;
use crate::support::*;

in_both_modes!(
    a_version_gets_pods_only_after_its_migration,
    a_failure_waits_for_a_person_and_the_old_version_keeps_scaling,
    edits_during_a_migration_kill_nothing_and_only_the_last_is_run,
);

const JOB: &str = "jobs/shop-migrate";
const APP: &str = "deployments/shop-deployment";
const WORKER: &str = "deployments/shop-worker-mail";
const CRON: &str = "cronjobs/shop-cron-report";
const DB: &str = "statefulsets/shop-statefulset";

pub fn whole_app() -> Value {
    json!({
        "migrate": {"command": ["migrate"]},
        "workers": [{"name": "mail", "command": ["mail"]}],
        "cronJobs": [{"name": "report", "schedule": "0 6 * * *", "command": ["report"]}],
    })
}

/// The images of the app, the worker and the CronJob.
fn images(ns: &Ns) -> [Value; 3] {
    let cron = ns.get(CRON)["spec"]["jobTemplate"]["spec"]["template"].take();
    let templates = [ns.template(APP), ns.template(WORKER), cron];
    templates.map(|template| template["spec"]["containers"][0]["image"].clone())
}

#[track_caller]
fn assert_running(ns: &Ns, image: &str) {
    wait(image, || {
        ns.template(JOB)["spec"]["containers"][0]["image"] == image
    });
    ns.condition("shop", "Migrated", "Running");
}

/// Installs web:1, with its migration done.
fn installed(spec: Value) -> Ns<'static> {
    let ns = Ns::on(&BARE);
    ns.app("shop", merged(whole_app(), spec));
    ns.once();
    ns.end_job(JOB, 0);
    ns.once();
    ns
}

fn a_version_gets_pods_only_after_its_migration(mode: Mode) {
    let ns = Ns::on(&BARE);
    ns.app("shop", merged(whole_app(), database(json!({}))));
    let reconciler = ns.start(mode, &[]);
    assert_has(
        ns.condition("shop", "Migrated", "Waiting"),
        "waits for the database",
    );
    assert!(!ns.has(JOB));
    ns.roll_out(DB);
    assert_running(&ns, "web:1");
    assert!(!ns.has(APP) && !ns.has(WORKER) && !ns.has(CRON));
    let job = ns.get(JOB)["spec"].take();
    assert_eq!(job["activeDeadlineSeconds"], 30 * 60);
    assert_eq!(job["backoffLimit"], 0);
    assert_eq!(ns.first_container(JOB)["command"], json!(["migrate"]));

    ns.end_job(JOB, 0);
    ns.condition("shop", "Migrated", "Migrated");
    assert_eq!(images(&ns), ["web:1"; 3]);
    assert_eq!(
        ns.first_container(JOB)["envFrom"],
        ns.first_container(APP)["envFrom"]
    );

    // An upgrade, and then a rollback, which is a version like any other.
    for (old, new) in [("web:1", "web:2"), ("web:2", "web:1")] {
        ns.edit("shop", image(new));
        assert_running(&ns, new);
        assert_eq!(images(&ns), [old; 3]);
        ns.end_job(JOB, 0);
        ns.condition("shop", "Migrated", "Migrated");
        assert_eq!(images(&ns), [new; 3]);
    }

    // A success is remembered, and scaling is no new version.
    ns.kubectl(&["delete", JOB]).ok();
    ns.edit("shop", json!({"replicas": 4}));
    ns.condition("shop", "Migrated", "Migrated");
    ns.assert_idle(&reconciler);
    assert!(!ns.has(JOB));
    assert_eq!(ns.replicas(APP), 4);
}

fn a_failure_waits_for_a_person_and_the_old_version_keeps_scaling(mode: Mode) {
    let ns = installed(json!({"expose": {}}));
    let reconciler = ns.start(mode, &[]);
    let mut moved_port = image("web:2");
    moved_port["template"]["spec"]["containers"][0]["ports"] = json!([{"containerPort": 9090}]);
    let target_port = || ns.get("services/shop")["spec"]["ports"][0]["targetPort"].take();
    ns.edit("shop", moved_port.clone());
    assert_running(&ns, "web:2");
    ns.end_job(JOB, 3);
    let message = ns.condition("shop", "Ready", "MigrationFailed");
    assert_has(&message, "failed with exit code 3; ");
    assert_has(
        &message,
        &format!("`kubectl logs -n {} job/shop-migrate`", ns.name),
    );
    let failed = ns.uid(JOB);

    let workers = json!([{"name": "mail", "command": ["mail"], "replicas": 2}]);
    ns.edit("shop", json!({"replicas": 3, "workers": workers}));
    ns.condition("shop", "Migrated", "MigrationFailed");
    ns.assert_idle(&reconciler);
    assert_eq!(ns.uid(JOB), failed);
    assert_eq!(images(&ns), ["web:1"; 3]);
    assert_eq!([ns.replicas(APP), ns.replicas(WORKER)], [3, 2]);
    assert_eq!(target_port(), 8080);

    // Going back needs no migration, and going forward again is another try.
    ns.edit("shop", image("web:1"));
    ns.condition("shop", "Migrated", "Migrated");
    let left_behind = ns.condition("shop", "SchemaMatches", "NewerMigrationRan");
    assert_has(left_behind, "release 2 (web:2)");
    ns.wait_for_warning("NewerMigrationRan");
    assert_eq!(ns.uid(JOB), failed);
    ns.edit("shop", moved_port);
    assert_running(&ns, "web:2");
    assert_ne!(ns.uid(JOB), failed);
    ns.end_job(JOB, 1);

    // So is the command in the message.
    let message = ns.condition("shop", "Migrated", "MigrationFailed");
    let (_, retry) = message.split_once("to retry").unwrap();
    ns.run_suggested_command(retry);
    assert_running(&ns, "web:2");
    ns.end_job(JOB, 0);
    ns.condition("shop", "Migrated", "Migrated");
    assert_eq!(images(&ns), ["web:2"; 3]);
    assert_eq!(target_port(), 9090);
}

fn edits_during_a_migration_kill_nothing_and_only_the_last_is_run(mode: Mode) {
    let ns = installed(json!({}));
    let _reconciler = ns.start(mode, &[]);
    ns.edit("shop", image("web:2"));
    assert_running(&ns, "web:2");
    ns.start_job(JOB);
    let running = ns.uid(JOB);
    for next in ["web:3", "web:4", "web:5"] {
        ns.edit("shop", image(next));
        assert_has(
            ns.condition("shop", "Migrated", "Waiting"),
            "earlier version",
        );
        assert_eq!(ns.uid(JOB), running);
    }
    ns.end_job(JOB, 0);
    assert_running(&ns, "web:5");
    assert_eq!(images(&ns), ["web:1"; 3]);

    // Not even taking `migrate` out of the spec kills it.
    ns.start_job(JOB);
    ns.edit("shop", json!({"migrate": null}));
    ns.synced("shop");
    assert!(ns.has(JOB));
    ns.end_job(JOB, 0);
    ns.wait_gone(JOB);
}

#[test]
fn a_new_migration_waits_for_the_pod_of_a_deleted_one() {
    let ns = Ns::on(&BARE);
    ns.app("shop", whole_app());
    ns.once();
    ns.create("serviceaccounts", json!({"metadata": {"name": "default"}}));
    let mut pod = ns.template(JOB);
    pod["metadata"]["name"] = "left-behind".into();
    ns.create("pods", pod);
    ns.kubectl(&["delete", JOB]).ok();
    let _reconciler = ns.start(Mode::Watch, &[]);
    assert_has(
        ns.condition("shop", "Migrated", "Waiting"),
        "pod left-behind to end",
    );
    assert!(!ns.has(JOB));
    ns.patch(
        "pods/left-behind/status",
        json!({"status": {"phase": "Failed"}}),
    );
    assert_running(&ns, "web:1");
}

#[test]
fn another_database_needs_the_migration_again() {
    let ns = Ns::on(&BARE);
    let claim = ns.claim("shop", 0, "growing");
    ns.app("shop", merged(whole_app(), database(json!({}))));
    let migrate = || {
        ns.once();
        ns.roll_out(DB);
        ns.once();
        ns.condition("shop", "Migrated", "Running");
        ns.end_job(JOB, 0);
        ns.once();
        ns.condition("shop", "Migrated", "Migrated");
    };
    migrate();

    // The new database does not exist until the primary has rolled.
    ns.edit("shop", database(json!({"dbname": "other"})));
    ns.once();
    assert_has(
        ns.condition("shop", "Migrated", "Waiting"),
        "for the database",
    );
    migrate();

    ns.patch(&claim, json!({"metadata": {"finalizers": null}}));
    ns.delete(&claim);
    ns.claim("shop", 0, "growing");
    // It may hold a snapshot, or nothing. The app stops until a Job has looked.
    ns.once();
    ns.roll_out(APP);
    ns.roll_out(WORKER);
    ns.once();
    ns.succeed_job("jobs/shop-restore-check", "has-tables");
    migrate();
    ns.wait_for_warning("DataReplaced");
}

#[test]
fn the_plan_says_that_a_migration_will_run_and_what_follows() {
    let ns = installed(json!({}));
    ns.edit("shop", image("web:2"));
    let text = ns.run(&["--dry-run"]).ok();
    let (now, later) = text.split_once("Then, if the migration succeeds:").unwrap();
    assert_has(now, "+ create Job shop-migrate");
    assert_has(now, "warning: this runs the migration");
    assert_has(later, "warning: this restarts the worker's pods");
    assert_has(later, "and 3 more with a migration");

    let plan = ns.run(&["--dry-run", "-o=json"]).json();
    ns.requests();
    ns.once();
    assert_eq!(ns.actions(), as_requests(&plan["actions"]));
    ns.run(&["--dry-run", "--exit-code"]).exits(3);
    ns.end_job(JOB, 0);
    ns.once();
    assert_eq!(ns.actions(), as_requests(&plan["afterMigration"]));
}

#[test]
fn render_shows_the_job_and_all_that_follows_it() {
    let manifest = application("shop", merged(whole_app(), database(json!({}))));
    let mut render = binary();
    render.args(["render", "-o=json", "-f", "-"]);
    let rendered = run(&mut render, manifest.to_string().as_bytes()).json();
    let names = items(&rendered["items"]).iter();
    let names: Vec<String> = names.map(|it| text(&it["metadata"]["name"])).collect();
    let last = [
        "shop-migrate",
        "shop-deployment",
        "shop-worker-mail",
        "shop-cron-report",
    ];
    assert_eq!(names[names.len() - 4..], last);
}
