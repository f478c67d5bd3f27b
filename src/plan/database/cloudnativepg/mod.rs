//! A database that CloudNativePG runs. We write a Cluster, a Database and a Secret for the login,
//! and its operator does the rest. Deleting a Cluster deletes its data, so it has no owner.

mod cluster;
mod login;
mod notices;
mod readiness;

use serde_json::{Value, json};

pub use login::old_logins;
pub use readiness::state;

use super::credentials::{self, Server, Settings};
use super::login::LoginNames;
use super::superuser::PLAIN_USER;
use super::{DatabasePlan, Orders};
use crate::api::DatabaseSpec;
use crate::objects::cloudnativepg::{ClusterStatus, is_hibernated};
use crate::objects::quantity::millis;
use crate::objects::{Kind, Object, Ref, names};
use crate::plan::model::{
    Child, Dependency, Desired, Intent, Keys, Observed, Problem, Tools, hash,
};
use crate::plan::parts;
use crate::plan::spec::App;

/// Our Cluster, by a read of its own if no list shows it. An error if we may not read it.
pub fn find<'a>(observed: &Observed<'a>) -> Result<Option<&'a Object>, Problem> {
    let live = observed.find(&names::cluster(observed.name))?;
    Ok(live.filter(|live| observed.is_ours(live)))
}

/// The same at no cost, if a list or an earlier read has shown it.
pub fn known<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let live = observed.known(&names::cluster(observed.name));
    live.filter(|live| observed.is_ours(live))
}

pub fn server<'a>(observed: &Observed<'a>, spec: &DatabaseSpec) -> Server<'a> {
    let target = names::cluster(observed.name);
    Server {
        host: format!("{}-rw", target.name),
        default_user: PLAIN_USER,
        has_data: observed.ownership(&target).live().is_some(),
        authority: Some(authority(&target, spec)),
        role_secret: Some(login::secret),
    }
}

pub fn plan(
    app: &App,
    observed: &Observed,
    settings: &Settings,
    keys: &Dependency<Keys>,
    orders: &Orders,
) -> DatabasePlan {
    let spec = settings.spec;
    let target = names::cluster(app.name);
    let ownership = observed.ownership(&target);
    let live = ownership.live();

    // Credentials would lead the app to a database that is not ours, or that cannot be made.
    let usable_keys = keys.ready().filter(|_| !ownership.is_blocked());
    let credentials = credentials::plan(app, observed, settings, usable_keys, orders.holds);
    let connection = credentials.connection.ready();
    let mut intent = Intent::of([Child::Hold(target.clone())]);
    intent.append(credentials.intent);

    // While the credentials cannot be written, an existing Cluster still follows the rest of the spec.
    let login = match connection {
        Some(connection) => Some(connection.login.clone()),
        None => live.and_then(|_| LoginNames::of_the_server(observed)),
    };
    let Some(login) = login else {
        intent.append(keep_databases(observed));
        return DatabasePlan {
            intent,
            binding: Dependency::Blocked,
            tools: None,
        };
    };
    let (mut cluster, refusals) = cluster::build(app.name, spec, &login, orders.ledger, live);
    credentials::note_on(&mut cluster, connection, live);
    let tools = image(&cluster.body, live).map(|image| Tools {
        image,
        uid: cluster
            .body
            .at("/spec/postgresUID")
            .as_i64()
            .unwrap_or(parts::CLOUD_NATIVE_PG_UID),
        authority: settings.server.authority.clone(),
        login: None,
    });
    if let Some(live) = live {
        intent.append(login::keep_secrets_in_use(observed, live));
        intent.notices.extend(notices::old_operator(observed, live));
    }
    intent.notices.extend(notices::blocked_drain(&cluster.body));
    intent
        .children
        .push(Child::Keep(login::secret_name(app.name, &login.user)));
    let is_cluster_written = observed.is_in_place(&cluster);
    match (live, &orders.holds.server) {
        (Some(live), Some(migration)) if !is_cluster_written => {
            intent.children.extend(only_grow(live, &cluster.body));
            intent
                .problems
                .push(super::restart_waits(observed, migration));
        }
        _ => intent.children.push(Child::Apply(cluster)),
    }
    intent.children.push(apply_unless_going(
        observed,
        database(app.name, spec, &login),
    ));
    intent.problems.extend(refusals);

    let is_current = is_cluster_written
        && readiness::is_serving(observed)
        && super::is_written(observed, &intent);
    DatabasePlan {
        intent,
        binding: super::bind(spec, target, &credentials.connection, is_current),
        tools,
    }
}

/// The operator may restart the primary for nearly any change. A migration may need the room.
fn only_grow(live: &Object, wanted: &Object) -> Option<Child> {
    const SIZE: &str = "/spec/storage/size";
    (millis(wanted.text(SIZE)) > millis(live.text(SIZE))).then(|| Child::Edit {
        target: live.to_ref(),
        patch: json!({"spec": {"storage": {"size": wanted.text(SIZE)}}}),
        reason: "its size in the spec grew",
    })
}

/// Hibernates the Cluster of an Application that has had one, or that names this provider, once no
/// pod uses it.
pub fn retire(app: &App, observed: &Observed) -> Intent {
    let target = names::cluster(app.name);
    let spec = app.spec.database.as_ref().and_then(|it| it.spec.as_ref());
    let is_recorded = observed.status.recorded_children().any(|it| it == target);
    let may_have_one = is_recorded || spec.is_some_and(DatabaseSpec::is_cloud_native_pg);
    let Some(Ok(Some(live))) = may_have_one.then(|| find(observed)) else {
        return Intent::default();
    };
    let mut intent = keep_databases(observed);
    intent.children.push(Child::Keep(target.clone()));
    if is_hibernated(live) {
        return intent;
    }
    let retire = |target: Ref, patch: Option<Value>| Child::Retire {
        target,
        used_through: names::connection(app.name),
        patch,
    };
    let hibernate = json!({"metadata": {"annotations": {names::HIBERNATION: "on"}}});
    intent.children.push(retire(target, Some(hibernate)));
    let logins = login::noted_users(live).into_iter();
    intent
        .children
        .extend(logins.map(|user| retire(login::secret_name(app.name, &user), None)));
    intent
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

/// When the authority's present certificate expires, in the operator's words.
pub fn expiry_of_the_authority(observed: &Observed, spec: &DatabaseSpec) -> Option<String> {
    let cluster = known(observed)?;
    let mut expirations = cluster.status::<ClusterStatus>().certificates.expirations;
    expirations.remove(&authority(&cluster.to_ref(), spec).name)
}

/// None until the operator has said which one it chose.
fn image(wanted: &Object, live: Option<&Object>) -> Option<String> {
    let named = |cluster: &Object| Some(cluster.at("/spec/imageName").as_str()?.to_owned());
    named(wanted)
        .or_else(|| named(live?))
        .or_else(|| live?.status::<ClusterStatus>().image)
}

/// A short stand-in for a name that may hold any character.
fn suffix(name: &str) -> String {
    hash("", &name)[..8].into()
}

fn database_name(app: &str, login: &LoginNames) -> Ref {
    names::cluster_database(app, &suffix(&login.database))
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
