//! Refuses the combinations of TLS options that the real host refuses.

use crate::http::Request;
use crate::{Code, Error, Result};

pub(super) fn check_tls_options(request: &Request) -> Result<()> {
    let has_pin = request.pinned_certificate.is_some();
    let needs_tls =
        has_pin || request.client_certificate.is_some() || request.server_name.is_some();
    let problem = if needs_tls && !request.url.to_ascii_lowercase().starts_with("https:") {
        "a client certificate, a server name or a pinned certificate needs an https URL"
    } else if has_pin && (request.trusted_ca.is_some() || request.skips_tls_verification) {
        "a request with a pinned certificate cannot also trust a CA or skip verification"
    } else {
        return Ok(());
    };
    Err(Error::from_host(Code::Invalid, problem))
}
