//! Which certificates a plugin's HTTPS request trusts.

use std::sync::{Arc, LazyLock};

use rustls::client::WantsClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, OtherError,
    RootCertStore, SignatureScheme,
};

use super::{pem, provider};
use crate::kube::{CallResult, Code};
use crate::sandbox::HttpRequest;
use crate::util::Digest;

static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// What OpenSSL, `lxc info` and digests have in front of a fingerprint, in lower case.
const FINGERPRINT_LABELS: [&str; 3] =
    ["sha256 fingerprint=", "certificate_fingerprint:", "sha256:"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The system's authorities, and any in this PEM text.
    Authorities(Option<String>),
    /// Only the authorities in this PEM text.
    OnlyAuthorities(String),
    /// Only the certificates with these fingerprints.
    Pinned(Vec<Digest>),
    Anyone,
}

impl Trust {
    pub(super) fn of(request: &HttpRequest) -> CallResult<Self> {
        match &request.pinned_certificate {
            Some(_) if request.skip_tls_verification || request.ca_pem.is_some() => {
                Err(Code::Invalid.because(
                    "a request with a pinned certificate cannot also trust a CA or skip \
                     verification",
                ))
            }
            Some(pin) => parse_pin(pin).map(Self::Pinned),
            None if request.skip_tls_verification => Ok(Self::Anyone),
            None => Ok(match request.ca_pem.clone() {
                Some(pem) if request.only_ca => Self::OnlyAuthorities(pem),
                pem => Self::Authorities(pem),
            }),
        }
    }

    pub fn config_builder(&self) -> CallResult<ConfigBuilder<ClientConfig, WantsClientCert>> {
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions");
        let pins = match self {
            Self::Authorities(pem) => {
                let roots = with_authorities(SYSTEM_ROOTS.clone(), pem.as_deref())?;
                return Ok(builder.with_root_certificates(roots));
            }
            Self::OnlyAuthorities(pem) => {
                let roots = with_authorities(RootCertStore::empty(), Some(pem))?;
                return Ok(builder.with_root_certificates(roots));
            }
            Self::Pinned(pins) => Some(pins.clone()),
            Self::Anyone => None,
        };
        let verifier = Arc::new(KeyHolderVerifier { pins, algorithms });
        Ok(builder
            .dangerous()
            .with_custom_certificate_verifier(verifier))
    }
}

fn with_authorities(mut roots: RootCertStore, text: Option<&str>) -> CallResult<RootCertStore> {
    if let Some(text) = text {
        let certificates = pem::certificates(text).unwrap_or_default();
        let (added, refused) = roots.add_parsable_certificates(certificates);
        if added == 0 || refused > 0 {
            return Err(Code::Invalid.because("the request's CA is not a set of PEM certificates"));
        }
    }
    Ok(roots)
}

fn parse_pin(text: &str) -> CallResult<Vec<Digest>> {
    if let Some(certificates) = pem::certificates(text) {
        return Ok(certificates.iter().map(|der| Digest::of(der)).collect());
    }
    let text = pem::trim(text).to_ascii_lowercase();
    let mut labels = FINGERPRINT_LABELS.iter();
    let digits = labels.find_map(|label| text.strip_prefix(label));
    let digits = digits.unwrap_or(&text).replace([':', ' '], "");
    let fingerprint = Digest::try_from(format!("sha256:{digits}")).map_err(|_| {
        Code::Invalid.because(
            "the pinned certificate is neither a PEM certificate nor a SHA-256 fingerprint of 64 \
             hexadecimal digits",
        )
    })?;
    Ok(vec![fingerprint])
}

#[derive(Debug, thiserror::Error)]
#[error("the server's certificate is not the pinned one; its SHA-256 fingerprint is {}", .0.hex())]
pub struct WrongPin(Digest);

impl WrongPin {
    pub fn find(error: &Error) -> Option<&Self> {
        match error {
            Error::InvalidCertificate(CertificateError::Other(other)) => other.0.downcast_ref(),
            _ => None,
        }
    }
}

/// Accepts a certificate whose key the server holds, whoever issued it and whatever it names.
#[derive(Debug)]
struct KeyHolderVerifier {
    /// If this is set, the certificate must also have one of these fingerprints.
    pins: Option<Vec<Digest>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for KeyHolderVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let fingerprint = Digest::of(certificate);
        if let Some(pins) = &self.pins
            && !pins.contains(&fingerprint)
        {
            let cause = OtherError(Arc::new(WrongPin(fingerprint)));
            return Err(CertificateError::Other(cause).into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
