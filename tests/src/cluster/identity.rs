//! A user who authenticates with a client certificate.

use anyhow::Result;
use base64::prelude::*;
use kube::config::AuthInfo;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

use super::pki::new_key;

pub(crate) struct Identity {
    pub(super) subject: CertificateParams,
    pub(super) key: KeyPair,
}

impl Identity {
    /// Generates a new key for the user.
    pub fn new(user: &str, group: &str) -> Result<Self> {
        let mut name = DistinguishedName::new();
        name.push(DnType::OrganizationName, group);
        name.push(DnType::CommonName, user);
        let mut subject = CertificateParams::default();
        subject.distinguished_name = name;
        Ok(Self {
            subject,
            key: new_key()?,
        })
    }

    /// A PKCS #10 request, in PEM.
    pub fn signing_request(&self) -> Result<String> {
        Ok(self.subject.serialize_request(&self.key)?.pem()?)
    }

    /// A client that presents `certificate` in place of the credentials of `config`.
    pub fn client(&self, mut config: kube::Config, certificate: &str) -> Result<kube::Client> {
        config.auth_info = self.credentials(certificate);
        Ok(config.try_into()?)
    }

    pub fn credentials(&self, certificate: &str) -> AuthInfo {
        AuthInfo {
            client_certificate_data: Some(BASE64_STANDARD.encode(certificate)),
            client_key_data: Some(BASE64_STANDARD.encode(self.key.serialize_pem()).into()),
            ..AuthInfo::default()
        }
    }
}
