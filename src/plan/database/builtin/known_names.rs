//! A new name for the database without a restart, when a restore is to fill it.
//!
//! The pods' template has a hash of the name, because a restart is how we learn that the database
//! exists. A restore's first Job waits for that by itself. So there the template stays as it is, and
//! the running primary finds the name in its mounted Secret.
//!
//! A note on the StatefulSet says that the template may stay: a hash of the server's other settings,
//! and then a tag for each name that it has been given. Pods that an earlier release has started run
//! a script that does not look for the name, and have no note.

use super::template::STEADY;
use crate::objects::{Kind, Object, Ref, items, names};
use crate::plan::converge::revision::Revision;
use crate::plan::database::credentials::Connection;
use crate::plan::database::login::LoginNames;
use crate::plan::model::{Child, Desired, Intent, Observed, tag};

/// The StatefulSet that `build` makes, for this connection or for the one that its pods began with.
pub fn choose(
    observed: &Observed,
    live: Option<&Object>,
    connection: &Connection,
    build: impl Fn(&Connection) -> Desired,
) -> Desired {
    let settings = connection.for_server.content_without_name.as_str();
    let name = tag(&connection.login.database);
    let note = live.and_then(|it| it.annotation(names::KNOWN_NAMES));
    let known: Vec<&str> = note.unwrap_or_default().split(' ').collect();
    let in_force = LoginNames::in_force(observed).map(|it| tag(&it.database));
    let in_force = in_force.filter(|it| known.contains(&it.as_str()));

    let is_awaited = connection.for_server.is_name_awaited;
    // The one that the app had before an awaited one, and goes back to if that edit is undone.
    let earlier = known.get(2).copied();

    let is_made = in_force.as_ref() == Some(&name) || !connection.for_server.is_name_new;
    let is_known = known.contains(&name.as_str()) && is_made;
    let may_stay = known[0] == settings && (is_awaited || is_known);
    let started = live
        .filter(|_| may_stay)
        .and_then(|it| as_started(it, connection));
    let unchanged = started.map(|it| build(&it));
    if let Some(unchanged) =
        unchanged.filter(|it| observed.has_asked_for_pods(it) || observed.has_these_pods(it))
    {
        let other = in_force.as_deref().filter(|it| *it != name);
        let other = earlier.or(other).filter(|_| is_awaited);
        let note = [Some(settings), Some(&name), other].into_iter().flatten();
        return noting(unchanged, Vec::from_iter(note).join(" "));
    }
    let wanted = build(connection);
    let has_new_pods = live.is_none() || observed.will_change_pods(&wanted);
    if Revision::of(&wanted.body) >= STEADY && (has_new_pods || note.is_some()) {
        return noting(wanted, format!("{settings} {name}"));
    }
    wanted
}

/// For a StatefulSet whose pods keep their template.
pub fn keep(held: &mut Desired, live: Option<&Object>) {
    if let Some(note) = live.and_then(|it| it.annotation(names::KNOWN_NAMES)) {
        held.body.json["metadata"]["annotations"][names::KNOWN_NAMES] = note.into();
    }
}

/// Whether the intent has nothing left to write but that note, which is nothing to the server.
pub fn is_written(observed: &Observed, intent: &Intent, live: Option<&Object>) -> bool {
    intent.children.iter().all(|child| match child {
        Child::Apply(desired) if observed.is_in_place(desired) => true,
        Child::Apply(desired) if desired.target.kind == Kind::StatefulSet => {
            let mut with_the_last_note = desired.clone();
            keep(&mut with_the_last_note, live);
            observed.is_in_place(&with_the_last_note)
        }
        Child::Apply(_) => false,
        _ => true,
    })
}

fn noting(mut stateful_set: Desired, note: String) -> Desired {
    stateful_set.body.json["metadata"]["annotations"][names::KNOWN_NAMES] = note.into();
    stateful_set
}

/// The connection, with what the live template has of the name.
fn as_started(live: &Object, connection: &Connection) -> Option<Connection> {
    let template = live.pod_template();
    let mut containers = items(&template["spec"]["containers"]).iter();
    let server = containers.find(|it| it["name"] == names::SERVER_CONTAINER)?;
    let variable = items(&server["env"])
        .iter()
        .find(|it| it["name"] == "POSTGRES_DB")?;
    let mut connection = connection.clone();
    connection.for_server.content = template["metadata"]["annotations"][names::CONTENT]
        .as_str()?
        .into();
    connection.for_server.name_source = Ref::new(
        Kind::Secret,
        variable["valueFrom"]["secretKeyRef"]["name"].as_str()?,
    );
    Some(connection)
}
