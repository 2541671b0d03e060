//! The client for the Proxmox VE API.

pub mod agent;
pub mod credentials;
pub mod description;
pub mod drive;
pub mod guests;
pub mod ha;
mod lenient_numbers;
pub mod storage;
pub mod task;
pub mod vm;

use std::cell::Cell;
use std::fmt::Display;

use capwasm_sdk::http::{Request, Response, escape};
use capwasm_sdk::{Code, Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::credentials::Credentials;

pub struct Proxmox {
    pub credentials: Credentials,
    /// A fingerprint that identifies this Proxmox cluster or standalone node.
    pub installation: String,
    skips_verification: Cell<bool>,
}

/// The parameters of a request. A name may repeat.
#[derive(Default)]
#[must_use]
pub struct Form(Vec<String>);

impl Form {
    pub fn of(name: &str, value: impl Display) -> Self {
        Self::default().with(name, value)
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.push(format!("{}={}", escape(name), escape(value)));
        self
    }

    /// Leaves the parameter out if the value is empty.
    pub fn with_non_empty(self, name: &str, value: &str) -> Self {
        if value.is_empty() {
            self
        } else {
            self.with(name, value)
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Escapes a name for use in a path. Proxmox unescapes a path before it splits it, so a slash that
/// is escaped only once would lead to another endpoint. Some names come from annotations and
/// statuses, which users can edit.
fn segment(name: &str) -> String {
    escape(name.replace('/', "%2F")).to_string()
}

fn node_path(node: &str) -> String {
    format!("/nodes/{}", segment(node))
}

impl Proxmox {
    /// Reads the installation's fingerprint, which also checks that the token is accepted.
    pub fn connect(credentials: Credentials) -> Result<Self> {
        let mut api = Self {
            skips_verification: Cell::new(credentials.insecure == Some(true)),
            installation: String::new(),
            credentials,
        };
        api.installation = api.root_fingerprint()?;
        Ok(api)
    }

    /// Returns the fingerprint of the root certificate. Each installation generates its own, and
    /// all its nodes share it even if they serve other certificates. Reading it needs no privilege.
    fn root_fingerprint(&self) -> Result<String> {
        let path = "/nodes/localhost/certificates/info";
        let certificates: Vec<Value> = self.get(path)?;
        let is_root = |it: &&Value| it["filename"] == "pve-root-ca.pem";
        let root = certificates.iter().find(is_root);
        let fingerprint = root.and_then(|root| root["fingerprint"].as_str().map(str::to_uppercase));
        fingerprint.ok_or_else(|| guests::missing_field("its root certificate"))
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call("GET", path, Form::default())
    }

    fn call<T: DeserializeOwned>(&self, method: &str, path: &str, form: Form) -> Result<T> {
        let mut request = self.request(method, path);
        let form = form.0.join("&");
        if matches!(method, "POST" | "PUT") {
            let type_ = "application/x-www-form-urlencoded";
            request = request.header("content-type", type_).body(form);
        } else if !form.is_empty() {
            request.url = format!("{}?{form}", request.url);
        }
        self.send(path, request)
    }

    fn request(&self, method: &str, path: &str) -> Request {
        let root_ca = &self.credentials.root_ca;
        let request = Request::new(method, format!("{}/api2/json{path}", self.credentials.url))
            .header("authorization", &self.credentials.authorization)
            .skip_tls_verification(self.skips_verification.get());
        if root_ca.is_empty() {
            request
        } else {
            request.trust_ca(root_ca)
        }
    }

    /// Returns the reply's `data`.
    fn send<T: DeserializeOwned>(&self, path: &str, request: Request) -> Result<T> {
        #[derive(Deserialize)]
        struct Reply<T> {
            data: T,
        }
        let step = format!("{} {path}", request.method);
        let read = |response: Response| match response.status {
            200 => Ok(response.json::<Reply<T>>()?.data),
            _ => Err(self.response_error(&response)),
        };
        let data = self.exchange(request).and_then(read);
        data.map_err(|error| error.context(step))
    }

    /// Sends the request, and retries without TLS verification if that is allowed. The original
    /// provider accepts any certificate by default. This one does so only if the site has granted
    /// it, and the credentials set neither `insecure` nor `root_ca`.
    fn exchange(&self, request: Request) -> Result<Response> {
        let error = match request.send() {
            Err(error) if is_untrusted(&error) => error,
            answer => return answer,
        };
        if self.credentials.insecure.is_none() && self.credentials.root_ca.is_empty() {
            let answer = request.skip_tls_verification(true).send();
            if !matches!(&answer, Err(refusal) if refusal.code() == Some(Code::NotGranted)) {
                self.skips_verification.set(true);
                return answer;
            }
        }
        let source = self.credentials.source.of_root_ca();
        Err(error.context(format!(
            "{source} must vouch for the server, and url must use a name in its certificate"
        )))
    }

    fn response_error(&self, response: &Response) -> Error {
        // The text is in the status line. Newer servers repeat it, as a proxy may drop that.
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let text = body["message"].as_str().unwrap_or(&response.reason_phrase);
        let mut message = format!("Proxmox answered {} {}", response.status, text.trim());
        for (parameter, problem) in body["errors"].as_object().into_iter().flatten() {
            let problem = problem.as_str().unwrap_or_default().trim();
            message += &format!(" [{parameter}: {problem}]");
        }
        let reason = match response.status {
            400 => "InvalidRequest",
            401 => {
                message += &format!("; check token and secret in {}", self.credentials.source);
                "Unauthorized"
            }
            403 => "PermissionDenied",
            502..=504 | 595 | 596 => "ProxmoxUnreachable",
            _ => "ProxmoxError",
        };
        Error::new(reason, message).with_status(response.status)
    }
}

fn is_untrusted(error: &Error) -> bool {
    error.code() == Some(Code::NotSent) && error.to_string().contains("invalid peer certificate")
}

/// Whether a request that ended in this error certainly changed nothing.
pub fn was_refused(error: &Error) -> bool {
    match error.status() {
        // Proxmox starts no task when it returns an error, but the 500 may be a proxy's.
        Some(500) => !error.to_string().ends_with("Internal Server Error"),
        Some(status) => matches!(status, 300..=499 | 501 | 595),
        None => error.code().is_some_and(Code::changed_nothing),
    }
}

/// Whether the credentials or the grant are missing or wrong, so that retrying cannot help.
pub fn lacks_access(error: &Error) -> bool {
    let reasons = [
        "CredentialsNotFound",
        "InvalidCredentials",
        "InvalidSecret",
        "Unauthorized",
    ];
    reasons.contains(&error.reason())
        || error.code() == Some(Code::NotGranted)
        || is_untrusted(error)
}

/// Whether the request failed before it reached any node, so that trying another node is useless.
pub fn affects_every_node(error: &Error) -> bool {
    matches!(error.status(), Some(401)) || error.code().is_some_and(Code::changed_nothing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_cannot_add_a_parameter() {
        let form = Form::of("tags", "a;b+c&delete=scsi0");
        assert_eq!(form.0, ["tags=a%3Bb%2Bc%26delete%3Dscsi0"]);
    }

    #[test]
    fn a_name_cannot_add_a_segment_to_a_path() {
        assert_eq!(node_path("pve1/qemu/7"), "/nodes/pve1%252Fqemu%252F7");
    }
}
