//! Sends signed requests to one server as one user, and decodes the replies.

use std::time::Duration;

use capwasm_sdk::http::{Request, Response, base_url};
use capwasm_sdk::{Error, Result, SecretRef, runtime, secs, shared};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::{Call, Keys, Signed, escape};
use super::failure;

/// How long a signature is valid. This allows for a server whose clock is ahead, and stays below
/// the limit of 15 minutes that a server may enforce.
pub const SIGNATURE_LIFETIME: Duration = secs(10 * 60);

#[derive(Clone, Serialize)]
pub struct Session {
    pub(super) url: String,
    pub(super) keys: Keys,
    /// Where the keys came from, for the message that says they were rejected.
    pub(super) keys_source: String,
    /// The key of the shared identity, which is dropped when the keys are rejected.
    pub(super) identity_key: String,
    verifies_tls: bool,
    trusted_ca: Option<String>,
}

impl Session {
    pub(super) fn from_secret(reference: &SecretRef) -> Result<Self> {
        let secret = reference.read()?;
        let verify = secret.optional("verify-ssl")?.unwrap_or_default();
        let Some(url) = base_url(secret.trimmed("api-url")?) else {
            let message = format!(
                "key api-url of Secret {} is not like https://cloud.example.com/client/api",
                reference.name
            );
            return Err(Error::no_retry("InvalidSecret", message));
        };
        Ok(Self {
            url: url.to_owned(),
            keys: Keys {
                apikey: secret.trimmed("api-key")?.to_owned(),
                secretkey: secret.trimmed("secret-key")?.to_owned(),
            },
            keys_source: format!("api-key and secret-key of Secret {}", reference.name),
            identity_key: String::new(),
            verifies_tls: verify != "false",
            trusted_ca: secret.optional("ca-cert")?.map(str::to_owned),
        })
    }

    /// Sends a command that changes nothing, and returns its reply without the wrapper.
    pub fn read(&self, call: &Call) -> Result<Value> {
        let signed = self.sign(call);
        let request = Request::new("GET", format!("{}?{}", self.url, signed.form));
        self.send(call, request, &signed.signature)
    }

    /// Sends a mutating command. Use [`failure::is_refusal`] to tell whether an error leaves the
    /// outcome unknown. Go through [`crate::jobs`], which records the call, unless the command has
    /// no job and does no harm if it arrives twice.
    pub fn change(&self, call: &Call) -> Result<Value> {
        let signed = self.sign(call);
        let request = Request::new("POST", &self.url)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(signed.form);
        self.send(call, request, &signed.signature)
    }

    /// Returns the items under `key` from every page of a list.
    pub fn list<T: DeserializeOwned>(&self, call: &Call, key: &str) -> Result<Vec<T>> {
        // A server rejects a page size above its own limit, which only an unpaged reply reveals.
        let mut reply = self.read(call)?;
        let mut items: Vec<T> = self.items(call, &mut reply, key)?;
        let size = items.len();
        // The count alone cannot end the loop, because it can be wrong for affinity groups.
        for page in 2.. {
            let count = reply["count"].as_u64().unwrap_or_default();
            if size == 0 || items.len() as u64 >= count {
                break;
            }
            reply = self.read(&call.clone().with("page", page).with("pagesize", size))?;
            let more = self.items(call, &mut reply, key)?;
            let is_last = more.len() < size;
            items.extend(more);
            if is_last {
                break;
            }
        }
        Ok(items)
    }

    fn items<T: DeserializeOwned>(
        &self,
        call: &Call,
        page: &mut Value,
        key: &str,
    ) -> Result<Vec<T>> {
        match page.get_mut(key).map(Value::take) {
            None => Ok(Vec::new()),
            Some(items) => serde_json::from_value(items)
                .map_err(|error| self.not_cloudstack(error).context(call.command)),
        }
    }

    fn sign(&self, call: &Call) -> Signed {
        call.sign(&self.keys, runtime::now() + SIGNATURE_LIFETIME)
    }

    fn send(&self, call: &Call, request: Request, signature: &str) -> Result<Value> {
        let mut request = request.skip_tls_verification(!self.verifies_tls);
        if let Some(pem) = &self.trusted_ca {
            request = request.trust_ca(pem);
        }
        let reply = request
            .send()
            .map_err(add_certificate_hint)
            .and_then(|response| self.decode(&response, signature));
        reply.map_err(|error| error.context(call.command))
    }

    fn decode(&self, response: &Response, signature: &str) -> Result<Value> {
        let status = response.status;
        let Some(reply) = extract_reply(&response.body) else {
            let problem = format!("the answer has the status {status} and another format");
            return Err(self.not_cloudstack(problem).with_status(status));
        };
        if status == 200 && reply.get("errorcode").is_none() {
            return Ok(reply);
        }
        let mut text = reply["errortext"].as_str().unwrap_or_default().to_owned();
        // The host redacts values that it read from Secrets, but not keys fetched for an account.
        for secret in [&self.keys.apikey, &self.keys.secretkey, signature] {
            if !secret.is_empty() {
                text = text.replace(secret, "[secret]");
                text = text.replace(&escape(secret).to_string(), "[secret]");
            }
        }
        let code = failure::code(&reply).unwrap_or(status);
        if code == 401 {
            text = format!("{text}; check {}, and the clocks", self.keys_source);
            shared::forget(&self.identity_key)?;
        }
        Err(failure::from_code(code, &text))
    }

    fn not_cloudstack(&self, problem: impl std::fmt::Display) -> Error {
        let message = format!(
            "{} does not answer as CloudStack's API: {problem}",
            self.url
        );
        Error::new(failure::INVALID_RESPONSE, message)
    }
}

fn add_certificate_hint(error: Error) -> Error {
    if !failure::message_contains(&error, "UnknownIssuer") {
        return error;
    }
    error.context("the certificate's authority must be public, or in the Secret's key ca-cert")
}

/// Extracts the reply, which is an object under a single key whose spelling varies. Any other body,
/// such as a proxy's, must not be read as an empty list, which would mean that a VM is gone.
fn extract_reply(body: &[u8]) -> Option<Value> {
    let members: serde_json::Map<_, _> = serde_json::from_slice(body).ok()?;
    let [(key, reply)] = <[_; 1]>::try_from(Vec::from_iter(members)).ok()?;
    (key.to_lowercase().ends_with("response") && reply.is_object()).then_some(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wrapped_reply_is_cloudstacks() {
        assert!(extract_reply(br#"{"listzonesresponse": {}}"#).is_some());
        for body in [
            "",
            "{}",
            "<html>",
            r#"{"error": {}}"#,
            r#"{"response": "ok"}"#,
        ] {
            assert_eq!(extract_reply(body.as_bytes()), None, "{body}");
        }
    }
}
