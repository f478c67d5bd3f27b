//! What a plan says about the database's data, where no single diff would show it.

use crate::api::ApplicationStatus;
use crate::objects::{Kind, Object, Ref, Verb, names};
use crate::plan::{Action, View};

/// For an action that decides which data the app finds.
pub fn warning(view: &View, action: &Action) -> Option<String> {
    let application = view.application.as_ref()?;
    let app = application.name();
    let status = ApplicationStatus::of(application);
    let was_made_before = status.children.get(&action.target.to_string());
    let was_made_before = was_made_before.is_some_and(|record| !record.is_placeholder());
    let is_connection = action.target == names::connection(app);
    let is_server = [names::stateful_set(app), names::cluster(app)].contains(&action.target);
    let will_restore = !application.at("/spec/database/spec/restore").is_null();

    match (action.verb, holder(view)) {
        (Verb::Create, Some(holder)) if is_connection && !was_made_before => Some(format!(
            "this uses the data that was kept in {holder}, where the app finds its rows if the \
             database has the same name"
        )),
        (Verb::Create, None) if is_server && was_made_before && !will_restore => {
            Some("the earlier data is gone, so this database is empty".into())
        }
        (Verb::Update, _) if is_connection && leads_to_another_database(action) => {
            let content = if will_restore {
                "which is restored from a backup"
            } else if application.text("/spec/database/spec/provider") == "External" {
                "if that has tables"
            } else {
                "which is empty unless it was used before"
            };
            Some(format!(
                "the app gets another database, {content}; the present one is kept, and only it has the latest rows"
            ))
        }
        _ => None,
    }
}

/// The primary's claim or the Cluster, if it is there.
fn holder(view: &View) -> Option<Ref> {
    let app = &view.id.name;
    let holders = [names::claim(app, 0), names::cluster(app)];
    let is_there = |holder: &Ref| view.get(holder).is_some_and(|it| is_kept(view, it));
    holders.into_iter().find(is_there)
}

fn is_kept(view: &View, object: &Object) -> bool {
    object.family() == Some(&view.id.name) && !object.is_deleting()
}

fn leads_to_another_database(action: &Action) -> bool {
    ["PGHOST", "PGPORT", "PGDATABASE"].into_iter().any(|key| {
        let value = |secret: &Option<Object>| secret.as_ref()?.data().0.remove(key);
        let before = value(&action.before);
        before.is_some() && before != value(&action.after)
    })
}

fn does(actions: &[Action], verb: Verb, target: &Ref) -> bool {
    let mut actions = actions.iter();
    actions.any(|action| action.verb == verb && action.target == *target)
}

/// For an Application that is deleted.
pub fn note_on_kept_claims(view: &View, actions: &[Action]) -> Option<String> {
    let objects = view.objects.values().flatten();
    let claims = objects.filter(|it| it.kind == Kind::PersistentVolumeClaim && is_kept(view, it));
    let kept = claims.filter(|claim| !does(actions, Verb::Delete, &claim.to_ref()));
    let names: Vec<&str> = kept.map(Object::name).collect();
    (!names.is_empty()).then(|| format!("the data in these claims stays: {}", names.join(", ")))
}

pub fn note_on_kept_keys(view: &View, actions: &[Action]) -> Option<String> {
    let secret = names::generated(&view.id.name);
    let is_there = view
        .get(&secret)
        .is_some_and(|it| it.holds_data() && is_kept(view, it));
    (is_there && !does(actions, Verb::Delete, &secret))
        .then(|| format!("the keys in {secret} stay, for as long as any data may rest on them"))
}

/// Unlike the built-in database, a Cluster does not stop with its Application.
pub fn note_on_a_retained_cluster(view: &View, actions: &[Action]) -> Option<String> {
    let cluster = names::cluster(&view.id.name);
    match view.application.as_ref().filter(|it| !it.is_deleting()) {
        Some(application) => {
            let is_retained = application.text("/spec/database/spec/deletionPolicy") != "Delete";
            (is_retained && does(actions, Verb::Create, &cluster))
                .then(|| format!("deleting the Application will leave {cluster} running"))
        }
        None => {
            let is_there = view.get(&cluster).is_some_and(|it| !it.is_deleting());
            let fix = "delete it yourself once you no longer need its data";
            (is_there && !does(actions, Verb::Delete, &cluster))
                .then(|| format!("{cluster} stays as it is, and may still be running; {fix}"))
        }
    }
}
