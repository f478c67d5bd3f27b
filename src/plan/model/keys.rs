//! The random values of one Application.

use super::Dependency;
use crate::objects::Hidden;

#[derive(Clone, Debug)]
pub struct Keys {
    /// Keys every hash of secret data.
    pub hash_key: Hidden<String>,
    pub password: Hidden<String>,
    pub replication_password: Hidden<String>,
}

impl Keys {
    pub fn from_fn(mut value: impl FnMut() -> String) -> Self {
        Self {
            hash_key: Hidden(value()),
            password: Hidden(value()),
            replication_password: Hidden(value()),
        }
    }
}

impl Dependency<Keys> {
    /// Empty while the keys are not stored. A fresh key differs on every sync, and so would every
    /// record that is made with it.
    pub fn hash_key(&self) -> &str {
        self.ready().map_or("", |keys| &keys.hash_key)
    }
}
