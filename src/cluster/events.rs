//! Events on an Application.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::client::{Call, Client, write_query};
use crate::error::Result;
use crate::objects::{Object, names};
use crate::text::shorten;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum EventType {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub type_: EventType,
    pub reason: String,
    pub message: String,
}

impl Client {
    pub async fn publish(&self, application: &Object, event: &Event) -> Result<()> {
        let namespace = application.namespace();
        let now = Timestamp::now();
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.{:x}", application.uid(), now.as_nanosecond())},
            "involvedObject": {
                "apiVersion": names::API_VERSION,
                "kind": "Application",
                "namespace": namespace,
                "name": application.name(),
                "uid": application.uid(),
            },
            "type": event.type_,
            "reason": event.reason,
            "message": shorten(&event.message, 1024),
            "source": {"component": names::PROGRAM},
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
            "count": 1,
        });
        let path = format!("/api/v1/namespaces/{namespace}/events{}", write_query());
        self.call(Call::write(Method::POST, path, &body)).await?;
        Ok(())
    }
}
