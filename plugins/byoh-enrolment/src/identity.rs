//! The user and group of an agent, and the check that a signing request asks for exactly those.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use x509_cert::attr::{Attribute, AttributeTypeAndValue};
use x509_cert::der::oid::db::rfc4519::{COMMON_NAME, ORGANIZATION_NAME};
use x509_cert::der::oid::db::rfc5912::ID_EXTENSION_REQ;
use x509_cert::der::{DecodePem, Tag, Tagged};
use x509_cert::request::CertReq;

/// The group of all enrolled hosts.
pub const HOSTS: &str = "byoh:hosts";

/// The start of every agent's user name.
pub const USER_PREFIX: &str = "byoh:host:";

/// Returns the user that a host's agent acts as.
pub fn user_of(host: &str) -> String {
    format!("{USER_PREFIX}{host}")
}

/// Whether a ByoHost could have this name. It rules out colons, on which users are split.
pub fn is_host_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !label.is_empty() && label.trim_matches('-') == label && label.chars().all(is_allowed)
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

/// Checks that a `spec.request` asks for this host's identity and nothing besides.
///
/// The signer parses the same bytes with another library, so whatever the two could read
/// differently is refused: a second PEM block, an unusual string type, a repeated name.
/// The API server has verified the signature.
pub fn check_request(request: &str, host: &str) -> Result<(), String> {
    let pem = BASE64_STANDARD.decode(request).unwrap_or_default();
    let request = CertReq::from_pem(pem.trim_ascii())
        .map_err(|_| "spec.request must be a single certificate request in PEM")?;

    let user = user_of(host);
    let subject = &request.info.subject.0;
    let parts: Vec<_> = subject.iter().flat_map(|names| names.0.iter()).collect();
    let has = |oid, text: &str| {
        parts
            .iter()
            .any(|part| part.oid == oid && has_text(part, text))
    };
    if parts.len() != 2 || !has(COMMON_NAME, &user) || !has(ORGANIZATION_NAME, HOSTS) {
        return Err(format!("the subject must be exactly CN={user}, O={HOSTS}"));
    }
    if !request.info.attributes.iter().all(is_empty_extension_list) {
        return Err("it must have no alternative names, other extensions or attributes".into());
    }
    Ok(())
}

fn has_text(part: &AttributeTypeAndValue, text: &str) -> bool {
    matches!(part.value.tag(), Tag::Utf8String | Tag::PrintableString)
        && part.value.value() == text.as_bytes()
}

/// Some libraries write an empty list of extensions.
fn is_empty_extension_list(attribute: &Attribute) -> bool {
    attribute.oid == ID_EXTENSION_REQ && attribute.values.iter().all(|list| list.value().is_empty())
}
