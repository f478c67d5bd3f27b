//! How the Cluster and the app's database in it stand.

use super::login;
use crate::api::{DatabaseStatus, Reason};
use crate::objects::Object;
use crate::objects::cloudnativepg::{
    Applied, ClusterStatus, NO_DISK_SPACE, describe, is_hibernated,
};
use crate::plan::database::login::LoginNames;
use crate::plan::database::{DatabaseState, builtin};
use crate::plan::diagnosis::progress::Readiness;
use crate::plan::model::{Impact, Observed, Problem};

/// None for a database that is not CloudNativePG's.
pub fn state(observed: &Observed) -> Option<DatabaseState> {
    let provider = observed.application()?.text("/spec/database/spec/provider");
    let cluster = super::known(observed);
    // After a change of provider that was refused, the one that has the data counts.
    let is_ours = match provider {
        "CloudNativePG" => cluster.is_some() || !builtin::has_claims(observed),
        _ => cluster.is_some() && !builtin::exists(observed),
    };
    if !is_ours {
        return None;
    }
    let status: ClusterStatus = cluster.map(Object::status).unwrap_or_default();
    let problem = match cluster {
        Some(cluster) => problem(observed, cluster, &status),
        None => Some(progressing("the Cluster is not created yet")),
    };
    let is_running = !cluster.is_some_and(is_hibernated);
    Some(DatabaseState {
        counts: DatabaseStatus {
            replicas: if is_running { status.instances } else { 0 },
            ready_replicas: status.ready_instances,
            ..DatabaseStatus::default()
        },
        readiness: Readiness {
            problem,
            look_again: None,
        },
        description: cluster.map(describe).unwrap_or_default(),
    })
}

/// Whether the operator has nothing under way, and has made the login and the database as written.
pub fn is_serving(observed: &Observed) -> bool {
    super::known(observed)
        .is_some_and(|cluster| problem(observed, cluster, &cluster.status()).is_none())
}

fn progressing(message: impl Into<String>) -> Problem {
    Problem::database(Reason::Progressing, message)
}

fn problem(observed: &Observed, cluster: &Object, status: &ClusterStatus) -> Option<Problem> {
    if is_hibernated(cluster) {
        let message = "clustersize is 0; the Cluster is hibernated, and the data is kept";
        return Some(Problem::database(Reason::Stopped, message));
    }
    if status.needs_a_person() {
        let fix = match status.phase.as_str() {
            NO_DISK_SPACE => "raise disksize".into(),
            _ => details(cluster),
        };
        let message = format!("{}: {}; {fix}", cluster.to_ref(), describe(cluster));
        return Some(Problem::database(Reason::NeedsAttention, message));
    }
    if !status.is_healthy() || status.ready_instances != cluster.number("/spec/instances") {
        let has_served = !status.current_primary.is_empty();
        let is_down = has_served && status.ready_instances == 0;
        let impact = if is_down {
            Impact::DatabaseDown
        } else {
            Impact::Wait
        };
        let message = format!("{}: {}", cluster.to_ref(), describe(cluster));
        return Some(progressing(message).with_impact(impact));
    }
    let login = LoginNames::of_the_server(observed)?;
    login_problem(observed, cluster, status, &login).or_else(|| database_problem(observed, &login))
}

fn login_problem(
    observed: &Observed,
    cluster: &Object,
    status: &ClusterStatus,
    login: &LoginNames,
) -> Option<Problem> {
    let roles = &status.managed_roles_status;
    if roles.cannot_reconcile.contains_key(&login.user) {
        let message = format!("CloudNativePG cannot make the login; {}", details(cluster));
        return Some(progressing(message).with_impact(Impact::Failure));
    }
    let secret = observed.own(&login::secret_name(observed.name, &login.user));
    let applied = roles.password_status.get(&login.user);
    let is_applied = secret
        .zip(applied)
        .is_some_and(|(secret, applied)| secret.version() == applied.resource_version);
    (!is_applied).then(|| progressing("CloudNativePG has not applied the password yet"))
}

fn database_problem(observed: &Observed, login: &LoginNames) -> Option<Problem> {
    let waiting = progressing("CloudNativePG has not made the database and its extensions yet");
    let Some(database) = observed.own(&super::database_name(observed.name, login)) else {
        return Some(waiting);
    };
    let what = match Applied::of(database) {
        Applied::Yes => return None,
        Applied::NotYet => return Some(waiting),
        Applied::No(extensions) if extensions.is_empty() => "the database".into(),
        Applied::No(extensions) => format!("the extensions {}", extensions.join(", ")),
    };
    let message = format!("CloudNativePG cannot make {what}; {}", details(database));
    Some(progressing(message).with_impact(Impact::Failure))
}

/// The operator's own words may quote SQL, so they stay out of our status.
fn details(object: &Object) -> String {
    let (namespace, name) = (object.namespace(), object.name());
    let plural = object.kind.plural();
    format!("`kubectl describe -n {namespace} {plural}.postgresql.cnpg.io {name}` says why")
}
