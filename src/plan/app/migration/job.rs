//! The migration's Job: what it looks like, and what to say when it has failed.

use k8s_openapi::api::batch::v1::{
    Job, JobSpec, PodFailurePolicy, PodFailurePolicyOnExitCodesRequirement, PodFailurePolicyRule,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::Value;

use crate::api::Migrate;
use crate::objects::{JobFailure, Object, names};
use crate::plan::app::command::Command;
use crate::plan::model::{Desired, Observed, pod};
use crate::plan::spec::migration_timeout;

pub fn build(observed: &Observed, spec: &Migrate, version: &str, template: &Value) -> Desired {
    let command = Command {
        name: names::MIGRATION_ROLE.into(),
        command: &spec.command,
        args: &spec.args,
        resources: &None,
    };
    let timeout = migration_timeout(spec).expect("the spec was checked");
    // With this rule the Job itself records the exit code, which outlasts its pod.
    let fail_on_any_exit_code = PodFailurePolicyRule {
        action: "FailJob".into(),
        on_exit_codes: Some(PodFailurePolicyOnExitCodesRequirement {
            container_name: None,
            operator: "NotIn".into(),
            values: vec![0],
        }),
        on_pod_conditions: None,
    };
    let job = Job {
        metadata: ObjectMeta {
            annotations: Some([(names::VERSION.into(), version.into())].into()),
            ..ObjectMeta::default()
        },
        spec: Some(JobSpec {
            // Half a migration is for a person to look at.
            backoff_limit: Some(0),
            active_deadline_seconds: timeout.as_secs().try_into().ok(),
            pod_failure_policy: Some(PodFailurePolicy {
                rules: vec![fail_on_any_exit_code],
            }),
            ..JobSpec::default()
        }),
        status: None,
    };
    let template = command.job_template(observed, template);
    Desired::workload(names::migration(observed.name), &job, Some(template))
        .with_hint("check spec.migrate and spec.template")
}

pub fn failure_message(job: &Object, failure: &JobFailure) -> String {
    let name = job.name();
    let namespace = job.namespace();
    let retry = pod::how_to_retry(job);
    // Kubernetes deletes the pod of a Job that times out, and its log with it.
    if failure.reason == "DeadlineExceeded" {
        return format!("the migration did not end within migrate.timeout; {retry}");
    }
    let cause = failure.message.split(" matching FailJob").next();
    format!(
        "the migration failed: {}; `kubectl logs -n {namespace} job/{name}` shows its log; {retry}",
        cause.unwrap_or_default()
    )
}
