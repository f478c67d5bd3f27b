//! The database's ConfigMap and Secrets, and the connection Secret that follows from them.
//!
//! They are written all or none, because half a change would lock the app out. A database that is
//! still to be made has nobody to lock out, so its own are written up to the first that cannot be.

mod settings;
mod sources;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

pub use settings::{Server, Settings, read};

use super::login::{self, Login, LoginNames};
use super::password;
use super::superuser::{self, Rights};
use crate::api::Reason;
use crate::objects::{Object, Ref, names};
use crate::plan::authority;
use crate::plan::model::{
    Binding, Child, Dependency, Desired, Holds, Intent, Keys, Observed, Problem, StandIn, hash,
};
use crate::plan::spec::App;
use settings::Given;
use sources::{EnvSource, contents};

const NOTES: [&str; 2] = [names::SETTINGS, names::SETTINGS_CONTENT];

/// How the database's settings and login reach the pods, and the server itself.
pub struct Connection {
    /// It does not say yet whether the server serves.
    pub binding: Binding,
    /// What the server is to have.
    pub login: LoginNames,
    pub for_server: ForServer,
}

/// The part of the settings that concerns the server itself. The password is no part of it.
pub struct ForServer {
    /// The sources that hold other variables than the login's.
    pub sources: Vec<Ref>,
    /// A keyed hash of what the server reads when it starts.
    pub content: String,
    /// Whether the login is no superuser.
    pub owner_only: bool,
    /// The Secret that tells it the database's name.
    pub name_source: Ref,
}

pub struct Credentials {
    pub intent: Intent,
    pub connection: Dependency<Connection>,
}

/// With no `keys`, the credentials stay as they are.
pub fn plan(
    app: &App,
    observed: &Observed,
    settings: &Settings,
    keys: Option<&Keys>,
    holds: &Holds,
) -> Credentials {
    let given = match &settings.given {
        Ok(given) => given.clone(),
        Err(problems) => return blocked(app, Vec::new(), problems.clone()),
    };
    let Some(keys) = keys.filter(|_| !holds.credentials) else {
        return blocked(app, Vec::new(), Vec::new());
    };
    if let Some(migration) = &holds.server
        && LoginNames::of_the_server(observed).is_some_and(|it| it != given.login.names())
    {
        return blocked(
            app,
            Vec::new(),
            vec![super::restart_waits(observed, migration)],
        );
    }
    match resolve(app, observed, settings, given, keys, holds) {
        Ok(resolved) => write(app, observed, resolved, settings.server.has_data),
        Err(problem) => blocked(app, Vec::new(), vec![problem]),
    }
}

struct Resolved {
    /// In the order of their writes.
    children: Vec<Desired>,
    connection: Connection,
    /// Its problems and notices.
    remarks: Intent,
}

fn resolve(
    app: &App,
    observed: &Observed,
    settings: &Settings,
    given: Given,
    keys: &Keys,
    holds: &Holds,
) -> Result<Resolved, Problem> {
    let Settings { spec, server, .. } = settings;
    let Given {
        mut sources,
        mut login,
    } = given;
    let variables = |login: &Login| {
        login
            .clone()
            .variables(&server.host, server.authority.as_ref())
    };
    let mut remarks = Intent::default();
    remarks
        .notices
        .extend(settings::ignored_dbname(spec, &login));

    if login.password.is_empty() {
        sources::add_default_secret(app.name, &mut sources, &keys.password);
        login.password = keys.password.clone();
    }
    let role_secret = |sources: &[EnvSource], login: &Login| {
        let made = server
            .role_secret
            .map(|make| make(app, &contents(sources), login, keys));
        made.transpose()
            .map_err(|cause| Problem::sync(Reason::InvalidSpec, cause))
    };
    // A password that the server would refuse is refused now, and not only when its wait is over.
    role_secret(&sources, &login)?;
    if holds.password
        && let Some(in_force) = password::locked_out(observed, &variables(&login), keys)
    {
        sources::keep_password(observed, &mut sources, &in_force);
        login.password = in_force;
        remarks.problems.push(password::waiting());
    }

    let rights = superuser::rights(observed, spec, &login, server.has_data);
    let owner_only = matches!(rights, Rights::OwnerOnly);
    match rights {
        Rights::Impossible(problem) => return Err(problem),
        Rights::StaysSuperuser(refusal) => remarks.problems.push(refusal),
        Rights::Superuser | Rights::OwnerOnly => {}
    }

    // While the app is moving to another database, a pod of the old version may start again at any
    // time, and must not find the new one unmigrated. So only the server and the release's Jobs get
    // the new name at first, from a second Secret. It stays afterwards, because the server would
    // otherwise restart a second time.
    let (present, next) = (
        names::connection(app.name),
        names::next_connection(app.name),
    );
    let old_name = LoginNames::in_force(observed)
        .map(|it| it.database)
        .filter(|_| holds.name);
    let is_moving = old_name.is_some();
    let has_next = is_moving || observed.own(&next).is_some();
    let of_the_app = variables(&Login {
        database: old_name.unwrap_or_else(|| login.database.clone()),
        ..login.clone()
    });
    let metadata = match server.role_secret {
        Some(_) => ObjectMeta::default(),
        None => password::time_of_change(app, observed, &of_the_app),
    };

    let name_source = if has_next {
        next.clone()
    } else {
        present.clone()
    };
    let for_server = for_server(&sources, &login, owner_only, name_source, keys);
    let mut children = Vec::from_iter(role_secret(&sources, &login)?);
    sources.push(EnvSource::child(present.clone(), of_the_app, metadata));
    children.extend(sources.iter().filter_map(|source| source.desired(keys)));
    if has_next {
        let secret = EnvSource::child(next.clone(), variables(&login), ObjectMeta::default());
        children.extend(secret.desired(keys));
    }

    let binding = Binding {
        content: Some(hash(&keys.hash_key, &contents(&sources))),
        sources: sources.into_iter().map(|source| source.target).collect(),
        mounts: server.authority.iter().map(authority::mount).collect(),
        stand_in: is_moving.then_some(StandIn { present, next }),
        ..Binding::default()
    };
    let connection = Connection {
        binding,
        login: login.names(),
        for_server,
    };
    Ok(Resolved {
        children,
        connection,
        remarks,
    })
}

fn write(app: &App, observed: &Observed, resolved: Resolved, has_data: bool) -> Credentials {
    let Resolved {
        mut children,
        connection,
        remarks,
    } = resolved;
    let is_taken = |child: &&Desired| observed.ownership(&child.target).is_blocked();
    if has_data && let Some(taken) = children.iter().find(is_taken) {
        return blocked(app, vec![Child::Hold(taken.target.clone())], Vec::new());
    }
    if let Some(failed) = children.iter().position(|it| !observed.can_apply(it)) {
        // Those before it are written already, and the engine reports this one's failure.
        children.truncate(failed + 1);
        let attempted = children.into_iter().map(Child::Apply).collect();
        return blocked(app, attempted, Vec::new());
    }
    let mut intent = Intent::of(children.into_iter().map(Child::Apply));
    intent.append(remarks);
    Credentials {
        intent,
        connection: Dependency::Ready(connection),
    }
}

fn for_server(
    sources: &[EnvSource],
    login: &Login,
    owner_only: bool,
    name_source: Ref,
    keys: &Keys,
) -> ForServer {
    let has_more_than_the_login = |source: &&EnvSource| {
        let mut names = source.data.keys();
        names.any(|name| !login::KEYS.contains(&name.as_str()))
    };
    let with_more = sources.iter().filter(has_more_than_the_login);
    let variables = sources.iter().flat_map(|source| source.data.iter());
    let read: BTreeMap<_, _> = variables.filter(|(name, _)| server_reads(name)).collect();
    ForServer {
        sources: with_more.map(|source| source.target.clone()).collect(),
        content: hash(&keys.hash_key, &(&login.user, &login.database, read)),
        owner_only,
        name_source,
    }
}

/// Whether PostgreSQL, or a common extension, reads this variable when it starts.
fn server_reads(name: &str) -> bool {
    const NAMES: [&str; 4] = ["LANG", "LANGUAGE", "POSTGRES_INITDB_ARGS", "TZ"];
    const PREFIXES: [&str; 3] = ["LC_", "LD_", "POSTGIS_"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Says on the StatefulSet or the Cluster which settings it was last written for.
pub fn note_on(server: &mut Desired, connection: Option<&Connection>, live: Option<&Object>) {
    let values = match connection {
        Some(Connection { binding, .. }) => {
            let sources: Vec<String> = binding.sources.iter().map(Ref::to_string).collect();
            [Some(sources.join(",")), binding.content.clone()]
        }
        None => NOTES.map(|key| live?.annotation(key).map(String::from)),
    };
    for (key, value) in NOTES.into_iter().zip(values) {
        if let Some(value) = value {
            server.body.json["metadata"]["annotations"][key] = value.into();
        }
    }
}

/// Besides `children`, every credential that exists stays as it is.
fn blocked(app: &App, mut children: Vec<Child>, problems: Vec<Problem>) -> Credentials {
    children.push(Child::Hold(names::connection(app.name)));
    let embedded = app.settings.iter().filter(|it| it.data.is_some());
    children.extend(embedded.map(|setting| Child::Hold(setting.target.clone())));
    children.push(Child::Keep(names::default_secret(app.name)));
    children.push(Child::Keep(names::next_connection(app.name)));
    Credentials {
        intent: Intent::of(children).with_problems(problems),
        connection: Dependency::Blocked,
    }
}
