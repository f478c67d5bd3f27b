//! The app's database, whoever runs it.
//!
//! A provider turns the database's spec into children and a [`Binding`], says how the database
//! stands, and names the objects that hold its data. The rest of the planner knows nothing else
//! about it.

mod builtin;
mod cloudnativepg;
mod credentials;
mod external;
pub mod ledger;
mod legacy;
mod login;
mod password;
mod provider;
mod references;
mod superuser;
mod version;
mod wanted;

pub use password::time_to_arrive as time_for_password;
pub use provider::Provider;
pub use references::release_references;
pub use wanted::{Loss, Wanted};

use super::diagnosis::progress::Readiness;
use crate::api::{DatabaseSpec, DatabaseStatus, Ledger, Reason};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{
    Binding, Child, Dependency, Holds, Intent, Keys, Observed, Problem, Tools, Wait,
};
use crate::plan::spec::App;
use credentials::Connection;

/// What the release asks of the database in this plan.
pub struct Orders<'a> {
    pub holds: &'a Holds,
    pub ledger: &'a Ledger,
    /// What the ledger becomes if the database serves. Before that, the database may not exist.
    pub ledger_once_serving: &'a Ledger,
}

#[derive(Default)]
pub struct DatabasePlan {
    pub intent: Intent,
    pub binding: Dependency<Binding>,
    /// None while there is no server to back up, or no login for it.
    pub tools: Option<Tools>,
}

impl DatabasePlan {
    /// Whether it takes connections with the very settings that its binding gives to pods.
    pub fn serves(&self) -> bool {
        self.binding.ready().is_some_and(|it| it.wait.is_none())
    }
}

pub fn plan(
    app: &App,
    observed: &Observed,
    wanted: &Wanted,
    keys: &Dependency<Keys>,
    orders: &Orders,
) -> DatabasePlan {
    let mut plan = match (wanted.provider, &wanted.settings) {
        (Provider::Builtin(_), Some(settings)) => {
            builtin::plan(app, observed, settings, &wanted.holder, keys, orders)
        }
        (Provider::CloudNativePg(_), Some(settings)) => {
            cloudnativepg::plan(app, observed, settings, keys, orders)
        }
        (Provider::External(spec), _) => {
            let settings = wanted
                .external
                .as_ref()
                .expect("it is read for this provider");
            external::plan(app, observed, spec, settings, keys, orders.holds)
        }
        (Provider::Legacy(stateful_set), _) => legacy::plan(stateful_set),
        _ => {
            let mut intent = builtin::retire(app.name);
            intent.append(cloudnativepg::retire(app, observed));
            DatabasePlan {
                intent,
                ..DatabasePlan::default()
            }
        }
    };
    if wanted.provider.has_connection()
        && observed.own(&names::connection(app.name)).is_none()
        && plan.binding.is_blocked()
    {
        plan.tools = None;
    }
    plan
}

/// `is_current` says that the server is ready, and has all that this plan wants it to have.
fn bind(
    spec: &DatabaseSpec,
    server: Ref,
    connection: &Dependency<Connection>,
    is_current: bool,
) -> Dependency<Binding> {
    let Some(connection) = connection.ready() else {
        return Dependency::Blocked;
    };
    let wait = match spec.instances() {
        0 => Some(Wait::StoppedDatabase),
        _ if is_current => None,
        _ => Some(Wait::Database(server)),
    };
    Dependency::Ready(Binding {
        wait,
        ..connection.binding.clone()
    })
}

/// Whether the intent has nothing left to write for its children.
fn is_written(observed: &Observed, intent: &Intent) -> bool {
    intent.children.iter().all(|child| match child {
        Child::Apply(desired) => observed.is_in_place(desired),
        _ => true,
    })
}

/// For an edit that would restart or stop the server under a migration.
fn restart_waits(observed: &Observed, migration: &Ref) -> Problem {
    let message = format!(
        "the change to the database waits for the migration to end; {migration} needs the server, \
         so only `kubectl delete job -n {} {}` ends the wait sooner",
        observed.namespace(),
        migration.name
    );
    Problem::database(Reason::Waiting, message)
}

/// The logins with a password that an earlier release left in a Cluster. Those of the built-in
/// database are known only to its server.
pub fn old_logins_of_cluster(observed: &Observed, ledger: &Ledger) -> Vec<String> {
    let cluster = cloudnativepg::known(observed);
    cluster
        .map(|it| cloudnativepg::old_logins(it, ledger))
        .unwrap_or_default()
}

/// When the certificate of the server's authority expires, unless it is still the first one.
pub fn renewed_authority(app: &App, observed: &Observed, ledger: &mut Ledger) -> Option<String> {
    let spec = app.database.as_ref().filter(|it| it.is_cloud_native_pg())?;
    let expiry = cloudnativepg::expiry_of_the_authority(observed, spec)?;
    let first = ledger.first_authority.get_or_insert_with(|| expiry.clone());
    (*first != expiry).then_some(expiry)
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
    external::state(observed)
        .or_else(|| cloudnativepg::state(observed))
        .unwrap_or_else(|| builtin::state(observed))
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
