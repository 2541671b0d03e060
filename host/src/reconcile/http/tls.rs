//! Which certificates a plugin's HTTPS request trusts.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::kube::{CallResult, Code};

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The system's authorities, and any in this PEM text.
    Authorities(Option<String>),
    Anyone,
}

impl Trust {
    pub fn config(&self) -> CallResult<ClientConfig> {
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions");
        let builder = match self {
            Self::Authorities(pem) => builder.with_root_certificates(roots(pem.as_deref())?),
            Self::Anyone => builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms))),
        };
        Ok(builder.with_no_client_auth())
    }
}

#[allow(
    deprecated,
    reason = "kube uses ring too; aws-lc would double the TLS code"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn roots(pem: Option<&str>) -> CallResult<RootCertStore> {
    let mut roots = SYSTEM_ROOTS.clone();
    if let Some(pem) = pem {
        // An editor or a YAML block may have added a byte order mark or indentation.
        let lines = pem.trim_start_matches('\u{feff}').lines().map(str::trim);
        let pem = lines.collect::<Vec<_>>().join("\n");
        let certificates: Result<Vec<_>, _> =
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
        let (added, refused) = roots.add_parsable_certificates(certificates.unwrap_or_default());
        if added == 0 || refused > 0 {
            return Err(Code::Invalid.because("the request's CA is not a set of PEM certificates"));
        }
    }
    Ok(roots)
}

/// Accepts any certificate whose key the server holds.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
