//! The kubeconfig that an agent starts with.
//!
//! The checks repeat the admission policy's, which an older object has never met.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capwasm_sdk::{Error, Result};
use serde_json::{Value, json};

use crate::kinds::Endpoint;
use crate::token::Token;

/// A kubeconfig that lacks only its token.
pub struct Kubeconfig {
    cluster: Value,
}

impl Kubeconfig {
    pub fn for_endpoint(endpoint: Option<&Endpoint>) -> Result<Self> {
        let invalid = |message| Error::no_retry("InvalidSpec", message);
        let endpoint = endpoint.ok_or_else(|| invalid("spec is missing"))?;
        if !is_server_address(&endpoint.apiserver) {
            return Err(invalid("spec.apiserver must be https://host:port"));
        }
        let authority = endpoint
            .certificate_authority_data
            .replace(['\r', '\n'], "");
        if !holds_certificate(&authority) {
            return Err(invalid(
                "spec.certificate-authority-data must be PEM certificates, encoded in base64",
            ));
        }
        // Clients refuse a cluster that has both an authority and leave to ignore it.
        let cluster = match endpoint.insecure_skip_tls_verify {
            true => json!({"server": endpoint.apiserver, "insecure-skip-tls-verify": true}),
            false => json!({"server": endpoint.apiserver, "certificate-authority-data": authority}),
        };
        Ok(Self { cluster })
    }

    /// As JSON, which every client reads, and in which no value can become a key.
    pub fn with_token(self, token: &Token) -> String {
        let context = json!({"cluster": "management", "user": "bootstrap", "namespace": "default"});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "management", "cluster": self.cluster}],
            "users": [{"name": "bootstrap", "user": {"token": token.to_string()}}],
            "contexts": [{"name": "enrolment", "context": context}],
            "current-context": "enrolment",
        });
        format!("{kubeconfig:#}\n")
    }
}

/// A path may follow the port, for an API server behind a proxy.
fn is_server_address(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://") else {
        return false;
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.rsplit_once(':').unwrap_or_default();
    let is_plain = |text: &str, marks: &str| {
        (text.chars()).all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let is_host = match host.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')) {
        Some(ip) => ip.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && is_plain(host, "._-"),
    };
    let is_port = is_plain(port, "") && port.parse::<std::num::NonZeroU16>().is_ok();
    is_host && is_port && is_plain(path, "._~%/-")
}

fn holds_certificate(base64: &str) -> bool {
    let pem = BASE64_STANDARD.decode(base64).unwrap_or_default();
    String::from_utf8_lossy(&pem)
        .split_once("-----BEGIN CERTIFICATE-----")
        .is_some_and(|(_, rest)| rest.contains("-----END CERTIFICATE-----"))
}
