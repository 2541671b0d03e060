//! Trusts the servers that curl and kubectl trust, given the same file of certificates.
//!
//! rustls's own verifier follows the rules of the public web, and differs from them in three ways.
//! It refuses a server's certificate that is marked as a CA's, as `openssl req -x509` marks all.
//! It does not take a certificate in the file as proof of itself. And it lets any certificate in
//! the file vouch for others, even one that has expired or is no CA's.

use std::fmt;
use std::sync::{Arc, LazyLock};

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName,
    SignatureVerificationAlgorithm, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error, OtherError, RootCertStore};
use x509_parser::oid_registry::OID_X509_EXT_BASIC_CONSTRAINTS;
use x509_parser::prelude::{X509Certificate, X509Version};

use super::{Check, provider};

static SYSTEM: LazyLock<Authorities> = LazyLock::new(|| {
    let found = rustls_native_certs::load_native_certs().certs.into_iter();
    let usable = found.filter_map(|der| Trusted::new(der).ok());
    Authorities(usable.map(Arc::new).collect())
});

/// The certificates that the user or the system trusts.
#[derive(Clone, Debug, Default)]
pub struct Authorities(Vec<Arc<Trusted>>);

#[derive(Debug)]
struct Trusted {
    der: CertificateDer<'static>,
    not_before: i64,
    not_after: i64,
    may_issue: bool,
    may_serve: bool,
}

impl Trusted {
    fn new(der: CertificateDer<'static>) -> Result<Self, Error> {
        let parsed = parse(&der)?;
        let purposes = parsed.extended_key_usage().map_err(bad_encoding)?;
        let may_serve = purposes.is_none_or(|it| it.value.server_auth || it.value.any);
        let usage = parsed.key_usage().map_err(bad_encoding)?;
        // Version 1 has no way to mark a CA.
        let is_ca = parsed.is_ca() || parsed.version == X509Version::V1;
        Ok(Self {
            not_before: parsed.validity.not_before.timestamp(),
            not_after: parsed.validity.not_after.timestamp(),
            may_issue: is_ca && may_serve && usage.is_none_or(|it| it.value.key_cert_sign()),
            may_serve,
            der,
        })
    }

    fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        match now.as_secs().cast_signed() {
            now if now < self.not_before => Err(CertificateError::NotValidYet),
            now if now > self.not_after => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }
}

impl Authorities {
    pub fn of_system() -> Self {
        SYSTEM.clone()
    }

    /// Fails if one of the certificates is malformed.
    pub fn and(
        mut self,
        certificates: impl IntoIterator<Item = impl Into<CertificateDer<'static>>>,
    ) -> Result<Self, Error> {
        for der in certificates {
            self.0.push(Trusted::new(der.into())?.into());
        }
        Ok(self)
    }

    fn check_issuer(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let is_fit = |it: &&Arc<Trusted>| it.may_issue && it.check_dates(now).is_ok();
        let (fit, unfit): (Vec<_>, Vec<_>) = self.0.iter().partition(is_fit);
        let check = |issuers| check_chain(certificate, intermediates, issuers, now);
        check(&fit).map_err(|error| match check(&unfit) {
            Ok(()) => CertificateError::Other(OtherError(Arc::new(UnfitAuthority))).into(),
            Err(_) => error,
        })
    }
}

impl Check for Authorities {
    fn check(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        match self.0.iter().find(|it| it.der == *certificate) {
            Some(own) if own.may_serve => own.check_dates(now)?,
            _ => self.check_issuer(certificate, intermediates, now)?,
        }
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)
    }
}

/// rustls shows this error by its `Debug`.
#[derive(thiserror::Error)]
#[error("its CA has expired, or is not marked as one that may sign servers' certificates")]
struct UnfitAuthority;

impl fmt::Debug for UnfitAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn check_chain(
    certificate: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    issuers: &[&Arc<Trusted>],
    now: UnixTime,
) -> Result<(), Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(issuers.iter().map(|it| it.der.as_ref().into()));

    // rustls is shown a copy without the mark of a CA, and checks all else. Only the signature
    // is checked against the bytes that were signed.
    let original = parse(certificate)?;
    let unmarked = without_ca_mark(certificate, &original);
    let copy = parse(&unmarked)?;
    let algorithms = provider().signature_verification_algorithms.all.iter();
    let algorithms = Vec::from_iter(algorithms.map(|&algorithm| OverOriginal {
        algorithm,
        original: original.tbs_certificate.as_ref(),
        copy: copy.tbs_certificate.as_ref(),
    }));
    let algorithms = Vec::from_iter(algorithms.iter().map(|it| it as _));
    let shown = ParsedCertificate::try_from(&unmarked)?;
    verify_server_cert_signed_by_trust_anchor(&shown, &roots, intermediates, now, &algorithms)
}

fn parse(der: &[u8]) -> Result<X509Certificate<'_>, Error> {
    Ok(x509_parser::parse_x509_certificate(der)
        .map_err(bad_encoding)?
        .1)
}

fn bad_encoding<E>(_: E) -> Error {
    CertificateError::BadEncoding.into()
}

fn without_ca_mark(der: &[u8], parsed: &X509Certificate<'_>) -> CertificateDer<'static> {
    let mut copy = der.to_vec();
    let constraints = parsed.get_extension_unique(&OID_X509_EXT_BASIC_CONSTRAINTS);
    // This is a sequence that begins with the boolean `cA`.
    if let Ok(Some(constraints)) = constraints
        && let [0x30, _, 0x01, 0x01, is_ca, ..] = constraints.value
        && let Some(position) = der.element_offset(is_ca)
    {
        copy[position] = 0;
    }
    copy.into()
}

/// Verifies a signature over `original` when it is asked for one over `copy`.
#[derive(Debug)]
struct OverOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    original: &'a [u8],
    copy: &'a [u8],
}

impl SignatureVerificationAlgorithm for OverOriginal<'_> {
    fn verify_signature(
        &self,
        key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let is_copy = message == self.copy;
        let signed = if is_copy { self.original } else { message };
        self.algorithm.verify_signature(key, signed, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
