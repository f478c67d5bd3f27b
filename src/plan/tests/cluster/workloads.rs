//! The controller of Deployments. It replaces an old pod only once a new one runs.

use serde_json::json;

use super::{Cluster, is_at_work};
use crate::objects::{Kind, Object, Ref, Role};

impl Cluster {
    pub(super) fn run_deployments(&mut self) {
        for deployment in self.own(Kind::Deployment) {
            self.run_deployment(&deployment);
        }
    }

    fn run_deployment(&mut self, deployment: &Object) {
        let template = deployment.pod_template();
        let wanted = deployment.at("/spec/replicas").as_u64().unwrap_or(1) as usize;
        let is_current = |pod: &Object| pod.at("/model/template") == template;
        let (mut pods, others): (Vec<Object>, Vec<Object>) = self
            .unlisted
            .drain(..)
            .partition(|it| it.is_controlled_by(deployment));
        self.unlisted = others;

        for pod in pods.iter_mut().filter(|pod| !is_at_work(pod)) {
            self.start(pod);
        }
        if pods.iter().filter(|pod| is_current(pod)).count() < wanted {
            let mut pod = self.make(Kind::Pod, deployment, template);
            pod.json["model"]["template"] = template.clone();
            pods.push(pod);
        }
        let is_replaced = pods
            .iter()
            .filter(|pod| is_current(pod) && is_at_work(pod))
            .count()
            >= wanted;
        let (kept, surplus): (Vec<&Object>, Vec<&Object>) = pods
            .iter()
            .partition(|pod| wanted > 0 && (is_current(pod) || !is_replaced && is_at_work(pod)));

        let ready = kept.iter().filter(|pod| is_at_work(pod)).count();
        let status = json!({
            "observedGeneration": deployment.generation(),
            "replicas": kept.len(),
            "updatedReplicas": kept.iter().filter(|pod| is_current(pod)).count(),
            "readyReplicas": ready,
            "availableReplicas": ready,
        });
        self.world
            .change(&deployment.to_ref(), json!({"status": status}));
        let surplus: Vec<Ref> = surplus.into_iter().map(Object::to_ref).collect();
        self.unlisted.extend(pods);
        surplus.iter().for_each(|pod| self.delete(pod));
    }

    /// The Deployment makes another in its place.
    pub fn evict_the_app(&mut self) {
        let pods: Vec<Ref> = self.running(Role::App).map(Object::to_ref).collect();
        pods.iter().for_each(|pod| self.delete(pod));
    }
}
