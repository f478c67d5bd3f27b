//! The claims of the app's volumes and of its Valkey. They are made once, grown, and never pruned.

use serde_json::json;

use crate::api::{AccessMode, Reason};
use crate::objects::{Claim, Kind, Object, Ref, names};
use crate::plan::model::{Child, Desired, Intent, Observed, Ownership, Problem, pod};
use crate::plan::{parts, resize};

/// A claim as the spec asks for it.
pub struct Wish<'a> {
    pub target: Ref,
    /// The label by which it is found once it has left the spec.
    pub role: &'static str,
    pub size: String,
    pub class: Option<&'a str>,
    pub access_mode: AccessMode,
    /// Where the spec gives it, such as `spec.volumes[0]`, and what the size is called there.
    pub field: String,
    pub size_field: &'static str,
    /// The workload that mounts it.
    pub user: Ref,
}

pub struct ClaimPlan {
    pub intent: Intent,
    /// It is ours, or is about to be made.
    pub is_usable: bool,
}

impl Wish<'_> {
    /// Whether the app has had this claim, and it is gone. The workload still tells that after a
    /// loss of the status, and the status after a loss of the workload.
    pub fn is_gone(&self, observed: &Observed) -> bool {
        let user = observed.own(&self.user);
        let is_mounted =
            user.is_some_and(|it| pod::claims(it.pod_template()).any(|it| it == self.target));
        let was_there = is_mounted || observed.status.claims.contains(&self.target.name);
        let held_nothing = observed.status.mistaken_claims.contains(&self.target.name);
        was_there && !held_nothing && observed.read(&self.target).is_none()
    }

    /// It has never had a volume, and the spec has come to name another class. One that stands in
    /// for a lost claim does not count, since it bears the news of that loss.
    fn is_mistaken(&self, live: &Object) -> bool {
        let claim = Claim::of(&live.json);
        self.class
            .is_some_and(|it| claim.storage_class() != Some(it))
            && claim.phase() == "Pending"
            && live.text("/spec/volumeName").is_empty()
            && live.annotation(names::LOST).is_none()
    }

    /// A new claim gets `note` as an annotation.
    pub fn plan(&self, observed: &Observed, note: Option<(&str, &str)>) -> ClaimPlan {
        match observed.ownership(&self.target) {
            Ownership::Absent => ClaimPlan {
                intent: Intent::of([self.create(observed, note)]),
                is_usable: observed.failure(&self.target).is_none(),
            },
            Ownership::Ours(live) | Ownership::Takeable { live, .. } => ClaimPlan {
                intent: self.follow(observed, live),
                is_usable: true,
            },
            Ownership::Blocked(problem) => ClaimPlan {
                intent: Intent::default().with_problems([self.with_the_fix(observed, problem)]),
                is_usable: false,
            },
        }
    }

    fn create(&self, observed: &Observed, note: Option<(&str, &str)>) -> Child {
        let mut claim = json!(parts::claim(&self.size, self.class));
        claim["spec"]["accessModes"] = json!([self.access_mode]);
        claim["metadata"]["labels"][names::ROLE] = self.role.into();
        let is_gone = self.is_gone(observed);
        for (key, value) in note
            .into_iter()
            .chain(is_gone.then_some((names::LOST, "true")))
        {
            claim["metadata"]["annotations"][key] = value.into();
        }
        Child::CreateOnce {
            desired: Desired::new(self.target.clone(), &claim)
                .with_hint(format!("check {}", self.field)),
            reason: if is_gone {
                "it was deleted, and comes back empty"
            } else {
                "new"
            },
        }
    }

    fn follow(&self, observed: &Observed, live: &Object) -> Intent {
        let claim = Claim::of(&live.json);
        let size_field = format!("{}.{}", self.field, self.size_field);
        let mut intent = resize::plan(observed, live, &self.size, &size_field);
        let mut refusals = Vec::from_iter(intent.problems.drain(..).map(|it| it.message));
        refusals.extend(
            resize::check(&claim, &self.size, &size_field)
                .err()
                .map(|it| it.message),
        );
        let class_field = format!("{}.storageClassName", self.field);
        if self.is_mistaken(live) {
            refusals.push(format!(
                "{} has another storage class than {class_field}, and never got a volume; run \
                 `kubectl delete -n {} {}` to have it made anew",
                self.target,
                observed.namespace(),
                self.target.for_kubectl()
            ));
        } else {
            refusals.extend(resize::check_class(&claim, self.class, &class_field));
        }
        if self.access_mode == AccessMode::ReadWriteMany && !claim.is_shared() {
            refusals.push(format!(
                "the access mode of {} cannot change; remove {}.accessMode, or copy the files to a volume of another name",
                self.target, self.field
            ));
        }
        if live.label(names::ROLE) != Some(self.role) {
            intent.children.push(Child::Edit {
                target: self.target.clone(),
                patch: json!({"metadata": {"labels": {names::ROLE: self.role}}}),
                reason: "note what it holds",
            });
        }
        intent.with_problems(
            refusals
                .into_iter()
                .map(|it| Problem::sync(Reason::ChangeRefused, it)),
        )
    }

    /// A claim that someone has made, as from a snapshot, may well hold the app's data.
    fn with_the_fix(&self, observed: &Observed, mut problem: Problem) -> Problem {
        let is_nobodys = |live: &Object| {
            !live.is_deleting() && live.owners().is_empty() && live.family().is_none()
        };
        if observed.known(&self.target).is_some_and(is_nobodys) {
            problem.message = format!(
                "{} is not ours; if it holds this app's data, run `kubectl label -n {} {} {}={} {}={}`",
                self.target,
                observed.namespace(),
                self.target.for_kubectl(),
                names::MANAGED_BY,
                names::PROGRAM,
                names::INSTANCE,
                observed.name
            );
        }
        problem
    }
}

/// For a claim that had to be made again. It stands until a person or a restore ends it.
pub fn loss(claim: &Object, consequence: &str) -> Option<Problem> {
    claim.annotation(names::LOST)?;
    let target = claim.to_ref();
    let message = format!(
        "{target} was deleted and has come back empty, {consequence}; to go on without what it held, \
         run `kubectl annotate -n {} {} {}-`",
        claim.namespace(),
        target.for_kubectl(),
        names::LOST
    );
    Some(Problem::sync(Reason::DataLost, message))
}

/// Our claims with this role, whether or not the spec still calls for them.
pub fn with_role<'a>(observed: &Observed<'a>, role: &str) -> Vec<&'a Object> {
    let is_it = |it: &&Object| {
        it.kind == Kind::PersistentVolumeClaim
            && observed.is_ours(it)
            && it.label(names::ROLE) == Some(role)
    };
    observed.all_known().filter(is_it).collect()
}

/// What the status keeps of the claims that the spec calls for.
#[derive(Default)]
pub struct Record {
    pub used: Vec<String>,
    pub mistaken: Vec<String>,
}

pub fn record(observed: &Observed, wanted: &[Wish]) -> Record {
    let mut record = Record::default();
    for wish in wanted {
        let name = &wish.target.name;
        let live = observed
            .known(&wish.target)
            .filter(|it| observed.is_ours(it));
        let is_mistaken = match live {
            Some(live) => wish.is_mistaken(live),
            None => observed.status.mistaken_claims.contains(name),
        };
        if is_mistaken {
            record.mistaken.push(name.clone());
        } else if live.is_some() || observed.status.claims.contains(name) {
            record.used.push(name.clone());
        }
    }
    record
}
