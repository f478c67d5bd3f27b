//! The database's claims. They have our labels and never an owner, so that no garbage collector
//! takes them.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::{DatabaseSpec, Reason, given};
use crate::objects::quantity::millis;
use crate::objects::{Claim, Kind, Object, Ref, Rollout, names};
use crate::plan::model::{Child, Desired, Intent, Observed, Problem};
use crate::plan::parts;
use crate::plan::resize::{self, refusal};

const SIZE_FIELD: &str = "disksize";

/// This database's claims, also those of instances that were scaled away.
pub fn claims<'a>(observed: &Observed<'a>) -> Vec<&'a Object> {
    let is_ours = |object: &&Object| {
        object.kind == Kind::PersistentVolumeClaim
            && observed.is_ours(object)
            && names::claim_ordinal(observed.name, object.name()).is_some()
    };
    observed.all_known().filter(is_ours).collect()
}

pub fn primary_claim<'a>(observed: &Observed<'a>) -> Option<&'a Object> {
    let claim = observed.known(&names::claim(observed.name, 0))?;
    observed.is_ours(claim).then_some(claim)
}

pub struct Volumes {
    pub intent: Intent,
    /// What a new claim looks like.
    pub template: PersistentVolumeClaim,
    /// How many instances have, or will get, a claim that is theirs.
    pub instances: i32,
}

/// The size and the class that every claim should have.
struct Storage {
    size: String,
    class: Option<String>,
    /// Why they are not what the spec asks for.
    refusals: Vec<Problem>,
}

pub fn plan(observed: &Observed, spec: &DatabaseSpec, stateful_set: Option<&Object>) -> Volumes {
    let stored_template = stateful_set.map(|it| Claim::of(it.at("/spec/volumeClaimTemplates/0")));
    let primary = primary_claim(observed).map(|claim| Claim::of(&claim.json));
    let storage = storage(spec, primary.as_ref().or(stored_template.as_ref()));
    let mut intent = Intent::default().with_problems(storage.refusals.clone());
    for claim in claims(observed) {
        intent.append(resize::plan(observed, claim, &storage.size, SIZE_FIELD));
    }

    // A StatefulSet's claim template cannot change, so once it is outgrown we make the claims.
    let is_outgrown = stored_template
        .is_some_and(|template| millis(template.requested_size()) != millis(&storage.size));
    let running = stateful_set.map_or(0, |live| Rollout::of(live).wanted);
    let mut instances = spec.instances();
    for ordinal in (0..instances).filter(|ordinal| i64::from(*ordinal) >= running) {
        let target = names::claim(observed.name, ordinal.into());
        let is_usable = match observed.read(&target) {
            Some(claim) if observed.is_ours(claim) => true,
            Some(_) => {
                intent.problems.push(not_ours(observed.name, &target));
                false
            }
            None if is_outgrown => {
                let has_failed = observed.failure(&target).is_some();
                intent
                    .children
                    .push(create(observed.name, target, &storage));
                !has_failed
            }
            None => true,
        };
        if !is_usable {
            instances = ordinal;
            break;
        }
    }

    let metadata = ObjectMeta {
        name: Some("data".into()),
        labels: Some(parts::our_labels(observed.name)),
        ..ObjectMeta::default()
    };
    Volumes {
        intent,
        template: claim(metadata, &storage),
        instances,
    }
}

/// The wanted size and class, or the existing ones where they cannot change.
fn storage(spec: &DatabaseSpec, existing: Option<&Claim>) -> Storage {
    let wanted_class = given(&spec.storage_class_name);
    let mut storage = Storage {
        size: spec.size(),
        class: wanted_class.map(String::from),
        refusals: Vec::new(),
    };
    let Some(existing) = existing else {
        return storage;
    };

    if let Err(too_small) = resize::check(existing, &storage.size, SIZE_FIELD) {
        storage.refusals.push(refusal(too_small.message));
        storage.size = too_small.present_size;
    }

    let cannot_move = resize::check_class(existing, wanted_class, "storageClassName");
    storage.refusals.extend(cannot_move.map(refusal));
    storage.class = existing.storage_class().map(String::from);
    storage
}

fn create(app: &str, target: Ref, storage: &Storage) -> Child {
    let metadata = ObjectMeta {
        labels: Some(super::pod_labels(app)),
        ..ObjectMeta::default()
    };
    Child::CreateOnce {
        desired: Desired::new(target, &claim(metadata, storage)),
        reason: "a new instance needs the present size",
    }
}

fn claim(metadata: ObjectMeta, storage: &Storage) -> PersistentVolumeClaim {
    PersistentVolumeClaim {
        metadata,
        ..parts::claim(&storage.size, storage.class.as_deref())
    }
}

fn not_ours(app: &str, claim: &Ref) -> Problem {
    let managed_by = format!("{}={}", names::MANAGED_BY, names::PROGRAM);
    let instance = format!("{}={app}", names::INSTANCE);
    let fix = format!("kubectl label pvc {} {managed_by} {instance}", claim.name);
    let message = format!("{claim} is not ours; if it holds this database, run `{fix}`");
    Problem::sync(Reason::Conflict, message)
}
