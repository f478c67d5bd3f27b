//! What an app has used of its database's server, as it is stored. Names stand here as tags, since
//! they may come from a Secret.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use super::releases::is_false;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    /// The one that was used last comes first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub databases: Vec<UsedDatabase>,
    /// The logins that we have made, and that pods may still use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub logins: Vec<String>,
    /// Those that no pod uses any more, and that are to have no password.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub closed_logins: Vec<String>,
    /// The server is older than this ledger, and may have logins that it lacks.
    #[serde(skip_serializing_if = "is_false")]
    pub may_lack_logins: bool,
    /// When the first certificate that we saw of the server's authority expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_authority: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsedDatabase {
    pub name: String,
    /// What held its data when the app last used it.
    pub holder: String,
    /// From when on the app's backups are of this database.
    pub since: Option<Time>,
    /// The app came from another one then. Otherwise it may have used this one for long before.
    #[serde(skip_serializing_if = "is_false")]
    pub moved: bool,
    /// A hash of what `restore` said at that last use, if it named particular data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<String>,
    /// The same for when the app began to use this data.
    #[serde(rename = "filledBy", skip_serializing_if = "Option::is_none")]
    pub filled_by: Option<String>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
