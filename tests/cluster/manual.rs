//! The manual says what the program does, and its links lead somewhere.

use std::path::{Path, PathBuf};
use std::process::Command;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::support::*;

/// A row of `docs/fields.md` for each field below `schema`.
fn field_rows(path: &str, schema: &Value, rows: &mut Vec<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let mut type_ = type_of(field);
        if items(&schema["required"]).contains(&json!(name)) {
            type_ += ", required";
        }
        let meaning = text(&field["description"]).replace('<', "\\<");
        rows.push(format!("| `{}` | {type_} | {meaning} |", &path[1..]));
        // Kubernetes defines what is in a condition.
        if field["type"] == "array" && name != "conditions" {
            field_rows(&format!("{path}[]"), &field["items"], rows);
        }
        field_rows(&path, field, rows);
    }
}

fn type_of(field: &Value) -> String {
    let choices: Vec<&str> = items(&field["enum"])
        .iter()
        .filter_map(Value::as_str)
        .collect();
    match field["type"].as_str() {
        _ if !choices.is_empty() => format!("`{}`", choices.join("`, `")),
        None => "number or string".into(),
        Some("object") => "map".into(),
        Some("array") => "list".into(),
        Some(other) => other.into(),
    }
}

#[test]
fn the_reference_has_every_field_of_the_crd_and_no_other() {
    let crd: Value = serde_saphyr::from_str(&project_file("manifests/crd.yaml")).unwrap();
    let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let mut expected = Vec::new();
    for part in ["spec", "status"] {
        field_rows(
            &format!(".{part}"),
            &root["properties"][part],
            &mut expected,
        );
    }
    let page = project_file("docs/fields.md");
    let is_a_field = |line: &&str| line.starts_with("| `spec.") || line.starts_with("| `status.");
    let rows: Vec<&str> = page.lines().filter(is_a_field).collect();
    for row in &expected {
        assert!(
            rows.contains(&row.as_str()),
            "add to docs/fields.md:\n{row}"
        );
    }
    for row in &rows {
        assert!(
            expected.contains(&row.to_string()),
            "the CRD has no such field:\n{row}"
        );
    }
    assert_eq!(rows.len(), expected.len(), "a row is there twice");
}

fn files_under(directory: &str, extension: &str) -> Vec<PathBuf> {
    let mut files = project_files(directory);
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    files
}

/// What a link to each heading ends with, as GitHub spells it.
fn anchors(page: &Path) -> Vec<String> {
    let markdown = std::fs::read_to_string(page).unwrap();
    let mut anchors = Vec::new();
    let mut heading = String::new();
    for event in Parser::new(&markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|c| c.is_alphanumeric() || " -_".contains(c));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut pages = files_under("docs", "md");
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name)));
    let mut broken = Vec::new();
    for page in pages {
        let markdown = std::fs::read_to_string(&page).unwrap();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            let Event::Start(Tag::Link { dest_url, .. }) = event else {
                continue;
            };
            if dest_url.starts_with("https://") {
                continue;
            }
            let (file, anchor) = dest_url.split_once('#').unwrap_or((&dest_url, ""));
            let target = match file {
                "" => page.clone(),
                file => page.with_file_name(file),
            };
            if !target.exists() || !anchor.is_empty() && !anchors(&target).contains(&anchor.into())
            {
                broken.push(format!("{}: {dest_url}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_guarantee_names_a_test_that_exists() {
    let files = [files_under("src", "rs"), files_under("tests", "rs")].concat();
    let sources: String = files
        .iter()
        .map(|it| std::fs::read_to_string(it).unwrap())
        .collect();
    let page = project_file("docs/guarantees.md");
    let last_cells = page
        .lines()
        .filter_map(|row| row.strip_suffix(" |")?.rsplit(" | ").next());
    let names: Vec<&str> = last_cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    assert!(
        names.len() > 50,
        "the page's tables have changed their form"
    );
    let exists = |name: &&str| match name.strip_suffix("::") {
        Some(module) => sources.contains(&format!("mod {module};")),
        None => sources.contains(&format!("fn {name}(")),
    };
    let missing: Vec<&str> = names.into_iter().filter(|name| !exists(name)).collect();
    assert_eq!(missing, [""; 0]);
}

/// `scripts/check-install` covers `cargo install`.
#[test]
fn the_readmes_commands_give_the_plan_that_it_shows() {
    let ns = Ns::on(&BARE);
    let checkout = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(
        format!("{ROOT}/manifests"),
        checkout.path().join("manifests"),
    )
    .unwrap();
    let binaries = Path::new(BINARY).parent().unwrap().display();
    let path = format!("{binaries}:{}", std::env::var("PATH").unwrap());
    let shell = |command: &str| {
        let mut shell = Command::new("bash");
        shell
            .args(["-e", "-o", "pipefail", "-c", command])
            .current_dir(&checkout);
        shell
            .env("PATH", &path)
            .env("KUBECACHEDIR", BARE.dir.join("cache"));
        shell.env("KUBECONFIG", ns.kubeconfig_for(&BARE.url, &BARE.admin));
        run(&mut shell, b"").ok()
    };
    let start = documented("README.md", "start");
    shell(
        start
            .strip_prefix("cargo install --locked --path .")
            .unwrap(),
    );

    let session = documented("README.md", "plan");
    let mut replayed = String::new();
    for command in session.lines().filter_map(|line| line.strip_prefix("$ ")) {
        replayed += &format!("$ {command}\n{}", shell(command));
    }
    assert_eq!(replayed.replace(&ns.name, "default"), session);
}
