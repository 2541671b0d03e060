//! Sends the requests that a Batch lists, once, and puts a line for each in its status.
//! `tests/e2e/host/wasi_http.rs` runs it.

#![cfg(target_family = "wasm")]

mod resources;
mod wasi_client;

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Condition, Kind, Resource};
use capwasm_sdk::plugin::{ControllerSpec, Crd};
use capwasm_sdk::{Controller, Done, Error, Plugin, Progress, Result, Subject};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    /// A URL that `describe` tries to get.
    describe_gets: Option<String>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct Batch {
    spec: BatchSpec,
    status: BatchStatus,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct BatchSpec {
    action: String,
    requests: Vec<Request>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct BatchStatus {
    results: Vec<String>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    url: String,
    headers: BTreeMap<String, String>,
    /// With a size, the request is a POST of that many bytes. Otherwise it is a GET.
    size: Option<u32>,
    timeout_ms: Option<u32>,
    /// What becomes of the body; see `wasi_client::start`.
    ending: String,
}

impl Request {
    fn method(&self) -> &'static str {
        self.size.map_or("GET", |_| "POST")
    }

    /// The bytes count up to a prime, so that a chunk in the wrong place shows.
    fn body(&self) -> Vec<u8> {
        let size = self.size.unwrap_or_default();
        (0..size).map(|index| (index % 251) as u8).collect()
    }

    fn show_response(&self, status: u16, echo_header: Option<&[u8]>, body: &[u8]) -> String {
        match echo_header.map(String::from_utf8_lossy) {
            Some(header) if body == self.body() => format!("{status} {header} the same body"),
            _ => format!("{status} with {} bytes", body.len()),
        }
    }

    fn send_with_sdk(&self) -> Result<String> {
        let mut request = http::Request::builder()
            .method(self.method())
            .uri(&self.url);
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = capwasm_sdk::http::send(request.body(self.body())?)?;
        let header = response.headers().get("x-echo").map(|it| it.as_bytes());
        Ok(self.show_response(response.status().as_u16(), header, response.body()))
    }
}

impl Resource for Batch {
    const KIND: Kind = Kind::new("libraries.capwasm.test", "v1", "Batch", "batches");
}

impl Controller for Batch {
    fn reconcile(batch: &mut Subject<Self>) -> Result<Progress> {
        if !batch.status.results.is_empty() {
            return Ok(Done(()));
        }
        let requests = &batch.spec.requests;
        batch.status.results = match batch.spec.action.as_str() {
            "send" => requests.iter().map(wasi_client::send).collect(),
            "overlap" => wasi_client::overlap(requests),
            "resources" => resources::exercise(),
            "hoard-headers" => resources::hoard_headers(),
            "sdk" => requests
                .iter()
                .map(Request::send_with_sdk)
                .collect::<Result<_>>()?,
            other => return Err(Error::new("UnknownAction", other)),
        };
        Ok(Done(()))
    }
}

fn plugin(settings: Settings) -> Result<Plugin> {
    if let Some(url) = settings.describe_gets {
        wasi_client::send(&Request {
            url,
            ..Request::default()
        });
    }
    Ok(Plugin::new("libraries-rust", "1.0.0")
        .controller(ControllerSpec::of::<Batch>().reports_ready(true))
        .crd(Crd::of::<Batch>()))
}

capwasm_sdk::plugin!(plugin);
