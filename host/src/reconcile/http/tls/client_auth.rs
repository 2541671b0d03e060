//! Presents a request's client certificate, and explains a server's refusal.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::client::ResolvesClientCert;
use rustls::sign::CertifiedKey;
use rustls::{AlertDescription, SignatureScheme};

use super::pem;
use crate::kube::tls::provider;
use crate::kube::{CallError, CallResult, Code};
use crate::sandbox::ClientCertificate;

/// The alerts with which servers end a handshake over a missing or unwanted certificate.
const REFUSALS: [AlertDescription; 10] = [
    AlertDescription::AccessDenied,
    AlertDescription::BadCertificate,
    AlertDescription::CertificateExpired,
    AlertDescription::CertificateRequired,
    AlertDescription::CertificateRevoked,
    AlertDescription::CertificateUnknown,
    AlertDescription::DecryptError,
    AlertDescription::HandshakeFailure,
    AlertDescription::UnknownCA,
    AlertDescription::UnsupportedCertificate,
];

/// What the connections of one pool answer when a server asks for a certificate.
#[derive(Debug, Default)]
pub struct ClientAuth {
    key: Option<Arc<CertifiedKey>>,
    /// A server has asked for a certificate, and no request has been answered since.
    is_pending: AtomicBool,
}

impl ClientAuth {
    pub fn new(certificate: Option<&ClientCertificate>) -> CallResult<Self> {
        let key = certificate.map(load).transpose();
        let key = key.map_err(|problem| Code::Invalid.because(problem))?;
        Ok(Self {
            key: key.map(Arc::new),
            is_pending: AtomicBool::new(false),
        })
    }

    pub fn note_answer(&self) {
        self.is_pending.store(false, Ordering::Relaxed);
    }

    /// Returns the error for `alert`, if the server sent it to refuse the client. It has then read
    /// no request, although in TLS 1.3 the client learns so only after it has written one.
    pub fn refusal(&self, alert: AlertDescription) -> Option<CallError> {
        let is_refusal = self.is_pending.load(Ordering::Relaxed) && REFUSALS.contains(&alert);
        is_refusal.then(|| {
            Code::NotSent.because(match self.key {
                Some(_) => format!("the server refused the client certificate ({alert:?})"),
                None => "the server demands a client certificate, and the request has none".into(),
            })
        })
    }

    /// Returns a likely cause of a connection that broke without an alert. A refusal looks like
    /// that if the connection closes before the request has been written.
    pub fn hint(&self) -> Option<&'static str> {
        let hint = match self.key {
            Some(_) => "the server may have refused the client certificate",
            None => "the server asked for a client certificate, and the request has none",
        };
        self.is_pending.load(Ordering::Relaxed).then_some(hint)
    }
}

impl ResolvesClientCert for ClientAuth {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        self.is_pending.store(true, Ordering::Relaxed);
        self.key.clone()
    }

    fn has_certs(&self) -> bool {
        self.key.is_some()
    }
}

fn load(certificate: &ClientCertificate) -> Result<CertifiedKey, &'static str> {
    let chain = pem::certificates(&certificate.chain_pem)
        .ok_or("the client certificate is not a PEM certificate")?;
    if pem::has_encrypted_key(&certificate.key_pem) {
        return Err("the client key is encrypted; decrypt it with `openssl pkey`");
    }
    let key = pem::private_key(&certificate.key_pem)
        .ok_or("the client key is not a PEM private key in PKCS#8, PKCS#1 or SEC1")?;
    let key = provider().key_provider.load_private_key(key).map_err(|_| {
        "the client key is damaged, or is not RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or \
         P-521, or Ed25519"
    })?;
    // rustls's own comparison refuses certificates of X.509 version 1, which servers accept and
    // `openssl x509 -req` made by default before OpenSSL 3.2.
    let is_certified = key.public_key().is_some_and(|public| {
        let mut parts = chain[0].windows(public.len());
        parts.any(|part| part == public.as_ref())
    });
    if !is_certified {
        return Err("the client key does not match the client certificate, the first of its chain");
    }
    Ok(CertifiedKey::new(chain, key))
}
