//! Reads what `status` shows. The structs here are also its JSON output.

use futures::future::try_join_all;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Serialize;

use super::trouble::{self, Event, Termination};
use crate::api::{ApplicationStatus, ConditionType, DatabaseStatus, Notice, Release};
use crate::cluster::{Cluster, Query};
use crate::error::{Error, Result};
use crate::objects::{Kind, Object, entries, names};
use crate::telemetry::logging;
use crate::text::near_names;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub verdict: Verdict,
    pub replicas: i64,
    pub ready_replicas: i64,
    pub database: Option<DatabaseStatus>,
    #[serde(skip)]
    pub is_database_external: bool,
    pub conditions: Vec<Condition>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<Notice>,
    /// Read only for an Application that was asked for by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Vec<Child>>,
    /// The latest warning events, like the next only with the children.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Event>,
    /// The `kubectl logs` command to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<String>,
}

/// Whether an Application is ready, and why.
#[derive(Serialize)]
pub struct Verdict {
    pub ready: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Child {
    pub kind: String,
    pub name: String,
    pub state: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<Child>,
    /// Of all of a pod's containers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<i32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub terminations: Vec<Termination>,
}

/// Every Application in scope, without its children.
pub async fn all(cluster: &Cluster) -> Result<Vec<Summary>> {
    let applications = applications(cluster, None).await?;
    Ok(applications.iter().map(summarise).collect())
}

/// The Applications of this name, with their children.
pub async fn named(cluster: &Cluster, name: &str) -> Result<Vec<Summary>> {
    let mut summaries = Vec::new();
    for application in applications_named(cluster, name).await? {
        summaries.push(in_detail(cluster, &application).await?);
    }
    Ok(summaries)
}

/// At least one.
pub async fn applications_named(cluster: &Cluster, name: &str) -> Result<Vec<Object>> {
    // Any other text could add terms to the field selector, and names nothing.
    let applications = match names::is_valid(name) {
        true => applications(cluster, Some(name)).await?,
        false => Vec::new(),
    };
    if applications.is_empty() {
        let all = self::applications(cluster, None).await?;
        let near = match near_names(name, all.iter().map(Object::name)).as_slice() {
            [] => String::new(),
            near => format!(", but there is {}", near.join(" and ")),
        };
        return Err(Error::Message(format!(
            "there is no Application {name} in {}{near}; `app-reconciler status -A` lists them all",
            cluster.scope
        )));
    }
    Ok(applications)
}

pub async fn the_application(cluster: &Cluster, name: &str) -> Result<Object> {
    let found = <[Object; 1]>::try_from(applications_named(cluster, name).await?);
    let several = |_| {
        Error::Message(format!(
            "several namespaces have an Application {name}; choose one with -n"
        ))
    };
    found.map(|[application]| application).map_err(several)
}

async fn applications(cluster: &Cluster, name: Option<&str>) -> Result<Vec<Object>> {
    let mut queries = Vec::new();
    for part in &cluster.scope.parts {
        let mut query = cluster.scope.query(part, Kind::Application);
        if let Some(name) = name {
            let comma = if query.fields.is_empty() { "" } else { "," };
            query.fields += &format!("{comma}metadata.name={name}");
        }
        queries.push(query);
    }
    let lists = try_join_all(queries.iter().map(|query| cluster.client.list(query))).await?;
    Ok(lists.into_iter().flatten().collect())
}

/// Ready pods come from the status, and the numbers to compare them with from the spec.
fn summarise(application: &Object) -> Summary {
    let status = ApplicationStatus::of(application);
    let wanted_pods = application.at("/spec/replicas").as_i64();
    let wanted_instances = application.at("/spec/database/spec/clustersize").as_i64();
    let is_external = application.text("/spec/database/spec/provider") == "External";
    Summary {
        namespace: application.namespace().into(),
        name: application.name().into(),
        verdict: verdict(application, &status),
        replicas: wanted_pods.or(status.replicas).unwrap_or_default(),
        ready_replicas: status.ready_replicas.unwrap_or_default(),
        database: status.database.map(|database| DatabaseStatus {
            replicas: wanted_instances.unwrap_or(if is_external { 0 } else { 1 }),

            ..database
        }),
        is_database_external: is_external,
        conditions: status.conditions,
        releases: status.releases,
        notices: status.notices,
        children: None,
        events: Vec::new(),
        logs: None,
    }
}

pub fn verdict(application: &Object, status: &ApplicationStatus) -> Verdict {
    if application.is_deleting() {
        return Verdict {
            ready: false,
            reason: "Deleting".into(),
            message: format!("waiting for {}", application.finalizers().join(", ")),
        };
    }
    match status.condition(ConditionType::Ready) {
        Some(condition) if application.is_observed() => Verdict {
            ready: condition.status == "True",
            reason: condition.reason.clone(),
            message: condition.message.clone(),
        },
        _ => Verdict {
            ready: false,
            reason: "NotObserved".into(),
            message: "no reconciler has seen this spec yet; check that one runs for this namespace"
                .into(),
        },
    }
}

/// A child and its pods.
struct Branch {
    child: Object,
    pods: Vec<Object>,
}

async fn in_detail(cluster: &Cluster, application: &Object) -> Result<Summary> {
    let branches = branches(cluster, application).await?;
    let describe_branch = |branch: &Branch| Child {
        pods: branch.pods.iter().map(describe_pod).collect(),
        ..describe(&branch.child)
    };
    let pods: Vec<&Object> = branches.iter().flat_map(|branch| &branch.pods).collect();
    let mut objects = vec![application];
    objects.extend(branches.iter().map(|branch| &branch.child));
    objects.extend(&pods);
    let events = list(cluster, Query::warnings(application.namespace())).await?;
    Ok(Summary {
        children: Some(branches.iter().map(describe_branch).collect()),
        events: trouble::latest_warnings(&events, &objects),
        logs: trouble::logs_command(&pods),
        ..summarise(application)
    })
}

async fn branches(cluster: &Cluster, application: &Object) -> Result<Vec<Branch>> {
    let namespace = application.namespace();
    let app = application.name();

    let mut branches = Vec::new();
    for kind in kinds_of_children(application) {
        for child in list(cluster, Query::children(kind, namespace, app)).await? {
            let pods = match pod_selector(&child, app) {
                Some(selector) => list(cluster, Query::new(Kind::Pod, namespace, selector)).await?,
                None => Vec::new(),
            };
            branches.push(Branch { child, pods });
        }
    }
    Ok(branches)
}

/// The kinds that are always listed, and those of which the status has a record.
fn kinds_of_children(application: &Object) -> Vec<Kind> {
    let status = ApplicationStatus::of(application);
    let recorded: Vec<Kind> = status.recorded_children().map(|child| child.kind).collect();
    Kind::all()
        .filter(|kind| *kind != Kind::Application && !kind.is_never_listed())
        .filter(|kind| !kind.is_listed_when_used() || recorded.contains(kind))
        .collect()
}

/// The label selector that finds a child's pods. None if it selects no pods.
fn pod_selector(child: &Object, app: &str) -> Option<String> {
    if child.kind == Kind::Cluster {
        return Some(format!("cnpg.io/cluster={}", child.name()));
    }
    let pods = child.kind.row().pods?;

    // Its Jobs are shown as children too, each with its own pods.
    if child.to_ref() == names::backup(app) {
        return None;
    }

    // An adopted Deployment keeps the selector that it came with, which may match other apps' pods
    // too. Only our own label tells them apart.
    if child.to_ref() == names::deployment(app) {
        return Some(format!("{}={app}", names::APP_POD));
    }

    let terms: Vec<String> = entries(child.at(pods.selector))
        .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
        .collect();
    // An empty selector would match every pod in the namespace.
    if terms.is_empty() {
        return None;
    }
    Some(terms.join(","))
}

/// A kind that cannot be listed is left out, so that the rest is still shown.
async fn list(cluster: &Cluster, query: Query<'_>) -> Result<Vec<Object>> {
    let kind = query.kind;
    match cluster.client.list(&query).await {
        Err(Error::Forbidden(_)) => {
            let plural = kind.plural();
            logging::note(&format!(
                "these credentials may not list {plural}, so none are shown"
            ));
            Ok(Vec::new())
        }
        // The cluster does not serve the kind, so it has no such objects.
        Err(error) if kind.is_listed_when_used() && error.code() == Some(404) => Ok(Vec::new()),
        listed => listed,
    }
}

fn describe(object: &Object) -> Child {
    Child {
        kind: object.kind.to_string(),
        name: object.name().into(),
        state: object.summary(),
        pods: Vec::new(),
        restarts: None,
        terminations: Vec::new(),
    }
}

fn describe_pod(pod: &Object) -> Child {
    Child {
        restarts: Some(trouble::restarts(pod)),
        terminations: trouble::terminations(pod),
        ..describe(pod)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn selector_of_deployment(name: &str, match_labels: Value) -> Option<String> {
        let json = json!({
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": match_labels}},
        });
        pod_selector(&Object::new(Kind::Deployment, json), "shop")
    }

    #[test]
    fn an_adopted_deployments_pods_are_found_by_our_label() {
        let selector = selector_of_deployment("shop-deployment", json!({"tier": "web"}));
        assert_eq!(selector.as_deref(), Some("example.delivion.de/app=shop"));
    }

    #[test]
    fn other_pods_are_found_by_their_workloads_selector() {
        let labels = json!({"queue": "mail", "tier": "worker"});
        let selector = selector_of_deployment("shop-mail", labels);
        assert_eq!(selector.as_deref(), Some("queue=mail,tier=worker"));
    }

    #[test]
    fn a_workload_with_no_selector_has_no_pods() {
        assert_eq!(selector_of_deployment("shop-mail", Value::Null), None);
    }
}
