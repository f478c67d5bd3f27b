//! Gives each Application from a file its namespace, as kubectl would choose it.

use std::collections::{BTreeMap, BTreeSet};

use super::Settings;
use super::files::{Files, Found};
use crate::error::{Error, Result};
use crate::format::plural;
use crate::objects::{AppId, Object, set};

/// The Applications from files, each in its namespace.
#[derive(Debug, Default)]
pub struct Placed {
    pub applications: BTreeMap<AppId, Object>,
    /// Those that are in the files, and that the flags do not select.
    pub left_out: BTreeSet<AppId>,
    pub settings: Settings,
    /// Remarks on the input that are no errors.
    pub notes: Vec<String>,
}

impl Files {
    /// `named` holds the `-n` flags, and `default` applies when neither they nor a file name one.
    pub fn place(self, named: &[String], default: &str) -> Result<Placed> {
        let mut applications = BTreeMap::new();
        let mut origins = BTreeMap::new();
        for Found { origin, mut object } in self.applications {
            let namespace = choose_namespace(object.namespace(), named, default)
                .map_err(|cause| Error::Message(format!("{origin}: {cause}")))?;
            let id = AppId::new(namespace, object.name());
            if let Some(first) = origins.get(&id) {
                return Err(Error::Message(format!(
                    "{origin}: Application {} is already defined at {first}; keep one",
                    id.name
                )));
            }
            let metadata = &mut object.json["metadata"];
            set(metadata, "namespace", id.namespace.as_str().into());
            origins.insert(id.clone(), origin);
            applications.insert(id, object);
        }
        let mut settings = Settings::default();
        for object in self.settings {
            // One that is for another namespace is of no use to any of these Applications.
            if let Ok(namespace) = choose_namespace(object.namespace(), named, default) {
                settings.insert(namespace, object.clone());
            }
        }
        Ok(Placed {
            applications,
            left_out: BTreeSet::new(),
            settings,
            notes: self.notes,
        })
    }
}

impl Placed {
    /// Keeps the selected Applications, and notes how many others there were.
    pub fn select(&mut self, is_selected: impl Fn(&Object) -> bool) {
        let others = self
            .applications
            .extract_if(.., |_, object| !is_selected(object));
        self.left_out = others.map(|(id, _)| id).collect();
        if !self.left_out.is_empty() {
            self.notes.push(format!(
                "--selector or --exclude-namespace left out {}",
                plural(self.left_out.len(), "Application")
            ));
        }
    }
}

/// `own` is the namespace in the file, which is empty if it has none.
fn choose_namespace<'a>(
    own: &'a str,
    named: &'a [String],
    default: &'a str,
) -> Result<&'a str, String> {
    if own.is_empty() {
        return match named {
            [] => Ok(default),
            [only] => Ok(only),
            _ => Err("it has no namespace; set one, or pass a single -n".into()),
        };
    }
    let is_named = named.iter().any(|namespace| namespace == own);
    if !named.is_empty() && !is_named {
        return Err(format!(
            "its namespace {own} is not among the -n flags; pass -n {own}"
        ));
    }
    Ok(own)
}
