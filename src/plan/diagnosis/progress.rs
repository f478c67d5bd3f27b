//! Whether a workload runs its current spec, and if not, why.

use std::time::Duration;

use super::{Cause, KnownCause, Subject, diagnose};
use crate::objects::{Object, Rollout};
use crate::plan::model::{Observed, Problem};

/// What there is to know about one sort of workload's pods.
pub struct Pods {
    pub noun: &'static str,
    /// When a pod counts, in words and as a number.
    pub good_state: &'static str,
    pub good: fn(&Rollout) -> i64,
    pub known_causes: &'static [KnownCause],
}

/// A rollout that is not complete.
pub struct Lag {
    /// How far it is.
    pub counts: String,
    pub cause: Option<Cause>,
    pub look_again: Option<Duration>,
}

impl Lag {
    pub fn message(&self) -> String {
        self.explaining(&self.counts)
    }

    /// The cause comes first, since a narrow column shows only the beginning.
    pub fn explaining(&self, symptom: &str) -> String {
        match &self.cause {
            Some(cause) => format!("{} ({symptom})", cause.text),
            None => symptom.into(),
        }
    }
}

/// None once the workload runs its current spec, and nothing else. `selector` finds its pods.
pub fn lag(
    observed: &Observed,
    workload: Option<&Object>,
    selector: String,
    pods: &Pods,
) -> Option<Lag> {
    let Some(workload) = workload else {
        return Some(Lag {
            counts: format!("the {} are not created yet", pods.noun),
            cause: None,
            look_again: None,
        });
    };
    let counts = counts(workload, pods)?;
    let subject = Subject {
        workload,
        selector,
        known_causes: pods.known_causes,
    };
    let diagnosis = diagnose(observed, &subject);
    Some(Lag {
        counts,
        cause: diagnosis.cause,
        look_again: diagnosis.look_again,
    })
}

fn counts(workload: &Object, pods: &Pods) -> Option<String> {
    let Pods {
        noun, good_state, ..
    } = pods;
    let rollout = Rollout::of(workload);
    let good = (pods.good)(&rollout);
    let Rollout {
        wanted,
        existing,
        updated,
        ..
    } = rollout;
    if !rollout.is_observed {
        let target = workload.to_ref();
        Some(format!("Kubernetes has not acted on {target} yet"))
    } else if good < wanted {
        Some(format!("{good} of {wanted} {noun} are {good_state}"))
    } else if updated < wanted || existing > wanted {
        Some(format!(
            "{updated} of {existing} {noun} are up to date, and {wanted} are wanted"
        ))
    } else {
        None
    }
}

/// What a feature's workloads are waiting for.
#[derive(Default)]
pub struct Readiness {
    /// None once they are ready.
    pub problem: Option<Problem>,
    pub look_again: Option<Duration>,
}
