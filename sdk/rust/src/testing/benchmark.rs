//! A host that only returns prepared JSON, so that capwasm's benchmark can time a pass natively. It
//! is not part of the SDK's public interface.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Outcome;
use super::current::run_with_host;
use crate::capi::Bootstrap;
use crate::host::{Change, Edit, Host, Phase, Query, SharedCall};
use crate::http::{Request, Response};
use crate::rules::node::NodeSelector;
use crate::rules::operation::OperationCall;
use crate::runtime::{EventType, Level};
use crate::{Plugin, Result};

/// The inputs of one pass.
#[derive(Clone)]
pub struct BenchmarkHost {
    pub settings: String,
    pub subject: String,
    /// The objects that each read finds, in the order of the reads.
    pub reads: std::vec::IntoIter<Vec<String>>,
}

impl BenchmarkHost {
    /// Runs one pass, as the export `reconcile` does.
    pub fn reconcile<S: DeserializeOwned>(
        self,
        build: fn(S) -> Result<Plugin>,
        controller: &str,
    ) -> Outcome {
        let plugin = Plugin::build(build, &self.settings);
        Outcome::of(run_with_host(self, || plugin?.run(controller)).1)
    }

    fn read(&mut self) -> Result<Vec<Value>> {
        let found = self.reads.next().unwrap_or_else(|| unexpected_call());
        let parse = |json: &String| Ok(serde_json::from_str(json)?);
        found.iter().map(parse).collect()
    }
}

fn unexpected_call() -> ! {
    panic!("a benchmark pass may only make its prepared reads, and stage changes")
}

impl Host for BenchmarkHost {
    fn phase(&mut self) -> Phase {
        Phase::Normal
    }

    fn subject(&mut self) -> Result<Value> {
        Ok(serde_json::from_str(&self.subject)?)
    }

    fn settings(&mut self) -> String {
        self.settings.clone()
    }

    fn lane(&mut self) -> u32 {
        0
    }

    fn cluster(&mut self, _: &[String]) -> Result<Option<Value>> {
        Ok(self.read()?.pop())
    }

    fn machine(&mut self, _: &[String]) -> Result<Option<Value>> {
        Ok(self.read()?.pop())
    }

    fn get(&mut self, _: &Query) -> Result<Option<Value>> {
        Ok(self.read()?.pop())
    }

    fn list(&mut self, _: &Query) -> Result<(Vec<Value>, Option<String>)> {
        Ok((self.read()?, None))
    }

    fn stage(&mut self, _: Change) -> Result<()> {
        Ok(())
    }

    fn remove_condition(&mut self, _: &str) {}

    fn block_move(&mut self, _: bool) {}

    fn requeue_after(&mut self, _: Duration) {}

    fn log(&mut self, _: Level, _: &str) {}

    fn event(&mut self, _: EventType, _: &str, _: &str) {}

    fn event_on(&mut self, _: &Query, _: EventType, _: &str, _: &str) -> Result<()> {
        unexpected_call()
    }

    fn mark(&mut self) -> Result<crate::Mark> {
        unexpected_call()
    }

    fn check_owner(&mut self, _: &str, _: Option<&str>, _: Option<&str>) -> Result<()> {
        unexpected_call()
    }

    fn set_reader(&mut self, _: Option<crate::Reader>) -> Result<()> {
        unexpected_call()
    }

    fn check_backend(&mut self, _: &str) -> Result<bool> {
        unexpected_call()
    }

    fn report_backend_unavailable(&mut self) {
        unexpected_call()
    }

    fn bootstrap_data(&mut self) -> Result<Option<Bootstrap>> {
        unexpected_call()
    }

    fn save(&mut self) -> Result<()> {
        unexpected_call()
    }

    fn create(&mut self, _: &Query, _: &Value) -> Result<Value> {
        unexpected_call()
    }

    fn state(&mut self) -> Result<Value> {
        unexpected_call()
    }

    fn claim_address(&mut self, _: &Value) -> Result<Option<Value>> {
        unexpected_call()
    }

    fn set_node_provider_id(&mut self, _: &NodeSelector, _: &str) -> Result<()> {
        Ok(())
    }

    fn operation(&mut self, _: OperationCall) -> Result<Option<Value>> {
        unexpected_call()
    }

    fn shared(&mut self, _: SharedCall<'_>) -> Result<Option<Value>> {
        unexpected_call()
    }

    fn patch(&mut self, _: &Query, _: &Value) -> Result<Value> {
        unexpected_call()
    }

    fn update(&mut self, _: &Query, _: &Value, _: &Edit) -> Result<Value> {
        unexpected_call()
    }

    fn delete(&mut self, _: &Query) -> Result<bool> {
        unexpected_call()
    }

    fn send(&mut self, _: &Request) -> Result<Response> {
        unexpected_call()
    }

    fn now(&mut self) -> Duration {
        unexpected_call()
    }

    fn random(&mut self, _: u32) -> Vec<u8> {
        unexpected_call()
    }

    fn memo_get(&mut self, _: &str) -> Option<Vec<u8>> {
        unexpected_call()
    }

    fn memo_set(&mut self, _: &str, _: &[u8], _: Duration) {
        unexpected_call()
    }

    fn memo_add(&mut self, _: &str, _: &[u8], _: Duration) -> bool {
        unexpected_call()
    }
}
