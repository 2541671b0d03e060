//! A throwaway certificate authority, and a serving certificate from it.

use std::{net::IpAddr, sync::Arc};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    pub ca_pem: String,
    pub acceptor: TlsAcceptor,
}

impl Tls {
    /// The certificate is good for `address` and for the usual names of loopback.
    pub fn generate(address: IpAddr) -> Result<Self> {
        let mut ca = CertificateParams::default();
        ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        // Python's strict verification wants this, and the key identifier below.
        ca.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        ca.distinguished_name
            .push(DnType::CommonName, "capwasm simulator");
        let ca = CertifiedIssuer::self_signed(
            ca,
            KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        )?;

        let names = ["localhost", "127.0.0.1", "::1", &address.to_string()];
        let mut serving = CertificateParams::new(names.map(String::from))?;
        serving.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let serving = serving.signed_by(&key, &ca)?;

        let provider = aws_lc_rs::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![serving.der().clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )?;
        Ok(Self {
            ca_pem: ca.pem(),
            acceptor: Arc::new(config).into(),
        })
    }
}
