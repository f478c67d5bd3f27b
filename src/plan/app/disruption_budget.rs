//! The PodDisruptionBudget for the app's pods. It is named like the Application.

use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::api::{DisruptionBudget, Notice, NoticeReason, Reason};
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
    let mut intent = Intent::of([Child::Apply(Desired::new(target, &budget))]);
    if app
        .spec
        .replicas
        .is_some_and(|pods| pods > 0 && spares_none(spec, pods))
    {
        let message = "spec.disruptionBudget lets none of the app's pods go, so their nodes cannot be drained; \
                       raise replicas, or give maxUnavailable: 1";
        intent
            .notices
            .push(Notice::new(NoticeReason::BlocksDrain, message));
    }
    intent
}

fn spares_none(budget: &DisruptionBudget, pods: i32) -> bool {
    // Kubernetes rounds a percentage up.
    let count = |amount: &Option<IntOrString>| match amount.as_ref()? {
        IntOrString::Int(count) => Some(f64::from(*count)),
        IntOrString::String(text) => {
            let percent: f64 = text.strip_suffix('%')?.parse().ok()?;
            Some((percent * f64::from(pods) / 100.0).ceil())
        }
    };
    count(&budget.max_unavailable) == Some(0.0) || count(&budget.min_available) >= Some(pods.into())
}
