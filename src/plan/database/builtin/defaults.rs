//! The defaults that a database was made under. They are noted on its claims, which outlive all else.

use std::collections::BTreeMap;

use super::volumes;
use crate::api::DatabaseSpec;
use crate::objects::{Object, names};
use crate::plan::database::login::FIRST_USER;
use crate::plan::database::superuser;
use crate::plan::model::Observed;

/// It names the Debian release, because another glibc can sort text differently under an index.
pub const IMAGE: &str = "postgres:18-trixie";
/// The default of 0.1.0, which noted none on its claims.
const FIRST_IMAGE: &str = "postgres:18";

pub struct Defaults<'a> {
    pub image: &'a str,
    pub user: &'a str,
    /// False for a database that is still to be made.
    pub has_data: bool,
}

impl<'a> Defaults<'a> {
    pub fn of(observed: &Observed<'a>, spec: &DatabaseSpec, live: Option<&'a Object>) -> Self {
        let claims = volumes::claims(observed);
        if live.is_none() && claims.is_empty() {
            return Self {
                image: IMAGE,
                user: superuser::default_user(spec),
                has_data: false,
            };
        }
        let noted = |key: &str| {
            const CLAIM_TEMPLATE: &str = "/spec/volumeClaimTemplates/0/metadata/annotations";
            let on_template = live.and_then(|live| live.at(CLAIM_TEMPLATE)[key].as_str());
            on_template.or_else(|| claims.iter().find_map(|claim| claim.annotation(key)))
        };
        let image = live.and_then(|live| live.annotation(names::IMAGE));
        Self {
            image: image
                .or_else(|| noted(names::DEFAULT_IMAGE))
                .unwrap_or(FIRST_IMAGE),
            user: noted(names::DEFAULT_USER).unwrap_or(FIRST_USER),
            has_data: true,
        }
    }

    /// The annotations for new claims.
    pub fn notes(&self) -> Option<BTreeMap<String, String>> {
        let mut notes = BTreeMap::new();
        if self.image != FIRST_IMAGE {
            notes.insert(names::DEFAULT_IMAGE.into(), self.image.into());
        }
        if self.user != FIRST_USER {
            notes.insert(names::DEFAULT_USER.into(), self.user.into());
        }
        (!notes.is_empty()).then_some(notes)
    }
}
