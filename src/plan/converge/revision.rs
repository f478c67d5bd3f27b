//! How a pod template of ours improves without restarting anyone's pods at an upgrade.
//!
//! A feature can build its template at every revision that it ever had. A new workload gets the
//! latest one. An existing one keeps its own until an edit rolls its pods anyway.

use std::ops::RangeInclusive;

use serde_json::Value;

use crate::objects::{Object, includes, names};
use crate::plan::model::{Desired, Observed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u32);

impl Revision {
    /// What 0.1.0 built. A template that notes no revision has this one.
    pub const FIRST: Self = Self(1);

    pub fn of(workload: &Object) -> Self {
        let noted = &workload.pod_template()["metadata"]["annotations"][names::REVISION];
        let number = noted.as_str().and_then(|text| text.parse().ok());
        number.map_or(Self::FIRST, Self).max(Self::FIRST)
    }

    fn note_on(self, mut desired: Desired) -> Desired {
        if self > Self::FIRST
            && let Some(template) = desired.body.pod_template_mut()
        {
            template["metadata"]["annotations"][names::REVISION] = self.0.to_string().into();
        }
        desired
    }
}

/// The workload that `build` makes at the revision that it should have now. `able` are those that
/// can carry out the spec.
pub fn choose(
    observed: &Observed,
    able: RangeInclusive<Revision>,
    build: impl Fn(Revision) -> Desired,
) -> Desired {
    let (oldest, latest) = able.into_inner();
    let at = |revision: Revision| revision.note_on(build(revision));

    // With no edit, the record tells the revision, even if the workload was changed or deleted.
    let newest = at(latest);
    if observed.record(&newest.target).is_some() {
        if observed.has_asked_for_pods(&newest) {
            return newest;
        }
        let mut older = (oldest.0..latest.0).rev().map(Revision).map(at);
        if let Some(unedited) = older.find(|it| observed.has_asked_for_pods(it)) {
            return unedited;
        }
    }

    let Some(live) = observed.ownership(&newest.target).live() else {
        return newest;
    };
    let kept = at(Revision::of(live).clamp(oldest, latest));
    if observed.will_change_pods(&kept) && !is_only_respelled(&kept.body, live) {
        newest
    } else {
        kept
    }
}

/// The server stores `cpu: 0.5` and `cpu: 500m` alike, so an edit from one to the other rolls
/// nothing.
fn is_only_respelled(wanted: &Object, live: &Object) -> bool {
    // The server adds nothing to these, so whatever only `live` has there is being removed.
    const WITHOUT_DEFAULTS: [&str; 4] = [
        "/spec/containers/0/resources",
        "/spec/nodeSelector",
        "/spec/tolerations",
        "/spec/imagePullSecrets",
    ];
    let (wanted, live) = (wanted.pod_template(), live.pod_template());
    let loses_nothing = |pointer: &&str| {
        let [wanted, live] = [wanted, live].map(|it| it.pointer(pointer).unwrap_or(&Value::Null));
        includes(wanted, live)
    };
    includes(live, wanted) && WITHOUT_DEFAULTS.iter().all(loses_nothing)
}
