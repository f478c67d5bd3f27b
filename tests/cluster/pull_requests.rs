//! The plan for a repository's files, as CI asks for it.

use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::cloudnativepg::on_cluster;
use crate::dry_run::planned;
use crate::support::*;

fn repository(files: &[(&str, Value)]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content.to_string()).unwrap();
    }
    root
}

fn plan(ns: &Ns, files: &[(&str, Value)], flags: &[&str]) -> Output {
    let root = repository(files);
    let mut command = ns.command(&["--dry-run", "-f", "."]);
    run(command.args(flags).current_dir(&root), b"")
}

/// The warnings of a plan for the Application "shop" with this spec, those of later actions too.
fn warnings(ns: &Ns, spec: Value) -> String {
    let plan = plan(
        ns,
        &[("shop.json", application("shop", spec))],
        &["-o", "json"],
    )
    .exits(0)
    .json();
    let lists = ["actions", "afterRestore", "afterMigration"].map(|key| items(&plan[key]));
    let warnings = lists.into_iter().flatten().map(|it| text(&it["warning"]));
    warnings.collect::<Vec<_>>().join("\n")
}

#[test]
fn subdirectories_are_read_with_the_flag_and_named_without_it() {
    let ns = Ns::on(&BARE);
    let files = [
        ("web.json", application("web", json!({}))),
        (
            "team/deep/api.json",
            application("api", json!({"replics": 1})),
        ),
        (".github/workflow.json", json!({"on": "push"})),
    ];
    let shallow = plan(&ns, &files, &[]).ok();
    assert_has(shallow, "note: did not read ./.github, ./team; add -R");
    let deep = plan(&ns, &files, &["-R"]).exits(1);
    assert_has(
        deep.err,
        "./team/deep/api.json:1: unknown field spec.replics",
    );
    assert_has(
        plan(&ns, &files, &["--prune"]).exits(1).err,
        "./team for removed; add -R",
    );
    let nothing = ns.run(&["--dry-run", "--prune", "-f", "-"]).exits(1);
    assert_has(nothing.err, "holds no objects");
    let none_at_the_top = plan(&ns, &files[1..], &[]).exits(1);
    assert_has(none_at_the_top.err, "holds no Application; did not read");

    let root = repository(&[("team/web.json", application("web", json!({})))]);
    std::os::unix::fs::symlink("..", root.path().join("team/circle")).unwrap();
    let rendered = run(
        binary()
            .args(["render", "-R", "-f", "."])
            .current_dir(&root),
        b"",
    );
    assert_has(
        &rendered.err,
        "did not read ./team/circle; a hidden or linked directory",
    );
    assert_has(rendered.ok(), "name: web-deployment");
}

#[test]
fn a_secret_or_configmap_in_the_files_counts_as_applied() {
    let ns = Ns::on(&BARE);
    let named = |name: &str| json!({"metadata": {"name": name}});
    let spec = database(json!({"secret": named("login"), "configmap": named("config")}));
    let app = ("shop.json", application("shop", spec));
    let object = |kind: &str, name: &str, rest: Value| {
        merged_all([json!({"apiVersion": "v1", "kind": kind}), named(name), rest])
    };
    let config = (
        "config.json",
        object("ConfigMap", "config", json!({"data": {"A": "b"}})),
    );
    let with_login = |password: &str, more: Value| {
        let data = json!({"stringData": {"POSTGRES_PASSWORD": password}});
        let login = ("login.json", object("Secret", "login", merged(data, more)));
        [app.clone(), config.clone(), login]
    };

    let elsewhere = with_login("MARKER", json!({"metadata": {"namespace": "another"}}));
    assert_has(
        plan(&ns, &elsewhere, &[]).exits(1).out,
        "Secret login does not exist",
    );
    let files = with_login("MARKER", json!({}));
    let before = plan(&ns, &files, &["-o", "json"]).exits(0);
    assert_no_marker(&before.out);
    assert_lacks(&before.out, "skipped");
    for (_, manifest) in &files {
        ns.apply(&manifest.to_string()).ok();
    }
    ns.once();
    assert_eq!(ns.actions(), planned(&before.json()));

    plan(&ns, &files, &["--exit-code"]).exits(0);
    let encrypted = with_login(
        "ENC[AES256_GCM,data:abc]",
        json!({"sops": {"version": "3"}}),
    );
    assert_has(
        plan(&ns, &encrypted, &["--exit-code"]).ok(),
        "Secret login is encrypted",
    );
    let changed = plan(&ns, &with_login("MARKER-2", json!({})), &[]).ok();
    assert_has(&changed, "update Secret shop-connection");
    assert_no_marker(&changed);
}

#[test]
fn prune_shows_what_deleting_does_and_whether_the_data_stays() {
    let ns = Ns::on(&BARE);
    let web = ("web.json", application("web", json!({})));
    ns.create("applications", web.1.clone());
    for (name, policy) in [("kept", "Retain"), ("lost", "Delete")] {
        ns.app(name, database(json!({"deletionPolicy": policy})));
        ns.claim(name, 0, "growing");
    }
    ns.once();
    let files = [web];
    plan(&ns, &files, &["--exit-code"]).exits(0);
    plan(&ns, &files, &["--exit-code", "--prune", "-l", "team=a"]).exits(0);

    ns.requests();
    let shown = plan(&ns, &files, &["--exit-code", "--prune"]).exits(3).out;
    assert_has(&shown, "- delete Application kept: it is not in the files");
    assert_has(
        &shown,
        "the data in these claims stays: data-kept-statefulset-0\n",
    );
    assert_has(
        &shown,
        "data-lost-statefulset-0: deletionPolicy is Delete\n    warning: this destroys",
    );
    assert_lacks(&shown, "stays: data-lost");
    let everything = plan(&ns, &[], &["--prune"]).ok();
    assert_has(everything, "delete Application web");
    let mut expected = planned(&plan(&ns, &files, &["--prune", "-o", "json"]).json());
    assert!(!ns.requests().iter().any(Request::is_write));

    ns.delete("applications/kept");
    ns.delete("applications/lost");
    ns.once();
    let mut done = ns.actions();
    for actions in [&mut expected, &mut done] {
        actions.retain(|action| !action.contains(" applications/"));
        actions.sort();
    }
    assert_eq!(done, expected);
}

#[test]
fn prune_spares_an_application_whose_file_the_selector_leaves_out() {
    let ns = Ns::on(&BARE);
    let of_team = |team: &str| {
        let labels = json!({"metadata": {"labels": {"team": team}}});
        merged(application("web", json!({})), labels)
    };
    ns.create("applications", of_team("a"));
    let flags = ["--prune", "--exit-code", "-l", "team=a"];
    plan(&ns, &[("web.json", of_team("b"))], &flags).exits(0);
    plan(&ns, &[], &flags).exits(3);
}

#[test]
fn prune_looks_in_the_namespaces_of_the_files_and_of_the_flags() {
    let [mut home, other] = std::array::from_fn(|_| Ns::on(&BARE));
    home.kubeconfig = home.kubeconfig_for(&BARE.url, &BARE.admin);
    // No other test has this label, so -A finds only these.
    let ours = format!("--selector=test={}", home.name);
    for ns in [&home, &other] {
        let labels = json!({"metadata": {"labels": {"test": home.name}}});
        ns.create(
            "applications",
            merged(application("old", json!({})), labels),
        );
    }
    let placed = json!({"metadata": {"namespace": other.name}});
    let files = [("web.json", merged(application("web", json!({})), placed))];
    for (flags, in_home, in_other) in [
        (vec![], false, true),
        (vec!["-n", &home.name, "-n", &other.name], true, true),
        (vec!["-A"], true, true),
        (vec!["--exclude-namespace", &other.name], false, false),
    ] {
        let shown = plan(&home, &files, &[&["--prune", &ours], &flags[..]].concat()).ok();
        let is_pruned = |ns: &Ns| shown.contains(&format!("{}/old (deleted)", ns.name));
        assert_eq!(
            [&home, &other].map(is_pruned),
            [in_home, in_other],
            "{flags:?}"
        );
    }
}

#[test]
fn the_plan_warns_of_what_no_diff_shows_about_the_data() {
    let ns = Ns::on(&BARE);
    let alpine = database(json!({"image": "postgres:18-alpine"}));
    assert_has(
        warnings(&ns, alpine.clone()),
        "does not work on an Alpine image",
    );
    let plain = database(json!({}));
    assert_eq!(warnings(&ns, plain.clone()).trim(), "");

    let claim = ns.claim("shop", 0, "growing");
    let reused = "the data that was kept in PersistentVolumeClaim data-shop-statefulset-0";
    assert_has(warnings(&ns, plain.clone()), reused);
    ns.app("shop", plain.clone());
    ns.once();
    assert_has(
        warnings(&ns, alpine),
        "restarts the database; the database does not work",
    );

    let renamed = database(json!({"dbname": "other"}));
    assert_has(
        warnings(&ns, renamed.clone()),
        "another database, which is empty",
    );
    let restored = warnings(
        &ns,
        merged(renamed, database(json!({"restore": {"claim": "dumps"}}))),
    );
    assert_has(&restored, "this restores a backup");
    assert_has(&restored, "another database, which is restored");
    assert_lacks(&restored, "empty");
    let migrated = merged(plain.clone(), json!({"migrate": {"command": ["migrate"]}}));
    assert_has(warnings(&ns, migrated), "this runs the migration");

    ns.roll_out("deployments/shop-deployment");
    let all_at_once = merged(
        database(login("login", "new")),
        database(json!({"dbname": "other"})),
    );
    let same_user = database(json!({"secret": {"stringData": {"POSTGRES_USER": null}}}));
    let waiting = application("shop", merged_all([all_at_once, same_user, image("web:2")]));
    let shown = plan(&ns, &[("shop.json", waiting)], &[]).ok();
    let (now, later) = shown.split_once("Then, if the rollout succeeds:").unwrap();
    assert_has(now, "the app gets another database");
    assert_has(now, "PasswordWaiting");
    assert_has(later, "update Secret shop-connection");

    ns.delete("statefulsets/shop-statefulset");
    ns.delete("secrets/shop-connection");
    assert_eq!(warnings(&ns, plain.clone()).trim(), "");
    ns.delete(&claim);
    assert_has(warnings(&ns, plain), "the earlier data is gone");
}

#[test]
fn the_plan_warns_of_a_clusters_data_too() {
    BARE.serve_cloud_native_pg();
    let ns = Ns::on(&BARE);
    ns.app("shop", on_cluster(json!({})));
    ns.once();
    assert_has(
        plan(&ns, &[], &["--prune"]).ok(),
        "Cluster shop-db stays as it is",
    );
    ns.delete("applications/shop");
    assert_has(
        warnings(&ns, on_cluster(json!({}))),
        "the data that was kept in Cluster shop-db",
    );
}

#[test]
fn a_dry_run_names_the_flags_that_it_ignores() {
    let ns = Ns::on(&BARE);
    let output = ns.run(&[
        "--dry-run",
        "--watch",
        "--secret-allow=a.example",
        "--adopt",
    ]);
    assert_eq!(
        output.exits(0).err,
        "note: --dry-run ignores --watch, --secret-allow\n"
    );
    assert_eq!(ns.run(&["--dry-run"]).err, "");
}

#[test]
fn the_documented_job_writes_the_comment_and_fails_only_on_a_problem() {
    let ns = Ns::on(&BARE);
    ns.app("shop", database(login("login", "MARKER-1")));
    ns.app("old", json!({}));
    ns.once();
    let run_job = |spec: Value| {
        let root = repository(&[("apps/team/shop.json", application("shop", spec))]);
        let recipe = documented("docs/pull-requests.md", "job").replace("production", &ns.name);
        let binaries = Path::new(BINARY).parent().unwrap().display();
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .env("PATH", format!("{binaries}:/usr/bin:/bin"));
        shell.env("KUBECONFIG", &ns.kubeconfig).current_dir(&root);
        let code = run(shell.args(["-ec", &recipe]), b"").code;
        let comment = std::fs::read_to_string(root.path().join("plan.md")).unwrap();
        (code, comment.replace(&ns.name, "production"))
    };

    let (code, comment) = run_job(merged(database(login("login", "MARKER-2")), image("web:2")));
    assert_eq!(code, 0);
    assert_no_marker(&comment);
    insta::assert_snapshot!("comment", comment);
    let (code, comment) = run_job(database(json!({"disksize": "-1"})));
    assert_eq!(code, 1);
    assert_has(comment, "**Problem: InvalidSpec**");
}
