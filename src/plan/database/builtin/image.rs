//! Which PostgreSQL image runs. Data written by one major version cannot be opened by another.

use serde_json::json;

use super::CONTAINER;
use crate::api::{DatabaseSpec, Reason, given};
use crate::objects::{Object, Rollout, names};
use crate::plan::database::version::major;
use crate::plan::model::{Child, Intent, Problem, pod};

pub struct Image {
    pub name: String,
    pub intent: Intent,
}

pub fn choose(
    spec: &DatabaseSpec,
    default: &str,
    stateful_set: Option<&Object>,
    primary_claim: Option<&Object>,
) -> Image {
    let recorded = primary_claim.and_then(|claim| claim.annotation(names::IMAGE));
    let running = stateful_set.and_then(ready_image);
    let mut intent = Intent::default();
    let mut image = given(&spec.image).or(recorded).unwrap_or(default);

    if let Some(proven) = recorded.or(running)
        && let (Some(data), Some(asked)) = (major(proven), major(image))
        && data != asked
    {
        let message = format!(
            "the data is PostgreSQL {data}'s, so {image} cannot open it and {proven} stays; \
             to upgrade, dump and restore into a new Application"
        );
        let refusal = Problem::database(Reason::ChangeRefused, message);
        intent.problems.push(refusal);
        image = proven;
    }

    // The claim outlives everything else, so it is where a working image is remembered.
    if let Some(claim) = primary_claim
        && running == Some(image)
        && recorded != running
    {
        intent.children.push(Child::Edit {
            target: claim.to_ref(),
            patch: json!({"metadata": {"annotations": {names::IMAGE: image}}}),
            reason: "remember the image that opens this data",
        });
    }
    Image {
        name: image.into(),
        intent,
    }
}

/// The StatefulSet's image, if it has been seen to work.
fn ready_image(stateful_set: &Object) -> Option<&str> {
    let rollout = Rollout::of(stateful_set);
    if rollout.ready == 0 || !rollout.is_up_to_date() {
        return None;
    }
    let mut containers = pod::containers(stateful_set.pod_template());
    containers.find(|container| container["name"] == CONTAINER)?["image"].as_str()
}
