//! The login that the spec asks for, before anything is written for it.

use super::sources::{self, EnvSource};
use crate::api::{DatabaseSpec, Ledger, Notice, NoticeReason, Reason, given};
use crate::objects::{Data, Ref, names};
use crate::plan::database::login::{Login, LoginNames, lookup};
use crate::plan::model::{Desired, Keys, Observed, Problem, tag};
use crate::plan::spec::App;

/// What a provider knows of the server that the credentials are for.
pub struct Server<'a> {
    pub host: String,
    pub default_user: &'a str,
    /// False for a database that is still to be made.
    pub has_data: bool,
    /// The Secret with the certificate to verify it against, if it has TLS.
    pub authority: Option<Ref>,
    /// For a server that does not read the connection Secret itself.
    pub role_secret: Option<RoleSecret>,
}

/// Makes the Secret that gives a login to the server, or says why these settings do not suit it.
pub type RoleSecret = fn(&App, &[&Data], &Login, &Keys) -> Result<Desired, String>;

pub struct Settings<'a> {
    pub spec: &'a DatabaseSpec,
    pub server: Server<'a>,
    pub(super) given: Result<Given, Vec<Problem>>,
    /// The app has never used a database of this name.
    pub(super) is_name_new: bool,
}

#[derive(Clone)]
pub struct Given {
    pub sources: Vec<EnvSource>,
    /// Its password is empty if it is to be generated.
    pub login: Login,
}

impl Settings<'_> {
    /// None if the settings cannot be had or used.
    pub fn database(&self) -> Option<String> {
        Some(self.given.as_ref().ok()?.login.database.clone())
    }
}

pub fn read<'a>(
    app: &App,
    observed: &Observed,
    spec: &'a DatabaseSpec,
    server: Server<'a>,
    ledger: &Ledger,
) -> Settings<'a> {
    let given = sources::in_spec(app, observed).and_then(|sources| {
        let contents = sources::contents(&sources);
        let login = Login::read(&contents, spec, server.default_user)
            .map_err(|cause| vec![Problem::sync(Reason::InvalidSpec, cause)])?;
        let is_named = given(&spec.dbname).is_some() || lookup(&contents, "POSTGRES_DB").is_some();
        if !is_named && server.has_data {
            check_default_name(observed, &login, ledger).map_err(|refusal| vec![refusal])?;
        }
        Ok(Given { sources, login })
    });
    let is_used = |given: &Given| {
        ledger
            .databases
            .iter()
            .any(|it| it.name == tag(&given.login.database))
    };
    Settings {
        is_name_new: !given.as_ref().is_ok_and(is_used),
        spec,
        server,
        given,
    }
}

/// With no name given, the database has the user's. So a new user, or a name that leaves the spec,
/// would move the app to data that nobody has named. Only a return to a database that it has used
/// is allowed, since that is what a revert does.
fn check_default_name(observed: &Observed, login: &Login, ledger: &Ledger) -> Result<(), Problem> {
    let in_force = LoginNames::in_force(observed);
    let name = tag(&login.database);
    let is_the_last_used = ledger
        .databases
        .first()
        .is_some_and(|used| used.name == name);
    if is_the_last_used
        || in_force
            .as_ref()
            .is_some_and(|it| it.database == login.database)
    {
        return Ok(());
    }
    let has_new_user = in_force.is_some_and(|it| it.user != login.user);
    let is_unknown =
        !ledger.databases.is_empty() && ledger.databases.iter().all(|used| used.name != name);
    if !has_new_user && !is_unknown {
        return Ok(());
    }
    let message = format!(
        "with no dbname, the database is named after POSTGRES_USER, so this would move the app to \
         another one; set dbname to the name that it has had (PGDATABASE in {}) to keep its data, \
         or to a new name to start empty",
        names::connection(observed.name)
    );
    Err(Problem::database(Reason::ChangeRefused, message))
}

/// A note for a `dbname` that a variable overrides.
pub fn ignored_dbname(spec: &DatabaseSpec, login: &Login) -> Option<Notice> {
    given(&spec.dbname).filter(|name| *name != login.database)?;
    let message = "spec.database.spec.dbname has no effect, because POSTGRES_DB in the secret or \
                   the configmap wins; change the name there";
    Some(Notice::new(NoticeReason::NoEffect, message))
}
