//! The app's database, whoever runs it.
//!
//! A provider turns the database's spec into children and a [`Connection`], says how the database
//! stands, and names the objects that hold its data. The rest of the planner knows nothing else
//! about it. To add one, add a case to [`Provider`] and follow the compiler through this file.

mod builtin;
pub mod cloudnativepg;
mod credentials;
mod in_force;
mod legacy;
mod login;
mod password;
mod references;
mod superuser;
mod version;

pub use login::{LoginNames, PASSWORD};
pub use password::time_to_arrive as time_for_password;
pub use references::release_references;

use super::diagnosis::progress::Readiness;
use crate::api::{DatabaseSpec, DatabaseStatus, Reason};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Child, Dependency, Intent, Keys, Observed, Problem};
use crate::plan::spec::App;

/// Who runs the database.
pub enum Provider<'a> {
    /// The database is not enabled.
    None,
    /// Our own StatefulSet.
    Builtin(&'a DatabaseSpec),
    /// A Cluster of that operator's.
    CloudNativePg(&'a DatabaseSpec),
    /// The Go controller's StatefulSet, which we never touch.
    Legacy(&'a Object),
}

impl<'a> Provider<'a> {
    pub fn of(app: &'a App, observed: &Observed<'a>) -> Self {
        let Some(spec) = &app.database else {
            return Provider::None;
        };
        match legacy::find(observed) {
            Some(stateful_set) => Provider::Legacy(stateful_set),
            None if spec.is_cloud_native_pg() => Provider::CloudNativePg(spec),
            None => Provider::Builtin(spec),
        }
    }

    /// Whether we make the database and its login, and so need keys and may restore into it.
    pub fn is_ours(&self) -> bool {
        match self {
            Provider::Builtin(_) | Provider::CloudNativePg(_) => true,
            Provider::None | Provider::Legacy(_) => false,
        }
    }

    pub fn legacy(&self) -> Option<&'a Object> {
        match self {
            Provider::Legacy(stateful_set) => Some(stateful_set),
            _ => None,
        }
    }

    /// What the user should know about this provider, even while nothing is written.
    pub fn notice(&self) -> Option<Problem> {
        match self {
            Provider::Legacy(stateful_set) => Some(legacy::notice(stateful_set)),
            Provider::None | Provider::Builtin(_) | Provider::CloudNativePg(_) => None,
        }
    }

    /// A new database would leave the app's data behind with the other provider.
    pub fn check_change(&self, observed: &Observed) -> Result<(), Vec<Problem>> {
        let (other, data) = match self {
            // Only a database that is still to be made costs a look for a Cluster.
            Provider::Builtin(_)
                if !builtin::exists(observed) && cloudnativepg::find(observed).is_some() =>
            {
                ("CloudNativePG", names::cluster(observed.name).to_string())
            }
            Provider::CloudNativePg(_)
                if builtin::has_claims(observed) && cloudnativepg::find(observed).is_none() =>
            {
                ("Builtin", "the built-in database's claims".into())
            }
            _ => return Ok(()),
        };
        let message = format!(
            "the data is in {data}, so nothing is written; set provider to {other}, and to move, \
             restore a backup into a new Application (docs/cloudnativepg.md)"
        );
        Err(vec![
            Problem::database(Reason::ChangeRefused, &message),
            Problem::sync(
                Reason::ChangeRefused,
                "the database's provider cannot change",
            ),
        ])
    }

    /// The object that lasts exactly as long as the data. Another one may hold other data, or none.
    pub fn holder(&self, app: &str) -> Ref {
        match self {
            Provider::CloudNativePg(_) => names::cluster(app),
            Provider::None | Provider::Builtin(_) | Provider::Legacy(_) => builtin::holder(app),
        }
    }
}

/// How the database's settings and login reach a pod.
pub struct Connection {
    /// For `envFrom`, where later ones win.
    pub sources: Vec<Ref>,
    /// A keyed hash of their content, if a change to it should roll the pods.
    pub content: Option<String>,
    pub login: LoginNames,
    /// The Secret with the certificate that they verify the server against.
    pub authority: Option<Ref>,
    pub for_server: ForServer,
}

/// The part of the settings that concerns the server itself. The password is no part of it.
#[derive(Default)]
pub struct ForServer {
    /// The sources that hold other variables than the login's.
    pub sources: Vec<Ref>,
    /// A keyed hash of what the server reads when it starts.
    pub content: String,
    /// Whether the login is no superuser.
    pub owner_only: bool,
}

#[derive(Default)]
pub struct DatabasePlan {
    pub intent: Intent,
    pub connection: Dependency<Connection>,
    /// Whether the intent replaces the password that running pods have.
    pub changes_password: bool,
    /// None while there is no server to back up.
    pub tools: Option<Tools>,
}

/// How a pod of ours runs the server's own client programs.
#[derive(Clone)]
pub struct Tools {
    pub image: String,
    /// The image's `postgres` user.
    pub uid: i64,
    /// As in [`Connection`].
    pub authority: Option<Ref>,
}

/// What to do about settings and a login that differ from those in force.
#[derive(Clone, Copy, PartialEq)]
pub enum NewSettings {
    Apply,
    /// A new password waits, and pods go on getting the connection that they have.
    KeepInForce,
    /// Nothing is written, and no pod gets the connection.
    Hold,
}

pub fn plan(
    app: &App,
    observed: &Observed,
    provider: &Provider,
    keys: &Dependency<Keys>,
    new_settings: NewSettings,
) -> DatabasePlan {
    match provider {
        Provider::None => cloudnativepg::disabled(app, observed),
        Provider::CloudNativePg(spec) => {
            cloudnativepg::plan(app, observed, spec, keys, new_settings)
        }
        Provider::Builtin(spec) => builtin::plan(app, observed, spec, keys, new_settings),
        Provider::Legacy(stateful_set) => legacy::plan(stateful_set),
    }
}

/// Whether the database takes connections with the very settings that `plan` gives to pods.
pub fn is_serving(observed: &Observed, provider: &Provider, plan: &DatabasePlan) -> bool {
    let is_written = |child: &Child| match child {
        Child::Apply(desired) => observed.is_in_place(desired),
        _ => true,
    };
    match provider {
        Provider::None | Provider::Legacy(_) => true,
        Provider::Builtin(_) => {
            builtin::is_primary_ready(observed) && plan.intent.children.iter().all(is_written)
        }
        Provider::CloudNativePg(_) => {
            cloudnativepg::is_serving(observed) && plan.intent.children.iter().all(is_written)
        }
    }
}

/// What tells this database from another: its name, and the UID of what holds it.
pub fn identity(
    observed: &Observed,
    provider: &Provider,
    plan: &DatabasePlan,
) -> Option<(String, String)> {
    let name = match &plan.connection {
        Dependency::Unused => return None,
        Dependency::Ready(connection) => connection.login.database.clone(),
        Dependency::Blocked => LoginNames::in_force(observed)?.database,
    };
    let holder = observed.read(&provider.holder(observed.name));
    Some((name, holder.map_or("", Object::uid).into()))
}

/// How an enabled database stands.
pub struct DatabaseState {
    pub counts: DatabaseStatus,
    pub readiness: Readiness,
    /// What `DatabaseReady` says while it is true.
    pub description: String,
}

/// This and [`data`] go by what exists and not by the spec, which may be invalid.
pub fn state(observed: &Observed) -> DatabaseState {
    cloudnativepg::state(observed).unwrap_or_else(|| builtin::state(observed))
}

/// What `deletionPolicy: Delete` deletes, in order. The Go controller's database is never among it.
pub fn data<'a>(observed: &Observed<'a>) -> Vec<&'a Object> {
    let mut data = builtin::data(observed);
    data.extend(cloudnativepg::known(observed));
    data
}

/// Whether another controller is adding to [`data`] right now, and would go on after a deletion.
pub fn is_making_data(observed: &Observed) -> bool {
    builtin::is_making_claims(observed)
}
