//! The connection that the database's main object was last written for. It stays in force while a
//! new password waits, so that no pod template changes for its sake.

use super::{Connection, ForServer, LoginNames};
use crate::objects::{Object, Ref, names};
use crate::plan::model::{Desired, Observed};

const NOTES: [&str; 2] = [names::SETTINGS, names::SETTINGS_CONTENT];

pub fn note(object: &mut Desired, connection: &Connection) {
    let sources: Vec<String> = connection.sources.iter().map(Ref::to_string).collect();
    let annotations = &mut object.body.json["metadata"]["annotations"];
    annotations[names::SETTINGS] = sources.join(",").into();
    annotations[names::SETTINGS_CONTENT] = connection.content.clone().into();
}

pub fn keep_notes(object: &mut Desired, live: &Object) {
    for key in NOTES {
        if let Some(value) = live.annotation(key) {
            object.body.json["metadata"]["annotations"][key] = value.into();
        }
    }
}

/// None if a part of it is gone, which only writing the credentials can mend. With no notes on
/// `live`, the app has what the server has, and the connection Secret.
pub fn connection(
    observed: &Observed,
    live: &Object,
    for_server: ForServer,
    authority: Option<Ref>,
) -> Option<Connection> {
    let secret = names::connection(observed.name);
    let sources = match live.annotation(names::SETTINGS) {
        Some(list) => list.split(',').map(Ref::parse).collect::<Option<_>>()?,
        None => [for_server.sources.clone(), vec![secret]].concat(),
    };
    if sources.iter().any(|it| observed.read(it).is_none()) {
        return None;
    }
    let content = live.annotation(names::SETTINGS_CONTENT);
    Some(Connection {
        sources,
        content: Some(content.unwrap_or(&for_server.content).into()),
        login: LoginNames::in_force(observed)?,
        authority,
        for_server,
    })
}
