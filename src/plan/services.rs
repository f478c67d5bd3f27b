//! All that the app is bound to besides its database. To add a service, give it a plan here.

use super::app::spread;
use super::release::Standing;
use super::{claims, files, generated, valkey, volumes};
use crate::plan::model::{Binding, Dependency, Intent, Keys, Observed, ServicePlan};
use crate::plan::spec::App;

pub struct Services {
    pub intent: Intent,
    /// Only of those that are in use. The list is hashed into the pod template, so a service that
    /// an app does not use must not lengthen it.
    pub bindings: Vec<Dependency<Binding>>,
    /// What has to be written after the workloads.
    pub records: Intent,
    /// For the status.
    pub claims: claims::Record,
}

pub fn plan(
    app: &App,
    observed: &Observed,
    keys: &Dependency<Keys>,
    standing: &Standing,
) -> Services {
    let generated = generated::plan(app, observed, keys.hash_key(), &standing.orders_for_keys());
    let records = generated
        .binding
        .ready()
        .map(|_| generated::record::write(app, observed));
    let plans = [
        generated,
        valkey::plan(app, observed, keys, standing.migration_to_spare().as_ref()),
        volumes_that_can_work(app, observed, standing),
        files::plan(app, observed),
    ];

    let volumes = volumes::all(app, observed).into_iter();
    let valkey_claim = app.spec.valkey().map(|it| valkey::claim(app.name, it));
    let wanted_claims = Vec::from_iter(volumes.map(|it| it.claim).chain(valkey_claim));
    let mut services = Services {
        intent: Intent::default(),
        // Without the hash key, no hash in the pods' template is the one that it will be.
        bindings: Vec::from_iter(keys.is_blocked().then_some(Dependency::Blocked)),
        records: records.unwrap_or_default(),
        claims: claims::record(observed, &wanted_claims),
    };
    for plan in plans {
        services.intent.append(plan.intent);
        if !matches!(plan.binding, Dependency::Unused) {
            services.bindings.push(plan.binding);
        }
    }
    services
}

/// A claim's mode cannot change, so none is made for a spec that has to be given another.
fn volumes_that_can_work(app: &App, observed: &Observed, standing: &Standing) -> ServicePlan {
    let plan = volumes::plan(app, observed, standing.is_stopping());
    let needs_one_node = plan.binding.ready().is_some_and(|it| it.needs_one_node);
    match needs_one_node
        .then(|| spread::contradiction(app, observed))
        .flatten()
    {
        Some(problem) => ServicePlan {
            intent: Intent::default().with_problems([problem]),
            binding: Dependency::Blocked,
        },
        None => plan,
    }
}
