//! How large a spec may be. The limits are far above real manifests, and keep one Application from
//! using up the reconciler's memory. They are checked before anything is copied.

use serde_json::Value;

use crate::objects::items;

const MOST_CONTAINERS: usize = 100;
/// Of workers, and of scheduled jobs. The CRD has this limit too.
const MOST_PER_LIST: usize = 64;
const LARGEST_TEMPLATE_KIB: usize = 128;
/// For the app, the migration, each worker and each scheduled job together.
const LARGEST_COPIES_KIB: usize = 512;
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

    let bytes = spec["template"].to_string().len();
    let kib = bytes.div_ceil(1024);
    if kib > LARGEST_TEMPLATE_KIB {
        return Err(format!(
            "spec.template has {kib} KiB as JSON, and the limit is {LARGEST_TEMPLATE_KIB} KiB; \
             move long values into a ConfigMap"
        ));
    }
    let all_kib = (bytes * workloads).div_ceil(1024);
    if all_kib > LARGEST_COPIES_KIB {
        return Err(format!(
            "spec.template comes to {all_kib} KiB in its {workloads} workloads, and the limit is \
             {LARGEST_COPIES_KIB} KiB; move long values into a ConfigMap, or {SPLIT}"
        ));
    }
    Ok(())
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
        let jobs = |count| json!({"cronJobs": maps(count)});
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
                sized(8 << 10, 63),
                sized(8 << 10, 64),
                "65 workloads, and the limit is 512 KiB",
            ),
        ] {
            assert_eq!(check(&within), Ok(()));
            let message = check(&beyond).unwrap_err();
            assert!(message.contains(limit), "{message}");
        }
    }
}
