//! Builds the kubeconfig that an agent starts with.
//!
//! The checks repeat those of the admission policy, because an object can be older than the
//! policy.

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
        // Clients refuse a cluster that has both a CA and insecure-skip-tls-verify.
        let cluster = if endpoint.insecure_skip_tls_verify {
            json!({"server": endpoint.apiserver, "insecure-skip-tls-verify": true})
        } else {
            json!({"server": endpoint.apiserver, "certificate-authority-data": authority})
        };
        Ok(Self { cluster })
    }

    /// Returns the finished kubeconfig. It is JSON, which every client reads, and in which no
    /// value can inject a key.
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

/// Whether the URL is `https://host:port`. A path may follow, for an API server behind a proxy.
fn is_server_address(url: &str) -> bool {
    let Some(rest) = url.strip_prefix("https://") else {
        return false;
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.rsplit_once(':').unwrap_or_default();
    let has_only = |text: &str, punctuation: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
    };
    let is_host = match host.strip_prefix('[').and_then(|ip| ip.strip_suffix(']')) {
        Some(ip) => ip.parse::<std::net::Ipv6Addr>().is_ok(),
        None => !host.is_empty() && has_only(host, "._-"),
    };
    let is_port = has_only(port, "") && port.parse::<std::num::NonZeroU16>().is_ok();
    is_host && is_port && has_only(path, "._~%/-")
}

fn holds_certificate(base64: &str) -> bool {
    let pem = BASE64_STANDARD.decode(base64).unwrap_or_default();
    String::from_utf8_lossy(&pem)
        .split_once("-----BEGIN CERTIFICATE-----")
        .is_some_and(|(_, rest)| rest.contains("-----END CERTIFICATE-----"))
}
