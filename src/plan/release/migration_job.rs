//! The migration's Job: what it looks like, and what to say when it has failed.

use k8s_openapi::api::batch::v1::{JobSpec, PodFailurePolicy};
use serde_json::Value;

use super::version::Version;
use crate::api::{Migrate, MigrationAttempt};
use crate::objects::names;
use crate::plan::app::command::Command;
use crate::plan::app::own_claims;
use crate::plan::backup::Jobs;
use crate::plan::job::{Ending, Job, fail_on_eviction, fail_on_exit, once};
use crate::plan::model::shape::shape_one_of_several;
use crate::plan::model::{Desired, Observed};
use crate::plan::spec::migration_timeout;

/// These ask the cluster autoscaler and Karpenter to leave the pod on its node.
const NOT_TO_BE_EVICTED: [(&str, &str); 2] = [
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("karpenter.sh/do-not-disrupt", "true"),
];

/// `template` is the app's. With `dumps`, the pod takes turns with the backups.
pub fn build(
    observed: &Observed,
    spec: &Migrate,
    version: &Version,
    template: &Value,
    dumps: Option<&Jobs>,
) -> Desired {
    let template = pod(observed, spec, template, dumps);
    let timeout = migration_timeout(spec).expect("the spec was checked");
    let job = JobSpec {
        // Half a migration is for a person to look at.
        backoff_limit: Some(0),
        active_deadline_seconds: timeout.as_secs().try_into().ok(),
        pod_failure_policy: Some(PodFailurePolicy {
            rules: vec![fail_on_eviction(), fail_on_exit("NotIn", vec![0])],
        }),
        ..JobSpec::default()
    };
    let notes = [
        (names::VERSION, &*version.id),
        (names::IMAGES, &*version.images),
    ];
    once(names::migration(observed.name), job, template, &notes)
        .with_hint("check spec.migrate and spec.template")
}

pub fn pod(observed: &Observed, spec: &Migrate, template: &Value, dumps: Option<&Jobs>) -> Value {
    let command = Command {
        name: names::MIGRATION_ROLE.into(),
        command: &spec.command,
        args: &spec.args,
        resources: &None,
    };
    let mut template = command.job_template(observed, template);
    for (key, value) in NOT_TO_BE_EVICTED {
        template["metadata"]["annotations"][key] = value.into();
    }
    if let Some(jobs) = dumps {
        jobs.add_lock(observed.name, &mut template);
    }
    let mut template =
        shape_one_of_several(template, spec.template.as_deref(), &[names::LOCK_CONTAINER]);
    own_claims::follow_the_app(observed, &mut template);
    template
}

pub fn failure_message(job: &Job, ending: &Ending, attempt: &MigrationAttempt) -> String {
    /// The exit codes of a process that was told to stop, and of one that was killed.
    const SIGNALS: [i32; 2] = [143, 137];
    let (namespace, name) = (job.object.namespace(), job.object.name());
    let log = format!("kubectl logs -n {namespace} job/{name}");
    let had_started = attempt.started;
    let what = match ending {
        Ending::TimedOut if let Some(code) = attempt.exit_code => format!(
            "the migration failed with exit code {code}; a sidecar kept its pod until migrate.timeout, and its log went with that"
        ),
        Ending::Evicted if had_started => {
            "the migration's pod was evicted while it ran, so its work may be half done".into()
        }
        Ending::Evicted => {
            "the migration's pod was evicted again and again before it could start".into()
        }
        // Kubernetes deletes the pod of a Job that times out, and its log with it.
        Ending::TimedOut if had_started => {
            "the migration did not end within migrate.timeout".into()
        }
        Ending::TimedOut => "the migration's pod did not start within migrate.timeout".into(),
        Ending::GaveUp(cause) => format!("the migration could not start: {cause}"),
        Ending::Exit { code, .. } if SIGNALS.contains(code) && !job.has_log() => {
            "the migration was interrupted, and its pod is gone with its log".into()
        }
        Ending::Exit { container, code } if container != job.main_container() => format!(
            "the migration's container {container} failed with exit code {code}; `{log} -c {container}` shows its log"
        ),
        Ending::Exit { .. } if !had_started => {
            "the migration's command could not be started; check migrate.command and the image"
                .into()
        }
        Ending::Exit { code, .. } => {
            format!("the migration failed with exit code {code}; `{log}` shows its log")
        }
        Ending::Other(cause) if job.has_log() => {
            format!("the migration failed: {cause}; `{log}` shows its log")
        }
        Ending::Other(cause) => format!("the migration failed, and its pod is gone: {cause}"),
    };
    format!("{what}; {}", job.how_to_retry())
}
