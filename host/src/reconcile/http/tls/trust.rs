//! Which certificates a plugin's HTTPS request trusts.

use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, ConfigBuilder, Error, OtherError};

use super::pem;
use crate::kube::tls::{Authorities, Check, Verifier, provider};
use crate::kube::{CallResult, Code};
use crate::sandbox::HttpRequest;
use crate::util::Digest;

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
        let verifier: Arc<dyn ServerCertVerifier> = match self {
            Self::Authorities(None) => Arc::new(Verifier(Authorities::of_system())),
            Self::Authorities(Some(pem)) => Arc::new(with_ca(Authorities::of_system(), pem)?),
            Self::OnlyAuthorities(pem) => Arc::new(with_ca(Authorities::default(), pem)?),
            Self::Pinned(pins) => Arc::new(Verifier(Pins(Some(pins.clone())))),
            Self::Anyone => Arc::new(Verifier(Pins(None))),
        };
        Ok(ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .expect("the provider supports the default versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier))
    }
}

fn with_ca(others: Authorities, text: &str) -> CallResult<Verifier<Authorities>> {
    let all = pem::certificates(text).and_then(|certificates| others.and(certificates).ok());
    let malformed = || Code::Invalid.because("the request's CA is not a set of PEM certificates");
    all.map(Verifier).ok_or_else(malformed)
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

/// Accepts a certificate whoever issued it and whatever it names. If there are fingerprints, it
/// must have one of them.
#[derive(Debug)]
struct Pins(Option<Vec<Digest>>);

impl Check for Pins {
    fn check(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: UnixTime,
    ) -> Result<(), Error> {
        let fingerprint = Digest::of(certificate);
        if self.0.as_ref().is_none_or(|it| it.contains(&fingerprint)) {
            return Ok(());
        }
        let cause = OtherError(Arc::new(WrongPin(fingerprint)));
        Err(CertificateError::Other(cause).into())
    }
}
