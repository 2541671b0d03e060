//! The keys and certificates of one control plane.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
    PKCS_ECDSA_P256_SHA256,
};
use serde_json::Value;

use super::Error;

/// A certificate authority, and the serving certificate that it has signed for 127.0.0.1.
pub struct Pki {
    pub ca: CertifiedIssuer<'static, KeyPair>,
    pub serving: Certificate,
    pub serving_key: KeyPair,
}

/// Generates a P-256 key. rcgen's default curve, P-384, makes each handshake far slower.
pub fn generate_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)
}

impl Pki {
    /// Generates new keys, and writes them to `ca.*`, `serving.*` and `accounts.*` in `folder`. The
    /// last pair signs ServiceAccount tokens.
    pub fn generate(folder: &Path) -> Result<Self, Error> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        ca.distinguished_name
            .push(DnType::CommonName, "capwasm test environment");
        let ca = CertifiedIssuer::self_signed(ca, generate_key()?)?;
        let serving_key = generate_key()?;
        let serving =
            CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&serving_key, &ca)?;
        let accounts = generate_key()?;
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

    /// Returns the configuration of a client that trusts `server`, and has no credentials.
    pub fn config(&self, server: SocketAddr) -> Result<kube::Config, Error> {
        let url = http::Uri::try_from(format!("https://{server}")).map_err(http::Error::from)?;
        let mut config = kube::Config::new(url);
        config.root_cert = Some(vec![self.ca.der().to_vec()]);
        config.default_retry = false;
        Ok(config)
    }

    /// Returns a client of `server`. Without a token, it passes on each request's own credentials.
    pub fn client(&self, server: SocketAddr, token: Option<&str>) -> Result<kube::Client, Error> {
        let mut config = self.config(server)?;
        config.auth_info.token = token.map(Into::into);
        config.try_into().map_err(|it| Error::Client(Box::new(it)))
    }

    /// Returns the text of a kubeconfig. `user` holds its credentials, such as a `token`.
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
}
