//! A database that CloudNativePG runs. We write a Cluster, a Database and a Secret for the login,
//! and its operator does the rest. Deleting a Cluster deletes its data, so it has no owner.

mod cluster;
mod login;
mod readiness;

use serde_json::json;

pub use readiness::{is_serving, state};

use super::superuser::PLAIN_USER;
use super::{DatabasePlan, ForServer, LoginNames, NewSettings, Tools, credentials, in_force};
use crate::api::DatabaseSpec;
use crate::objects::cloudnativepg::{ClusterStatus, is_hibernated};
use crate::objects::{Kind, Object, Ref, names};
use crate::plan::model::{Child, Dependency, Desired, Intent, Keys, Observed, hash};
use crate::plan::spec::App;

/// The `postgres` user of CloudNativePG's images.
pub const UID: i64 = 26;

/// Our Cluster, by a read of its own if no list shows it.
pub fn find<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let live = observed.read(&names::cluster(observed.name));
    live.filter(|live| observed.is_ours(live))
}

/// The same at no cost, if a list or an earlier read has shown it.
pub fn known<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let live = observed.known(&names::cluster(observed.name));
    live.filter(|live| observed.is_ours(live))
}

pub fn plan(
    app: &App,
    observed: &Observed,
    spec: &DatabaseSpec,
    keys: &Dependency<Keys>,
    new_settings: NewSettings,
) -> DatabasePlan {
    let target = names::cluster(app.name);
    let ownership = observed.ownership(&target);
    let live = ownership.live();
    let authority = authority(&target, spec);

    // Credentials would lead the app to a database that is not ours, or that cannot be made.
    let may_change = !ownership.is_blocked() && new_settings != NewSettings::Hold;
    let server = credentials::Server {
        host: &format!("{}-rw", target.name),
        default_user: PLAIN_USER,
        has_data: live.is_some(),
        authority: Some(authority.clone()),
        role_secret: Some(login::secret),
    };
    let waiting = live.filter(|_| new_settings == NewSettings::KeepInForce);
    let in_force = waiting.and_then(|live| {
        in_force::connection(
            observed,
            live,
            ForServer::default(),
            Some(authority.clone()),
        )
    });
    let mut plan = match in_force {
        Some(connection) => credentials::keep_in_force(app, connection),
        None => {
            let usable_keys = keys.ready().filter(|_| may_change);
            credentials::plan(app, observed, spec, &server, usable_keys)
        }
    };
    plan.intent.children.insert(0, Child::Hold(target));

    // While the credentials cannot be written, an existing Cluster still follows the rest of the spec.
    let connection = plan.connection.ready();
    let login = match connection {
        Some(connection) => Some(connection.login.clone()),
        None => live.and_then(|_| LoginNames::in_force(observed)),
    };
    let Some(login) = login else {
        plan.intent.append(keep_databases(observed));
        return plan;
    };
    let (mut cluster, refusals) = cluster::build(app.name, spec, &login, live);
    match (connection, live) {
        (Some(connection), _) => in_force::note(&mut cluster, connection),
        (None, Some(live)) => in_force::keep_notes(&mut cluster, live),
        (None, None) => {}
    }
    plan.tools = image(observed, &cluster.body, live).map(|image| Tools {
        image,
        uid: cluster.body.at("/spec/postgresUID").as_i64().unwrap_or(UID),
        authority: Some(authority),
    });
    if let Some(live) = live {
        plan.intent
            .append(login::keep_secrets_in_use(observed, live));
    }
    plan.intent.append(Intent {
        children: vec![
            Child::Keep(login::secret_name(app.name, &login.user)),
            Child::Apply(cluster),
            apply_unless_going(observed, database(app.name, spec, &login)),
        ],
        problems: refusals,
    });
    plan
}

/// Hibernates the Cluster of an Application that has had one, or that names this provider.
pub fn disabled(app: &App, observed: &Observed) -> DatabasePlan {
    let target = names::cluster(app.name);
    let spec = app.spec.database.as_ref().and_then(|it| it.spec.as_ref());
    let is_recorded = observed.status.recorded_children().any(|it| it == target);
    let may_have_one = is_recorded || spec.is_some_and(DatabaseSpec::is_cloud_native_pg);
    let Some(live) = may_have_one.then(|| find(observed)).flatten() else {
        return DatabasePlan::default();
    };
    let mut intent = keep_databases(observed);
    intent.children.push(Child::Keep(target.clone()));
    if !is_hibernated(live) {
        intent.children.push(Child::Edit {
            target,
            patch: json!({"metadata": {"annotations": {names::HIBERNATION: "on"}}}),
            reason: "the database is disabled",
        });
    }
    DatabasePlan {
        intent,
        ..DatabasePlan::default()
    }
}

/// The Database of an earlier Application lasts until its hibernated Cluster is awake again. That
/// is a wait, and no conflict for the user to solve.
fn apply_unless_going(observed: &Observed, database: Desired) -> Child {
    match observed.read(&database.target) {
        Some(live) if live.is_deleting() => Child::Keep(database.target),
        _ => Child::Apply(database),
    }
}

/// Only a running primary takes the finalizer off a Database, so deleting one could hang.
fn keep_databases(observed: &Observed) -> Intent {
    let databases = observed.all_known().filter(|it| it.kind == Kind::Database);
    Intent::of(databases.map(|live| Child::Keep(live.to_ref())))
}

/// The Secret that the operator makes, unless the user brings their own.
fn authority(cluster: &Ref, spec: &DatabaseSpec) -> Ref {
    let overrides = spec.cloud_native_pg.as_ref();
    let given = overrides.and_then(|it| it["certificates"]["serverCASecret"].as_str());
    let name = given.map_or_else(|| format!("{}-ca", cluster.name), String::from);
    Ref::new(Kind::Secret, name)
}

/// None until the operator has said which one it chose.
fn image(observed: &Observed, wanted: &Object, live: Option<&Object>) -> Option<String> {
    let named = |cluster: &Object| Some(cluster.at("/spec/imageName").as_str()?.to_owned());
    let in_a_preview = observed.inputs.assumes_success;
    named(wanted)
        .or_else(|| named(live?))
        .or_else(|| live?.status::<ClusterStatus>().image)
        .or_else(|| in_a_preview.then(|| "the-image-of-the-cluster".into()))
}

/// A short stand-in for a name that may hold any character.
fn tag(name: &str) -> String {
    hash("", &name)[..8].into()
}

fn database_name(app: &str, login: &LoginNames) -> Ref {
    names::cluster_database(app, &tag(&login.database))
}

/// It creates the database if that is missing, and deleting it drops nothing.
fn database(app: &str, spec: &DatabaseSpec, login: &LoginNames) -> Desired {
    let mut body = json!({"spec": {
        "cluster": {"name": names::cluster(app).name},
        "name": login.database,
        "owner": login.user,
        "ensure": "present",
        "databaseReclaimPolicy": "retain",
    }});
    // With an empty list, the operator would never forget an extension that once failed.
    let mut extensions = vec!["plpgsql"];
    for name in spec.extensions() {
        if !extensions.contains(&name.as_str()) {
            extensions.push(name);
        }
    }
    let extension = |name: &str| json!({"name": name, "ensure": "present"});
    body["spec"]["extensions"] = extensions.into_iter().map(extension).collect();
    Desired::new(database_name(app, login), &body)
}
