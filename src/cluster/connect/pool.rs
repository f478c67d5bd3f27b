//! Pools of connections to the API server. kube's own builder has no place for our verifier, and
//! would log in again for each pool.

use std::error::Error as StdError;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Request, Response, Uri, header::AUTHORIZATION};
use hyper::body::Incoming;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Config;
use kube::client::{AuthError, Body, ConfigExt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tower::util::BoxCloneService;
use tower::{BoxError, Layer, Service, ServiceExt};

use super::credentials::{self, Authorization};
use super::kubeconfig::unusable;
use super::{host_and_port, proxy, tls};
use crate::error::Result;

type Http = BoxCloneService<Request<Body>, Response<Incoming>, BoxError>;

/// A connection keeps its buffer, and each one reads a large list sooner or later.
const LARGEST_BUFFER: usize = 32 << 10;

/// What all pools share.
pub struct Pools {
    config: Config,
    authorization: Authorization,
    tls: ClientConfig,
    tls_server_name: Option<ServerName<'static>>,
}

impl Pools {
    pub fn new(config: Config) -> Result<Self> {
        let authorization = Authorization::new(&config)?;
        let tls = tls::client_config(&config, &authorization)?;
        let name = config.tls_server_name.clone().map(ServerName::try_from);
        let tls_server_name = name
            .transpose()
            .map_err(|_| unusable("tls-server-name is not a host's name"))?;
        Ok(Self {
            config,
            authorization,
            tls,
            tls_server_name,
        })
    }

    /// A client that shares no connection with any made before it.
    pub fn fresh(&self) -> Result<kube::Client> {
        let headers = self.config.extra_headers_layer().map_err(unusable)?;
        let service = self.with_authorization(self.route());
        let service = headers.layer(service);
        let service = self.config.base_uri_layer().layer(service);
        let proxy = self.config.proxy_url.as_ref().map(host_and_port);
        let service = service.map_err(move |error| explain(error, proxy.as_deref()));
        Ok(kube::Client::new(service, &self.config.default_namespace))
    }

    fn route(&self) -> Http {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let Some(url) = &self.config.proxy_url else {
            return self.pool_over(tcp);
        };

        if matches!(url.scheme_str(), Some("socks5" | "socks5h")) {
            let mut socks = SocksV5::new(url.clone(), tcp);
            if let Some((user, password)) = proxy::login(url) {
                socks = socks.with_auth(user, password);
            }
            return self.pool_over(socks);
        }

        let mut tunnel = Tunnel::new(url.clone(), self.with_tls(tcp));
        if let Some((user, password)) = proxy::login(url) {
            let login = format!("Basic {}", STANDARD.encode(format!("{user}:{password}")));
            tunnel = tunnel.with_auth(HeaderValue::try_from(login).expect("base64 is ASCII"));
        }
        self.pool_over(tunnel)
    }

    fn pool_over<C>(&self, connector: C) -> Http
    where
        C: Service<Uri> + Clone + Send + Sync + 'static,
        C::Response: Connection + Read + Write + Send + Unpin + 'static,
        C::Future: Send + 'static,
        C::Error: Into<BoxError>,
    {
        let mut connector = TimeoutConnector::new(self.with_tls(connector));
        connector.set_connect_timeout(self.config.connect_timeout);
        connector.set_write_timeout(self.config.write_timeout);
        let pool = hyper_util::client::legacy::Builder::new(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .http1_max_buf_size(LARGEST_BUFFER)
            .build(connector);
        pool.map_err(BoxError::from).boxed_clone()
    }

    /// Adds TLS where the URL says https.
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new()
            .with_tls_config(self.tls.clone())
            .https_or_http();
        if let Some(name) = self.tls_server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        builder.enable_http1().wrap_connector(connector)
    }

    fn with_authorization(&self, service: Http) -> Http {
        match &self.authorization {
            Authorization::None => service,
            Authorization::Kube(layer) => layer.layer(service).boxed_clone(),
            Authorization::File(file) => {
                let file = file.clone();
                let authorize = move |mut request: Request<Body>| {
                    request.headers_mut().insert(AUTHORIZATION, file.header());
                    request
                };
                service.map_request(authorize).boxed_clone()
            }
        }
    }
}

/// Rewords a failure where we know more than its innermost cause says.
fn explain(error: BoxError, proxy: Option<&str>) -> BoxError {
    if let Some(cause) = error.downcast_ref::<AuthError>() {
        return credentials::explain(cause).into();
    }
    if let Some(cause) = crate::tls::find_error(&*error) {
        return tls::explain_handshake(cause).into();
    }
    let Some(proxy) = proxy else {
        return error;
    };
    let mut cause: &dyn StdError = &*error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    format!("{cause}, through the proxy at {proxy}").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_fresh_pool_does_not_log_in_again() {
        crate::tls::install_provider();
        let runs = tempfile::NamedTempFile::new().unwrap();
        let script = r#"echo run >>"$0"; echo '{"status": {"token": "t"}}'"#;
        let user = json!({"exec": {"command": "/bin/sh", "args": ["-c", script, runs.path()]}});
        let mut config = Config::new(Uri::from_static("https://127.0.0.1"));
        config.auth_info = serde_json::from_value(user).unwrap();

        let pools = Pools::new(config).unwrap();
        pools.fresh().unwrap();
        pools.fresh().unwrap();
        assert_eq!(std::fs::read_to_string(runs.path()).unwrap(), "run\n");
    }
}
