//! What every Job that runs once has in its spec.

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyOnPodConditionsPattern,
    PodFailurePolicyRule,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::objects::Ref;
use crate::plan::model::Desired;

/// `notes` become its annotations.
pub fn once(target: Ref, spec: JobSpec, template: Value, notes: &[(&str, &str)]) -> Desired {
    let notes = notes.iter().map(|&(key, value)| (key.into(), value.into()));
    let job = Job {
        metadata: ObjectMeta {
            annotations: Some(notes.collect()),
            ..ObjectMeta::default()
        },
        spec: Some(JobSpec {
            // Deleting a failed Job asks for a retry. Many clusters give a short life to each Job
            // that states none.
            ttl_seconds_after_finished: Some(i32::MAX),
            ..spec
        }),
        status: None,
    };
    Desired::workload(target, &job, Some(template))
}

/// With such a rule the Job itself records the exit code, which outlasts its pod.
pub fn fail_on_exit(operator: &str, values: Vec<i32>) -> PodFailurePolicyRule {
    PodFailurePolicyRule {
        action: "FailJob".into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            container_name: None,
            operator: operator.into(),
            values,
        }),
        on_pod_conditions: None,
    }
}

/// The same for an eviction.
pub fn fail_on_eviction() -> PodFailurePolicyRule {
    PodFailurePolicyRule {
        action: "FailJob".into(),
        on_exit_codes: None,
        on_pod_conditions: Some(vec![PodFailurePolicyOnPodConditionsPattern {
            type_: "DisruptionTarget".into(),
            status: Some("True".into()),
        }]),
    }
}
