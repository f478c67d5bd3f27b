//! The children that the planner would create for an Application in an empty namespace.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::masking::{MASK, annotation_pointers, is_hash, is_secret, may_hold_a_copy};
use super::{forecast, unfetched_content};
use crate::objects::{AppId, Kind, Object, Verb, names, remove, set};
use crate::plan::{App, Fetch, Fetched, Flags, Inputs, Keys, Plan, View, plan};
use crate::reconciler::inputs;

/// Stands in for what only a run can know. Letters only, so that it is still found inside a URL.
const UNKNOWN: &str = "KnownOnlyAtRunTime";
/// What is printed for a value that rests on `UNKNOWN`.
const UNKNOWN_AS_SHOWN: &str = "(known only at run time)";

/// What becomes of secret values in the output.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    Masked,
    Shown,
}

/// The children as manifests, or why the Application cannot be carried out.
pub fn children(
    mut application: Object,
    flags: &Flags,
    secrets: Secrets,
) -> Result<Vec<Value>, String> {
    // A suspended Application would have no children to show.
    remove(&mut application.json, "/spec/suspend");
    // Its children need an owner that they can name.
    application.json["metadata"]["uid"] = "unstored".into();
    let mut view = assumed_view(application)?;
    let mut inputs = assumed_inputs(&view, flags);

    let mut created: Vec<Object> = Vec::new();
    let mut previous = Plan::default();
    for step in 0..forecast::MOST_STEPS {
        let plan = plan(&view, &inputs);
        let lacks_a_claim = forecast::missing_claim(&plan).is_some();
        let failure = plan.problems.iter().find(|it| it.reason.is_failure());
        if let Some(failure) = failure.filter(|_| !lacks_a_claim) {
            return Err(failure.message.clone());
        }
        let creations = plan.actions.iter().filter(|it| it.verb == Verb::Create);
        created.extend(creations.filter_map(|action| action.after.clone()));
        if plan.awaits.is_none() && !lacks_a_claim
            || step > 0 && forecast::is_over(&previous, &plan)
        {
            break;
        }
        forecast::advance(&mut view, &mut inputs, &plan);
        previous = plan;
    }
    Ok(created
        .into_iter()
        .map(|child| as_manifest(child, secrets))
        .collect())
}

/// A namespace that holds only the Application and stand-ins for the objects that it refers to.
fn assumed_view(application: Object) -> Result<View, String> {
    let app = App::read(&application)?;
    let mut view = View::empty(AppId::new(application.namespace(), application.name()));
    view.application = Some(application.clone());

    if let Some(external) = &app.external_secret
        && let Some(headers) = &external.headers
    {
        view.put(headers.clone(), Some(stand_in(Kind::Secret, json!({}))));
    }
    for reference in app.references() {
        // A referenced Secret is taken to hold the login, and a ConfigMap the database's name.
        let data = if reference.kind == Kind::Secret {
            let unknown = STANDARD.encode(UNKNOWN);
            json!({"POSTGRES_USER": unknown, "POSTGRES_PASSWORD": unknown})
        } else {
            json!({"POSTGRES_DB": UNKNOWN})
        };
        view.put(reference.clone(), Some(stand_in(reference.kind, data)));
    }
    Ok(view)
}

/// Each has the label that allows its use as headers, since one Secret may serve both purposes.
fn stand_in(kind: Kind, data: Value) -> Object {
    let metadata = json!({"labels": {names::SECRET_HEADERS: "true"}});
    Object::new(kind, json!({"metadata": metadata, "data": data}))
}

/// Inputs with stand-ins for the random values, and for the reply to a fetch.
fn assumed_inputs(view: &View, flags: &Flags) -> Inputs {
    let mut inputs = inputs(flags.clone(), None);
    inputs.fresh = Keys::from_fn(|| UNKNOWN.into());
    if let Fetch::Due(request, _) = plan(view, &inputs).fetch {
        inputs.fetched = Some(Fetched {
            request: *request,
            at: inputs.now,
            result: Ok(unfetched_content(UNKNOWN)),
        });
    }
    inputs
}

fn as_manifest(mut child: Object, secrets: Secrets) -> Value {
    // An owner reference needs the Application's UID.
    remove(&mut child.json, "/metadata/ownerReferences");
    if child.namespace().is_empty() {
        remove(&mut child.json, "/metadata/namespace");
    }
    mask_annotations(&mut child, secrets);
    if child.kind.holds_settings() {
        show_data_as_text(&mut child, secrets);
    }
    child.json
}

fn mask_annotations(child: &mut Object, secrets: Secrets) {
    for pointer in annotation_pointers(child.kind) {
        let Some(Value::Object(annotations)) = child.json.pointer_mut(&pointer) else {
            continue;
        };
        for (key, value) in annotations {
            if is_hash(key) {
                *value = UNKNOWN_AS_SHOWN.into();
            } else if secrets == Secrets::Masked && may_hold_a_copy(child.kind, key) {
                *value = MASK.into();
            }
        }
    }
}

/// For the values that are derived from a random one, and so do not show the stand-in.
fn is_random(child: &Object, key: &str) -> bool {
    let is_valkeys =
        child.to_ref() == names::valkey(child.family().unwrap_or_default(), Kind::Secret);
    child.holds_data() || is_valkeys && matches!(key, "REDIS_PASSWORD" | "REDIS_URL")
}

/// Writes each value as text or as its mask. For a Secret, that moves it to `stringData`.
fn show_data_as_text(child: &mut Object, secrets: Secrets) {
    let decoded = child.data();
    let mut still_encoded = remove(&mut child.json, "/data").unwrap_or_default();
    let mut readable = json!({});
    for (key, bytes) in decoded.0 {
        let is_masked = secrets == Secrets::Masked && is_secret(child.kind, &key);
        readable[&key] = match String::from_utf8(bytes) {
            Ok(text) if text.contains(UNKNOWN) || is_random(child, &key) => UNKNOWN_AS_SHOWN.into(),
            _ if is_masked => MASK.into(),
            Ok(text) => text.into(),
            // What is not text stays in `data`, as base64.
            Err(_) => continue,
        };
        set(&mut still_encoded, &key, Value::Null);
    }

    if child.kind == Kind::Secret {
        set(&mut child.json, "data", still_encoded);
        set(&mut child.json, "stringData", readable);
    } else {
        set(&mut child.json, "data", readable);
    }
}
