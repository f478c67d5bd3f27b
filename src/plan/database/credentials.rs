//! The database's ConfigMap and Secrets, and the connection Secret that follows from them.
//!
//! They are written all or none, because half a change would lock the app out. A database that is
//! still to be made has nobody to lock out, so its own are written up to the first that cannot be.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::login::{self, Login, LoginNames, PASSWORD};
use super::superuser::{self, Rights};
use super::{Connection, DatabasePlan, ForServer, password};
use crate::api::{DatabaseSpec, Reason};
use crate::objects::{Data, Ref, names};
use crate::plan::model::{Child, Dependency, Desired, Intent, Keys, Observed, Problem, hash};
use crate::plan::spec::App;

/// One of the objects that pods get their variables from.
struct Source {
    target: Ref,
    data: Data,
    origin: Origin,
}

enum Origin {
    /// Ours to write, with this metadata.
    Child(Box<ObjectMeta>),
    /// The user's own.
    Reference,
}

impl Source {
    fn child(target: Ref, data: Data) -> Self {
        Self {
            target,
            data,
            origin: Origin::Child(Box::default()),
        }
    }
}

/// What a provider knows of the server that the credentials are for.
pub struct Server<'a> {
    pub host: &'a str,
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

/// With no `keys`, the credentials stay as they are.
pub fn plan(
    app: &App,
    observed: &Observed,
    spec: &DatabaseSpec,
    server: &Server,
    keys: Option<&Keys>,
) -> DatabasePlan {
    let mut sources = match sources_in_spec(app, observed) {
        Ok(sources) => sources,
        Err(missing) => return blocked(app, Vec::new(), missing),
    };
    let Some(keys) = keys else {
        return blocked(app, Vec::new(), Vec::new());
    };
    if login::lookup(&contents(&sources), PASSWORD).is_none() {
        add_generated_password(app, &mut sources, keys);
    }
    let (login, role_secret) = match read_login(app, spec, server, &contents(&sources), keys) {
        Ok(read) => read,
        Err(cause) => {
            let invalid = Problem::sync(Reason::InvalidSpec, cause);
            return blocked(app, Vec::new(), vec![invalid]);
        }
    };
    let mut problems = Vec::new();
    let rights = superuser::rights(observed, spec, &login, server.has_data);
    let for_server = for_server(&sources, &login, &rights, keys);
    match rights {
        Rights::Impossible(problem) => return blocked(app, Vec::new(), vec![problem]),
        Rights::StaysSuperuser(refusal) => problems.push(refusal),
        Rights::Superuser | Rights::OwnerOnly => {}
    }

    let login_names = LoginNames {
        user: login.user.clone(),
        database: login.database.clone(),
    };
    let variables = login.variables(server.host, server.authority.as_ref());
    let changes_password = password::locks_out(observed, &variables, keys);
    let metadata = match role_secret {
        Some(_) => ObjectMeta::default(),
        None => password::time_of_change(app, observed, &variables),
    };
    sources.push(Source {
        target: names::connection(app.name),
        data: variables,
        origin: Origin::Child(Box::new(metadata)),
    });

    let mut children = children(&sources, keys);
    children.splice(..0, role_secret);
    let is_taken = |child: &&Desired| observed.ownership(&child.target).is_blocked();
    if server.has_data
        && let Some(taken) = children.iter().find(is_taken)
    {
        return blocked(app, vec![Child::Hold(taken.target.clone())], Vec::new());
    }
    if let Some(failed) = children.iter().position(|it| !observed.can_apply(it)) {
        // Those before it are written already, and the engine reports this one's failure.
        children.truncate(failed + 1);
        let attempted = children.into_iter().map(Child::Apply).collect();
        return blocked(app, attempted, Vec::new());
    }
    DatabasePlan {
        intent: Intent {
            children: children.into_iter().map(Child::Apply).collect(),
            problems,
        },
        connection: Dependency::Ready(Connection {
            content: Some(hash(&keys.hash_key, &contents(&sources))),
            sources: sources.into_iter().map(|source| source.target).collect(),
            login: login_names,
            authority: server.authority.clone(),
            for_server,
        }),
        changes_password,
        tools: None,
    }
}

fn read_login(
    app: &App,
    spec: &DatabaseSpec,
    server: &Server,
    settings: &[&Data],
    keys: &Keys,
) -> Result<(Login, Option<Desired>), String> {
    let login = Login::read(settings, spec, server.default_user)?;
    let role_secret = server
        .role_secret
        .map(|make| make(app, settings, &login, keys));
    Ok((login, role_secret.transpose()?))
}

fn for_server(sources: &[Source], login: &Login, rights: &Rights, keys: &Keys) -> ForServer {
    let has_more_than_the_login = |source: &&Source| {
        let mut names = source.data.keys();
        names.any(|name| !login::KEYS.contains(&name.as_str()))
    };
    let with_more = sources.iter().filter(has_more_than_the_login);
    let variables = sources.iter().flat_map(|source| source.data.iter());
    let read: BTreeMap<_, _> = variables.filter(|(name, _)| server_reads(name)).collect();
    ForServer {
        sources: with_more.map(|source| source.target.clone()).collect(),
        content: hash(&keys.hash_key, &(&login.user, &login.database, read)),
        owner_only: matches!(rights, Rights::OwnerOnly),
    }
}

/// Whether PostgreSQL, or a common extension, reads this variable when it starts.
fn server_reads(name: &str) -> bool {
    const NAMES: [&str; 4] = ["LANG", "LANGUAGE", "POSTGRES_INITDB_ARGS", "TZ"];
    const PREFIXES: [&str; 3] = ["LC_", "LD_", "POSTGIS_"];
    NAMES.contains(&name) || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Keeps the credentials that are in force, while a new password waits.
pub fn keep_in_force(app: &App, connection: Connection) -> DatabasePlan {
    let kept = connection
        .sources
        .iter()
        .cloned()
        .map(Child::Keep)
        .collect();
    let message = "the new password waits for the migration or the rollout to end, since the pods \
                   that serve have the old one; to apply it at once, set replicas to 0";
    let waiting = Problem::database(Reason::PasswordWaiting, message);
    DatabasePlan {
        connection: Dependency::Ready(connection),
        ..blocked(app, kept, vec![waiting])
    }
}

/// Besides `children`, every credential that exists stays as it is.
fn blocked(app: &App, mut children: Vec<Child>, problems: Vec<Problem>) -> DatabasePlan {
    children.push(Child::Hold(names::connection(app.name)));
    let embedded = app.settings.iter().filter(|it| it.data.is_some());
    children.extend(embedded.map(|setting| Child::Hold(setting.target.clone())));
    children.push(Child::Keep(names::default_secret(app.name)));
    DatabasePlan {
        intent: Intent { children, problems },
        connection: Dependency::Blocked,
        ..DatabasePlan::default()
    }
}

/// The ConfigMap and the Secret that the spec gives, or a problem for each missing reference.
fn sources_in_spec(app: &App, observed: &Observed) -> Result<Vec<Source>, Vec<Problem>> {
    let mut sources = Vec::new();
    let mut missing = Vec::new();
    for setting in &app.settings {
        let target = setting.target.clone();
        if let Some(data) = &setting.data {
            sources.push(Source {
                target,
                data: data.clone(),
                origin: Origin::Child(Box::new(setting.metadata.clone())),
            });
        } else if let Some(live) = observed.read(&target) {
            sources.push(Source {
                target,
                data: live.data(),
                origin: Origin::Reference,
            });
        } else {
            let message =
                format!("{target} does not exist; create it, or give its data in the spec");
            missing.push(Problem::database(Reason::MissingReference, message));
        }
    }
    if missing.is_empty() {
        Ok(sources)
    } else {
        Err(missing)
    }
}

/// The generated password goes into `<app>-dbdefaultsecret`, which the spec may also give data for.
fn add_generated_password(app: &App, sources: &mut Vec<Source>, keys: &Keys) {
    let target = names::default_secret(app.name);
    let from_spec = sources.pop_if(|source| source.target == target);
    let mut secret = from_spec.unwrap_or_else(|| Source::child(target, Data::default()));
    let password = keys.password.as_bytes().to_vec();
    secret.data.0.insert(PASSWORD.into(), password);
    sources.push(secret);
}

fn contents(sources: &[Source]) -> Vec<&Data> {
    sources.iter().map(|source| &source.data).collect()
}

fn children(sources: &[Source], keys: &Keys) -> Vec<Desired> {
    let desired = |source: &Source| match &source.origin {
        Origin::Child(metadata) => Some(Desired::settings(
            source.target.clone(),
            ObjectMeta::clone(metadata),
            &source.data,
            &keys.hash_key,
        )),
        Origin::Reference => None,
    };
    sources.iter().filter_map(desired).collect()
}
