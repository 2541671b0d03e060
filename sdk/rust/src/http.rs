//! Sends HTTP requests to the origins that `plugin.yaml` grants.
//!
//! Bodies are buffered. The host never retries a request and follows no redirect.

use std::fmt::Display;
use std::time::Duration;

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Code, Error, Result, host};

/// Returns the URL without its trailing slashes, so that a path can be appended. Returns `None`
/// unless it is an HTTP or HTTPS URL with no query and no fragment.
///
/// ```
/// # use capwasm_sdk::http::base_url;
/// assert_eq!(base_url("https://a.example/api/"), Some("https://a.example/api"));
/// assert_eq!(base_url("a.example"), None);
/// assert_eq!(base_url("https://a.example/?page=1"), None);
/// ```
pub fn base_url(url: &str) -> Option<&str> {
    let url = url.trim_end_matches('/');
    let is_http = url.starts_with("https://") || url.starts_with("http://");
    (is_http && !url.contains(['?', '#'])).then_some(url)
}

/// Percent-encodes all but letters, digits and `-._~`, for a path segment, a query or a form.
pub fn escape(text: impl Display) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
        .remove(b'-')
        .remove(b'.')
        .remove(b'_')
        .remove(b'~');
    utf8_percent_encode(&text.to_string(), RESERVED).to_string()
}

/// Sends a request of the crate `http`, which is what generated API clients and request signers
/// build. For a timeout or TLS options, convert it to a [`Request`] with `try_from` first.
///
/// ```no_run
/// # fn main() -> capwasm_sdk::Result<()> {
/// let request = http::Request::post("https://acme.test/vms").body("{}")?;
/// assert!(capwasm_sdk::http::send(request)?.status().is_success());
/// # Ok(()) }
/// ```
pub fn send<B: Into<Vec<u8>>>(request: http::Request<B>) -> Result<http::Response<Vec<u8>>> {
    Request::try_from(request)?.send()?.try_into()
}

impl<B: Into<Vec<u8>>> TryFrom<http::Request<B>> for Request {
    type Error = Error;

    /// Leaves out the headers that the host sets. A `Host` must be that of the URL.
    fn try_from(request: http::Request<B>) -> Result<Self> {
        let (parts, body) = request.into_parts();
        let mut request = Self::new(parts.method.as_str(), parts.uri.to_string()).body(body);
        let authority = parts.uri.authority().map_or("", |it| it.as_str());
        for (name, value) in &parts.headers {
            let invalid =
                |_| Error::from_host(Code::Invalid, format!("the header {name} is not UTF-8"));
            let value = str::from_utf8(value.as_bytes()).map_err(invalid)?;
            let is_framing = [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING].contains(name);
            let is_own_host = name == HOST && value.eq_ignore_ascii_case(authority);
            if !is_framing && !is_own_host {
                request = request.header(name.as_str(), value);
            }
        }
        Ok(request)
    }
}

impl TryFrom<Response> for http::Response<Vec<u8>> {
    type Error = Error;

    fn try_from(response: Response) -> Result<Self> {
        let mut builder = http::Response::builder().status(response.status);
        for (name, value) in response.headers {
            builder = builder.header(name, value);
        }
        Ok(builder.body(response.body)?)
    }
}

/// An HTTP request. It has no `Debug`, because its URL, headers and body often contain credentials.
#[derive(Clone)]
#[must_use]
#[non_exhaustive]
pub struct Request {
    /// The HTTP method, such as `GET`.
    pub method: String,
    /// The URL, including its query string.
    pub url: String,
    /// The headers. The host adds `Host` and `Content-Length`.
    pub headers: Vec<(String, String)>,
    /// The body, which is empty if the request has none.
    pub body: Vec<u8>,
    /// The time limit for the whole exchange. The default is 30 seconds.
    pub timeout: Option<Duration>,
    /// PEM certificates to trust as well as the system's.
    pub trusted_ca: Option<String>,
    /// Whether those take the place of the system's.
    pub trusts_only_ca: bool,
    /// Whether any certificate is accepted.
    pub skips_tls_verification: bool,
    /// The certificate to present to a server that asks for one.
    pub client_certificate: Option<ClientCertificate>,
    /// The name to send in the TLS handshake and to verify, in place of the URL's host.
    pub server_name: Option<String>,
    /// The only certificate to accept, in PEM or as a SHA-256 fingerprint.
    pub pinned_certificate: Option<String>,
}

/// A client's certificate and its key. It has no `Debug`, so that the key is not logged.
#[derive(Clone)]
#[non_exhaustive]
pub struct ClientCertificate {
    /// The certificate and then any intermediates, in PEM.
    pub chain: String,
    /// The private key, in PEM.
    pub key: String,
}

impl Request {
    /// Creates a request with no headers and no body.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self {
            method: method.into(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
            timeout: None,
            trusted_ca: None,
            trusts_only_ca: false,
            skips_tls_verification: false,
            client_certificate: None,
            server_name: None,
            pinned_certificate: None,
        }
    }

    /// Adds a parameter to the URL's query string, escaped.
    ///
    /// ```
    /// # use capwasm_sdk::http::Request;
    /// let request = Request::new("GET", "https://acme.test/vms").query("name", "a&b/é");
    /// assert_eq!(request.query("cpus", 2).url, "https://acme.test/vms?name=a%26b%2F%C3%A9&cpus=2");
    /// ```
    pub fn query(mut self, name: &str, value: impl Display) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        self.url += &format!("{separator}{}={}", escape(name), escape(value));
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Sets the body.
    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = body.into();
        self
    }

    /// Sets a JSON body and its content type.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self
            .header("content-type", "application/json")
            .body(serde_json::to_vec(body)?))
    }

    /// Limits the time for the whole exchange. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Trusts these PEM certificates as well as the system's.
    pub fn trust_ca(mut self, pem: impl Into<String>) -> Self {
        self.trusted_ca = Some(pem.into());
        self.trusts_only_ca = false;
        self
    }

    /// Trusts these PEM certificates in place of the system's.
    pub fn trust_only_ca(self, pem: impl Into<String>) -> Self {
        Self {
            trusts_only_ca: true,
            ..self.trust_ca(pem)
        }
    }

    /// Accepts any certificate if `skip` is true, which needs the grant `insecureTls`.
    pub fn skip_tls_verification(mut self, skip: bool) -> Self {
        self.skips_tls_verification = skip;
        self
    }

    /// Presents a certificate to a server that asks for one. Both arguments are PEM: the
    /// certificate with any intermediates after it, and its key, not encrypted.
    pub fn client_certificate(mut self, chain: impl Into<String>, key: impl Into<String>) -> Self {
        self.client_certificate = Some(ClientCertificate {
            chain: chain.into(),
            key: key.into(),
        });
        self
    }

    /// Sends this name in the TLS handshake and verifies it, in place of the URL's host. The grant
    /// `http` must also cover `https://NAME:PORT`, where the port is the URL's.
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Accepts only this certificate, whatever its issuer, names and dates. It is PEM or a SHA-256
    /// fingerprint. The request cannot also trust a CA or skip verification.
    pub fn pin_certificate(mut self, pin: impl Into<String>) -> Self {
        self.pinned_certificate = Some(pin.into());
        self
    }

    /// Sends the request. Every HTTP status counts as a response, not as an error. After an error
    /// with the code `UnknownOutcome` or `TooLarge`, the server may have acted.
    pub fn send(&self) -> Result<Response> {
        host::with(|host| host.send(self))
    }
}

/// An HTTP response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code, such as 200.
    pub status: u16,
    /// The text after the code in the status line, where some servers put their error.
    pub reason_phrase: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The whole body.
    pub body: Vec<u8>,
}

impl Response {
    /// Creates a response, for the fake server of a test.
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            reason_phrase: String::new(),
            headers: Vec::new(),
            body: body.into(),
        }
    }

    /// Returns the first header of this name, ignoring case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let found = self
            .headers
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_str())
    }

    /// Turns a status other than 2xx into an error with the reason `HTTPError`. The
    /// message leaves the body out, which may echo credentials.
    pub fn error_for_status(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let message = format!("the server answered {} {}", self.status, self.reason_phrase);
        Err(Error::new("HTTPError", message.trim_end()).with_status(self.status))
    }

    /// Returns the body as text, with invalid UTF-8 replaced.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    /// Decodes a JSON body.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| {
            let message = format!(
                "cannot decode the server's answer ({}): {error}",
                self.status
            );
            Error::new("InvalidResponse", message)
        })
    }
}
