//! What tests do with a control plane's certificate authority, beyond starting servers.

use std::{ops::Deref, path::Path, sync::Arc};

use anyhow::Result;
pub(super) use capwasm_testenv::generate_key as new_key;
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};

use super::Identity;

pub(crate) struct Pki(pub(super) Arc<capwasm_testenv::Pki>);

impl Deref for Pki {
    type Target = capwasm_testenv::Pki;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Pki {
    pub fn generate(folder: &Path) -> Result<Self> {
        Ok(Self(capwasm_testenv::Pki::generate(folder)?.into()))
    }

    pub fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    /// Returns the client certificate that an approved signing request would yield, in PEM.
    pub fn issue(&self, identity: &Identity) -> Result<String> {
        Ok(identity.subject.signed_by(&identity.key, &self.ca)?.pem())
    }

    /// Returns a TLS configuration with the API server's certificate, for a proxy in front of it.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let key = PrivatePkcs8KeyDer::from(self.serving_key.serialize_der());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        Ok(ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.serving.der().clone()], key.into())?)
    }
}
