//! How large a spec may be. The limits are far above real manifests, and keep one Application from
//! using up the reconciler's memory. They are checked before anything is copied.

use serde_json::Value;

use super::shapes;
use crate::objects::{entries, items};
use crate::plan::model::pod;
use crate::text::shorten;

const MOST_CONTAINERS: usize = 100;
/// Of workers, and of scheduled jobs. The CRD has this limit too.
const MOST_PER_LIST: usize = 64;
const MOST_KEYS: usize = 32;
const MOST_VOLUMES: usize = 16;
const MOST_FILES: usize = 64;
const LARGEST_FILES_KIB: usize = 256;
/// Every workload gets a copy of each of these.
const LARGEST_KIB: [(&str, usize); 3] = [
    ("/template", 128),
    ("/commonMetadata", 32),
    ("/strategy", 2),
];
/// These go into several children, or into several containers of each.
const LARGEST_SHARED_KIB: [(&str, usize); 11] = [
    ("/database/spec/resources", 2),
    ("/database/spec/podSecurityContext", 8),
    ("/database/spec/nodeSelector", 32),
    ("/database/spec/tolerations", 32),
    ("/database/spec/imagePullSecrets", 32),
    ("/database/spec/parameters", 128),
    ("/database/spec/cloudNativePG", 128),
    ("/valkey/resources", 2),
    ("/expose", 256),
    ("/migrate/accept", 64),
    ("/migrate/rehearsalSecrets", 32),
];
/// Of a name, an image, an address and the like. A child may hold one many times.
const LONGEST_TEXT_KIB: usize = 16;
/// The fields that may hold long texts, or that limits of their own cover.
const FREE_TEXT: [&str; 10] = [
    "annotations",
    "args",
    "cloudNativePG",
    "command",
    "data",
    "deploymentstatus",
    "files",
    "parameters",
    "stringData",
    "template",
];
/// With `restartOnChange` or a rehearsal we read them all, and each may have a megabyte.
const MOST_NAMED_OBJECTS: usize = 64;
/// Of a template that is merged over ours.
const LARGEST_MERGED_KIB: usize = 32;
/// For the app, the migration, each worker and each scheduled job together.
const LARGEST_COPIES_KIB: usize = 512;
const SHORTEN: &str = "move long values into a ConfigMap";
const SPLIT: &str = "split the app into several Applications";

pub fn check(spec: &Value) -> Result<(), String> {
    let pod = &spec["template"]["spec"];
    let containers = items(&pod["initContainers"]).len() + items(&pod["containers"]).len();
    if containers > MOST_CONTAINERS {
        return Err(format!(
            "spec.template has {containers} containers, and the limit is {MOST_CONTAINERS}; \
             {SPLIT}"
        ));
    }

    let mut workloads = 1 + usize::from(!spec["migrate"].is_null());
    for list in ["workers", "cronJobs"] {
        let count = items(&spec[list]).len();
        if count > MOST_PER_LIST {
            return Err(format!(
                "spec.{list} has {count} entries, and the limit is {MOST_PER_LIST}; {SPLIT}"
            ));
        }
        workloads += count;
    }

    check_services(spec)?;

    let mut each_copy = containers * (added_to_a_container(spec) + mounts_of_a_container(spec));
    for (pointer, most_kib) in LARGEST_KIB {
        each_copy += size_within(spec, pointer, most_kib)?;
    }
    for (pointer, most_kib) in LARGEST_SHARED_KIB {
        size_within(spec, pointer, most_kib)?;
    }
    for pointer in shapes::pointers(spec) {
        size_within(spec, &pointer, LARGEST_MERGED_KIB)?;
    }
    check_named_objects(spec)?;
    check_texts(spec).map_err(|cause| format!("spec{cause}"))?;

    let of_single_workloads: usize = ["/migrate", "/workers", "/cronJobs"]
        .map(|it| size(spec, it))
        .iter()
        .sum();
    let all_kib = (each_copy * workloads + of_single_workloads).div_ceil(1024);
    if all_kib > LARGEST_COPIES_KIB {
        return Err(format!(
            "spec.template, with what is added to it, comes to {all_kib} KiB in its {workloads} \
             workloads, and the limit is {LARGEST_COPIES_KIB} KiB; {SHORTEN}, or {SPLIT}"
        ));
    }
    Ok(())
}

/// As JSON, in bytes.
fn size(spec: &Value, pointer: &str) -> usize {
    spec.pointer(pointer).map_or(0, |it| it.to_string().len())
}

fn size_within(spec: &Value, pointer: &str, most_kib: usize) -> Result<usize, String> {
    let bytes = size(spec, pointer);
    let kib = bytes.div_ceil(1024);
    if kib > most_kib {
        let field = shapes::field(pointer);
        let fix = if pointer.ends_with("/template") {
            SHORTEN
        } else {
            "shorten it"
        };
        return Err(format!(
            "{field} has {kib} KiB as JSON, and the limit is {most_kib} KiB; {fix}"
        ));
    }
    Ok(bytes)
}

/// The error continues the value's path.
fn check_texts(value: &Value) -> Result<(), String> {
    let kib = value.as_str().map_or(0, str::len).div_ceil(1024);
    if kib > LONGEST_TEXT_KIB {
        return Err(format!(
            " has {kib} KiB, and the limit is {LONGEST_TEXT_KIB} KiB; shorten it"
        ));
    }
    for (index, item) in items(value).iter().enumerate() {
        check_texts(item).map_err(|cause| format!("[{index}]{cause}"))?;
    }
    for (key, field) in entries(value) {
        if !FREE_TEXT.contains(&key.as_str()) {
            check_texts(field).map_err(|cause| format!(".{}{cause}", shorten(key, 64)))?;
        }
    }
    Ok(())
}

fn check_named_objects(spec: &Value) -> Result<(), String> {
    if spec["restartOnChange"] != true && spec["migrate"]["rehearse"] != true {
        return Ok(());
    }
    let mut named = pod::names_in(&spec["template"]);
    for pointer in shapes::pointers(spec) {
        named.extend(spec.pointer(&pointer).into_iter().flat_map(pod::names_in));
    }
    if named.len() > MOST_NAMED_OBJECTS {
        return Err(format!(
            "the templates name {} Secrets and ConfigMaps, and with restartOnChange or migrate.rehearse the limit is {MOST_NAMED_OBJECTS}; join some of them",
            named.len()
        ));
    }
    Ok(())
}

fn check_services(spec: &Value) -> Result<(), String> {
    let counts = [
        (
            "generatedSecrets",
            items(&spec["generatedSecrets"]).len(),
            MOST_KEYS,
            "derive the others from one",
        ),
        (
            "volumes",
            items(&spec["volumes"]).len(),
            MOST_VOLUMES,
            "put several folders on one",
        ),
        (
            "files",
            entries(&spec["files"]).count(),
            MOST_FILES,
            "put the others into the image",
        ),
    ];
    for (field, count, most, fix) in counts {
        if count > most {
            return Err(format!(
                "spec.{field} has {count} entries, and the limit is {most}; {fix}"
            ));
        }
    }
    let texts = entries(&spec["files"]).filter_map(|(_, text)| text.as_str());
    let kib = texts.map(str::len).sum::<usize>().div_ceil(1024);
    if kib > LARGEST_FILES_KIB {
        return Err(format!(
            "spec.files has {kib} KiB of text, and the limit is {LARGEST_FILES_KIB} KiB; put large files into the image"
        ));
    }
    Ok(())
}

/// About how many bytes the mounts of `volumes` and `files` take.
fn mounts_of_a_container(spec: &Value) -> usize {
    let volumes = items(&spec["volumes"])
        .iter()
        .filter_map(|it| it["mountPath"].as_str());
    let files = entries(&spec["files"]).map(|(path, _)| path.as_str());
    volumes.chain(files).map(|path| 100 + path.len()).sum()
}

/// About how many bytes of sources, mounts and variables.
fn added_to_a_container(spec: &Value) -> usize {
    const USUALLY: usize = 256;
    let secret = &spec["externalsecret"];
    if secret["env"] != true {
        return USUALLY;
    }
    // Each decoded key becomes a variable that holds its file's path.
    let keys = items(&secret["base64Keys"])
        .iter()
        .filter_map(Value::as_str);
    USUALLY + keys.map(|key| 40 + 2 * key.len()).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn maps(count: usize) -> Value {
        vec![json!({}); count].into()
    }

    /// A spec whose template has this many bytes as JSON.
    fn sized(bytes: usize, workers: usize) -> Value {
        json!({"template": "x".repeat(bytes - 2), "workers": maps(workers)})
    }

    #[test]
    fn each_limit_takes_its_own_value_and_names_itself_beyond_that() {
        let containers = |count| {
            let pod = json!({"initContainers": maps(1), "containers": maps(count)});
            json!({"template": {"spec": pod}})
        };
        let labelled =
            |bytes: usize| json!({"commonMetadata": {"annotations": "x".repeat(bytes - 18)}});
        let decoding = |keys: usize| {
            let mut spec = containers(99);
            spec["externalsecret"] = json!({"env": true, "base64Keys": vec!["KEYSTORE"; keys]});
            spec
        };
        let merged = |bytes: usize, workers: usize| json!({"workers": vec![json!({"template": "x".repeat(bytes - 2)}); workers]});
        let files = |count: usize, bytes: usize| {
            let file = |index| (format!("/{index}"), "x".repeat(bytes));
            json!({"files": Value::from_iter((0..count).map(file))})
        };
        let rolling = |count: usize| json!({"strategy": {"unknown": vec![json!({"a": 0}); count]}, "workers": maps(64)});
        let commanding =
            |bytes: usize| json!({"cronJobs": vec![json!({"args": ["x".repeat(bytes)]}); 64]});
        let tolerating = |count| json!({"database": {"spec": {"tolerations": maps(count)}}});
        let naming = |count: usize| {
            let volumes = (0..count).map(|it| json!({"configMap": {"name": it.to_string()}}));
            json!({"restartOnChange": true, "template": {"spec": {"volumes": Value::from_iter(volumes)}}})
        };
        let jobs = |count| json!({"cronJobs": maps(count)});
        let zoned = |bytes: usize| json!({"cronJobs": [{"timeZone": "x".repeat(bytes), "args": ["x".repeat(20_000)]}]});
        let accepting =
            |count| json!({"migrate": {"accept": {"changes": vec!["orders.note"; count]}}});
        for (within, beyond, limit) in [
            (
                containers(99),
                containers(100),
                "101 containers, and the limit is 100",
            ),
            (
                sized(9, 64),
                sized(9, 65),
                "workers has 65 entries, and the limit is 64",
            ),
            (
                jobs(64),
                jobs(65),
                "cronJobs has 65 entries, and the limit is 64",
            ),
            (
                sized(128 << 10, 0),
                sized((128 << 10) + 1, 0),
                "the limit is 128 KiB",
            ),
            (
                sized(8188, 63),
                sized(8188, 64),
                "65 workloads, and the limit is 512 KiB",
            ),
            (
                labelled(32 << 10),
                labelled((32 << 10) + 1),
                "the limit is 32 KiB",
            ),
            (
                merged(32 << 10, 1),
                merged((32 << 10) + 1, 1),
                "spec.workers[0].template has 33",
            ),
            (
                merged(32 << 10, 15),
                merged(32 << 10, 16),
                "the limit is 512 KiB",
            ),
            (
                json!({"generatedSecrets": maps(32)}),
                json!({"generatedSecrets": maps(33)}),
                "the limit is 32",
            ),
            (
                json!({"volumes": maps(16)}),
                json!({"volumes": maps(17)}),
                "the limit is 16",
            ),
            (
                files(64, 1),
                files(65, 1),
                "files has 65 entries, and the limit is 64",
            ),
            (
                files(1, 256 << 10),
                files(1, (256 << 10) + 1),
                "the limit is 256 KiB",
            ),
            (
                rolling(200),
                rolling(5000),
                "spec.strategy has 40 KiB as JSON, and the limit is 2 KiB",
            ),
            (commanding(8000), commanding(9000), "the limit is 512 KiB"),
            (
                zoned(16 << 10),
                zoned((16 << 10) + 1),
                "spec.cronJobs[0].timeZone has 17 KiB, and the limit is 16 KiB",
            ),
            (
                accepting(4000),
                accepting(80_000),
                "spec.migrate.accept has",
            ),
            (
                tolerating(10_000),
                tolerating(12_000),
                "spec.database.spec.tolerations has 36 KiB",
            ),
            (naming(64), naming(65), "name 65 Secrets and ConfigMaps"),
            (decoding(10), decoding(200), "the limit is 512 KiB"),
        ] {
            assert_eq!(check(&within), Ok(()));
            let message = check(&beyond).unwrap_err();
            assert!(message.contains(limit), "{message}");
        }
    }
}
