//! Whether the login is a superuser. `postgres` always is.

use super::login::{FIRST_USER, Login, LoginNames};
use crate::api::{DatabaseSpec, Reason};
use crate::plan::model::{Observed, Problem};

/// The default user of a database that is made with `superuser: false`.
pub const PLAIN_USER: &str = "app";

pub enum Rights {
    Superuser,
    OwnerOnly,
    /// The spec asks for less, but the login is `postgres` and goes on as it is.
    StaysSuperuser(Problem),
    /// The spec asks for a login that cannot be, so none is written.
    Impossible(Problem),
}

/// For a new database. The default user names the default database too, so an existing one keeps
/// its own, or the app would land in another database.
pub fn default_user(spec: &DatabaseSpec) -> &'static str {
    if spec.wants_superuser() {
        FIRST_USER
    } else {
        PLAIN_USER
    }
}

pub fn rights(observed: &Observed, spec: &DatabaseSpec, login: &Login, has_data: bool) -> Rights {
    if spec.wants_superuser() {
        return Rights::Superuser;
    }
    if login.user != FIRST_USER {
        return Rights::OwnerOnly;
    }
    if !has_data {
        let message = "with superuser: false, POSTGRES_USER cannot be postgres: choose another";
        return Rights::Impossible(Problem::sync(Reason::InvalidSpec, message));
    }
    let message = "the login postgres is always a superuser; remove superuser: false, or set \
                   POSTGRES_USER to another name and dbname to the present database's";
    let refusal = Problem::database(Reason::ChangeRefused, message);
    if LoginNames::in_force(observed).is_some_and(|login| login.user != FIRST_USER) {
        Rights::Impossible(refusal)
    } else {
        Rights::StaysSuperuser(refusal)
    }
}
