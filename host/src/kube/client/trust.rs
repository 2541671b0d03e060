//! Which API servers a kubeconfig or a Pod's service account trusts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};

use crate::kube::tls::{self, Authorities, Check, Verifier};

/// Returns kube's TLS configuration, with the host's algorithms and its rules of trust.
pub fn tls_config(config: &kube::Config) -> anyhow::Result<ClientConfig> {
    tls::provider();
    let mut tls = config.rustls_client_config()?;
    if !config.accept_invalid_certs {
        let at_start = match config.root_cert.clone() {
            Some(certificates) => Authorities::default().and(certificates),
            None => Ok(Authorities::of_system()),
        };
        let verifier = Verifier(ClusterAuthorities {
            at_start: at_start.context("its certificate authority is malformed")?,
            file: config.root_cert_file.clone(),
        });
        tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    }
    Ok(tls)
}

#[derive(Debug)]
struct ClusterAuthorities {
    at_start: Authorities,
    /// A kubelet rewrites this file when the cluster's CA is rotated.
    file: Option<PathBuf>,
}

impl Check for ClusterAuthorities {
    fn check(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        let current = self.file.as_deref().and_then(read);
        let authorities = current.as_ref().unwrap_or(&self.at_start);
        authorities.check(certificate, intermediates, name, now)
    }
}

fn read(file: &Path) -> Option<Authorities> {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).ok()?.collect();
    let certificates = certificates.ok().filter(|found| !found.is_empty())?;
    Authorities::default().and(certificates).ok()
}
