//! One request: its time limit, Retry-After, the right to write, and its errors in plain words.
//! kube's own request methods would log a body that they cannot decode, and hide Retry-After.

use std::cell::Cell;
use std::time::{Duration, Instant};

use http::{HeaderMap, Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::pool::Pool;
use crate::error::{Error, Result};
use crate::objects::{Object, items, names};
use crate::text::{printable, scrub, shorten};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(15);
/// How long a write may still be in flight once no new one may start.
pub const WRITE_GRACE: Duration = Duration::from_secs(4);
const ATTEMPTS: u32 = 4;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

/// When this instance may start a write. With leader election, the Lease decides.
#[derive(Clone, Copy)]
pub enum Writes {
    Always,
    Until(Instant),
    Never,
}

pub struct Client {
    pub(super) pool: Pool,
    namespace: String,
    server: String,
    pub(super) writes: Cell<Writes>,
}

/// A request to make.
pub struct Call<'a> {
    pub method: Method,
    pub path: String,
    pub accept: &'static str,
    pub body: Option<&'a Value>,
    /// Its secret values are kept out of the error.
    pub about: Option<&'a Object>,
    /// With leader election, only the leader may make this call.
    pub needs_lease: bool,
}

impl<'a> Call<'a> {
    pub fn get(path: String) -> Self {
        Self {
            method: Method::GET,
            path,
            accept: "application/json",
            body: None,
            about: None,
            needs_lease: false,
        }
    }

    pub fn write(method: Method, path: String, body: &'a Value) -> Self {
        Self {
            method,
            body: Some(body),
            needs_lease: true,
            ..Self::get(path)
        }
    }
}

enum Reply<T> {
    Success(T),
    Failure(Failure),
}

struct Failure {
    code: u16,
    retry_after: Option<Duration>,
    body: Vec<u8>,
}

impl Failure {
    /// How long to wait, if the server asks us to try again.
    fn pause_before_retry(&self) -> Option<Duration> {
        match self.retry_after {
            Some(pause) => Some(pause.min(LONGEST_RETRY_AFTER)),
            None if self.code == 429 => Some(Duration::from_secs(1)),
            None => None,
        }
    }
}

impl Client {
    /// Each call of `new_pool` has to give a client with connections of its own.
    pub fn new(
        server: String,
        new_pool: impl Fn() -> Result<kube::Client> + 'static,
    ) -> Result<Self> {
        let pool = Pool::new(new_pool)?;
        Ok(Self {
            namespace: pool.client().default_namespace().into(),
            pool,
            server,
            writes: Cell::new(Writes::Always),
        })
    }

    /// The context's namespace, or the pod's.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn may_write(&self) -> bool {
        self.write_limit().is_some()
    }

    /// How long a write that starts now may take. None if none may start.
    fn write_limit(&self) -> Option<Duration> {
        match self.writes.get() {
            Writes::Always => Some(TIME_LIMIT),
            Writes::Until(end) => {
                let left = end.checked_duration_since(Instant::now())?;
                Some(left + WRITE_GRACE)
            }
            Writes::Never => None,
        }
    }

    /// The body of a successful reply.
    pub async fn call(&self, call: Call<'_>) -> Result<Vec<u8>> {
        self.call_and_read(call, read_to_end).await
    }

    /// The body of a successful reply, still to be read, and with no time limit on that.
    pub(super) async fn open(&self, path: String) -> Result<Body> {
        self.call_and_read(Call::get(path), async |body| Ok(body))
            .await
    }

    /// What `read` makes of the body of a successful reply.
    pub(super) async fn call_and_read<T>(
        &self,
        call: Call<'_>,
        read: impl AsyncFn(Body) -> kube::Result<T>,
    ) -> Result<T> {
        let mut attempt = 1;
        loop {
            let failure = match self.send_in_time(&call, &read).await? {
                Reply::Success(body) => return Ok(body),
                Reply::Failure(failure) => failure,
            };
            match failure.pause_before_retry() {
                Some(pause) if attempt < ATTEMPTS => sleep(pause).await,
                _ => {
                    let status = serde_json::from_slice(&failure.body).unwrap_or_default();
                    return Err(server_error(failure.code, &status, call.about));
                }
            }
            attempt += 1;
        }
    }

    async fn send_in_time<T>(
        &self,
        call: &Call<'_>,
        read: impl AsyncFn(Body) -> kube::Result<T>,
    ) -> Result<Reply<T>> {
        let limit = if call.needs_lease {
            self.write_limit().ok_or(Error::NotLeader)?
        } else {
            TIME_LIMIT
        };
        let asked = Instant::now();
        match timeout(limit, self.send(call, read)).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(self.explain(&error)),
            Err(_) if call.needs_lease => {
                self.pool.leave_connections_from_before(asked);
                Err(self.unreachable(
                    "no answer in time to a write, which an admission webhook may have held up",
                ))
            }
            Err(_) => Err(self.give_up_on_silence(asked)),
        }
    }

    async fn send<T>(
        &self,
        call: &Call<'_>,
        read: impl AsyncFn(Body) -> kube::Result<T>,
    ) -> kube::Result<Reply<T>> {
        let body = call
            .body
            .map(|body| serde_json::to_vec(body).expect("a value serializes"))
            .unwrap_or_default();
        let request = Request::builder()
            .method(&call.method)
            .uri(&call.path)
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.into())
            .map_err(kube::Error::HttpError)?;
        let (head, body) = self.pool.client().send(request).await?.into_parts();
        let code = head.status.as_u16();
        tracing::trace!(code, "{} {}", call.method, call.path);
        if head.status.is_success() {
            return Ok(Reply::Success(read(body).await?));
        }
        Ok(Reply::Failure(Failure {
            code,
            retry_after: retry_after(&head.headers),
            body: read_to_end(body).await?,
        }))
    }

    /// The error for an answer that has been awaited in vain `since` then. The connections from
    /// before may all be dead, so they are not used again.
    pub(super) fn give_up_on_silence(&self, since: Instant) -> Error {
        self.pool.leave_connections_from_before(since);
        self.timed_out()
    }

    pub(super) fn unreadable(&self) -> Error {
        self.unreachable("its reply was cut short, or is not Kubernetes JSON")
    }

    pub(super) fn timed_out(&self) -> Error {
        self.unreachable("no answer in time")
    }

    fn unreachable(&self, cause: &str) -> Error {
        Error::Unreachable {
            server: self.server.clone(),
            cause: printable(cause),
        }
    }

    pub(super) fn explain(&self, error: &kube::Error) -> Error {
        match error {
            kube::Error::Api(status) => {
                let json = serde_json::to_value(status).unwrap_or_default();
                server_error(status.code, &json, None)
            }
            kube::Error::SerdeError(_) => self.unreachable("its reply cannot be read"),
            // The pool has already put a failure to log in into words.
            kube::Error::Service(cause) if let Some(ours) = cause.downcast_ref::<Error>() => {
                ours.clone()
            }
            // An exec plugin's failure carries its output.
            kube::Error::Auth(_) => Error::Unauthorized,
            _ => self.unreachable(&root_cause(error)),
        }
    }
}

async fn read_to_end(body: Body) -> kube::Result<Vec<u8>> {
    Ok(body.collect().await?.to_bytes().into())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    let seconds = text.parse().ok()?;
    Some(Duration::from_secs(seconds))
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// What tells a missing permission from a quota or a policy, which also answer 403.
const DENIALS: [&str; 2] = ["\" in API group \"", " a resource you can't "];

/// The error for a reply that is no success, given the `Status` in its body.
pub(super) fn server_error(code: u16, status: &Value, about: Option<&Object>) -> Error {
    let mut message = match status["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("the API server answered {code}"),
    };
    if let Some(object) = about {
        message = scrub(&message, object);
    }
    let message = shorten(&printable(&message), 800);

    // A 404 that names no object is about the path: the server does not serve the kind.
    let name = status["details"]["name"].as_str().unwrap_or_default();
    let missing = code == 404 && status["reason"] == "NotFound" && !name.is_empty();
    let is_denial = DENIALS.iter().any(|words| message.contains(words));
    let mut causes = items(&status["details"]["causes"]).iter();
    let is_terminating = causes.any(|cause| cause["reason"] == "NamespaceTerminating");
    match code {
        403 if is_terminating => Error::NamespaceTerminating,
        401 => Error::Unauthorized,
        403 if is_denial => Error::Forbidden(message),
        _ => Error::Server {
            code,
            message,
            missing,
        },
    }
}

/// The query of a write. Strict validation refuses a mistyped field rather than dropping it.
pub fn write_query() -> String {
    format!("?fieldManager={}&fieldValidation=Strict", names::PROGRAM)
}
