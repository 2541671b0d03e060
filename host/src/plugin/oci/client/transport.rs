//! Requests to a registry and to wherever it points: its token service and its storage.

use std::net::IpAddr;
use std::time::Duration;

use rustls::{CertificateError, InvalidMessage};
use url::{Host, Url};

use super::{Result, failed};
use crate::kube::client::USER_AGENT;
use crate::kube::{CallError, Code, Fence};
use crate::plugin::error::{LoadError, Retry};
use crate::reconcile::http::client::{HttpClient, Prepared, SendError};
use crate::sandbox::{HttpRequest, HttpResponse};
use crate::util::Size;
use crate::util::address::is_local;

/// The size that registries allow a manifest. It limits tokens and error pages too.
const MAX_SMALL_BODY: Size = Size(4 * 1024 * 1024);
const MAX_REDIRECTS: usize = 5;

pub struct Request<'a> {
    method: &'static str,
    url: Url,
    pub headers: Vec<(String, String)>,
    pub body: &'a [u8],
    /// The size of the answer, if it may be larger than a manifest.
    pub expected: Size,
}

impl<'a> Request<'a> {
    pub fn new(method: &'static str, url: Url) -> Self {
        Self {
            method,
            url,
            headers: vec![("user-agent".into(), USER_AGENT.into())],
            body: &[],
            expected: Size(0),
        }
    }

    pub fn with_body(mut self, media_type: &str, body: &'a [u8]) -> Self {
        let content_type = ("content-type".into(), media_type.into());
        self.headers.push(content_type);
        Self { body, ..self }
    }
}

/// An `Authorization` header, and the one origin that may see it.
#[derive(PartialEq)]
pub struct Authorization {
    origin: url::Origin,
    value: String,
}

impl Authorization {
    pub fn new(recipient: &Url, scheme: &str, credentials: &str) -> Self {
        Self {
            origin: recipient.origin(),
            value: format!("{scheme} {credentials}"),
        }
    }
}

pub struct Transport {
    http: HttpClient,
    /// The repository's root in the distribution API.
    pub registry: Url,
    ca: Option<String>,
}

impl Transport {
    pub fn new(registry: Url, ca: Option<String>) -> Self {
        Self {
            http: HttpClient::new(Fence::open()),
            registry,
            ca,
        }
    }

    /// Follows the redirects of a read. The caller bounds the time.
    pub async fn send(
        &self,
        request: &Request<'_>,
        authorization: Option<&Authorization>,
    ) -> Result<HttpResponse> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut response = self.exchange(request, &url, authorization).await?;
            if let Some(pause) = response.retry_after() {
                let (origin, status) = (url.origin().ascii_serialization(), response.status);
                return Err(LoadError {
                    retry: Retry::After(pause),
                    ..failed(format!(
                        "{origin} is busy ({status}), and asks for a pause of {pause:.0?}"
                    ))
                });
            }
            let is_redirect = matches!(response.status, 301..=303 | 307 | 308);
            if is_redirect && matches!(request.method, "GET" | "HEAD") {
                url = location(&url, &response)?;
                continue;
            }
            // The sender of a challenge chooses where the login goes, so only the registry may.
            if url.origin() != self.registry.origin() {
                let headers = &mut response.headers;
                headers.retain(|(name, _)| name != "www-authenticate");
            }
            return Ok(response);
        }
        let message = format!("the registry redirects more than {MAX_REDIRECTS} times");
        Err(failed(message))
    }

    async fn exchange(
        &self,
        request: &Request<'_>,
        url: &Url,
        authorization: Option<&Authorization>,
    ) -> Result<HttpResponse> {
        let limit = request.expected.max(MAX_SMALL_BODY);
        let explained = |error: CallError| explain(error.into(), limit);
        let mut headers = request.headers.clone();
        let authorization = authorization.filter(|header| header.origin == url.origin());
        headers.extend(authorization.map(|header| ("authorization".into(), header.value.clone())));
        let prepared = Prepared::new(HttpRequest {
            method: request.method.into(),
            url: url.to_string(),
            headers,
            body: request.body.into(),
            timeout: Some(Duration::MAX),
            ca_pem: self.ca.clone(),
            ..HttpRequest::default()
        });
        let mut prepared = prepared.map_err(explained)?;
        // Some storage services sign the path, not the query.
        prepared.label = prepared.origin.to_string();
        let addresses = prepared.resolve().await.map_err(explained)?;
        check_destination(&self.registry, url, &addresses).map_err(|problem| {
            let origin = &prepared.origin;
            failed(format!("the registry points to {origin}, {problem}"))
        })?;
        let response = self.http.send(prepared, addresses, limit).await;
        response.map_err(|error| explain(error, limit))
    }
}

/// Describes a failed request, with a hint if the cause is one that the user can fix.
fn explain(SendError { error, tls }: SendError, body_limit: Size) -> LoadError {
    failed(match tls {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            format!("{error}; does it need a custom CA?")
        }
        Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType)) => {
            format!("{error}; does it speak plain HTTP?")
        }
        _ if error.code == Code::TooLarge => format!("the answer is longer than {body_limit}"),
        _ => error.message,
    })
}

/// A registry may not lead a client out of TLS, nor to its own machine or metadata service.
fn check_destination(registry: &Url, url: &Url, addresses: &[IpAddr]) -> Result<(), &'static str> {
    let is_on_loopback = match registry.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    let is_forbidden = |&ip: &IpAddr| is_local(ip) && !(is_on_loopback && ip.is_loopback());
    if url.scheme() == "http" && registry.scheme() != "http" {
        Err("which is plain HTTP")
    } else if url.origin() != registry.origin() && addresses.iter().any(is_forbidden) {
        Err("which is a loopback or link-local address")
    } else {
        Ok(())
    }
}

/// Where the answer to a request for `url` points.
pub fn location(url: &Url, response: &HttpResponse) -> Result<Url> {
    response
        .header("location")
        .find_map(|location| url.join(location).ok())
        .ok_or_else(|| failed(format!("an answer of {} has no Location", response.status)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_points_neither_out_of_tls_nor_to_the_clients_own_machine() {
        for (registry, url, address, is_allowed) in [
            ("https://a.example", "https://b.example", "10.0.0.1", true),
            ("https://a.example", "https://a.example", "127.0.0.1", true),
            ("https://a.example", "http://a.example", "10.0.0.1", false),
            ("https://a.example", "https://b.example", "127.0.0.1", false),
            ("http://a.example", "http://b.example", "10.0.0.1", true),
            ("http://a.example", "http://a.example:81", "::1", false),
            ("http://a.example", "http://b.example", "169.254.0.1", false),
            ("http://localhost", "http://b.example", "127.0.0.1", true),
            ("http://127.0.0.1", "http://b.example", "169.254.0.1", false),
        ] {
            let from = registry.parse().unwrap();
            let to = url.parse().unwrap();
            let verdict = check_destination(&from, &to, &[address.parse().unwrap()]);
            assert_eq!(verdict.is_ok(), is_allowed, "{registry} {url} {address}");
        }
    }
}
