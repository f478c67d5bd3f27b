//! Who runs the database. To add a provider, add a case and follow the compiler.

use super::{builtin, cloudnativepg, external, legacy};
use crate::api::{DatabaseSpec, Reason};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Observed, Problem};
use crate::plan::spec::App;

#[derive(Clone, Copy)]
pub enum Provider<'a> {
    /// The database is not enabled.
    None,
    /// Our own StatefulSet.
    Builtin(&'a DatabaseSpec),
    /// A Cluster of that operator's.
    CloudNativePg(&'a DatabaseSpec),
    /// A server that someone else runs.
    External(&'a DatabaseSpec),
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
            None if spec.is_external() => Provider::External(spec),
            None => Provider::Builtin(spec),
        }
    }

    /// Whether we make `<app>-connection`, and so need keys and may restore into the database.
    pub fn has_connection(&self) -> bool {
        self.is_ours() || matches!(self, Provider::External(_))
    }

    /// Whether we make the database and its login.
    pub fn is_ours(&self) -> bool {
        match self {
            Provider::Builtin(_) | Provider::CloudNativePg(_) => true,
            Provider::None | Provider::External(_) | Provider::Legacy(_) => false,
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
        self.legacy().map(legacy::notice)
    }

    /// A new database would leave the app's data behind with the other provider.
    pub fn check_change(&self, observed: &Observed) -> Result<(), Vec<Problem>> {
        if self.is_ours() && external::was_used(observed) {
            return Err(refusal("External", "the database that someone else runs"));
        }
        // Only a database that is still to be made costs a look for a Cluster.
        let is_asked = match self {
            Provider::Builtin(_) => !builtin::exists(observed),
            Provider::CloudNativePg(_) => builtin::has_claims(observed),
            Provider::External(_) => !external::was_used(observed),
            Provider::None | Provider::Legacy(_) => false,
        };
        if !is_asked {
            return Ok(());
        }
        let cluster = cloudnativepg::find(observed).map_err(|mut unreadable| {
            unreadable.message += "; it may hold the app's data, so nothing is written";
            vec![unreadable]
        })?;
        match (self, cluster) {
            (Provider::Builtin(_) | Provider::External(_), Some(cluster)) => {
                Err(refusal("CloudNativePG", &cluster.to_ref().to_string()))
            }
            (Provider::CloudNativePg(_) | Provider::External(_), None)
                if builtin::has_claims(observed) =>
            {
                Err(refusal("Builtin", "the built-in database's claims"))
            }
            _ => Ok(()),
        }
    }

    /// The object that lasts as long as the data can.
    pub(super) fn holder(&self, app: &str) -> Ref {
        match self {
            Provider::CloudNativePg(_) => names::cluster(app),
            Provider::External(_) => names::connection(app),
            Provider::None | Provider::Builtin(_) | Provider::Legacy(_) => names::claim(app, 0),
        }
    }
}

fn refusal(provider: &str, data: &str) -> Vec<Problem> {
    let message = format!(
        "the data is in {data}, so nothing is written; set provider to {provider}, and to move, \
         restore a backup into a new Application (docs/restoring.md)"
    );
    vec![
        Problem::database(Reason::ChangeRefused, message),
        Problem::sync(
            Reason::ChangeRefused,
            "the database's provider cannot change",
        ),
    ]
}
