//! The login, as the Secret and the managed roles that CloudNativePG takes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::api::Ledger;
use crate::objects::cloudnativepg::ClusterStatus;
use crate::objects::{Data, Hidden, Object, Ref, items, names, set};
use crate::plan::database::login::{Login, lookup};
use crate::plan::model::{Child, Desired, Intent, Keys, Observed, tag};
use crate::plan::spec::App;

pub fn secret_name(app: &str, user: &str) -> Ref {
    names::cluster_login(app, &super::suffix(user))
}

pub fn secret(
    app: &App,
    settings: &[&Data],
    login: &Login,
    keys: &Keys,
) -> Result<Desired, String> {
    check(settings, login).map_err(|cause| format!("with CloudNativePG, {cause}"))?;
    let metadata = ObjectMeta {
        // Without this, the operator does not notice a new password.
        labels: Some([("cnpg.io/reload".into(), "true".into())].into()),
        ..ObjectMeta::default()
    };
    let data = [("username", &login.user), ("password", &login.password.0)];
    let data = Hidden(
        data.map(|(key, value)| (key.into(), value.clone().into()))
            .into(),
    );
    let target = secret_name(app.name, &login.user);
    let mut secret = Desired::settings(target, metadata, &data, &keys.hash_key);
    secret.body.json["type"] = "kubernetes.io/basic-auth".into();
    Ok(secret)
}

fn check(settings: &[&Data], login: &Login) -> Result<(), &'static str> {
    let Login {
        user,
        password,
        database,
    } = login;
    if matches!(user.as_str(), "postgres" | "streaming_replica") || user.starts_with("cnpg_") {
        return Err(
            "POSTGRES_USER is reserved (postgres, streaming_replica, cnpg_*): choose another",
        );
    }
    if matches!(database.as_str(), "postgres" | "template1") {
        return Err("postgres and template1 are reserved: choose another dbname or POSTGRES_DB");
    }
    // The operator trims both, and the app would not.
    if user.trim() != user || password.trim() != password.as_str() {
        return Err("POSTGRES_USER and POSTGRES_PASSWORD cannot begin or end with white space");
    }
    let is_md5 = password.len() == 35 && password.starts_with("md5");
    if is_md5 || password.starts_with("SCRAM-SHA-256$") {
        return Err("POSTGRES_PASSWORD would be taken for a hash: choose another");
    }
    if lookup(settings, "POSTGRES_INITDB_ARGS").is_some() {
        return Err("POSTGRES_INITDB_ARGS is not read: use cloudNativePG.bootstrap.initdb");
    }
    Ok(())
}

/// An earlier user's Secret stays while the first start may still read it, and while the Cluster
/// cannot be told of the new user.
pub fn keep_secrets_in_use(observed: &Observed, live: &Object) -> Intent {
    let has_started = !live.status::<ClusterStatus>().current_primary.is_empty();
    if has_started && observed.failure(&live.to_ref()).is_none() {
        return Intent::default();
    }
    let keep = |user: &String| Child::Keep(secret_name(observed.name, user));
    Intent::of(noted_users(live).iter().map(keep))
}

pub fn noted_users(live: &Object) -> Vec<String> {
    let noted = live.annotation(names::LOGINS).unwrap_or_default();
    serde_json::from_str(noted).unwrap_or_default()
}

/// Every user that the app has had, with the present one last.
pub fn users(live: Option<&Object>, present: &str) -> Vec<String> {
    let mut users = live.map(noted_users).unwrap_or_default();
    users.retain(|user| user != present);
    users.push(present.into());
    users
}

/// The present user is a member of the earlier ones, who own the tables that they made. They are no
/// superusers, since a member could become them, and keep their passwords until they are closed.
pub fn roles(app: &str, users: &[String], is_superuser: bool, ledger: &Ledger) -> Vec<Value> {
    let Some((present, earlier)) = users.split_last() else {
        return Vec::new();
    };
    let role = |user: &String| json!({"name": user, "ensure": "present", "login": true});
    let mut login = role(present);
    login["passwordSecret"] = json!({"name": secret_name(app, present).name});
    set(&mut login, "superuser", json!(is_superuser.then_some(true)));
    set(&mut login, "inRoles", json!(earlier));
    let earlier_role = |user: &String| {
        let mut earlier = role(user);
        let is_closed = ledger.closed_logins.contains(&tag(user));
        set(
            &mut earlier,
            "disablePassword",
            json!(is_closed.then_some(true)),
        );
        earlier
    };
    earlier.iter().map(earlier_role).chain([login]).collect()
}

/// The earlier users that the ledger has never known, and that still have their passwords.
pub fn old_logins(cluster: &Object, ledger: &Ledger) -> Vec<String> {
    let mut users = noted_users(cluster);
    users.pop();
    users.retain(|user| {
        let mut roles = items(cluster.at("/spec/managed/roles")).iter();
        let is_dealt_with =
            |role: &Value| role["disablePassword"] == true || !role["passwordSecret"].is_null();
        !ledger.logins.contains(&tag(user))
            && !roles.any(|role| role["name"] == *user && is_dealt_with(role))
    });
    users
}
