//! Our record of the keys that the app's data may rest on.
//!
//! It is an annotation for each key on whatever holds that data, so it lasts exactly as long as the
//! data does. Where the data is out of our sight, the app's Deployment has it.

use serde_json::{Map, Value, json};

use crate::api::{GeneratedSecret, Reason};
use crate::objects::{Kind, Object, Ref, names};
use crate::plan::claims;
use crate::plan::model::{Child, Intent, Observed, Problem, tag};
use crate::plan::spec::App;

/// For when the app has all its keys. It comes after the intents that make the keepers.
pub fn write(app: &App, observed: &Observed) -> Intent {
    let mut keepers = vec![names::claim(app.name, 0), names::cluster(app.name)];
    keepers.extend(
        app.spec
            .volumes()
            .iter()
            .map(|it| names::volume(app.name, &it.name)),
    );
    keepers.extend(
        app.spec
            .valkey()
            .map(|_| names::valkey(app.name, Kind::PersistentVolumeClaim)),
    );
    if app.database.is_none() || app.has_external_database() {
        keepers.push(names::deployment(app.name));
    }
    let keys = app.spec.generated_secrets().iter();
    let notes: Map<String, Value> = keys
        .map(|key| (annotation(key), key.name.as_str().into()))
        .collect();
    let needs_them = |live: &Object| {
        observed.is_ours(live)
            && !live.is_deleting()
            && notes.keys().any(|it| live.annotation(it).is_none())
    };
    keepers.retain(|keeper| observed.known(keeper).is_none_or(needs_them));
    Intent::of(keepers.into_iter().map(|target| Child::Edit {
        target,
        patch: json!({"metadata": {"annotations": notes}}),
        reason: "remember which keys its data may rest on",
    }))
}

/// None if no data rests on any of the `missing` keys.
pub fn loss(observed: &Observed, missing: &[&GeneratedSecret]) -> Option<Problem> {
    observed.list_data();
    let mut keepers = claims::with_role(observed, names::VOLUME_ROLE);
    keepers.extend(claims::with_role(observed, names::VALKEY_ROLE));
    let others = [
        names::claim(observed.name, 0),
        names::cluster(observed.name),
        names::deployment(observed.name),
    ];
    keepers.extend(
        others
            .iter()
            .filter_map(|it| observed.known(it))
            .filter(|it| it.family() == Some(observed.name)),
    );
    let has_noted =
        |keeper: &Object, key: &GeneratedSecret| keeper.annotation(&annotation(key)).is_some();
    // What a deleted Application has left is about to go.
    keepers.retain(|keeper| {
        !observed.leftovers().contains(keeper) && missing.iter().any(|key| has_noted(keeper, key))
    });

    let is_lost = |key: &&&GeneratedSecret| keepers.iter().any(|keeper| has_noted(keeper, key));
    let lost: Vec<&GeneratedSecret> = missing.iter().filter(is_lost).copied().collect();
    let (namespace, secret) = (observed.namespace(), names::generated(observed.name));
    let names = Vec::from_iter(lost.iter().map(|key| key.name.as_str()));
    let keepers = Vec::from_iter(keepers.iter().map(|it| it.to_ref().for_kubectl())).join(" ");
    let notes = Vec::from_iter(lost.iter().map(|key| annotation(key) + "-")).join(" ");
    let message = format!(
        "{secret} has lost {}, and the app's data may rest on that, so no new value is made; put it \
         back with {}, from a pod that still runs or a backup with keys: Include; or remove our record \
         of it with `kubectl annotate -n {namespace} {keepers} {notes}`, and what it has encrypted \
         stays unreadable",
        names.join(", "),
        how_to_put_back(observed, &secret, &names)
    );
    (!lost.is_empty()).then(|| Problem::sync(Reason::KeyLost, message))
}

/// A command, in which the user has to replace each VALUE.
pub fn how_to_put_back(observed: &Observed, secret: &Ref, keys: &[&str]) -> String {
    let (namespace, name) = (observed.namespace(), &secret.name);
    if observed.read(secret).is_none() {
        let values =
            Vec::from_iter(keys.iter().map(|key| format!("--from-literal={key}=VALUE"))).join(" ");
        return format!("`kubectl create secret generic -n {namespace} {name} {values}`");
    }
    let values = Value::from_iter(keys.iter().map(|key| (*key, "VALUE")));
    format!(
        "`kubectl patch secret -n {namespace} {name} -p '{}'`",
        json!({"stringData": values})
    )
}

/// A variable's name may be none that an annotation can have.
fn annotation(key: &GeneratedSecret) -> String {
    format!("{}{}", names::USED_KEY, tag(&key.name))
}
