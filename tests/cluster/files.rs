//! `-f` and `render`.

use std::path::Path;

use crate::support::*;

const APP: &str = r#"apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata:
  name: web # a comment
spec:
  replicas: 2.0
  suspend: No
  template:
    metadata:
      annotations: {on: "1", 7: x, hash: 39e0819873571590, date: 2026-01-31, time: 12:30, version: 1.2.3, text: "é\t", block: "a\n b\n"}
    spec:
      hostNetwork: True
      hostPID: yes
      hostIPC: y
      priority: 1_000
      activeDeadlineSeconds: 0x1F
      initContainers:
        - &base {name: init, image: "web:1", resources: {limits: {cpu: 0.5, memory: 1e9}}}
      containers:
        - image: "web:1"
          <<: [*base, {name: other, tty: true}]
          name: web
          args:
            - >-
              folded
              text
      volumes:
        - {name: a, secret: {secretName: a, defaultMode: 0644}}
        - {name: b, secret: {secretName: b, defaultMode: 0o400}}
"#;

const OTHER_KINDS: &str = "\
apiVersion: v1
kind: Secret
metadata: {name: a}
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
";

fn render(input: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let mut command = binary();
    command.args(["render", "-n", "default", "-f", "-"]);
    run(command.args(flags), input.as_ref())
}

/// The JSON that kubectl makes of a manifest.
fn read_by_kubectl(manifest: &str) -> String {
    let arguments = ["create", "--dry-run=client", "-o=json", "-f", "-"];
    BARE.kubectl(&arguments, manifest).ok()
}

#[test]
fn files_are_read_as_kubectl_reads_them() {
    let json = read_by_kubectl(APP);
    let expected = render(&json, &["-o", "json"]).ok();
    assert_has(&expected, "\"defaultMode\": 420");

    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{APP}")
            .encode_utf16()
            .flat_map(unit)
            .collect::<Vec<u8>>()
    };
    let among_other_documents = format!("---\n# nothing\n---\n{OTHER_KINDS}---\n\n---\n{APP}...\n");
    let in_a_list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{json}]}}"#);
    let with_tabs_and_escapes = json
        .replace("    ", "\t")
        .replace("example.delivion.de/", "example.delivion.de\\/");
    for form in [
        APP.into(),
        APP.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{APP}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        among_other_documents.into(),
        format!(
            "{{\"apiVersion\": \"v1\", \"kind\": \"Service\", \"a\": \"\\ud83d\\ude00\"}}\n{json}"
        )
        .into(),
        in_a_list.into(),
        with_tabs_and_escapes.into(),
    ] {
        let rendered = render(&form, &["-o", "json"]).ok();
        assert_eq!(rendered, expected, "{}", String::from_utf8_lossy(&form));
    }
    assert_eq!(
        render(format!("{OTHER_KINDS}---\n{APP}"), &[]).err,
        "note: skipped 2 objects of other kinds\n"
    );

    // And the YAML that comes out reads the same to kubectl as the JSON.
    let annotations = json!({
        "y": "n",
        "a": "0644",
        "b": "1_000",
        "c": "on",
        "d": "1e3",
        "e": "a\tb\n\tc\n",
        "f": "\u{85}\u{202e}",
        "g": " ~",
    });
    let spec = json!({"template": {"metadata": {"annotations": annotations}}});
    let tricky = application("web", spec).to_string();
    let as_yaml = render(&tricky, &[]).ok();
    let as_json = render(&tricky, &["-o", "json"]).ok();
    assert_eq!(read_by_kubectl(&as_yaml), read_by_kubectl(&as_json));
}

#[test]
fn a_directory_means_its_manifests() {
    let dir = tempfile::tempdir().unwrap();
    for (file, content) in [
        ("a.yaml", APP.into()),
        ("b.json", application("b", json!({})).to_string()),
        ("README.md", "# no".into()),
    ] {
        std::fs::write(dir.path().join(file), content).unwrap();
    }
    let render_path = |path: &Path, flags: &[&str]| {
        run(binary().args(["render", "-f"]).arg(path).args(flags), b"")
    };
    let rendered = render_path(dir.path(), &["-o", "json"]).json();
    let names: Vec<String> = items(&rendered["items"])
        .iter()
        .map(|child| text(&child["metadata"]["name"]))
        .collect();
    assert_eq!(names, ["b-deployment", "web-deployment"]);

    std::fs::write(dir.path().join("c.yml"), APP).unwrap();
    let twice = render_path(dir.path(), &["-o", "json"]).exits(1);
    assert_has(twice.err, "c.yml:1: Application web is already defined at");

    let empty = dir.path().join("empty");
    std::fs::create_dir(&empty).unwrap();
    let nothing = render_path(&empty, &[]).exits(1);
    assert_has(nothing.err, "holds no Application");

    let missing = render_path(Path::new("/nonexistent"), &[]).exits(1);
    assert_has(missing.err, "cannot read /nonexistent");
}

#[test]
fn render_masks_secrets_and_marks_what_only_a_run_knows() {
    let external = json!({"externalsecret": {"url": "https://u:MARKER@vault.example"}});
    let app = application("web", merged(database(login("login", "MARKER")), external));
    let given = app.to_string();
    let secret = |output: &Output, name: &str| {
        let rendered = output.json();
        let mut children = items(&rendered["items"]).iter();
        let found = children.find(|child| child["metadata"]["name"] == name);
        found.expect(name)["stringData"].clone()
    };

    let mut annotated = app;
    annotated["spec"]["database"]["spec"]["secret"]["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": "MARKER"});
    assert_lacks(render(annotated.to_string(), &[]).ok(), "MARKER");
    assert_has(
        render(&given, &["-l", "tier=none"]).err,
        "left out 1 Application",
    );

    let unknown = "(known only at run time)";
    let masked = render(&given, &["-o", "json"]);
    assert_eq!(
        secret(&masked, "login"),
        json!({"POSTGRES_USER": "***", "POSTGRES_PASSWORD": "***"})
    );
    assert_has(secret(&masked, "web-externalsecret").to_string(), unknown);

    let show_secrets = ["-o", "json", "--show-secrets"];
    let shown = render(&given, &show_secrets);
    assert_eq!(secret(&shown, "web-connection")["PGPASSWORD"], "MARKER");

    let generated = json!({});
    let referenced = json!({"secret": {"metadata": {"name": "mine"}}});
    for spec in [generated, referenced] {
        let app = application("web", database(spec));
        let shown = render(app.to_string(), &show_secrets);
        let connection = secret(&shown, "web-connection");
        assert_eq!(connection["PGPASSWORD"], unknown);
        assert_eq!(connection["DATABASE_URL"], unknown);
        assert_eq!(connection["PGHOST"], "web-service");
    }
}

#[test]
fn the_examples_apply_and_render_what_a_run_creates() {
    let ns = Ns::on(&BARE);
    let examples = format!("{ROOT}/manifests/examples");
    ns.kubectl(&["apply", "--dry-run=server", "-f", &examples])
        .ok();
    let exposed = serde_saphyr::from_str(&documented("docs/exposing.md", "example")).unwrap();
    let exposed = application("exposed", exposed).to_string();
    let whole = documented("README.md", "application");
    for manifest in [exposed, whole] {
        let manifest = ns.file("manifest.yaml", manifest);
        ns.run(&["--dry-run", "-f", manifest.to_str().unwrap()])
            .ok();
    }
    let shop = format!("{examples}/shop.yaml");
    ns.kubectl(&["apply", "-f", &shop]).ok();
    ns.once();
    let rendered = run(binary().args(["render", "-f", &shop]), b"").ok();
    let list_names = ["create", "--dry-run=client", "-o=name", "-f", "-"];
    let names = BARE.kubectl(&list_names, &rendered).ok();
    let mut names: Vec<String> = names
        .lines()
        .map(|name| name.replace(".apps", "").replace('/', "s/"))
        .collect();
    names.sort();
    assert_eq!(names, ns.names());
}
