//! Finds the Applications in files, as kubectl would, and checks them.

use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::schema::{self, Severity};
use super::settings;
use super::sources::{self, Depth, SIZE_LIMIT};
use super::yaml::{self, Document, Flaw, Step};
use crate::api::Metadata;
use crate::error::{Error, Result};
use crate::format::plural;
use crate::objects::{Kind, Object, entries, items, names, set};
use crate::plan::check_metadata;
use crate::{scan, text};

/// An API group within this many edits of ours is a typo, and any other is someone else's.
const MAX_TYPOS_IN_GROUP: usize = 3;

/// How the command reads its files.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    pub depth: Depth,
    /// Secrets and ConfigMaps are kept, and not skipped like other kinds.
    pub keeps_settings: bool,
    /// What the files lack counts as removed. So a directory may be empty, and none may be skipped.
    pub is_whole: bool,
}

/// What the files of all `-f` flags hold.
#[derive(Default)]
pub struct Files {
    reading: Reading,
    pub(super) applications: Vec<Found>,
    pub(super) settings: Vec<Object>,
    pub(super) notes: Vec<String>,
    /// How many objects of other kinds there were.
    skipped: usize,
}

/// An Application in a file.
pub(super) struct Found {
    /// Its file and line.
    pub origin: String,
    pub object: Object,
}

pub fn read(paths: &[PathBuf], reading: Reading) -> Result<Files> {
    let mut files = Files {
        reading,
        ..Files::default()
    };
    for path in paths {
        files.add_path(path)?;
    }
    if files.skipped > 0 {
        let objects = plural(files.skipped, "object");
        files
            .notes
            .push(format!("skipped {objects} of other kinds"));
    }
    if files.applications.is_empty() && !files.settings.is_empty() {
        files
            .notes
            .push("the files hold no Application to plan their Secrets and ConfigMaps for".into());
    }
    // An empty stream is more often a generator that failed than a wish to delete everything.
    let may_be_empty = reading.is_whole && paths.iter().all(|path| path.is_dir());
    if files.skipped + files.applications.len() + files.settings.len() == 0 && !may_be_empty {
        return Err(Error::Message(
            "the input holds no objects; give -f a file with an Application in it".into(),
        ));
    }
    Ok(files)
}

impl Files {
    fn add_path(&mut self, path: &Path) -> Result<()> {
        let count_before = self.applications.len();
        let sources = sources::expand(path, self.reading.depth)?;
        for file in sources.files {
            let bytes = sources::read(&file)?;
            let name = sources::name(&file);
            self.add_file(&name, &bytes).map_err(Error::Message)?;
        }
        let unread = sources.skipped.iter().find(|it| sources::may_enter(it));
        if let Some(unread) = unread.filter(|_| self.reading.is_whole) {
            return Err(Error::Message(format!(
                "--prune would take the Applications in {} for removed; add -R",
                unread.display()
            )));
        }
        let note = self.note_on_skipped(&sources.skipped);
        // Without this, a CI job that points at the wrong level would pass for ever.
        let is_empty = path.is_dir() && self.applications.len() == count_before;
        if is_empty && !self.reading.is_whole {
            let fix = note.unwrap_or_else(|| "give -f a directory that has one".into());
            let path = path.display();
            return Err(Error::Message(format!(
                "{path} holds no Application; {fix}"
            )));
        }
        self.notes.extend(note);
        Ok(())
    }

    fn note_on_skipped(&self, directories: &[PathBuf]) -> Option<String> {
        let names: Vec<String> = directories.iter().map(|it| sources::name(it)).collect();
        let names = text::shorten(&names.join(", "), 500);
        let fix = match self.reading.depth {
            Depth::OwnFiles => "add -R to read subdirectories",
            Depth::Recursive => "a hidden or linked directory needs its own -f",
        };
        (!directories.is_empty()).then(|| format!("did not read {names}; {fix}"))
    }

    fn add_file(&mut self, file: &str, bytes: &[u8]) -> Result<(), String> {
        if bytes.len() > SIZE_LIMIT {
            let mebibytes = SIZE_LIMIT >> 20;
            return Err(format!("{file} is larger than {mebibytes} MiB; split it"));
        }
        let text = text::decode(bytes).map_err(|cause| format!("{file} {cause}"))?;
        let documents = yaml::parse(&text)
            .map_err(|error| format!("{file}:{}: {}", error.line, error.cause))?;
        for document in &documents {
            let location = Location {
                file,
                document,
                path: Vec::new(),
            };
            self.add_object(&document.value, &location)?;
        }
        Ok(())
    }

    fn add_object(&mut self, object: &Value, location: &Location) -> Result<(), String> {
        let kind = object["kind"].as_str();
        let api_version = object["apiVersion"].as_str();
        let (Some(kind), Some(api_version)) = (kind, api_version) else {
            return Err(format!(
                "{location}: this is no Kubernetes object: it needs apiVersion and kind"
            ));
        };
        if location
            .field("kind")
            .flaw()
            .is_some_and(|(_, it)| it == Flaw::RepeatedKey)
        {
            let field = location.field("kind");
            return Err(format!(
                "{field}: kind appears twice; put a line with --- between two objects"
            ));
        }
        let is_encrypted = object["sops"].is_object();
        if is_encrypted && kind.starts_with("ENC[") {
            return self.skip_unreadable(location);
        }
        if kind.ends_with("List") && object.get("items").is_some() {
            return self.add_list(object, location);
        }

        if self.reading.keeps_settings
            && let Some(settings) = settings::read(object)
        {
            self.settings.push(settings);
            return Ok(());
        }

        // Other projects have a kind named Application too, so the group decides.
        let group = api_version.split('/').next().unwrap_or_default();
        if strsim::levenshtein(group, names::GROUP) > MAX_TYPOS_IN_GROUP {
            self.skipped += 1;
            return Ok(());
        }
        if api_version != names::API_VERSION {
            let field = location.field("apiVersion");
            return Err(format!(
                "{field}: apiVersion must be {}",
                names::API_VERSION
            ));
        }
        if kind != "Application" {
            let field = location.field("kind");
            return Err(format!("{field}: kind must be Application"));
        }
        if is_encrypted {
            return Err(encrypted(location));
        }
        if let Some((place, flaw)) = location.flaw() {
            return Err(format!("{place}: {flaw}"));
        }
        if scan::is_too_heavy_a_spec(&object["spec"].to_string()) {
            let (field, limit) = (location.field("spec"), scan::SPEC_LIMIT);
            return Err(format!(
                "{field}: spec is beyond {limit}; split the app into several Applications"
            ));
        }
        self.add_application(object.clone(), location)
    }

    /// Even its kind is encrypted. Most such files hold a Secret.
    fn skip_unreadable(&mut self, location: &Location) -> Result<(), String> {
        if self.reading.is_whole {
            return Err(encrypted(location));
        }
        self.notes.push(encrypted(location));
        self.skipped += 1;
        Ok(())
    }

    fn add_list(&mut self, list: &Value, location: &Location) -> Result<(), String> {
        let items_location = location.field("items");
        for (index, item) in items(&list["items"]).iter().enumerate() {
            self.add_object(item, &items_location.join(&[Step::Item(index)]))?;
        }
        Ok(())
    }

    fn add_application(&mut self, mut json: Value, location: &Location) -> Result<(), String> {
        set(&mut json, "status", Value::Null);
        for finding in schema::check(&json) {
            let message = format!("{}: {}", location.join(&finding.path), finding.message);
            match finding.severity {
                Severity::Error => return Err(message),
                Severity::Note => self.notes.push(message),
            }
        }
        let metadata = &json["metadata"];
        if let Some(key) = invalid_name_in(metadata) {
            return Err(format!(
                "{}: metadata.{key} must be a name of lower-case letters, digits, '-' and '.'",
                location.field("metadata")
            ));
        }

        check_metadata("metadata", Some(&labels_and_annotations(metadata)))
            .map_err(|cause| format!("{}: {cause}", location.field("metadata")))?;
        if json["spec"].to_string().len() > names::LARGEST_ANNOTATIONS {
            self.notes.push(format!(
                "{location}: this is too large for the annotation that a plain `kubectl apply` \
                 copies it into; apply it with --server-side"
            ));
        }

        // What `kubectl get` adds belongs to the object that it was read from.
        let kept = json!({
            "metadata": {
                "name": metadata["name"],
                "namespace": metadata["namespace"],
                "labels": metadata["labels"],
            },
            "spec": json["spec"],
        });
        self.applications.push(Found {
            origin: location.to_string(),
            object: Object::new(Kind::Application, kept),
        });
        Ok(())
    }
}

fn encrypted(location: &Location) -> String {
    format!(
        "{location}: this is encrypted with SOPS; decrypt it first, as in `sops decrypt FILE | app-reconciler ... -f -`"
    )
}

fn labels_and_annotations(metadata: &Value) -> Metadata {
    let texts = |group: &str| {
        let given = entries(&metadata[group]);
        let texts = given.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into())));
        Some(texts.collect())
    };
    Metadata {
        labels: texts("labels"),
        annotations: texts("annotations"),
    }
}

/// The key, `name` or `namespace`, whose value Kubernetes would refuse.
fn invalid_name_in(metadata: &Value) -> Option<&'static str> {
    let name = metadata["name"].as_str().unwrap_or_default();
    if !names::is_valid(name) {
        return Some("name");
    }
    let namespace = metadata["namespace"].as_str().unwrap_or_default();
    if !namespace.is_empty() && !names::is_valid(namespace) {
        return Some("namespace");
    }
    None
}

/// A value's place in a file. It is displayed as `file:line`.
struct Location<'a> {
    file: &'a str,
    document: &'a Document,
    path: Vec<Step>,
}

impl Location<'_> {
    fn join(&self, steps: &[Step]) -> Self {
        Self {
            path: [&self.path, steps].concat(),
            ..*self
        }
    }

    /// The first one in this value.
    fn flaw(&self) -> Option<(Self, Flaw)> {
        let mut flaws = self.document.flaws.iter();
        let (path, flaw) = flaws.find(|(path, _)| path.starts_with(&self.path))?;
        Some((self.join(&path[self.path.len()..]), *flaw))
    }

    fn field(&self, name: &str) -> Self {
        self.join(&[Step::Field(name.into())])
    }
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.document.line_of(&self.path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::preview::render::{self, Secrets};

    /// MARK is the secret value, which no message may quote.
    const APP: &str = "\
apiVersion: example.delivion.de/v1alpha1
kind: Application
metadata: {name: a}
spec:
  template:
    spec:
      containers:
      - name: web
        image: web:1
  database:
    spec:
      secret:
        stringData:
          P: MARK
";

    fn read(text: &str) -> Result<Files, String> {
        let mut files = Files::default();
        files.add_file("f", text.as_bytes())?;
        Ok(files)
    }

    /// Twelve lines, each of which repeats the one before it nine times.
    fn alias_bomb() -> String {
        let mut text = "a0: &a0 [MARK, MARK]\n".to_owned();
        for level in 1..12 {
            let aliases = format!("*a{},", level - 1).repeat(9);
            text += &format!("a{level}: &a{level} [{aliases}]\n");
        }
        text
    }

    #[test]
    fn a_bad_file_gets_its_line_and_cause_and_no_value() {
        let cases = [
            (
                APP.replace("  template", "  replics: 2\n  template"),
                "f:5: unknown field spec.replics; did you mean replicas?",
            ),
            (
                APP.replace("  database:\n", "  database:\n    minReadySeconds: 5\n"),
                "f:11: unknown field spec.database.minReadySeconds; it belongs at spec.minReadySeconds",
            ),
            (
                APP.replace("  template", "  dbname: a\n  template"),
                "f:5: unknown field spec.dbname; it belongs at spec.database.spec.dbname",
            ),
            (
                APP.replace("  template", "  containers: []\n  template"),
                "it belongs at spec.template.spec.containers",
            ),
            (
                APP.replace("  template", "  image: a\n  template"),
                "it belongs at spec.template.spec.containers[].image",
            ),
            (
                APP.replace("  template", "  teleportation: fast\n  template"),
                "f:5: unknown field spec.teleportation; docs/fields.md lists the fields",
            ),
            (
                APP.replace("image:", "imgae:"),
                "f:9: unknown field spec.template.spec.containers[0].imgae; did you mean image?",
            ),
            (
                format!(
                    "---\n# none\n---\n{}",
                    APP.replace("stringData", "stringdata")
                ),
                "f:16: unknown field",
            ),
            (
                APP.replace("MARK", "[MARK]"),
                "f:14: spec.database.spec.secret.stringData.P must be a string",
            ),
            (
                APP.replace("\n          P: MARK", " {P:MARK}"),
                "f:13: spec.database.spec.secret.stringData.P has no value; put a space after",
            ),
            (
                APP.replace("MARK", "1234"),
                "must be a string; put it in quotes",
            ),
            (
                APP.replace("stringData:\n          P: MARK", "stringData: MARK"),
                "f:13: spec.database.spec.secret.stringData must be a map",
            ),
            (APP.replace("MARK", "*MARK"), "f:14: "),
            (APP.replace("MARK", "!MARK"), "f:14: "),
            (APP.replace("MARK", "\"MARK"), "f:1"),
            (APP.replace("MARK", "MARK: x"), "f:14: "),
            (
                APP.replace("P: MARK", "P: MARK\n          P: MARK"),
                "f:15: a key appears twice",
            ),
            (
                APP.replace("      secret:", "      deletionPolicy: MARK\n      secret:"),
                "one of Retain, Delete",
            ),
            (
                APP.replace("P: MARK", "P: MARK\n          <<: {P: other}"),
                "f:14: kubectl replaces this key",
            ),
            (APP.replace("P: MARK", "<<: MARK"), "f:14: << takes a map"),
            (APP.replace("MARK", ".inf"), "f:14: a number is infinite"),
            (
                format!("{APP}apiVersion: v1\nkind: Service"),
                "f:16: kind appears twice",
            ),
            (
                APP.replace("MARK", "ENC[MARK]") + "sops: {mac: MARK}",
                "f:1: this is encrypted with SOPS; decrypt it",
            ),
            (APP.replace("v1alpha1", "v1"), "f:1: apiVersion must be"),
            (
                APP.replace("delivion", "delivon"),
                "f:1: apiVersion must be",
            ),
            (
                APP.replace("name: a", "name: ../a"),
                "f:3: metadata.name must be",
            ),
            (
                APP.replace(
                    "  template",
                    &format!("  strategy: {{a: [{}]}}\n  template", "{},".repeat(40_000)),
                ),
                "f:4: spec is beyond the limit of about 20,000 maps",
            ),
            (
                APP.replace("name: a", "name: a, labels: {team: MARK it}"),
                "f:3: metadata.labels: the value of team is not valid",
            ),
            (
                APP.replace(
                    "name: a",
                    &format!("name: a, annotations: {{a: {}}}", "x".repeat(256 << 10)),
                ),
                "f:3: metadata.annotations have over 256 KiB",
            ),
            (
                APP.replace(
                    "      secret:",
                    &format!("      extensions: [{}]\n      secret:", "a,".repeat(65)),
                ),
                "f:12: spec.database.spec.extensions has 65 entries, and the limit is 64",
            ),
            (
                APP.replace(
                    "  template",
                    "  disruptionBudget: {maxUnavailable: MARKMARKMARKMARK%}\n  template",
                ),
                "f:5: spec.disruptionBudget.maxUnavailable has 17 characters, and the limit is 16",
            ),
            ("MARK".into(), "f:1: this is no Kubernetes object"),
            (
                format!("{{\n\"{}\": \"MARK\"}}", "k".repeat(2000)),
                "f:2: a key has more than 1024 characters; shorten it",
            ),
            ("[".repeat(100_000), "f:1: this is more than 64 levels deep"),
            (alias_bomb(), "aliases"),
            ("#".repeat(9 << 20), "larger than 8 MiB"),
        ];
        for (text, expected) in cases {
            let Err(message) = read(&text) else {
                panic!("accepted: {expected}");
            };
            assert!(message.contains(expected), "{message} lacks {expected}");
            assert!(!message.contains("MARK"), "{message} quotes a value");
        }
    }

    /// `kubectl get -o json` prints these characters as they are.
    #[test]
    fn json_may_hold_the_characters_that_yaml_has_to_escape() {
        let value = "\u{7f} \u{80} \u{85} \u{9f} \u{2028} \u{feff} \u{fffe} \u{ffff} 😀";
        let mut json = read(APP).unwrap().applications.remove(0).object.json;
        json["spec"]["database"]["spec"]["secret"]["stringData"]["P"] = value.into();

        let files = read(&format!("{json:#}")).unwrap();

        assert_eq!(files.applications[0].object.json, json);
    }

    #[test]
    fn what_is_wrong_in_an_object_of_another_kind_is_not_ours_to_refuse() {
        let other = "{apiVersion: v1, kind: ServiceAccount, metadata: {labels: {a: b, a: c, d: !e f, g: .nan, <<: {a: h}}}}";
        let in_a_list = APP.replace('\n', "\n  ");
        for text in [
            format!("{other}\n---\n{APP}"),
            format!("apiVersion: v1\nkind: List\nitems:\n- {other}\n- {in_a_list}"),
            format!("apiVersion: ENC[a]\nkind: ENC[b]\nsops: {{}}\n---\n{APP}"),
        ] {
            let files = read(&text).unwrap();
            assert_eq!((files.applications.len(), files.skipped), (1, 1));
        }
    }

    #[test]
    fn a_pod_field_newer_than_this_build_is_kept_with_a_note() {
        let text = APP.replace("containers", "teleportation: fast\n      containers");
        let files = read(&text).unwrap();

        let application = &files.applications[0].object;
        assert_eq!(
            application.text("/spec/template/spec/teleportation"),
            "fast"
        );
        let note = &files.notes[0];
        let expected = "f:7: spec.template.spec.teleportation is not";
        assert!(note.starts_with(expected), "{note}");
    }

    #[test]
    fn a_field_of_ours_among_the_pods_is_told_where_it_belongs() {
        let text = APP.replace("containers", "minReadySeconds: 5\n      containers");
        let note = &read(&text).unwrap().notes[0];
        assert!(
            note.contains("it belongs at spec.minReadySeconds"),
            "{note}"
        );
    }

    #[test]
    fn metadata_that_the_server_takes_is_taken() {
        let metadata = "name: a, labels: {a: null, b: ''}, annotations: {Example.com/A: any text}";
        assert_eq!(
            read(&APP.replace("name: a", metadata)).unwrap().notes,
            [""; 0]
        );
    }

    #[test]
    fn a_manifest_that_is_too_large_for_a_plain_apply_gets_a_note() {
        let files = format!(
            "  files: {{/a: \"{}\"}}\n  template",
            "x\\n".repeat(100_000)
        );
        let note = &read(&APP.replace("  template", &files)).unwrap().notes[0];
        assert!(note.contains("--server-side"), "{note}");
    }

    #[test]
    fn two_documents_for_one_application_are_an_error() {
        let twin = APP.replace("name: a", "name: a, namespace: ns");
        let files = read(&format!("{APP}---\n{twin}")).unwrap();
        let error = files.place(&[], "ns").unwrap_err();
        assert_eq!(
            error.to_string(),
            "f:16: Application a is already defined at f:1; keep one"
        );
    }

    /// Pieces of YAML's syntax, and values that parsers treat specially.
    const FRAGMENTS: &[&str] = &[
        "", " ", "\n", "\t", ":", "- ", "[", "]", "{", "}", "&a ", "*a", "<<: ", "!", "\"", "'",
        "|", "#", "---\n", "? ", "null", "0644", "1e999", ".nan", "é", "\\", "%",
    ];

    /// `APP` with one to three short stretches replaced by fragments.
    fn damaged_file() -> impl Strategy<Value = String> {
        let edit = (0..APP.len(), 0..12_usize, prop::sample::select(FRAGMENTS));
        prop::collection::vec(edit, 1..4).prop_map(|edits| {
            let mut text = APP.to_owned();
            for (start, length, fragment) in edits {
                let from = text.floor_char_boundary(start);
                let to = text.floor_char_boundary(start + length);
                text.replace_range(from..to, fragment);
            }
            text
        })
    }

    /// The children that `render` would print, or its error.
    fn rendered(application: Object) -> String {
        match render::children(application, &Default::default(), Secrets::Masked) {
            Ok(children) => format!("{children:?}"),
            Err(message) => message,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn a_damaged_file_is_planned_or_refused_with_no_panic_and_no_value(text in damaged_file()) {
            match read(&text) {
                Err(message) => {
                    prop_assert!(message.starts_with("f:"), "{}", message);
                    // Damage can turn the value into a field's name, and those are named.
                    let is_still_a_value = text.contains("P: MARK\n");
                    if is_still_a_value {
                        prop_assert!(!message.contains("MARK"), "{}", message);
                    }
                }
                Ok(files) => {
                    let is_still_in_the_secret = text.contains("          P: MARK\n");
                    for found in files.applications {
                        let output = rendered(found.object);
                        if is_still_in_the_secret {
                            prop_assert!(!output.contains("MARK"), "{}", output);
                        }
                    }
                }
            }
        }
    }
}
