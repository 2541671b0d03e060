//! An API command with its parameters, and how it is signed.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capwasm_sdk::time;
use hmac::{Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha1::Sha1;

/// The characters that the server escapes when it checks a signature. Unlike in RFC 3986, they
/// include `~` and exclude `*`.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'*');

/// A user's API keys.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Keys {
    pub apikey: String,
    pub secretkey: String,
}

#[derive(Clone)]
#[must_use]
pub struct Call {
    pub command: &'static str,
    /// The parameters, sorted in the order in which the server signs them.
    parameters: BTreeMap<String, String>,
}

pub(super) struct Signed {
    /// The encoded parameters, for use as a query string or a form body.
    pub form: String,
    pub signature: String,
}

impl Call {
    pub fn new(command: &'static str) -> Self {
        Self {
            command,
            parameters: BTreeMap::new(),
        }
    }

    pub fn with(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.insert(name.into(), value.to_string());
        self
    }

    /// Leaves the parameter out if the value is empty.
    pub fn with_non_empty(self, name: impl Into<String>, value: &str) -> Self {
        match value {
            "" => self,
            _ => self.with(name, value),
        }
    }

    pub(super) fn sign(&self, keys: &Keys, expires: Duration) -> Signed {
        let call = self
            .clone()
            .with("command", self.command)
            .with("response", "json")
            .with("apikey", &keys.apikey)
            .with("signatureversion", 3)
            .with("expires", time::format(expires));
        let signature = signature(&call.join(str::to_owned), &keys.secretkey);
        let call = call.with("signature", &signature);
        // Names are escaped too, because users choose the keys of `details`.
        let form = call.join(|name| escape(name).to_string());
        Signed { form, signature }
    }

    fn join(&self, encode_name: impl Fn(&str) -> String) -> String {
        let pairs = self.parameters.iter();
        let pairs = pairs.map(|(name, value)| format!("{}={}", encode_name(name), escape(value)));
        pairs.collect::<Vec<_>>().join("&")
    }
}

fn signature(text: &str, secret: &str) -> String {
    let mac = Hmac::<Sha1>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    let mac = mac.chain_update(text.to_lowercase());
    BASE64_STANDARD.encode(mac.finalize().into_bytes())
}

pub(super) fn escape(text: &str) -> PercentEncode<'_> {
    utf8_percent_encode(text, ESCAPED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sign(call: Call) -> Signed {
        let keys = Keys {
            apikey: "key".into(),
            secretkey: "secret".into(),
        };
        call.sign(&keys, time::parse("2030-01-01T00:00:00Z").unwrap())
    }

    #[test]
    fn values_are_signed_as_the_server_escapes_them() {
        let signed = sign(Call::new("listZones").with("name", "a b*~+"));
        assert_eq!(signed.signature, "WBmykaH4CgjTNRyU3GTtpTF8uN4=");
        assert!(signed.form.contains("&name=a%20b*%7E%2B&"));
    }

    #[test]
    fn a_name_cannot_add_a_parameter() {
        let signed = sign(Call::new("deployVirtualMachine").with("details[0].a&size=9", "b"));
        assert!(signed.form.contains("&details%5B0%5D.a%26size%3D9=b&"));
    }
}
