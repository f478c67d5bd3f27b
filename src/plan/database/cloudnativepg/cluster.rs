//! The Cluster: our fields in its terms, the user's `cloudNativePG` over them, and what cannot change.

use serde_json::{Value, json};

use super::login;
use crate::api::{DatabaseSpec, Ledger, given};
use crate::objects::cloudnativepg::ClusterStatus;
use crate::objects::quantity::millis;
use crate::objects::{Object, entries, includes, items, names, remove, set};
use crate::plan::database::login::LoginNames;
use crate::plan::database::version;
use crate::plan::model::{Desired, Problem};
use crate::plan::resize::refusal;

const IMAGE_FIELDS: [&str; 2] = ["imageName", "imageCatalogRef"];
/// An extension, one of its parameters, and that one's default.
const SELF_MANAGED: [(&str, &str, &str); 2] = [
    ("pg_stat_statements", "pg_stat_statements.track", "top"),
    ("pgaudit", "pgaudit.log", "none"),
];
const BOOTSTRAP_METHODS: [&str; 3] = ["recovery", "pg_basebackup", "initdb"];

/// With a problem for each part of the spec that stays as it is.
pub fn build(
    app: &str,
    database: &DatabaseSpec,
    login: &LoginNames,
    ledger: &Ledger,
    live: Option<&Object>,
) -> (Desired, Vec<Problem>) {
    let overrides = database.cloud_native_pg.clone().unwrap_or(json!({}));
    let mut spec = mapped(database, live);
    notice_lost_clients(&mut spec, live);
    json_patch::merge(&mut spec, &overrides);
    if !overrides["imageCatalogRef"].is_null() {
        set(&mut spec, "imageName", overrides["imageName"].clone());
    }
    let users = login::users(live, &login.user);
    let roles = login::roles(app, &users, database.wants_superuser(), ledger);
    add_roles(&mut spec, roles);
    let mut problems = Vec::new();
    match live {
        Some(live) => {
            problems.extend(keep_major_version(&mut spec, live));
            problems.extend(keep_storage(&mut spec["storage"], live));
            problems.extend(keep_bootstrap(&mut spec, live));
        }
        None => {
            add_login_to_bootstrap(&mut spec, app, login);
            add_locale(&mut spec);
        }
    }

    let hibernation = if database.instances() == 0 {
        "on"
    } else {
        "off"
    };
    let annotations = json!({
        names::HIBERNATION: hibernation,
        names::LOGINS: json!(users).to_string(),
    });
    let fields = entries(&spec).map(|(field, _)| field.as_str());
    let body = json!({"metadata": {"annotations": annotations}, "spec": spec});
    let cluster = Desired::new(names::cluster(app), &body)
        .owning(fields.filter(|field| *field != "bootstrap"))
        .with_hint("check spec.database.spec, and its cloudNativePG");
    (cluster, problems)
}

fn mapped(database: &DatabaseSpec, live: Option<&Object>) -> Value {
    // A Cluster cannot have no instances. It is hibernated with those that it has.
    let instances = match database.instances() {
        0 => live.map_or(1, |live| live.number("/spec/instances")),
        count => count.into(),
    };
    let mut storage = json!({"size": database.size()});
    set(
        &mut storage,
        "storageClass",
        json!(given(&database.storage_class_name)),
    );
    let mut affinity = json!({});
    set(&mut affinity, "nodeSelector", json!(database.node_selector));
    set(&mut affinity, "tolerations", json!(database.tolerations));

    let mut spec = json!({"instances": instances, "storage": storage});
    set(&mut spec, "imageName", json!(given(&database.image)));
    set(
        &mut spec,
        "imagePullSecrets",
        json!(database.image_pull_secrets),
    );
    set(&mut spec, "resources", json!(database.resources));
    set(
        &mut spec,
        "podSecurityContext",
        json!(database.pod_security_context),
    );
    set(&mut spec, "affinity", affinity);
    set(&mut spec, "postgresql", configuration(database));
    spec
}

fn configuration(database: &DatabaseSpec) -> Value {
    const LIBRARIES: &str = "shared_preload_libraries";
    let mut configuration = json!({});
    for (name, value) in database.parameters() {
        if name.eq_ignore_ascii_case(LIBRARIES) {
            let libraries = value.split(',').map(str::trim).filter(|it| !it.is_empty());
            set(&mut configuration, LIBRARIES, libraries.collect());
        } else {
            configuration["parameters"][name] = value.into();
        }
    }
    // The operator drops these extensions at every start, unless one of their parameters is given.
    for (extension, parameter, default) in SELF_MANAGED {
        let is_wanted = database.extensions().iter().any(|name| name == extension);
        if is_wanted && configuration["parameters"][parameter].is_null() {
            configuration["parameters"][parameter] = default.into();
        }
    }
    configuration
}

/// Has a new Cluster cancel the statement of a client that has gone. An older one is left as it is,
/// so that an upgrade of ours does not write to it.
fn notice_lost_clients(spec: &mut Value, live: Option<&Object>) {
    const PARAMETER: &str = "client_connection_check_interval";
    const FIRST_VERSION: u32 = 14;
    let has_it = |spec: &Value| !spec["postgresql"]["parameters"][PARAMETER].is_null();
    let is_wanted = match live {
        Some(live) => has_it(live.at("/spec")),
        None => major_version(spec).is_none_or(|major| major >= FIRST_VERSION),
    };
    if is_wanted && !has_it(spec) {
        spec["postgresql"]["parameters"][PARAMETER] = "2s".into();
    }
}

/// Ours join the user's own roles, where a merge would have replaced them. One that has the name of
/// a login adds to that login, for instance a membership.
fn add_roles(spec: &mut Value, mut roles: Vec<Value>) {
    for given in items(&spec["managed"]["roles"]) {
        let Some(ours) = roles.iter_mut().find(|it| it["name"] == given["name"]) else {
            roles.push(given.clone());
            continue;
        };
        let mut memberships = items(&ours["inRoles"]).to_vec();
        memberships.retain(|role| !items(&given["inRoles"]).contains(role));
        memberships.extend_from_slice(items(&given["inRoles"]));
        let mut both = given.clone();
        json_patch::merge(&mut both, ours);
        set(&mut both, "inRoles", memberships.into());
        // An earlier login that the user gives a password of their own is theirs now.
        if !given["passwordSecret"].is_null() {
            set(&mut both, "disablePassword", Value::Null);
        }
        *ours = both;
    }
    spec["managed"]["roles"] = roles.into();
}

fn add_login_to_bootstrap(spec: &mut Value, app: &str, login: &LoginNames) {
    let is_given = |method: &&str| spec["bootstrap"][method].is_object();
    let method = BOOTSTRAP_METHODS
        .into_iter()
        .find(is_given)
        .unwrap_or("initdb");
    let ours = json!({
        "database": login.database,
        "owner": login.user,
        "secret": {"name": login::secret_name(app, &login.user).name},
    });
    json_patch::merge(&mut spec["bootstrap"][method], &ours);
}

/// The operator's default is C, where the built-in database has en_US. Its minimal images have no
/// such locale, and ICU's comes closest.
fn add_locale(spec: &mut Value) {
    let is_minimal = spec["imageName"]
        .as_str()
        .is_some_and(|it| it.contains("-minimal"))
        || spec["imageCatalogRef"]["name"]
            .as_str()
            .is_some_and(|it| it.contains("minimal"));
    let Some(initdb) = spec
        .pointer_mut("/bootstrap/initdb")
        .filter(|it| it.is_object())
    else {
        return;
    };
    let is_about_text = |field: &str| {
        field.to_lowercase().contains("locale") || ["encoding", "options"].contains(&field)
    };
    let is_chosen = |(field, value): (&String, &Value)| is_about_text(field) && value != "UTF8";
    if entries(initdb).any(is_chosen) {
        return;
    }
    let locale = match is_minimal {
        true => {
            json!({"localeProvider": "icu", "icuLocale": "en-US", "localeCollate": "C.utf8", "localeCType": "C.utf8"})
        }
        false => json!({"localeCollate": "en_US.utf8", "localeCType": "en_US.utf8"}),
    };
    json_patch::merge(initdb, &locale);
}

fn major_version(spec: &Value) -> Option<u32> {
    match spec["imageCatalogRef"]["major"].as_u64() {
        Some(major) => major.try_into().ok(),
        None => version::major(spec["imageName"].as_str()?),
    }
}

/// The operator would upgrade the data in place, with no way back.
fn keep_major_version(spec: &mut Value, live: &Object) -> Option<Problem> {
    if IMAGE_FIELDS.iter().all(|field| spec[field].is_null()) {
        return None;
    }
    let of_the_data = live.status::<ClusterStatus>().pg_data_image_info;
    let present = of_the_data.map(|it| it.major_version);
    let present = present.or_else(|| major_version(live.at("/spec")))?;
    if major_version(spec) == Some(present) {
        return None;
    }
    for field in IMAGE_FIELDS {
        set(spec, field, live.json["spec"][field].clone());
    }
    Some(refusal(format!(
        "the data is PostgreSQL {present}'s, so the image stays; give one whose tag begins with \
         {present}, and to upgrade, restore a backup into a new Application"
    )))
}

fn keep_storage(storage: &mut Value, live: &Object) -> Vec<Problem> {
    let mut refusals = Vec::new();
    let size = live.text("/spec/storage/size");
    if millis(storage["size"].as_str().unwrap_or_default()) < millis(size) {
        storage["size"] = size.into();
        let message = format!("a volume cannot shrink; set disksize to {size} or more");
        refusals.push(refusal(message));
    }
    // The operator would take another class, and use it only for later instances.
    let class = live.at("/spec/storage/storageClass");
    if storage["storageClass"].is_string() && storage["storageClass"] != *class {
        let fix = match class.as_str() {
            Some(class) => format!("set storageClassName to {class}"),
            None => "remove storageClassName".into(),
        };
        refusals.push(refusal(format!(
            "a volume cannot move to another storage class; {fix}"
        )));
    }
    set(storage, "storageClass", class.clone());
    refusals
}

/// The operator reads it once, so we never write it again.
fn keep_bootstrap(spec: &mut Value, live: &Object) -> Option<Problem> {
    let given = remove(spec, "/bootstrap")?;
    let message = "cloudNativePG.bootstrap is read only when the Cluster is made; \
                   put it back, and use it in a new Application";
    (!includes(live.at("/spec/bootstrap"), &given)).then(|| refusal(message.into()))
}
