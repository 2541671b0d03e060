//! What all of the host's TLS connections share: the algorithms, and which servers are trusted.

mod authorities;
mod p521;
mod verifier;

use std::sync::{Arc, LazyLock};

use rustls::crypto::{CryptoProvider, aws_lc_rs};

pub use self::authorities::Authorities;
pub use self::verifier::{Check, Verifier};

/// Returns the algorithms. From then on they are the process's default too, which kube uses.
pub fn provider() -> Arc<CryptoProvider> {
    static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
        let mut provider = aws_lc_rs::default_provider();
        provider.kx_groups.push(&p521::Group);
        _ = provider.clone().install_default();
        Arc::new(provider)
    });
    Arc::clone(&PROVIDER)
}
