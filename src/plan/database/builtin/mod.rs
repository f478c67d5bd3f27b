//! The built-in database: a StatefulSet whose instance 0 is the primary, and its Services.
//! What its pods do is in `scripts/`, and `docs/replication.md` explains it.

mod defaults;
mod guard;
mod image;
mod known_names;
mod readiness;
mod stuck_pods;
mod template;
mod volumes;

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{
    StatefulSet, StatefulSetPersistentVolumeClaimRetentionPolicy, StatefulSetSpec,
};
use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::Value;

pub use defaults::IMAGE as DEFAULT_IMAGE;
pub use guard::has_reported_loss;
pub use readiness::state;

use super::credentials::{self, Connection, Server, Settings};
use super::login::PORT;
use super::wanted::Holder;
use super::{DatabasePlan, Orders};
use crate::api::{DatabaseSpec, Ledger};
use crate::objects::{Object, Ref, names, remove};
use crate::plan::converge::revision::{self, Revision};
use crate::plan::model::{Child, Dependency, Desired, Holds, Intent, Keys, Observed, Tools, pod};
use crate::plan::parts;
use crate::plan::spec::App;
use defaults::Defaults;
use volumes::Volumes;

const CONTAINER: &str = names::SERVER_CONTAINER;

/// In a ConfigMap and outside the content hash, so that a fix to one restarts no database.
const SCRIPTS: [(&str, &str); 4] = [
    ("start.sh", include_str!("scripts/start.sh")),
    ("primary.sh", include_str!("scripts/primary.sh")),
    ("standby.sh", include_str!("scripts/standby.sh")),
    ("probe.sh", include_str!("scripts/probe.sh")),
];

/// `scripts/primary.sh` takes the password from each login that this file has the tag of.
const CLOSED_LOGINS: &str = "closed-logins";

pub fn server<'a>(observed: &Observed<'a>, spec: &DatabaseSpec) -> Server<'a> {
    let live = observed
        .ownership(&names::stateful_set(observed.name))
        .live();
    let defaults = Defaults::of(observed, spec, live);
    Server {
        host: names::primary_service(observed.name).name,
        default_user: defaults.user,
        has_data: defaults.has_data,
        authority: None,
        role_secret: None,
    }
}

pub fn plan(
    app: &App,
    observed: &Observed,
    settings: &Settings,
    holder: &Holder,
    keys: &Dependency<Keys>,
    orders: &Orders,
) -> DatabasePlan {
    let spec = settings.spec;
    let target = names::stateful_set(app.name);
    let ownership = observed.ownership(&target);
    let live = ownership.live();
    let live_revision = live.map_or(template::LATEST, Revision::of);
    let scripts_with = |ledger| scripts(observed, holder, keys, orders.holds, ledger);

    // New credentials would roll the app towards a database that cannot take them.
    let can_run = !ownership.is_blocked()
        && observed.can_apply(&primary_service(app.name, live_revision))
        && (observed.own(&names::scripts(app.name)).is_some()
            || observed.can_apply(&scripts_with(orders.ledger)));
    let usable_keys = keys.ready().filter(|_| can_run);
    let credentials = credentials::plan(app, observed, settings, usable_keys, orders.holds);
    let connection = credentials.connection.ready();

    let instances = (live.is_some() || connection.is_some())
        .then(|| instances(observed, spec, live, connection, orders.holds));
    let revision = instances.as_ref().and_then(|instances| instances.revision);
    let tools = instances.as_ref().map(|instances| Tools {
        image: instances.image.clone(),
        uid: parts::UID,
        authority: None,
        login: None,
    });
    let mut intent = Intent::of([
        Child::Hold(target.clone()),
        Child::Apply(primary_service(app.name, revision.unwrap_or(live_revision))),
        Child::Apply(service(names::read_service(app.name), pod_labels(app.name))),
    ]);
    let mut server = credentials.intent;
    server.append(instances.map(|it| it.intent).unwrap_or_default());
    let is_current = revision.is_some()
        && readiness::is_primary_ready(observed)
        && super::is_written(observed, &intent)
        && known_names::is_written(observed, &server, live);

    let ledger = if is_current {
        orders.ledger_once_serving
    } else {
        orders.ledger
    };
    intent.children.extend(holder.new_loss.clone());
    intent.children.push(Child::Apply(scripts_with(ledger)));
    if !ledger.databases.is_empty() {
        intent.children.extend(guard::restart_if_let_go(observed));
    }
    intent.append(server);
    DatabasePlan {
        intent,
        binding: super::bind(spec, target, &credentials.connection, is_current),
        tools,
    }
}

/// The scripts, and the files by which we tell a running primary what it cannot see.
fn scripts(
    observed: &Observed,
    holder: &Holder,
    keys: &Dependency<Keys>,
    holds: &Holds,
    ledger: &Ledger,
) -> Desired {
    let used = if holds.credentials || holder.new_loss.is_some() {
        guard::list_in_force(observed)
    } else {
        guard::list(ledger, &holder.id)
    };
    let closed = ledger.closed_logins.join(" ") + "\n";
    let mut files = SCRIPTS.to_vec();
    files.extend(used.as_deref().map(|used| (guard::FILE, used)));
    if !ledger.closed_logins.is_empty() {
        files.push((CLOSED_LOGINS, &closed));
    }
    parts::scripts(names::scripts(observed.name), &files, keys.hash_key())
}

/// A database that has left the spec runs on for the pods that still use it.
pub fn retire(app: &str) -> Intent {
    let children = [
        names::stateful_set(app),
        names::primary_service(app),
        names::read_service(app),
    ];
    Intent::of(children.map(|target| Child::Retire {
        target,
        used_through: names::connection(app),
        patch: None,
    }))
}

/// A new user rolls the StatefulSet, or else comes with a new one on the old claim.
pub fn may_have_had_other_logins(observed: &Observed) -> bool {
    let Some(stateful_set) = observed.own(&names::stateful_set(observed.name)) else {
        return false;
    };
    let claim = volumes::primary_claim(observed);
    stateful_set.generation() > 1
        || claim.is_some_and(|claim| claim.created() < stateful_set.created())
}

pub fn exists(observed: &Observed) -> bool {
    observed.own(&names::stateful_set(observed.name)).is_some() || has_claims(observed)
}

pub fn has_claims(observed: &Observed) -> bool {
    volumes::claims(observed)
        .iter()
        .any(|claim| !claim.is_deleting())
}

/// The StatefulSet goes before the claims, or it would make them again.
pub fn data<'a>(observed: &Observed<'a>) -> Vec<&'a Object> {
    let stateful_set = observed.read(&names::stateful_set(observed.name));
    let stateful_set = stateful_set.filter(|live| observed.owns(live));
    let claims = volumes::claims(observed);
    stateful_set.into_iter().chain(claims).collect()
}

/// The StatefulSet's controller makes the claims and pods for a spec in one pass, which a deletion
/// does not stop, and reports when that ends. The first pod shows that there is such a controller.
pub fn is_making_claims(observed: &Observed) -> bool {
    let stateful_set = observed.own(&names::stateful_set(observed.name));
    let Some(stateful_set) = stateful_set.filter(|live| !live.is_observed()) else {
        return false;
    };
    let first_pod = observed.read(&names::database_pod(observed.name, 0));
    first_pod.is_some_and(|pod| pod.is_controlled_by(stateful_set))
}

struct Instances {
    intent: Intent,
    image: String,
    /// None while the pods keep their template.
    revision: Option<Revision>,
}

/// The claims and the StatefulSet. With no `connection`, the pods keep their template.
fn instances(
    observed: &Observed,
    spec: &DatabaseSpec,
    live: Option<&Object>,
    connection: Option<&Connection>,
    holds: &Holds,
) -> Instances {
    let app = observed.name;
    let defaults = Defaults::of(observed, spec, live);
    let image = image::choose(spec, defaults.image, live, volumes::primary_claim(observed));
    let mut volumes = volumes::plan(observed, spec, live);
    let migration = holds.server.as_ref().filter(|_| live.is_some());
    let would_stop = migration.is_some() && volumes.instances == 0;
    if would_stop {
        volumes.instances = 1;
    }

    let wanted = connection.map(|connection| {
        known_names::choose(observed, live, connection, |connection| {
            let pods = template::Pods {
                app,
                spec,
                image: &image.name,
                connection,
            };
            with_pods(observed, &pods, live, |template| {
                stateful_set(app, &defaults, &volumes, Some(template))
            })
        })
    });
    let would_restart = migration.is_some()
        && wanted
            .as_ref()
            .is_some_and(|it| !observed.has_these_pods(it));
    let wanted = wanted.filter(|_| !would_restart);
    let revision = wanted.as_ref().map(|it| Revision::of(&it.body));
    let stateful_set = wanted.unwrap_or_else(|| {
        let mut held = stateful_set(app, &defaults, &volumes, None);
        credentials::note_on(&mut held, None, live);
        known_names::keep(&mut held, live);
        held
    });
    let stuck_pods = stuck_pods::replace(observed, live, &stateful_set);

    let mut intent = image.intent;
    intent.append(volumes.intent);
    intent.children.push(Child::Apply(stateful_set));
    intent.children.extend(stuck_pods);
    let waits = migration.filter(|_| would_stop || would_restart);
    intent
        .problems
        .extend(waits.map(|migration| super::restart_waits(observed, migration)));
    Instances {
        intent,
        image: image.name,
        revision,
    }
}

/// The StatefulSet with the template that restarts its pods only if the spec needs that.
fn with_pods(
    observed: &Observed,
    pods: &template::Pods,
    live: Option<&Object>,
    stateful_set: impl Fn(Value) -> Desired,
) -> Desired {
    let connection = pods.connection;
    let with_sources = |sources: &[Ref]| {
        revision::choose(observed, pods.able_revisions(), |revision| {
            let mut desired = stateful_set(pods.template(revision, sources));
            if revision >= template::STEADY {
                credentials::note_on(&mut desired, Some(connection), live);
            }
            desired
        })
    };
    // A source with nothing that the server reads joins the pods with their next roll.
    let present = live.map(|live| pod::env_sources(live.pod_template()));
    let mut present: Vec<Ref> = present.into_iter().flatten().collect();
    present.retain(|source| connection.binding.sources.contains(source));
    let unchanged = with_sources(&present);
    if present == connection.for_server.sources || observed.has_asked_for_pods(&unchanged) {
        unchanged
    } else {
        with_sources(&connection.for_server.sources)
    }
}

fn stateful_set(
    app: &str,
    defaults: &Defaults,
    volumes: &Volumes,
    template: Option<Value>,
) -> Desired {
    let mut claim_template = volumes.template.clone();
    claim_template.metadata.annotations = defaults.notes();
    let stateful_set = StatefulSet {
        metadata: ObjectMeta {
            annotations: Some([(names::IMAGE.into(), defaults.image.into())].into()),
            ..ObjectMeta::default()
        },
        spec: StatefulSetSpec {
            replicas: Some(volumes.instances),
            selector: selector(app),
            service_name: Some(names::primary_service(app).name),
            // One instance that is not ready must not keep the others from starting.
            pod_management_policy: Some("Parallel".into()),
            persistent_volume_claim_retention_policy: Some(
                StatefulSetPersistentVolumeClaimRetentionPolicy {
                    when_deleted: Some("Retain".into()),
                    when_scaled: Some("Retain".into()),
                },
            ),
            volume_claim_templates: Some(vec![claim_template]),
            ..StatefulSetSpec::default()
        },
        status: None,
    };
    let mut desired = Desired::workload(names::stateful_set(app), &stateful_set, template);
    // A typed claim names its kind, which says nothing in a template.
    let json = &mut desired.body.json;
    remove(json, "/spec/volumeClaimTemplates/0/apiVersion");
    remove(json, "/spec/volumeClaimTemplates/0/kind");
    desired
}

/// A primary that reports trouble is not ready, and still answers. No other pod could.
fn primary_service(app: &str, revision: Revision) -> Desired {
    let mut desired = service(names::primary_service(app), primary_labels(app));
    if revision >= template::REPORTS_TROUBLE {
        desired.body.json["spec"]["publishNotReadyAddresses"] = true.into();
    }
    desired
}

fn service(target: Ref, selector: BTreeMap<String, String>) -> Desired {
    let port = ServicePort {
        name: Some("postgres".into()),
        port: PORT,
        protocol: Some("TCP".into()),
        target_port: Some(IntOrString::Int(PORT)),
        ..ServicePort::default()
    };
    let service = Service {
        spec: Some(ServiceSpec {
            type_: Some("ClusterIP".into()),
            selector: Some(selector),
            ports: Some(vec![port]),
            ..ServiceSpec::default()
        }),
        ..Service::default()
    };
    Desired::new(target, &service)
}

fn pod_labels(app: &str) -> BTreeMap<String, String> {
    [(names::DATABASE_POD.into(), app.into())].into()
}

fn primary_labels(app: &str) -> BTreeMap<String, String> {
    let mut labels = pod_labels(app);
    let primary = names::database_pod(app, 0).name;
    labels.insert("statefulset.kubernetes.io/pod-name".into(), primary);
    labels
}

fn selector(app: &str) -> LabelSelector {
    LabelSelector {
        match_labels: Some(pod_labels(app)),
        ..LabelSelector::default()
    }
}
