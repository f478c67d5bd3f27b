//! Flags, exit codes and messages, and the CRD.

use std::process::Stdio;

use crate::support::*;

#[track_caller]
fn assert_one_line(output: Output, parts: &[&str]) {
    let output = output.exits(1);
    assert_eq!(output.err.lines().count(), 1, "{}", output.err);
    for part in parts {
        assert_has(&output.err, part);
    }
}

/// Runs the binary with no cluster to find.
fn offline(arguments: &[&str]) -> Output {
    run(binary().args(arguments), b"")
}

#[test]
fn the_shipped_crd_is_the_generated_one() {
    let shipped = project_file("manifests/crd.yaml");
    let generated = offline(&["crd"]).ok();
    assert!(
        generated == shipped,
        "run: cargo run -- crd > manifests/crd.yaml"
    );
}

#[test]
fn the_crd_explains_itself_and_refuses_what_could_never_work() {
    let ns = Ns::on(&BARE);
    // The server publishes a CRD's schema a little after it serves its objects.
    let explained = wait_for("the schema", || {
        let explained = ns.kubectl(&["explain", "appr.spec.database.spec.disksize"]);
        (explained.code == 0).then_some(explained.out)
    });
    assert_has(explained, "It can grow, never shrink");

    let refusal = |name: &str, spec: Value| {
        let manifest = application(name, spec).to_string();
        ns.apply(&manifest).exits(1).err
    };
    assert_has(
        refusal(&"a".repeat(41), database(json!({}))),
        "at most 40 characters",
    );
    assert_has(refusal(&"a".repeat(64), json!({})), "at most 63 characters");
    assert_has(refusal("a.b", json!({"expose": {}})), "use no dots");
    for (spec, cause) in [
        (json!({"disksize": "-1Gi"}), "use a positive size"),
        (json!({"disksize": "1GB"}), "use a positive size"),
        (json!({"clustersize": -1}), "greater than or equal to 0"),
    ] {
        assert_has(refusal("a", database(spec)), cause);
    }
    assert_has(refusal("a", json!({"replics": 1})), "unknown field");

    // The longest names, and a size in bytes, work.
    let sized = database(json!({"disksize": 1_000_000_000}));
    ns.app(&"a".repeat(40), merged(sized, json!({"expose": {}})));
    ns.app(&"b".repeat(63), json!({"expose": {}}));
    ns.once();
}

#[test]
fn each_way_of_not_reaching_a_cluster_gets_one_message_with_the_fix() {
    let ns = Ns::on(&BARE);
    let with = |kubeconfig: std::path::PathBuf, mode: &str| {
        run(binary().arg("--kubeconfig").arg(kubeconfig).arg(mode), b"")
    };
    assert_one_line(offline(&[]), &["no kubeconfig found", "--kubeconfig"]);
    assert_one_line(
        with("/nonexistent/config".into(), "--once"),
        &["/nonexistent/config", "check --kubeconfig"],
    );
    let broken = with(
        ns.file("broken", "users: [{name: u, user: {token: MARKER}"),
        "--once",
    );
    assert!(!broken.err.contains("MARKER"));
    assert_one_line(broken, &["kubeconfig is not valid", "kubectl config view"]);
    assert_one_line(
        ns.run(&["--context", "other"]),
        &["no context other", "get-contexts"],
    );

    let silent = server::Server::http(|_, _| {});
    for mode in ["--once", "--dry-run", "status"] {
        assert_one_line(
            with(ns.kubeconfig_for(&silent.url, "t"), mode),
            &[
                "cannot reach the API server at 127.0.0.1",
                "check that it runs",
            ],
        );
        assert_one_line(
            with(ns.kubeconfig_for(&BARE.url, "wrong"), mode),
            &["did not accept our credentials", "log in again"],
        );
        assert_one_line(
            with(ns.kubeconfig_for(&BARE.url, &ns.account("none")), mode),
            &["cannot list resource \"applications\"", "role.yaml"],
        );
    }
    assert_one_line(
        ns.run(&["--listen", &silent.address.to_string()]),
        &["cannot listen on", "in use", "choose another --listen"],
    );
    assert_one_line(
        ns.run(&["--secret-ca-file", &format!("{ROOT}/LICENSE")]),
        &["holds no certificate"],
    );
}

#[test]
fn a_bad_flag_exits_2_with_the_fix() {
    for (arguments, fix) in [
        ("--interval 2", "such as 2s"),
        ("--interval 0s", "from 10ms"),
        ("--concurrency 0", "1..=1024"),
        ("-n a,b", "repeat the flag"),
        ("-n a -A", "cannot be used with"),
        ("-l a=b=c", "key=value"),
        ("--secret-allow https://vault", "no scheme"),
        ("--listen 8080", ":8080"),
        ("-f x.yaml", "--dry-run"),
        ("--exit-code", "--dry-run"),
        ("--once status", "cannot come before"),
        ("restore shop", "--with-data"),
    ] {
        let arguments: Vec<&str> = arguments.split(' ').collect();
        assert_has(offline(&arguments).exits(2).err, fix);
    }
}

#[test]
fn scope_flags_choose_the_namespaces() {
    let plane = Plane::start("");
    let all: [Ns; 4] = std::array::from_fn(|_| Ns::on(&plane));
    for ns in &all {
        ns.app("web", json!({}));
    }
    let done = || {
        all.each_ref()
            .map(|ns| ns.has("deployments/web-deployment"))
    };
    let [a, b, c, d] = &all;

    let kubeconfig = a.kubeconfig.to_str().unwrap();
    offline(&["-kubeconfig", kubeconfig, "--once"]).ok();
    assert_eq!(done(), [true, false, false, false]);
    let search_path = format!("/nonexistent:{kubeconfig}");
    run(binary().env("KUBECONFIG", search_path).arg("--once"), b"").ok();

    let only_b = [
        "--once",
        "-n",
        &b.name,
        "-n",
        &c.name,
        "--exclude-namespace",
        &c.name,
    ];
    a.run(&only_b).ok();
    assert_eq!(done(), [true, true, false, false]);

    let reconciler = a.start(Mode::Watch, &["-A", "--exclude-namespace", &d.name]);
    c.synced("web");
    reconciler.ticks(2);
    assert_eq!(done(), [true, true, true, false]);

    let nothing_left = a.run(&["--once", "--exclude-namespace", &a.name]);
    assert_has(nothing_left.exits(2).err, "leaves no namespace");
}

#[test]
fn help_has_examples_and_completions_know_the_flags() {
    assert_has(
        offline(&["--help"]).ok(),
        "app-reconciler --dry-run -f apps/",
    );
    for shell in ["bash", "zsh", "fish"] {
        let script = offline(&["completions", shell]).ok();
        for word in [
            "exclude-namespace",
            "history",
            "download",
            "with-data",
            "psql",
        ] {
            assert_has(&script, word);
        }
    }
}

#[test]
fn the_docs_name_every_flag() {
    let page = project_file("docs/command.md");
    let mut help = offline(&["--help"]).ok();
    for subcommand in [
        "render", "status", "history", "backups", "rollback", "run", "psql", "rehearse",
    ] {
        help += &offline(&[subcommand, "--help"]).ok();
    }
    let words = help.split([' ', '\n', ')']);
    for flag in words.filter(|word| word.starts_with("--")) {
        assert_has(&page, flag.trim_end_matches(['.', ',']));
    }
}

#[test]
fn a_reader_that_leaves_is_no_error() {
    let shop = format!("{ROOT}/manifests/examples/shop.yaml");
    for arguments in [
        &["crd"][..],
        &["completions", "bash"],
        &["render", "-f", &shop],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = binary()
            .args(arguments)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        assert!(output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn status_says_why_an_app_is_not_ready() {
    let ns = Ns::on(&BARE);
    ns.app("web", json!({}));
    let two_instances = database(json!({"clustersize": 2}));
    ns.app(
        "shop",
        merged(two_instances, json!({"expose": {}, "replicas": 2})),
    );
    ns.once();
    ns.app("new", json!({}));
    ns.claim("shop", 0, "growing");
    ns.roll_out("deployments/web-deployment");
    ns.roll_out("statefulsets/shop-statefulset");
    ns.patch(
        "deployments/shop-deployment/status",
        json!({"status": {"observedGeneration": 1, "replicas": 2}}),
    );
    ns.create("serviceaccounts", json!({"metadata": {"name": "default"}}));
    let mut pod = image("shop:1")["template"].take();
    pod["metadata"] = json!({"name": "shop-1", "labels": {"example.delivion.de/app": "shop"}});
    ns.create("pods", pod);
    let waiting = json!({
        "reason": "ImagePullBackOff",
        "message": "Back-off pulling image \"shop:1\"\x1b[2J",
    });
    let container = json!({"name": "web", "image": "shop:1", "state": {"waiting": waiting}});
    ns.patch(
        "pods/shop-1/status",
        json!({"status": {"containerStatuses": [container]}}),
    );
    ns.run(&["--once", "-l", "!none"]).ok();
    ns.edit("new", image("web:2"));

    let status = |arguments: &[&str]| {
        let mut command = binary();
        command.env("KUBECONFIG", BARE.dir.join("kubeconfig"));
        command.args(["status", "-n", &ns.name]).args(arguments);
        run(&mut command, b"")
    };
    let namespace_cell = format!("{:9}", ns.name);
    insta::assert_snapshot!(
        "status_table",
        status(&[]).ok().replace(&namespace_cell, "default  ")
    );
    // The server's own check of addresses warns of a Service that is made while it runs.
    ns.kubectl(&[
        "delete",
        "events",
        "--field-selector=reason=ClusterIPNotAllocated",
    ])
    .ok();
    insta::assert_snapshot!(
        "status_tree",
        status(&["shop"]).ok().replace(&ns.name, "default")
    );
    let json = status(&["shop", "-o", "json"]).json()["applications"][0].take();
    assert_eq!(json["ready"], false);
    assert_eq!(json["reason"], "Progressing");
    assert_eq!(json["children"][0]["pods"][0]["name"], "shop-1");
    assert_one_line(status(&["absent"]), &["no Application absent", "status -A"]);
}
