//! Which database the spec asks for, and which one the app has. Nothing is planned here.
//!
//! A database is its name and its holder. The holder is the primary's claim or the Cluster, by its
//! UID. A claim can outlive its data, as on a rebuilt node. The primary then says so and waits
//! (`builtin/guard.rs`), and from there on the claim counts as another holder.

use serde_json::{Value, json};

use super::credentials::{self, Settings};
use super::login::LoginNames;
use super::{Provider, builtin, cloudnativepg, external, ledger};
use crate::api::{Ledger, UsedDatabase};
use crate::objects::{Kind, Object, Ref, entries, names};
use crate::plan::model::{Child, Observed, tag};
use crate::plan::spec::App;

pub struct Wanted<'a> {
    pub provider: Provider<'a>,
    /// None while there is no database, or its name cannot be told.
    pub name: Option<String>,
    /// The database that `<app>-connection` leads to.
    pub name_in_force: Option<String>,
    pub holder: Holder<'a>,
    pub ledger: Ledger,
    /// None unless the provider is ours.
    pub(super) settings: Option<Settings<'a>>,
    /// None unless it is External.
    pub(super) external: Option<external::Settings>,
}

pub struct Holder<'a> {
    pub target: Ref,
    /// None unless it exists and is ours.
    pub object: Option<&'a Object>,
    /// Its UID, and after a slash how often its data was lost. Empty while it does not exist.
    pub id: String,
    /// The note of a loss that the primary has only just reported.
    pub(super) new_loss: Option<Child>,
}

/// How the data of a database that the app has used went away.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The primary has found it gone.
    Emptied,
    /// The primary has found one of several gone, which need not be this one.
    Suspected,
    /// Its holder is gone, or is another. That one may have a copy of the data, such as a snapshot.
    Replaced,
    /// An external database is another one than the app has last used. It may well have the data.
    Moved,
}

impl<'a> Wanted<'a> {
    pub fn resolve(app: &'a App, observed: &Observed<'a>, provider: Provider<'a>) -> Self {
        let is_external = matches!(provider, Provider::External(_));
        let external = is_external.then(|| external::read(app, observed));
        let name_in_force = match is_external {
            true => external::name_in_force(observed),
            false => LoginNames::in_force(observed).map(|login| login.database),
        };
        let target = provider.holder(app.name);
        let ledger = ledger::read(observed, &provider, &target);
        let server = match provider {
            Provider::Builtin(spec) => Some((spec, builtin::server(observed, spec))),
            Provider::CloudNativePg(spec) => Some((spec, cloudnativepg::server(observed, spec))),
            Provider::None | Provider::External(_) | Provider::Legacy(_) => None,
        };
        let settings =
            server.map(|(spec, server)| credentials::read(app, observed, spec, server, &ledger));
        let name = match (&settings, provider) {
            (Some(settings), _) => settings.database().or(name_in_force.clone()),
            (None, Provider::Legacy(_)) => Some(String::new()),
            (None, _) => external
                .as_ref()
                .and_then(|it| it.name().or(name_in_force.clone())),
        };
        // A claim that is in no list costs a request, so it is read only where it decides something.
        let matters =
            app.restore.is_some() || app.spec.migrate.is_some() || !ledger.databases.is_empty();
        let is_read = matters && name.is_some();
        Self {
            holder: match is_external {
                true => Holder::external(observed, target),
                false => Holder::of(observed, target, is_read, &ledger),
            },
            provider,
            name,
            name_in_force,
            ledger,
            settings,
            external,
        }
    }

    /// What tells the wanted database from any other. Stored versions have a hash of this.
    pub fn id(&self) -> Option<(&str, &str)> {
        Some((self.name.as_deref()?, &self.holder.id))
    }

    /// What the ledger has on the database of this name, if the app has used it.
    pub fn use_of(&self, name: &str) -> Option<&UsedDatabase> {
        let name = tag(name);
        self.ledger.databases.iter().find(|used| used.name == name)
    }

    pub fn loss_of(&self, name: &str) -> Option<Loss> {
        if self.external.is_some() {
            let last = self.ledger.databases.first()?;
            return (last.name != tag(name)).then_some(Loss::Moved);
        }
        let used = self
            .use_of(name)
            .filter(|used| self.provider.is_ours() && used.holder != self.holder.id)?;
        let uid = |id: &'_ str| id.split('/').next().map(String::from);
        if uid(&used.holder) != uid(&self.holder.id) {
            Some(Loss::Replaced)
        } else if self.ledger.databases.len() > 1 {
            Some(Loss::Suspected)
        } else {
            Some(Loss::Emptied)
        }
    }
}

impl<'a> Holder<'a> {
    /// We cannot see what holds that data, so its notes are on the connection.
    fn external(observed: &Observed<'a>, target: Ref) -> Self {
        Self {
            object: observed.own(&target),
            target,
            id: external::HOLDER.into(),
            new_loss: None,
        }
    }

    fn of(observed: &Observed<'a>, target: Ref, is_read: bool, ledger: &Ledger) -> Self {
        let found = if is_read {
            observed.find(&target)
        } else {
            Ok(observed.known(&target))
        };
        let mut holder = Self {
            target,
            object: None,
            id: String::new(),
            new_loss: None,
        };
        match found {
            Ok(Some(object)) => {
                holder.object = Some(object).filter(|it| observed.is_ours(it));
                holder.id = id_of(object, losses(object));
            }
            Ok(None) => {}
            // What cannot be read is not taken for gone.
            Err(_) => {
                holder.id = ledger
                    .databases
                    .first()
                    .map(|it| it.holder.clone())
                    .unwrap_or_default()
            }
        }
        let is_guarded = ledger.databases.iter().any(|used| used.holder == holder.id);
        if let Some(claim) = holder
            .object
            .filter(|it| it.kind == Kind::PersistentVolumeClaim)
            && is_guarded
            && builtin::has_reported_loss(observed, &holder.id)
        {
            let losses = losses(claim) + 1;
            holder.id = id_of(claim, losses);
            holder.new_loss = Some(note_loss(claim, losses));
        }
        holder
    }

    /// An annotation that is about the data. Those from before a loss do not count.
    pub fn note(&self, key: &str) -> Option<&'a str> {
        self.object
            .filter(|_| self.new_loss.is_none())?
            .annotation(key)
    }
}

fn losses(holder: &Object) -> u32 {
    let noted = holder.annotation(names::EMPTIED);
    noted
        .and_then(|count| count.parse().ok())
        .unwrap_or_default()
}

fn id_of(holder: &Object, losses: u32) -> String {
    match losses {
        0 => holder.uid().into(),
        _ => format!("{}/{losses}", holder.uid()),
    }
}

fn note_loss(claim: &Object, losses: u32) -> Child {
    let mut annotations = json!({names::EMPTIED: losses.to_string()});
    for (key, _) in entries(claim.at("/metadata/annotations")) {
        if key.starts_with(names::RESTORED) {
            annotations[key] = Value::Null;
        }
    }
    Child::Edit {
        target: claim.to_ref(),
        patch: json!({"metadata": {"annotations": annotations}}),
        reason: "the primary has found its data gone",
    }
}
