//! The PodDisruptionBudget for the app's pods. It is named like the Application.

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::api::Reason;
use crate::objects::{Kind, Ref};
use crate::plan::model::{Child, Desired, Intent, Problem};
use crate::plan::spec::App;

pub fn plan(app: &App) -> Intent {
    let Some(spec) = &app.spec.disruption_budget else {
        return Intent::default();
    };
    let target = Ref::new(Kind::PodDisruptionBudget, app.name);
    // The CRD has this rule too, but `render` asks no server.
    if spec.min_available.is_some() == spec.max_unavailable.is_some() {
        let message = "spec.disruptionBudget: give either minAvailable or maxUnavailable";
        return Intent::of([Child::Hold(target)])
            .with_problems([Problem::sync(Reason::InvalidSpec, message)]);
    }
    let budget = PodDisruptionBudget {
        spec: Some(PodDisruptionBudgetSpec {
            min_available: spec.min_available.clone(),
            max_unavailable: spec.max_unavailable.clone(),
            selector: Some(LabelSelector {
                match_labels: Some(super::pod_labels(app)),
                ..LabelSelector::default()
            }),
            ..PodDisruptionBudgetSpec::default()
        }),
        ..PodDisruptionBudget::default()
    };
    Intent::of([Child::Apply(Desired::new(target, &budget))])
}
