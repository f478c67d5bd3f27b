//! The database's ConfigMap and Secrets, and the connection Secret that follows from them.
//!
//! They are written all or none, because half a change would lock the app out. A database that is
//! still to be made has nobody to lock out, so its own are written up to the first that cannot be.

mod settings;
pub mod sources;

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

/// In the connection Secret, for `primary.sh`.
const NEXT_DATABASE: &str = "APP_RECONCILER_NEXT_DATABASE";
const NOTES: [&str; 2] = [names::SETTINGS, names::SETTINGS_CONTENT];

/// How the database's settings and login reach the pods, and the server itself.
#[derive(Clone)]
pub struct Connection {
    /// It does not say yet whether the server serves.
    pub binding: Binding,
    /// What the server is to have.
    pub login: LoginNames,
    pub for_server: ForServer,
}

/// The part of the settings that concerns the server itself. The password is no part of it.
#[derive(Clone)]
pub struct ForServer {
    /// The sources that hold other variables than the login's.
    pub sources: Vec<Ref>,
    /// A keyed hash of what the server reads when it starts.
    pub content: String,
    pub content_without_name: String,
    /// The app has never used a database of this name.
    pub is_name_new: bool,
    /// It is new, and a restore's Job will wait for it to exist.
    pub is_name_awaited: bool,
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
    let mut of_the_app = variables(&Login {
        database: old_name.unwrap_or_else(|| login.database.clone()),
        ..login.clone()
    });
    let is_name_awaited = app.restore.is_some() && settings.is_name_new;
    if is_moving && is_name_awaited && server.role_secret.is_none() {
        of_the_app
            .0
            .insert(NEXT_DATABASE.into(), login.database.clone().into_bytes());
    }
    let metadata = match server.role_secret {
        Some(_) => ObjectMeta::default(),
        None => password::time_of_change(app, observed, &of_the_app),
    };

    let name_source = if has_next {
        next.clone()
    } else {
        present.clone()
    };
    let for_server = ForServer {
        is_name_new: settings.is_name_new,
        is_name_awaited,
        ..for_server(&sources, &login, owner_only, name_source, keys)
    };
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
    match write_all(app, observed, resolved.children, has_data) {
        Ok(mut intent) => {
            intent.append(resolved.remarks);
            Credentials {
                intent,
                connection: Dependency::Ready(resolved.connection),
            }
        }
        Err(intent) => Credentials {
            intent: *intent,
            connection: Dependency::Blocked,
        },
    }
}

/// An error, with what is done instead, if one of them cannot be written.
pub fn write_all(
    app: &App,
    observed: &Observed,
    mut children: Vec<Desired>,
    has_data: bool,
) -> Result<Intent, Box<Intent>> {
    let instead = |children| Err(Box::new(blocked(app, children, Vec::new()).intent));
    let is_taken = |child: &&Desired| observed.ownership(&child.target).is_blocked();
    if has_data && let Some(taken) = children.iter().find(is_taken) {
        return instead(vec![Child::Hold(taken.target.clone())]);
    }
    if let Some(failed) = children.iter().position(|it| !observed.can_apply(it)) {
        // Those before it are written already, and the engine reports this one's failure.
        children.truncate(failed + 1);
        return instead(children.into_iter().map(Child::Apply).collect());
    }
    Ok(Intent::of(children.into_iter().map(Child::Apply)))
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
        content: hash(&keys.hash_key, &(&login.user, &login.database, &read)),
        content_without_name: hash(&keys.hash_key, &(&login.user, &read)),
        is_name_new: false,
        is_name_awaited: false,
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
pub fn blocked(app: &App, mut children: Vec<Child>, problems: Vec<Problem>) -> Credentials {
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
