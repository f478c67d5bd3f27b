//! What can go wrong. Each message names the cause and, where there is one, the fix.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Message(String),
    #[error(
        "cannot reach the API server at {server}: {cause}; \
         check that it runs, and --kubeconfig and --context"
    )]
    Unreachable { server: String, cause: String },
    #[error(
        "the cluster has no Application CRD; \
         install it with `app-reconciler crd | kubectl apply -f -`"
    )]
    NoCrd,
    #[error(
        "the API server did not accept our credentials; \
         log in again, or check --kubeconfig and --context"
    )]
    Unauthorized,
    /// Denied by authorization, as opposed to admission.
    #[error(
        "{0}; a person needs the ClusterRole app-reconciler-plan, and beyond status, history and \
         --dry-run also app-reconciler-operate; for the reconciler, grant the rules in \
         manifests/base/role.yaml; or choose another --namespace"
    )]
    Forbidden(String),
    /// The server takes no new objects in a namespace that is being deleted.
    #[error("the namespace is being deleted")]
    NamespaceTerminating,
    /// Any other error reply.
    #[error("{message}")]
    Server {
        code: u16,
        message: String,
        /// The server says that a named object does not exist, which not every 404 means.
        missing: bool,
    },
    #[error("this instance does not hold the Lease")]
    NotLeader,
    #[error("the Application does not match --selector")]
    NotSelected,
}

impl Error {
    /// The HTTP status of an error reply that has no variant of its own.
    pub fn code(&self) -> Option<u16> {
        match self {
            Error::Server { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Error::Server { missing: true, .. })
    }

    /// Whether a read failed because the cluster does not serve the kind, or we may not read it.
    pub fn hides_a_kind(&self) -> bool {
        let is_not_served = self.code() == Some(404) && !self.is_missing();
        is_not_served || matches!(self, Error::Forbidden(_))
    }

    /// The server will never take this object.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 422))
    }

    /// The server understood and said no. Nothing was stored, and trying again at once would not
    /// help.
    pub fn is_refusal(&self) -> bool {
        match self {
            Error::Forbidden(_) | Error::NamespaceTerminating => true,
            Error::Server { code, .. } => matches!(code, 400 | 403 | 404 | 413 | 422),
            _ => false,
        }
    }
}
