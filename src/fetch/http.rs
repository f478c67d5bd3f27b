//! One fetch, blocking: redirects and the limits.

use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;
use ureq::config::Config;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Response, Uri, header};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Connector, NextTimeout, TcpConnector};
use ureq::{Agent, Body};
use url::Url;

use super::tls::TlsConnector;
use super::{Policy, reply};
use crate::api::Reason;
use crate::error::Result;
use crate::objects::Data;
use crate::plan::{Problem, Source};
use crate::text::printable;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const SIZE_LIMIT: u64 = 1 << 20;
const MAX_REDIRECTS: usize = 5;
/// These would reach another site, or another request, behind an address that is allowed.
const FORBIDDEN_HEADERS: [HeaderName; 3] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
];

/// Parsing can take ten times a reply's size, so the fetches take turns at it.
static PARSING: Mutex<()> = Mutex::new(());

#[derive(Clone)]
pub struct Http(Agent);

impl Http {
    pub fn new(policy: Policy, ca_file: Option<&Path>) -> Result<Self> {
        let connector = ().chain(TcpConnector::default()).chain(TlsConnector::new(ca_file)?);
        let config = Agent::config_builder()
            // A proxy would resolve and dial for us, out of the policy's sight.
            .proxy(None)
            // `fetch` follows them, so that headers stay with their origin.
            .max_redirects(0)
            .max_idle_connections(0)
            .http_status_as_error(false)
            .user_agent(concat!("app-reconciler/", env!("CARGO_PKG_VERSION")))
            .build();
        let agent = Agent::with_parts(config, connector, PolicyResolver(policy));
        Ok(Self(agent))
    }

    pub fn fetch(&self, source: &Source) -> Result<Data, Problem> {
        let deadline = Instant::now() + TIME_LIMIT;
        let mut url = source.url.0.clone();
        let mut headers = request_headers(source).map_err(failed)?;
        for _ in 0..=MAX_REDIRECTS {
            remove_login_and_fragment(&mut url);
            let response = self.get(&url, &headers, deadline)?;
            let code = response.status().as_u16();
            if code == 200 {
                let body = read_body(response.into_body())?;
                let _turn = PARSING.lock();
                let data = reply::read(&body, &source.path).map_err(failed)?;
                return reply::decode_base64(data, &source.base64_keys).map_err(failed);
            }

            let Some(next) = redirect_target(&url, &response) else {
                return Err(explain_status(code));
            };
            if next.scheme() != "https" && next.scheme() != url.scheme() {
                return Err(failed(
                    "the server redirects to a less secure scheme; use its final URL",
                ));
            }
            if next.origin() != url.origin() {
                headers.clear();
            }
            url = next;
        }
        Err(failed(format!(
            "the server redirected more than {MAX_REDIRECTS} times; use its final URL"
        )))
    }

    fn get(
        &self,
        url: &Url,
        headers: &HeaderMap,
        deadline: Instant,
    ) -> Result<Response<Body>, Problem> {
        let mut request = self.0.get(url.as_str());
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let time_left = deadline.saturating_duration_since(Instant::now());
        let request = request.config().timeout_global(Some(time_left)).build();
        request.call().map_err(explain)
    }
}

/// The URL's login as basic authentication, and then the headers of headersSecret, which win.
fn request_headers(source: &Source) -> Result<HeaderMap, &'static str> {
    const INVALID: &str = "headersSecret has a key or a value that a header cannot have, \
        such as one of several lines";
    const FORBIDDEN: &str =
        "headersSecret may not set Host, Content-Length or Transfer-Encoding; remove that key";

    let mut headers = HeaderMap::new();
    if let Some(login) = basic_authorization(&source.url) {
        headers.insert(header::AUTHORIZATION, login.parse().map_err(|_| INVALID)?);
    }
    for (name, value) in source.headers.iter() {
        let name = HeaderName::from_bytes(name.as_bytes()).map_err(|_| INVALID)?;
        if FORBIDDEN_HEADERS.contains(&name) {
            return Err(FORBIDDEN);
        }
        // A token saved with `echo` ends in a newline.
        let value = HeaderValue::from_bytes(value.trim_ascii()).map_err(|_| INVALID)?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn basic_authorization(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_decode_str(&login).collect();
    Some(format!("Basic {}", STANDARD.encode(decoded)))
}

/// A login travels only in our own header, which a redirect to another origin drops.
fn remove_login_and_fragment(url: &mut Url) {
    // These fail only for a URL that cannot have a login.
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_fragment(None);
}

/// Where a redirect leads. None for any other reply, and for one with no usable Location.
fn redirect_target(url: &Url, response: &Response<Body>) -> Option<Url> {
    if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?;
    url.join(location.to_str().ok()?).ok()
}

fn read_body(body: Body) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    body.into_reader()
        .take(SIZE_LIMIT + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| explain(error.into()))?;
    if bytes.len() as u64 > SIZE_LIMIT {
        return Err(failed(
            "the reply is larger than 1 MiB, which is all that a Secret holds",
        ));
    }
    Ok(bytes)
}

fn failed(message: impl AsRef<str>) -> Problem {
    Problem::external_secret(Reason::FetchFailed, printable(message.as_ref()))
}

fn explain_status(code: u16) -> Problem {
    failed(match code {
        401 | 403 => format!("the server answered {code}; check the credentials in headersSecret"),
        404 => format!("the server answered {code}; check the URL"),
        _ => format!("the server answered {code}, not 200"),
    })
}

fn explain_tls(error: &rustls::Error) -> Problem {
    failed(crate::tls::explain(error, "--secret-ca-file"))
}

/// ureq's own messages can quote the URL or a header, so only known-safe parts are passed on.
fn explain(error: ureq::Error) -> Problem {
    match error {
        ureq::Error::Other(cause) if cause.is::<Denied>() => {
            Problem::external_secret(Reason::NotAllowed, cause.to_string())
        }
        ureq::Error::Timeout(_) => failed(format!(
            "no complete reply within {} s",
            TIME_LIMIT.as_secs()
        )),
        ureq::Error::HostNotFound => failed("the host name does not resolve; check the URL"),
        ureq::Error::Rustls(cause) => explain_tls(&cause),
        ureq::Error::Decompress(_, cause) => match ureq::Error::from(cause) {
            timeout @ ureq::Error::Timeout(_) => explain(timeout),
            _ => failed("the reply is not valid gzip"),
        },
        ureq::Error::Io(cause) => match cause.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(tls_error) => explain_tls(tls_error),
            None => failed(format!("the connection failed: {}", cause.kind())),
        },
        ureq::Error::ConnectionFailed => failed("the connection failed"),
        _ => failed("the server's reply is not valid HTTP, or the URL cannot be requested"),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{address} is {description}; the reconciler's --secret-allow decides what may be fetched")]
struct Denied {
    address: IpAddr,
    description: &'static str,
}

/// Applies the policy to the very addresses that are then dialled, so a name cannot change in
/// between.
#[derive(Debug)]
struct PolicyResolver(Policy);

impl Resolver for PolicyResolver {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let resolved = match DefaultResolver::default().resolve(uri, config, timeout) {
            Ok(resolved) => resolved,
            Err(ureq::Error::Io(_)) => return Err(ureq::Error::HostNotFound),
            Err(error) => return Err(error),
        };

        let host = uri.host().unwrap_or_default();
        let mut allowed = self.empty();
        let mut first_denied = None;
        for socket in resolved.iter() {
            let address = socket.ip();
            match self.0.check(host, address) {
                Ok(()) => allowed.push(*socket),
                Err(description) => {
                    first_denied.get_or_insert(Denied {
                        address,
                        description,
                    });
                }
            }
        }
        match first_denied {
            Some(denied) if allowed.is_empty() => Err(ureq::Error::Other(denied.into())),
            _ => Ok(allowed),
        }
    }
}
