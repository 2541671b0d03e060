//! Requests to one server, as one user.

use std::time::Duration;

use capwasm_sdk::http::{Request, Response, base_url};
use capwasm_sdk::{Error, Result, SecretRef, runtime, secs};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::{Call, Keys, Signed, escape};
use super::failure;

/// Allows for a server whose clock is ahead, and stays below the 15 minutes that one may
/// insist on.
pub const SIGNATURE_LIFETIME: Duration = secs(10 * 60);

#[derive(Clone)]
pub struct Session {
    pub(super) url: String,
    pub(super) keys: Keys,
    /// Where the keys are from, for the message that they are wrong.
    pub(super) keys_source: String,
    /// A memo entry that is void once the keys are refused.
    pub(super) remembered_as: Option<String>,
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
            remembered_as: None,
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

    pub fn change(&self, call: &Call) -> Result<Value> {
        let signed = self.sign(call);
        let request = Request::new("POST", &self.url)
            .header("content-type", "application/x-www-form-urlencoded")
            .body(signed.form);
        self.send(call, request, &signed.signature)
    }

    /// Every item under `key`, from all pages.
    pub fn list<T: DeserializeOwned>(&self, call: &Call, key: &str) -> Result<Vec<T>> {
        // A server refuses pages above its own size, which only an unpaged reply reveals.
        let mut reply = self.read(call)?;
        let mut items: Vec<T> = self.items(call, &mut reply, key)?;
        let size = items.len();
        // The count alone does not end the loop, since that of affinity groups can be wrong.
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
            .map_err(advise_on_trust)
            .and_then(|response| self.unwrap(&response, signature));
        reply.map_err(|error| error.context(call.command))
    }

    fn unwrap(&self, response: &Response, signature: &str) -> Result<Value> {
        let status = response.status;
        let Some(reply) = only_member(&response.body) else {
            let problem = format!("the answer has the status {status} and another format");
            return Err(self.not_cloudstack(problem).with_status(status));
        };
        if status == 200 && reply.get("errorcode").is_none() {
            return Ok(reply);
        }
        let mut text = reply["errortext"].as_str().unwrap_or_default().to_owned();
        // The host blanks out what it read from Secrets, but not an account's keys.
        for secret in [&self.keys.apikey, &self.keys.secretkey, signature] {
            if !secret.is_empty() {
                text = text.replace(secret, "[secret]");
                text = text.replace(&escape(secret).to_string(), "[secret]");
            }
        }
        let code = failure::code(&reply).unwrap_or(status);
        if code == 401 {
            text = format!("{text}; check {}, and the clocks", self.keys_source);
            if let Some(key) = &self.remembered_as {
                runtime::memo_set(key, &[], Duration::ZERO);
            }
        }
        Err(failure::answered(code, &text))
    }

    fn not_cloudstack(&self, problem: impl std::fmt::Display) -> Error {
        let message = format!(
            "{} does not answer as CloudStack's API: {problem}",
            self.url
        );
        Error::new(failure::FOREIGN_ANSWER, message)
    }
}

fn advise_on_trust(error: Error) -> Error {
    if !failure::says(&error, "UnknownIssuer") {
        return error;
    }
    error.context("the certificate's authority must be public, or in the Secret's key ca-cert")
}

/// A reply is an object under one key, whose spelling varies. Whatever else a proxy sends
/// must not pass for an empty list, which would mean that a VM is gone.
fn only_member(body: &[u8]) -> Option<Value> {
    let members: serde_json::Map<_, _> = serde_json::from_slice(body).ok()?;
    let [(key, reply)] = <[_; 1]>::try_from(Vec::from_iter(members)).ok()?;
    (key.to_lowercase().ends_with("response") && reply.is_object()).then_some(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_wrapped_reply_is_cloudstacks() {
        assert!(only_member(br#"{"listzonesresponse": {}}"#).is_some());
        for body in [
            "",
            "{}",
            "<html>",
            r#"{"error": {}}"#,
            r#"{"response": "ok"}"#,
        ] {
            assert_eq!(only_member(body.as_bytes()), None, "{body}");
        }
    }
}
