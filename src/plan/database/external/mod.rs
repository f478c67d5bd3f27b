//! A database that someone else runs. All that we make for it is the connection Secret.
//!
//! It is known by its host, its port and its name. While the app is moving to another, the connection
//! stays as it is, and the Jobs that prepare the move get the new one from a second Secret.

mod address;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::credentials::sources::{self, EnvSource, contents};
use super::{DatabasePlan, DatabaseState, builtin, credentials};
use crate::api::{self, DatabaseSpec, DatabaseStatus, Reason};
use crate::objects::{Data, Kind, Object, Ref, names};
use crate::plan::diagnosis::progress::Readiness;
use crate::plan::model::{
    Binding, Dependency, Holds, Keys, Observed, Problem, StandIn, Tools, hash,
};
use crate::plan::spec::App;
use crate::plan::{authority, parts};

/// What the ledger has as the holder of such a database.
pub const HOLDER: &str = "external";

pub struct Settings {
    given: Result<Given, Vec<Problem>>,
}

struct Given {
    sources: Vec<EnvSource>,
    /// The content of the connection Secret.
    variables: Data,
    /// The user's Secret, if it has the certificate to verify the server against.
    authority: Option<Ref>,
}

impl Settings {
    pub fn name(&self) -> Option<String> {
        address::name(&self.given.as_ref().ok()?.variables)
    }
}

pub fn read(app: &App, observed: &Observed) -> Settings {
    let secret = app
        .settings
        .iter()
        .map(|it| &it.target)
        .rfind(|it| it.kind == Kind::Secret);
    let given = sources::in_spec(app, observed).and_then(|sources| {
        let has_certificate =
            |it: &&EnvSource| Some(&it.target) == secret && it.data.contains_key(authority::FILE);
        let authority = sources
            .iter()
            .find(has_certificate)
            .map(|it| it.target.clone());
        let variables =
            address::variables(&contents(&sources), authority.is_some()).map_err(|cause| {
                vec![Problem::sync(
                    Reason::InvalidSpec,
                    format!("spec.database.spec.secret: {cause}"),
                )]
            })?;
        Ok(Given {
            sources,
            variables,
            authority,
        })
    });
    Settings { given }
}

pub fn name_in_force(observed: &Observed) -> Option<String> {
    address::name(&observed.own(&names::connection(observed.name))?.data())
}

pub fn was_used(observed: &Observed) -> bool {
    observed
        .status
        .ledger
        .databases
        .iter()
        .any(|it| it.holder == HOLDER)
}

pub fn plan(
    app: &App,
    observed: &Observed,
    spec: &DatabaseSpec,
    settings: &Settings,
    keys: &Dependency<Keys>,
    holds: &Holds,
) -> DatabasePlan {
    let blocked = |intent| DatabasePlan {
        intent,
        binding: Dependency::Blocked,
        tools: None,
    };
    let (given, keys) = match (&settings.given, keys.ready()) {
        (Ok(given), Some(keys)) if !holds.credentials => (given, keys),
        (given, _) => {
            let problems = given.as_ref().err().cloned().unwrap_or_default();
            return blocked(credentials::blocked(app, Vec::new(), problems).intent);
        }
    };

    let (present, next) = (
        names::connection(app.name),
        names::next_connection(app.name),
    );
    let secret =
        |target: &Ref, data: Data| EnvSource::child(target.clone(), data, ObjectMeta::default());
    let held = observed
        .own(&present)
        .filter(|_| holds.name)
        .map(Object::data);
    let is_moving = held.is_some();
    let mut sources = given.sources.clone();
    sources.push(secret(
        &present,
        held.unwrap_or_else(|| given.variables.clone()),
    ));
    let mut children = Vec::from_iter(sources.iter().filter_map(|it| it.desired(keys)));
    if is_moving {
        children.extend(secret(&next, given.variables.clone()).desired(keys));
    }
    let intent = match credentials::write_all(app, observed, children, true) {
        Ok(intent) => intent,
        Err(instead) => return blocked(*instead),
    };

    let binding = Binding {
        content: Some(hash(&keys.hash_key, &contents(&sources))),
        sources: sources.into_iter().map(|source| source.target).collect(),
        mounts: given.authority.iter().map(authority::mount).collect(),
        stand_in: is_moving.then_some(StandIn { present, next }),
        ..Binding::default()
    };
    let tools = Tools {
        image: api::given(&spec.image)
            .unwrap_or(builtin::DEFAULT_IMAGE)
            .into(),
        uid: parts::UID,
        authority: given.authority.clone(),
        login: Some(hash(&keys.hash_key, &given.variables)),
    };
    DatabasePlan {
        intent,
        binding: Dependency::Ready(binding),
        tools: Some(tools),
    }
}

/// None for any other provider. We cannot see the server, so only a Job can tell that it is down.
pub fn state(observed: &Observed) -> Option<DatabaseState> {
    let provider = observed.application()?.text("/spec/database/spec/provider");
    (provider == "External" && !builtin::exists(observed)).then(|| DatabaseState {
        counts: DatabaseStatus::default(),
        readiness: Readiness::default(),
        description: "someone else runs it, so only its settings are checked".into(),
    })
}
