//! What only the commands for people ask of the server: a way into a container, and the ends of a Job.

use http::Method;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{AttachParams, AttachedProcess};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::client::{Call, Client, TIME_LIMIT};
use super::requests::{encode, path};
use crate::error::Result;
use crate::objects::{Object, Ref};

impl Client {
    pub async fn exec(
        &self,
        pod: &Object,
        command: &[String],
        streams: &AttachParams,
    ) -> Result<AttachedProcess> {
        self.in_time(self.pods(pod).exec(pod.name(), command, streams))
            .await
    }

    pub async fn attach(&self, pod: &Object, streams: &AttachParams) -> Result<AttachedProcess> {
        self.in_time(self.pods(pod).attach(pod.name(), streams))
            .await
    }

    /// From its beginning until the container ends.
    pub async fn follow_log(&self, pod: &Object, container: &str) -> Result<Body> {
        let pod = path(pod.namespace(), &pod.to_ref());
        self.open(format!(
            "{pod}/log?follow=true&container={}",
            encode(container)
        ))
        .await
    }

    /// The pod template of a ReplicaSet.
    pub async fn template_of_replica_set(&self, namespace: &str, name: &str) -> Result<Value> {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/replicasets/{}",
            encode(namespace),
            encode(name)
        );
        let body = self.call(Call::get(path)).await?;
        let mut replica_set: Value =
            serde_json::from_slice(&body).map_err(|_| self.unreadable())?;
        Ok(replica_set["spec"]["template"].take())
    }

    /// Deletes an object that the caller has just made, or may have, with its pods.
    pub async fn discard(&self, namespace: &str, target: &Ref) -> Result<()> {
        let options = json!({"propagationPolicy": "Background"});
        match self
            .call(Call::write(
                Method::DELETE,
                path(namespace, target),
                &options,
            ))
            .await
        {
            Err(error) if !error.is_missing() => Err(error),
            _ => Ok(()),
        }
    }

    fn pods(&self, pod: &Object) -> Api<Pod> {
        Api::namespaced(self.pool.client(), pod.namespace())
    }

    async fn in_time<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let reply = timeout(TIME_LIMIT, request)
            .await
            .map_err(|_| self.timed_out())?;
        reply.map_err(|error| self.explain(&error))
    }
}
