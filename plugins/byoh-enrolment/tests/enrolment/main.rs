//! Tests of the plugin's decisions on the SDK's fake host.

mod approval;
mod description;
mod tokens;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use capwasm_sdk::plugin::Verb;
use capwasm_sdk::testing::{FakeHost, Fault, Outcome};
use serde_json::{Value, json};

const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io/v1beta1";

fn host_with(settings: Value) -> FakeHost {
    FakeHost::new(capwasm_byoh_enrolment::plugin, settings).unwrap()
}

fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}
