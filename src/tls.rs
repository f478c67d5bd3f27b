//! Whom we trust over TLS, for the API server and for secret sources, and why a handshake failed.

use std::error::Error as StdError;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

pub type Certificate = CertificateDer<'static>;

/// Both kube and ureq take the process's provider, and TLS panics without one.
pub fn install_provider() {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but is what kube is built with"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

pub fn provider() -> &'static Arc<CryptoProvider> {
    CryptoProvider::get_default().expect("main installs a provider")
}

/// The certificates in PEM text. Anything else in it is passed over.
pub fn certificates_in(pem: &[u8]) -> Vec<Certificate> {
    Certificate::pem_slice_iter(pem).flatten().collect()
}

/// Accepts a server whose certificate was issued by a trusted one, or is itself a trusted one.
/// Go and OpenSSL do both; rustls on its own does only the first.
#[derive(Debug)]
pub struct Verifier {
    trusted: Mutex<Trusted>,
    /// Read again for each connection, because the cluster rotates it.
    file: Option<PathBuf>,
}

#[derive(Debug)]
struct Trusted {
    certificates: Vec<Certificate>,
    issuers: RootCertStore,
}

impl Trusted {
    fn new(certificates: Vec<Certificate>) -> Self {
        let mut issuers = RootCertStore::empty();
        issuers.add_parsable_certificates(certificates.iter().cloned());
        Self {
            certificates,
            issuers,
        }
    }

    fn read(file: &Path) -> Option<Self> {
        let pem = std::fs::read(file).ok()?;
        let trusted = Self::new(certificates_in(&pem));
        (!trusted.issuers.is_empty()).then_some(trusted)
    }
}

impl Verifier {
    /// What `file` holds replaces `certificates` whenever it can be read.
    pub fn new(certificates: Vec<Certificate>, file: Option<PathBuf>) -> Self {
        Self {
            trusted: Mutex::new(Trusted::new(certificates)),
            file,
        }
    }

    pub fn into_client_config(self) -> ClientConfig {
        ClientConfig::builder_with_provider(provider().clone())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self))
            .with_no_client_auth()
    }

    fn trusted_now(&self) -> MutexGuard<'_, Trusted> {
        let mut trusted = self.trusted.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(fresh) = self.file.as_deref().and_then(Trusted::read) {
            *trusted = fresh;
        }
        trusted
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let trusted = self.trusted_now();
        if trusted.certificates.contains(certificate) {
            check_dates_and_purpose(certificate, now)?;
        } else {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &trusted.issuers,
                intermediates,
                now,
                provider().signature_verification_algorithms.all,
            )?;
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &provider().signature_verification_algorithms;
        verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &provider().signature_verification_algorithms;
        verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}

/// What checking a chain would have checked, for a certificate that needs no chain.
fn check_dates_and_purpose(der: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, certificate) =
        x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;

    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < certificate.validity().not_before.timestamp() {
        return Err(CertificateError::NotValidYet);
    }
    if now > certificate.validity().not_after.timestamp() {
        return Err(CertificateError::Expired);
    }

    let purposes = certificate
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    match purposes {
        Some(purposes) if !purposes.value.server_auth && !purposes.value.any => {
            Err(CertificateError::InvalidPurpose)
        }
        _ => Ok(()),
    }
}

/// The TLS error behind a failed request, if there is one.
pub fn find_error<'a>(mut error: &'a (dyn StdError + 'static)) -> Option<&'a rustls::Error> {
    loop {
        if let Some(found) = error.downcast_ref() {
            return Some(found);
        }
        error = match error.downcast_ref::<std::io::Error>() {
            // Its `source` would skip the error that it wraps.
            Some(wrapper) => wrapper.get_ref()?,
            None => error.source()?,
        };
    }
}

/// The cause and the fix. `setting` is where the user gives us certificates to trust. The text
/// never names the host, which is part of a secret source's URL.
pub fn explain(error: &rustls::Error, setting: &str) -> String {
    use CertificateError::*;

    let rustls::Error::InvalidCertificate(fault) = error else {
        return format!("TLS failed: {error}");
    };
    let explanation = match fault {
        UnknownIssuer => &format!("is from an unknown issuer; pass its CA with {setting}"),
        BadSignature => &format!(
            "has a bad signature, or the server lacks its key; pass its current CA with {setting}"
        ),
        Expired | ExpiredContext { .. } => "has expired; renew it, or correct this clock",
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check both clocks",
        NotValidForName | NotValidForNameContext { .. } => {
            "is not for this host; use a name or address that its subjectAltName lists"
        }
        InvalidPurpose | InvalidPurposeContext { .. } => {
            "is not meant for a server; reissue it with the extended key usage serverAuth"
        }
        Other(other) => match other.0.downcast_ref() {
            Some(webpki::Error::CaUsedAsEndEntity) => &format!(
                "is marked as a CA, as self-signed ones often are; \
                 pass that very certificate with {setting}"
            ),
            Some(webpki::Error::UnsupportedCertVersion) => {
                "is X.509 version 1, which cannot name a host; reissue it with a subjectAltName"
            }
            _ => return format!("TLS failed: {error}"),
        },
        _ => return format!("TLS failed: {error}"),
    };
    format!("the server's certificate {explanation}")
}
