//! The app's Valkey: one server on a claim of its own, its Service, and the Secret that leads to it.

mod readiness;
mod secret;
mod template;

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};

pub use readiness::readiness;
pub use secret::PASSWORD;
pub use template::scratch_server;

use crate::api::{AccessMode, Reason, Valkey, given};
use crate::objects::{Kind, Ref, Rollout, names};
use crate::plan::claims::{self, Wish};
use crate::plan::model::{
    Binding, Child, Dependency, Desired, Intent, Keys, Observed, Problem, ServicePlan, Wait, hash,
    pod,
};
use crate::plan::spec::App;

const PORT: i32 = 6379;

/// The server does not restart under the `migration` that is unfinished.
pub fn plan(
    app: &App,
    observed: &Observed,
    keys: &Dependency<Keys>,
    migration: Option<&Ref>,
) -> ServicePlan {
    let Some(spec) = app.spec.valkey() else {
        return ServicePlan {
            intent: retire(app.name),
            binding: Dependency::Unused,
        };
    };
    let [server, service_name, secret_name] =
        [Kind::StatefulSet, Kind::Service, Kind::Secret].map(|kind| names::valkey(app.name, kind));
    let mut intent =
        Intent::of([&server, &service_name, &secret_name].map(|it| Child::Hold(it.clone())));
    let wish = claim(app.name, spec);
    let claim = wish.plan(observed, None);
    intent.append(claim.intent);
    let live_claim = observed.ownership(&wish.target).live();
    intent.problems.extend(
        live_claim.and_then(|it| claims::loss(it, "so the jobs that were queued are gone")),
    );
    let Some(keys) = keys.ready() else {
        return ServicePlan {
            intent,
            binding: Dependency::Blocked,
        };
    };

    let (secret, service) = (
        secret::desired(observed, keys),
        service(service_name, app.name),
    );
    let content = hash(&keys.hash_key, &secret.body.data());
    let can_run = claim.is_usable
        && observed.can_apply(&secret)
        && observed.can_apply(&service)
        && !observed.ownership(&server).is_blocked();
    intent
        .children
        .extend([Child::Apply(secret), Child::Apply(service)]);
    if !can_run {
        return ServicePlan {
            intent,
            binding: Dependency::Blocked,
        };
    }

    let stateful_set = stateful_set(app.name, template::pods(app.name, spec, &content));
    let is_current = observed.is_in_place(&stateful_set) && readiness::is_ready(observed);
    let would_restart = observed.own(&server).is_some() && !observed.has_these_pods(&stateful_set);
    match migration.filter(|_| would_restart) {
        Some(migration) => intent.problems.push(restart_waits(observed, migration)),
        None => {
            intent.children.extend(stuck_pod(observed, &stateful_set));
            intent.children.push(Child::Apply(stateful_set));
        }
    }
    let binding = Binding {
        sources: vec![secret_name],
        content: Some(content),
        wait: (!is_current).then_some(Wait::Valkey(server)),
        ..Binding::default()
    };
    ServicePlan {
        intent,
        binding: Dependency::Ready(binding),
    }
}

pub fn claim<'a>(app: &str, spec: &'a Valkey) -> Wish<'a> {
    Wish {
        target: names::valkey(app, Kind::PersistentVolumeClaim),
        role: names::VALKEY_ROLE,
        size: spec.size(),
        class: given(&spec.storage_class_name),
        access_mode: AccessMode::ReadWriteOnce,
        field: "spec.valkey".into(),
        size_field: "disksize",
        user: names::valkey(app, Kind::StatefulSet),
    }
}

/// A server that has left the spec runs on for the pods that still use it.
fn retire(app: &str) -> Intent {
    Intent::of(
        [Kind::StatefulSet, Kind::Service].map(|kind| Child::Retire {
            target: names::valkey(app, kind),
            used_through: names::valkey(app, Kind::Secret),
            patch: None,
        }),
    )
}

/// A Deployment could have two pods at once after an eviction, and both would write one log.
fn stateful_set(app: &str, template: Value) -> Desired {
    let target = names::valkey(app, Kind::StatefulSet);
    let stateful_set = StatefulSet {
        spec: StatefulSetSpec {
            replicas: Some(1),
            selector: LabelSelector {
                match_labels: Some(pod::role_labels(app, names::VALKEY_ROLE)),
                ..LabelSelector::default()
            },
            service_name: Some(target.name.clone()),
            // Otherwise a pod that cannot start would keep its own correction waiting.
            pod_management_policy: Some("Parallel".into()),
            ..StatefulSetSpec::default()
        },
        ..StatefulSet::default()
    };
    Desired::workload(target, &stateful_set, Some(template)).with_hint("check spec.valkey")
}

fn service(target: Ref, app: &str) -> Desired {
    let port = json!({"name": "redis", "port": PORT, "protocol": "TCP", "targetPort": PORT});
    let selector = pod::role_labels(app, names::VALKEY_ROLE);
    Desired::new(
        target,
        &json!({"spec": {"type": "ClusterIP", "selector": selector, "ports": [port]}}),
    )
}

/// Some versions of Kubernetes never replace a pod that is not ready.
fn stuck_pod(observed: &Observed, desired: &Desired) -> Option<Child> {
    let stateful_set = observed.own(&desired.target)?;
    let rollout = Rollout::of(stateful_set);
    let may_be_stuck =
        rollout.is_observed && rollout.ready == 0 && rollout.updated < rollout.existing;
    if !may_be_stuck || !observed.is_in_place(desired) {
        return None;
    }
    let target = Ref::new(Kind::Pod, format!("{}-0", stateful_set.name()));
    let pod = observed
        .read(&target)
        .filter(|it| it.is_controlled_by(stateful_set) && !it.is_deleting())?;
    let is_outdated = pod.label("controller-revision-hash") != rollout.update_revision.as_deref();
    is_outdated.then_some(Child::Delete {
        target,
        reason: "it is stuck on an earlier revision",
    })
}

fn restart_waits(observed: &Observed, migration: &Ref) -> Problem {
    let message = format!(
        "the change to Valkey waits for the migration to end; {migration} may need the server, so only \
         `kubectl delete job -n {} {}` ends the wait sooner",
        observed.namespace(),
        migration.name
    );
    Problem::valkey(Reason::Waiting, message)
}
