//! `<app>-internal`: the random values of one Application. The app's pods never see this Secret.
//!
//! **Never add a fourth key to it.** The Secrets that 0.1.0 made are immutable, so the server would
//! refuse the update, and that holds back all that depends on these keys. Derive any later key from
//! the hash key instead, by hashing a fixed label with it.
//!
//! New ones are not immutable. A kubelet stops watching an immutable Secret, so after it was made
//! again, a database's instances could get different replication passwords.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::objects::{Hidden, Object, names};
use crate::plan::model::{Child, Dependency, Desired, Intent, Keys, Observed, Ownership};
use crate::plan::spec::App;

pub const HASH_KEY: &str = "HASH_KEY";
const GENERATED_PASSWORD: &str = "GENERATED_PASSWORD";
pub const REPLICATION_PASSWORD: &str = "REPLICATION_PASSWORD";

#[derive(Default)]
pub struct KeysPlan {
    pub intent: Intent,
    /// The stored values, or the fresh ones that are about to be.
    pub keys: Dependency<Keys>,
}

/// `has_database` says whether we make a database's login.
pub fn plan(app: &App, observed: &Observed, has_database: bool) -> KeysPlan {
    let spec = &app.spec;
    let hashes_secrets = app.external_secret.is_some()
        || !spec.generated_secrets().is_empty()
        || spec.restarts_on_change();
    if !has_database && !hashes_secrets && spec.valkey().is_none() {
        return KeysPlan::default();
    }
    let target = names::internal(app.name);
    let live = observed.ownership(&target).live();
    let fresh = observed.inputs.fresh.clone();
    let mut keys = Keys {
        hash_key: value(live, HASH_KEY).unwrap_or(fresh.hash_key),
        password: value(live, GENERATED_PASSWORD)
            .or_else(|| password_in_use(app, observed))
            .unwrap_or(fresh.password),
        replication_password: value(live, REPLICATION_PASSWORD)
            .unwrap_or(fresh.replication_password),
    };

    // An edit to this Secret must not change the generated password, any more than its loss does.
    let is_editable = live.is_some_and(|live| live.at("/immutable") != true);
    if is_editable
        && (observed.has_asked_otherwise(&secret(app, &keys)) || is_found_late(app, observed))
        && let Some(password) = password_in_use(app, observed)
    {
        keys.password = password;
    }

    let secret = secret(app, &keys);
    KeysPlan {
        keys: if observed.can_apply(&secret) {
            Dependency::Ready(keys)
        } else {
            Dependency::Blocked
        },
        intent: Intent::of([Child::Apply(secret)]),
    }
}

/// Whether an earlier Secret with a generated password is about to be taken over, and the app has
/// had no password yet. A new Application may learn of that Secret only after it has made this one.
fn is_found_late(app: &App, observed: &Observed) -> bool {
    let earlier = names::default_secret(app.name);
    observed.record(&names::connection(app.name)).is_none()
        && observed.own(&names::connection(app.name)).is_none()
        && observed.known(&earlier).is_some()
        && matches!(observed.ownership(&earlier), Ownership::Takeable { .. })
}

fn secret(app: &App, keys: &Keys) -> Desired {
    let entries = [
        (HASH_KEY, &keys.hash_key),
        (GENERATED_PASSWORD, &keys.password),
        (REPLICATION_PASSWORD, &keys.replication_password),
    ];
    let data = entries.map(|(key, value)| (key.into(), value.as_bytes().to_vec()));
    let data = Hidden(data.into());
    let target = names::internal(app.name);
    Desired::settings(target, ObjectMeta::default(), &data, &keys.hash_key)
}

/// The generated password as the app has it, so that neither losing this Secret nor adopting
/// changes it.
fn password_in_use(app: &App, observed: &Observed) -> Option<Hidden<String>> {
    app.database.as_ref()?;
    let default_secret = names::default_secret(app.name);
    let generated = observed.read(&default_secret);
    let generated = generated.filter(|secret| observed.owns(secret) || secret.owners().is_empty());
    if let Some(password) = value(generated, names::PASSWORD) {
        return Some(password);
    }
    // Only with a record of that Secret is the connection's password known to be a generated one.
    observed.record(&default_secret)?;
    let connection = observed.read(&names::connection(app.name));
    value(connection.filter(|it| observed.owns(it)), "PGPASSWORD")
}

fn value(secret: Option<&Object>, key: &str) -> Option<Hidden<String>> {
    let text = String::from_utf8(secret?.data().0.remove(key)?).ok()?;
    (!text.is_empty()).then_some(Hidden(text))
}
