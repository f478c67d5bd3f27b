//! Which Applications are this process's: namespaces and a label selector.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kube::core::{Selector, SelectorExt};

use super::Query;
use super::requests::PAGE;
use crate::objects::{Kind, Object, entries, names};

pub struct Scope {
    /// What is listed separately: some namespaces, or one None for all of them.
    pub parts: Vec<Option<String>>,
    pub excluded: BTreeSet<String>,
    pub selector: Option<Selector>,
}

/// One of a scope's `parts`. Each is read on its own, and can fail on its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Part(usize);

/// One kind in one part of the scope, which is what one list or one watch covers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Collection {
    pub part: Part,
    pub kind: Kind,
}

/// Completes "there is no Application in ...".
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.parts.iter();
        let namespaces: Vec<&str> = parts
            .map(|part| part.as_deref().unwrap_or("any namespace"))
            .collect();
        f.write_str(&namespaces.join(", "))?;
        match &self.selector {
            Some(selector) => write!(f, " with the labels {selector}"),
            None => Ok(()),
        }
    }
}

impl Scope {
    pub fn each_part(&self) -> impl Iterator<Item = Part> {
        (0..self.parts.len()).map(Part)
    }

    /// None for the part that covers all namespaces.
    pub fn namespace_of(&self, part: Part) -> Option<&str> {
        self.parts[part.0].as_deref()
    }

    /// The part that holds `namespace`, if it is in the scope.
    pub fn part_of(&self, namespace: &str) -> Option<Part> {
        if self.excluded.contains(namespace) {
            return None;
        }
        self.each_part()
            .find(|part| match self.namespace_of(*part) {
                Some(only) => only == namespace,
                None => true,
            })
    }

    pub fn query_part(&self, part: Part, kind: Kind) -> Query<'_> {
        self.query(&self.parts[part.0], kind)
    }

    /// Asks for the objects of a kind that are ours, in one namespace or in all.
    pub fn query<'a>(&self, namespace: &'a Option<String>, kind: Kind) -> Query<'a> {
        let labels = match (kind, &self.selector) {
            (Kind::Application, Some(selector)) => selector.to_string(),
            (Kind::Application, None) => String::new(),
            _ => format!("{}={}", names::MANAGED_BY, names::PROGRAM),
        };
        let fields: Vec<String> = self
            .excluded
            .iter()
            .map(|excluded| format!("metadata.namespace!={excluded}"))
            .collect();
        Query {
            kind,
            namespace: namespace.as_deref(),
            labels,
            fields: fields.join(","),
            metadata_only: false,
            page_size: PAGE,
        }
    }

    /// False for an Application that the selector leaves to someone else.
    pub fn selects(&self, object: &Object) -> bool {
        match &self.selector {
            Some(selector) if object.kind == Kind::Application => selector.matches(&labels(object)),
            _ => true,
        }
    }
}

fn labels(object: &Object) -> BTreeMap<String, String> {
    entries(object.at("/metadata/labels"))
        .map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into()))
        .collect()
}
