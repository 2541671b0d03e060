//! The step that sends an HTTP request.

use std::collections::BTreeMap;
use std::time::Duration;

use capwasm_sdk::Result;
use capwasm_sdk::http::Request;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct HttpStep {
    url: String,
    method: Option<String>,
    headers: BTreeMap<String, String>,
    body: String,
    timeout_ms: Option<u64>,
    ca: Option<String>,
    insecure: bool,
}

impl HttpStep {
    pub fn send(self) -> Result<Value> {
        let mut request = Request::new(self.method.as_deref().unwrap_or("GET"), self.url)
            .body(self.body)
            .skip_tls_verification(self.insecure);
        request.headers.extend(self.headers);
        request.timeout = self.timeout_ms.map(Duration::from_millis);
        request.trusted_ca = self.ca;
        let response = request.send()?;
        Ok(json!({
            "status": response.status,
            "phrase": response.reason_phrase,
            "headers": BTreeMap::from_iter(response.headers),
            "length": response.body.len(),
        }))
    }
}
