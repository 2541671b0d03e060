//! Provider IDs, which have the form `byoh://<host>/<suffix>`.

use capwasm_sdk::{Error, Result};
use sha2::{Digest, Sha256};

pub const SCHEME: &str = "byoh://";

/// Returns the host's name in a provider ID, which is also the name of its Node.
pub fn host_name(provider_id: &str) -> Result<&str> {
    let path = provider_id.strip_prefix(SCHEME);
    match path.and_then(|path| path.split_once('/')) {
        Some((name, suffix)) if !name.is_empty() && !suffix.is_empty() => Ok(name),
        _ => Err(Error::no_retry(
            "InvalidSpec",
            format!("spec.providerID is {provider_id}, and not {SCHEME}<host>/<suffix>"),
        )),
    }
}

pub fn names_host(provider_id: &str, host: &str) -> bool {
    host_name(provider_id) == Ok(host)
}

/// Returns the provider ID for a machine on a host. The suffix is derived from the machine's mark,
/// so a Node shows which machine it joined for. The suffix is no secret, so the slight modulo bias
/// does no harm.
pub fn for_mark(mark: &str, host: &str) -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let letter = |&byte: &u8| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]);
    let suffix: String = Sha256::digest(mark)[..6].iter().map(letter).collect();
    format!("{SCHEME}{host}/{suffix}")
}
