//! The keys and certificates of one control plane.

use std::{fs, net::SocketAddr, path::Path};

use anyhow::Result;
use base64::prelude::*;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::Value;

use super::Identity;

pub(crate) struct Pki {
    ca: CertifiedIssuer<'static, KeyPair>,
    serving: Certificate,
    serving_key: KeyPair,
}

/// rcgen's default curve, P-384, makes each of the tests' many handshakes far slower.
pub(super) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

impl Pki {
    /// Also writes `ca`, `serving` and `accounts` files into `folder`.
    pub fn generate(folder: &Path) -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name
            .push(DnType::CommonName, "capwasm test bed");
        let ca = CertifiedIssuer::self_signed(ca, new_key()?)?;
        let serving_key = new_key()?;
        let serving =
            CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&serving_key, &ca)?;
        let accounts = new_key()?;
        for (file, pem) in [
            ("ca.crt", ca.pem()),
            ("ca.key", ca.key().serialize_pem()),
            ("serving.crt", serving.pem()),
            ("serving.key", serving_key.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            ("accounts.key", accounts.serialize_pem()),
        ] {
            fs::write(folder.join(file), pem)?;
        }
        Ok(Self {
            ca,
            serving,
            serving_key,
        })
    }

    /// Without a token, the client passes on whatever credentials a request has.
    pub fn client(&self, server: SocketAddr, token: Option<&str>) -> Result<kube::Client> {
        let mut config = self.config(server)?;
        config.auth_info.token = token.map(Into::into);
        Ok(config.try_into()?)
    }

    /// Trusts the API server, and has no credentials.
    pub fn config(&self, server: SocketAddr) -> Result<kube::Config> {
        let mut config = kube::Config::new(format!("https://{server}").parse()?);
        config.root_cert = Some(vec![self.ca.der().to_vec()]);
        config.default_retry = false;
        Ok(config)
    }

    pub fn ca_pem(&self) -> String {
        self.ca.pem()
    }

    /// The client certificate that an approved signing request would yield, in PEM.
    pub fn issue(&self, identity: &Identity) -> Result<String> {
        Ok(identity.subject.signed_by(&identity.key, &self.ca)?.pem())
    }

    pub fn kubeconfig(&self, server: SocketAddr, user: &Value, namespace: &str) -> String {
        let ca = BASE64_STANDARD.encode(self.ca.pem());
        format!(
            "apiVersion: v1
kind: Config
current-context: testbed
contexts:
  - name: testbed
    context: {{cluster: testbed, user: testbed, namespace: {namespace}}}
clusters:
  - name: testbed
    cluster:
      server: https://{server}
      certificate-authority-data: {ca}
users:
  - name: testbed
    user: {user}
"
        )
    }

    /// Lets a proxy pass for the API server.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let key = PrivatePkcs8KeyDer::from(self.serving_key.serialize_der());
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum algorithms, which loopback can spare"
        )]
        let provider = rustls::crypto::ring::default_provider();
        Ok(ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![self.serving.der().clone()], key.into())?)
    }
}
