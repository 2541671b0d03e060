//! The TLS side of a plugin's HTTPS request.

mod client_auth;
mod pem;
#[cfg(test)]
pub mod tests;
mod trust;
#[cfg(test)]
mod trust_tests;

use std::error::Error;
use std::io;

use rustls::pki_types::ServerName;

pub use self::client_auth::ClientAuth;
pub use self::trust::{Trust, WrongPin};
use crate::kube::error::chain;
use crate::kube::{CallResult, Code};
use crate::sandbox::{ClientCertificate, HttpRequest, Origin};

/// Everything that shapes a handshake. Requests share connections and TLS sessions only if all of
/// it is equal. That includes the private key, because a certificate alone is no secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct TlsOptions {
    pub trust: Trust,
    /// The name to send and to verify, in place of the URL's host.
    pub server_name: Option<ServerName<'static>>,
    pub client_certificate: Option<ClientCertificate>,
}

impl TlsOptions {
    /// Accepts any server, and presents no certificate.
    pub const UNVERIFIED: Self = Self {
        trust: Trust::Anyone,
        server_name: None,
        client_certificate: None,
    };

    pub fn of(request: &HttpRequest, origin: &Origin) -> CallResult<Self> {
        let needs_tls = request.client_certificate.is_some()
            || request.server_name.is_some()
            || request.pinned_certificate.is_some();
        if needs_tls && !origin.tls {
            return Err(Code::Invalid.because(
                "a client certificate, a server name or a pinned certificate needs an https URL",
            ));
        }
        let server_name = request.server_name.as_deref().map(parse_server_name);
        Ok(Self {
            trust: Trust::of(request)?,
            server_name: server_name.transpose()?,
            client_certificate: request.client_certificate.clone(),
        })
    }
}

fn parse_server_name(name: &str) -> CallResult<ServerName<'static>> {
    ServerName::try_from(name.trim().to_owned()).map_err(|_| {
        Code::Invalid
            .because("the server name must be a DNS name or an IP address, with no scheme or port")
    })
}

/// Returns the TLS error among the causes of `error`, if there is one.
pub fn find_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a rustls::Error> {
    let mut causes = chain(error).filter_map(|cause| cause.downcast_ref());
    causes.find_map(wrapped_error)
}

/// The TLS error in `error`, however many I/O errors wrap it. `source` skips what they wrap.
fn wrapped_error(error: &io::Error) -> Option<&rustls::Error> {
    let inner = error.get_ref()?;
    let deeper = || wrapped_error(inner.downcast_ref()?);
    inner.downcast_ref().or_else(deeper)
}
