//! When the Jobs of backups and restores try again.

use k8s_openapi::api::batch::v1::{JobSpec, PodFailurePolicy, PodFailurePolicyRule};

use super::failure;
use crate::plan::job::{fail_on_eviction, fail_on_exit};

/// A backup that hangs would keep all later ones from starting.
pub const LONGEST_BACKUP_SECONDS: i64 = 12 * 60 * 60;

/// A backup is tried again only after an eviction.
pub fn backup_spec() -> JobSpec {
    let count_evictions = PodFailurePolicyRule {
        action: "Count".into(),
        ..fail_on_eviction()
    };
    JobSpec {
        active_deadline_seconds: Some(LONGEST_BACKUP_SECONDS),
        ..retrying(2, vec![count_evictions, fail_on_exit("NotIn", vec![0])])
    }
}

/// A restore starts over after anything but a failure that it has named.
pub fn restore_spec() -> JobSpec {
    retrying(5, vec![fail_on_exit("In", failure::named_exit_codes())])
}

fn retrying(times: i32, rules: Vec<PodFailurePolicyRule>) -> JobSpec {
    JobSpec {
        backoff_limit: Some(times),
        pod_failure_policy: Some(PodFailurePolicy { rules }),
        pod_replacement_policy: Some("Failed".into()),
        ..JobSpec::default()
    }
}
