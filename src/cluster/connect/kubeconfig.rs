//! Reading a kubeconfig, and what its chosen context says.

use std::env;
use std::path::Path;

use kube::config::{AuthInfo, Cluster, Config, Context, Kubeconfig, KubeconfigError};

use super::proxy;
use crate::error::{Error, Result};
use crate::text::from_base64;
use crate::tls::certificates_in;

pub fn has_default() -> bool {
    let in_environment = env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
    let at_home = env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    in_environment || at_home
}

/// kube's own loader chooses the proxy by other rules than kubectl, and refuses an authority whose
/// base64 is wrapped, so we put the `Config` together.
pub fn load(path: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let file = match path {
        Some(path) => Kubeconfig::read_from(path),
        None => from_environment(),
    };
    let file = file.map_err(explain)?;
    let context = find_context(&file, context).map_err(explain)?;
    let cluster = find_cluster(&file, context).map_err(explain)?;

    let mut config = Config::new(server_url(cluster).map_err(explain)?);
    if let Some(namespace) = &context.namespace {
        config.default_namespace = namespace.clone();
    }
    config.auth_info = find_user(&file, context, cluster).map_err(explain)?;
    config.root_cert = authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url)?;
    Ok(config)
}

/// Like kubectl, and unlike kube, this passes over the files in `KUBECONFIG` that do not exist, as
/// long as one does.
fn from_environment() -> Result<Kubeconfig, KubeconfigError> {
    let paths = env::var_os("KUBECONFIG").unwrap_or_default();
    let mut files = env::split_paths(&paths)
        .filter(|path| path.exists())
        .map(Kubeconfig::read_from);
    let first = files.next().unwrap_or_else(Kubeconfig::read)?;
    files.try_fold(first, |merged, file| merged.merge(file?))
}

fn find_context<'a>(
    file: &'a Kubeconfig,
    chosen: Option<&str>,
) -> Result<&'a Context, KubeconfigError> {
    let name = chosen
        .or(file.current_context.as_deref())
        .ok_or(KubeconfigError::CurrentContextNotSet)?;
    let entry = file.contexts.iter().find(|entry| entry.name == name);
    entry
        .and_then(|entry| entry.context.as_ref())
        .ok_or_else(|| KubeconfigError::LoadContext(name.into()))
}

fn find_cluster<'a>(
    file: &'a Kubeconfig,
    context: &Context,
) -> Result<&'a Cluster, KubeconfigError> {
    let name = &context.cluster;
    let entry = file.clusters.iter().find(|entry| entry.name == *name);
    entry
        .and_then(|entry| entry.cluster.as_ref())
        .ok_or_else(|| KubeconfigError::LoadClusterOfContext(name.clone()))
}

/// As with kubectl, a context whose user is missing has no credentials.
fn find_user(
    file: &Kubeconfig,
    context: &Context,
    cluster: &Cluster,
) -> Result<AuthInfo, KubeconfigError> {
    let mut user = file
        .auth_infos
        .iter()
        .find(|entry| Some(&entry.name) == context.user.as_ref())
        .and_then(|entry| entry.auth_info.clone())
        .unwrap_or_default();
    if let Some(plugin) = &mut user.exec
        && plugin.provide_cluster_info
    {
        plugin.cluster = Some(cluster.try_into()?);
    }
    Ok(user)
}

fn server_url(cluster: &Cluster) -> Result<http::Uri, KubeconfigError> {
    let server = cluster.server.as_ref();
    let server = server.ok_or(KubeconfigError::MissingClusterUrl)?;
    server.parse().map_err(KubeconfigError::ParseClusterUrl)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let pem = data_or_file(
        "certificate-authority",
        cluster.certificate_authority_data.as_deref(),
        cluster.certificate_authority.as_deref(),
    )?;
    let Some(pem) = pem else {
        return Ok(None);
    };
    let certificates = certificates_in(&pem);
    Ok(Some(certificates.iter().map(|der| der.to_vec()).collect()))
}

/// The content of a field that is given in base64, as `<field>-data`, or else as a file.
pub fn data_or_file(
    field: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let content =
            from_base64(data).ok_or_else(|| unusable(format!("{field}-data is not base64")));
        return content.map(Some);
    }
    let Some(file) = file.filter(|file| !file.is_empty()) else {
        return Ok(None);
    };
    match std::fs::read(file) {
        Ok(content) => Ok(Some(content)),
        Err(cause) => Err(unusable(format!("cannot read {field} {file}: {cause}"))),
    }
}

pub fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::Message(format!(
        "cannot use the kubeconfig: {cause}; check it with `kubectl version`"
    ))
}

fn explain(error: KubeconfigError) -> Error {
    Error::Message(match error {
        KubeconfigError::ReadConfig(cause, path) => {
            format!(
                "cannot read the kubeconfig {}: {cause}; check --kubeconfig and KUBECONFIG",
                path.display()
            )
        }
        // The parser's own message quotes the file, tokens and all.
        KubeconfigError::Parse(cause) => {
            let line = cause
                .location()
                .map(|location| format!(" at line {}", location.line()))
                .unwrap_or_default();
            format!("the kubeconfig is not valid{line}; check it with `kubectl config view`")
        }
        KubeconfigError::LoadContext(name) => {
            format!(
                "the kubeconfig has no context {name}; \
                 `kubectl config get-contexts` lists the values for --context"
            )
        }
        KubeconfigError::CurrentContextNotSet => {
            "the kubeconfig has no current context; pass --context".into()
        }
        other => return unusable(other),
    })
}
