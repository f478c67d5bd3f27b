//! Get, list and write, for any of our kinds.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;

use super::client::{Call, Client, write_query};
use super::{page, parse};
use crate::error::{Error, Result};
use crate::objects::{Kind, Object, Ref, Verb, names};

pub const PAGE: u32 = 250;
/// How often a list starts again because the server has forgotten the version of its first page.
const LIST_RESTARTS: u32 = 3;
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which objects a list asks for.
#[derive(Clone)]
pub struct Query<'a> {
    pub kind: Kind,
    /// None for every namespace.
    pub namespace: Option<&'a str>,
    pub labels: String,
    pub fields: String,
    pub metadata_only: bool,
    pub page_size: u32,
}

impl<'a> Query<'a> {
    pub fn new(kind: Kind, namespace: &'a str, labels: String) -> Self {
        Self {
            kind,
            namespace: Some(namespace),
            labels,
            fields: String::new(),
            metadata_only: false,
            page_size: PAGE,
        }
    }

    /// The objects with the labels of one Application's children.
    pub fn children(kind: Kind, namespace: &'a str, app: &str) -> Self {
        let managed_by_us = format!("{}={}", names::MANAGED_BY, names::PROGRAM);
        let labels = format!("{managed_by_us},{}={app}", names::INSTANCE);
        Self::new(kind, namespace, labels)
    }

    /// The namespace's warning events.
    pub fn warnings(namespace: &'a str) -> Self {
        Self {
            fields: "type=Warning".into(),
            ..Self::new(Kind::Event, namespace, String::new())
        }
    }

    /// The path with the selectors, to which a list or a watch adds its own parameters.
    pub(super) fn path(&self) -> String {
        format!(
            "{}?labelSelector={}&fieldSelector={}",
            collection(self.kind, self.namespace),
            encode(&self.labels),
            encode(&self.fields)
        )
    }
}

/// All that a query matched when the server was at `version`.
pub struct List<T> {
    pub version: String,
    pub items: Vec<T>,
}

pub fn encode(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED)
}

fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let root = if kind.api_version() == "v1" {
        "api"
    } else {
        "apis"
    };
    let namespace = namespace
        .map(|namespace| format!("/namespaces/{}", encode(namespace)))
        .unwrap_or_default();
    format!(
        "/{root}/{}{namespace}/{}",
        kind.api_version(),
        kind.plural()
    )
}

pub(super) fn path(namespace: &str, target: &Ref) -> String {
    format!(
        "{}/{}",
        collection(target.kind, Some(namespace)),
        encode(&target.name)
    )
}

impl Client {
    pub async fn get(&self, namespace: &str, target: &Ref) -> Result<Option<Object>> {
        match self.call(Call::get(path(namespace, target))).await {
            Ok(body) => self.read_object(target.kind, &body).map(Some),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(no_crd(target.kind, error)),
        }
    }

    /// False only if the server says that it has no such API, which anyone may ask.
    pub async fn may_serve(&self, kind: Kind) -> bool {
        let reply = self
            .call(Call::get(format!("/apis/{}", kind.api_version())))
            .await;
        reply.err().and_then(|error| error.code()) != Some(404)
    }

    /// Who has written which fields of an object. [`Self::get`] leaves that out.
    pub async fn managed_fields(
        &self,
        namespace: &str,
        target: &Ref,
    ) -> Result<Vec<ManagedFieldsEntry>> {
        #[derive(Deserialize)]
        struct Item {
            metadata: ObjectMeta,
        }
        let body = self.call(Call::get(path(namespace, target))).await?;
        let item: Item = serde_json::from_slice(&body).map_err(|_| self.unreadable())?;
        Ok(item.metadata.managed_fields.unwrap_or_default())
    }

    pub async fn list(&self, query: &Query<'_>) -> Result<Vec<Object>> {
        let convert = |json: &str| parse::object(query.kind, json.as_bytes());
        Ok(self.list_with(query, convert).await?.items)
    }

    /// The version that the server is at for the query's kind. Listing one name in one namespace
    /// costs the server a single look-up, and the reply has the version even if it has no item.
    pub(super) async fn latest_version(&self, query: &Query<'_>) -> Result<String> {
        let one_name = Query {
            namespace: Some(query.namespace.unwrap_or(self.namespace())),
            fields: format!("metadata.name={}", names::PROGRAM),
            metadata_only: true,
            ..query.clone()
        };
        Ok(self.list_with(&one_name, |_| Some(())).await?.version)
    }

    /// The whole list or an error, never a part. Each item is converted as it arrives, and one
    /// that `convert` cannot read fails the list.
    pub(super) async fn list_with<T>(
        &self,
        query: &Query<'_>,
        convert: impl Fn(&str) -> Option<T>,
    ) -> Result<List<T>> {
        let first_page = format!("{}&limit={}", query.path(), query.page_size);
        let mut items = Vec::new();
        let mut path = first_page.clone();
        let mut restarts = 0;
        loop {
            let mut call = Call::get(path);
            if query.metadata_only {
                call.accept = METADATA_ONLY;
            }
            let read = async |body| page::read(body, &convert).await;
            let page = match self.call_and_read(call, read).await {
                Ok(page) => page.ok_or_else(|| self.unreadable())?,
                Err(error) if error.code() == Some(410) && restarts < LIST_RESTARTS => {
                    items.clear();
                    path = first_page.clone();
                    restarts += 1;
                    continue;
                }
                Err(error) => return Err(no_crd(query.kind, error)),
            };
            items.extend(page.items);
            if page.metadata.next.is_empty() {
                let version = page.metadata.version;
                return Ok(List { version, items });
            }
            path = format!("{first_page}&continue={}", encode(&page.metadata.next));
        }
    }

    /// Deletes the object if it is still at `version`. Returns it if a finalizer keeps it for now.
    pub async fn delete(
        &self,
        namespace: &str,
        object: &Object,
        version: &str,
        dry_run: bool,
    ) -> Result<Option<Object>> {
        // Orphaning changes only the version, and re-creating changes the UID.
        let options = json!({
            "preconditions": {"uid": object.uid(), "resourceVersion": version},
            "propagationPolicy": "Background",
            "dryRun": dry_run.then_some(["All"]),
        });
        let mut path = path(namespace, &object.to_ref());
        if dry_run {
            // The server goes by the body. The query is what shows in an audit log.
            path.push_str("?dryRun=All");
        }
        match self.call(Call::write(Method::DELETE, path, &options)).await {
            Ok(body) => Ok(parse::object(object.kind, &body).filter(Object::is_deleting)),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates or replaces a whole object.
    pub async fn store(&self, object: &Object, verb: Verb, dry_run: bool) -> Result<Object> {
        let namespace = object.namespace();
        let (method, mut path) = match verb {
            Verb::Create => (Method::POST, collection(object.kind, Some(namespace))),
            _ => (Method::PUT, path(namespace, &object.to_ref())),
        };
        path.push_str(&write_query());
        if dry_run {
            path.push_str("&dryRun=All");
        }
        self.send_object(method, path, object).await
    }

    pub async fn write_status(&self, application: &Object) -> Result<Object> {
        let object_path = path(application.namespace(), &application.to_ref());
        let path = format!("{object_path}/status{}", write_query());
        self.send_object(Method::PUT, path, application).await
    }

    async fn send_object(&self, method: Method, path: String, object: &Object) -> Result<Object> {
        let call = Call {
            about: Some(object),
            ..Call::write(method, path, &object.json)
        };
        let body = self.call(call).await?;
        self.read_object(object.kind, &body)
    }

    fn read_object(&self, kind: Kind, body: &[u8]) -> Result<Object> {
        parse::object(kind, body).ok_or_else(|| self.unreadable())
    }
}

/// A 404 for Applications as a kind means that their CRD is not installed.
pub fn no_crd(kind: Kind, error: Error) -> Error {
    if kind == Kind::Application && error.code() == Some(404) {
        Error::NoCrd
    } else {
        error
    }
}
