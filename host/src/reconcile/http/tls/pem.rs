//! Reads PEM as people save it. The parser's errors are dropped, because they can quote a key.

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Returns `None` if the text has no certificate, or a damaged section.
pub fn certificates(text: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&normalize(text)).collect();
    found.ok().filter(|found| !found.is_empty())
}

/// Returns the first key in PKCS#8, PKCS#1 or SEC1.
pub fn private_key(text: &str) -> Option<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&normalize(text)).ok()
}

/// Says whether the text has an encrypted key, in PKCS#8 or in OpenSSL's older form.
pub fn has_encrypted_key(text: &str) -> bool {
    text.contains("BEGIN ENCRYPTED PRIVATE KEY") || text.contains("Proc-Type: 4,ENCRYPTED")
}

/// Removes a byte order mark and white space, which an editor or a YAML block may have added.
pub fn trim(text: &str) -> &str {
    text.trim_start_matches('\u{feff}').trim()
}

fn normalize(text: &str) -> Vec<u8> {
    Vec::from_iter(text.lines().map(trim)).join("\n").into()
}
