//! How objects are named.

use std::fmt;

use super::Kind;

/// An object within an Application's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ref {
    pub kind: Kind,
    pub name: String,
}

impl Ref {
    /// As kubectl takes it. Other projects have a kind Cluster too.
    pub fn for_kubectl(&self) -> String {
        let kind = self.kind.to_string().to_lowercase();
        match self.kind {
            Kind::Cluster => format!("{kind}.postgresql.cnpg.io/{}", self.name),
            _ => format!("{kind}/{}", self.name),
        }
    }

    pub fn new(kind: Kind, name: impl Into<String>) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }

    /// Reads what `Display` wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let (kind, name) = text.split_once(' ')?;
        Some(Self::new(kind.parse().ok()?, name))
    }
}

impl fmt::Display for Ref {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Where an Application lives. Successive Applications of one name share it, and their UIDs tell
/// them apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppId {
    pub namespace: String,
    pub name: String,
}

impl AppId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn to_ref(&self) -> Ref {
        Ref::new(Kind::Application, &self.name)
    }
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
