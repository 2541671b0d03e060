//! Records every call of a pass with its answer.
//!
//! A pass is recorded if its subject has the annotation, or if it may have to be compared with an
//! earlier revision.

use jiff::Timestamp;

use super::recording::{ANNOTATION, Exchange, MAX_PASS_SIZE, Recording};
use super::replay::Replay;
use crate::debug::call_log::CallLayer;
use crate::kube::metadata::annotation;
use crate::kube::{CallResult, Key};
use crate::reconcile::{Invocation, Revision};
use crate::sandbox::{Call, Fault, HostCalls, Reply, RunResult, WasiInputs, WasiReadings};
use crate::util::format_version::Format;

/// Runs the plugin for one pass, and keeps the recording if one is needed.
#[derive(Default)]
pub struct Recorder {
    recording: Option<Recording>,
    /// The subject's annotation asks for the recording to be stored.
    is_requested: bool,
}

impl Recorder {
    pub async fn run<H: CallLayer>(&mut self, invocation: Invocation<'_>, host: H) -> RunResult<H> {
        let value = annotation(host.state().subject.staged.base(), ANNOTATION);
        self.is_requested = value.is_some_and(|it| it.trim().eq_ignore_ascii_case("true"));
        let is_needed = self.is_requested || invocation.may_be_compared;
        let mut seed = [0; 32];
        if !is_needed || getrandom::fill(&mut seed).is_err() {
            return invocation.run(host).await;
        }
        let began = Timestamp::now();
        let mut layer = RecordingLayer {
            inner: host,
            ambient: WasiInputs::new(WasiReadings::now(seed)),
            exchanges: Vec::new(),
            bytes: 0,
        };
        for call in Call::PASS_INPUTS {
            _ = layer.call(call).await;
        }
        let mut ended = invocation.run(layer).await;

        let ambient = ended.host.ambient.readings();
        let lacked_memory = matches!(ended.result, Err(Fault::BudgetUsedUp { .. }));
        let is_complete = ended.host.is_complete() && ambient.are_complete() && !lacked_memory;
        let exchanges = std::mem::take(&mut ended.host.exchanges);
        let revision = &invocation.config.revision;
        let state = ended.host.inner.state();
        self.recording = Some(Recording {
            format: Format,
            plugin: revision.plugin.to_string(),
            digest: revision.digest.clone(),
            limits: revision.environment.limits.into(),
            controller: state.subject.binding.spec.name(),
            object: state.subject.stored().key.to_string(),
            began,
            ambient,
            exchanges,
            prelude: Call::PASS_INPUTS.len(),
            ending: is_complete.then(|| ended.ending()),
            secrets: state.redactor.clone(),
        });
        ended.map_host(|layer| layer.inner)
    }

    /// Replays the recorded answers to `earlier`, with its own settings, and says whether it faults
    /// too. This has no effects, and returns false if `earlier` makes any other call.
    pub async fn would_also_fault(&self, earlier: &Revision) -> bool {
        let Some(mut recording) = self.recording.clone() else {
            return false;
        };
        for exchange in &mut recording.exchanges {
            if exchange.call == Call::Settings {
                exchange.answer = Some(Ok(Reply::Json(earlier.environment.settings.json.clone())));
            }
        }
        let namespace = Key::parse(&recording.object).namespace;
        let controller = recording.controller.clone();
        let replay = Replay::new(recording);
        let ended = earlier.reconcile(&controller, &namespace, replay).await;
        ended.host.has_answered_all() && ended.result.is_err_and(|fault| fault.is_plugins_fault())
    }

    /// Returns the recording if the subject asked for one.
    pub fn into_requested(self) -> Option<Recording> {
        self.recording.filter(|_| self.is_requested)
    }
}

/// Passes each call on, and keeps it with its answer until [`MAX_PASS_SIZE`] is reached.
struct RecordingLayer<H> {
    inner: H,
    ambient: WasiInputs,
    exchanges: Vec<Exchange>,
    bytes: usize,
}

impl<H> RecordingLayer<H> {
    fn is_complete(&self) -> bool {
        self.bytes <= MAX_PASS_SIZE.0
    }

    /// Counts the size of `value`, and says whether it still fits.
    fn fits(&mut self, value: &impl serde::Serialize) -> bool {
        if self.is_complete() {
            self.bytes += size_of::<Exchange>();
            self.bytes += serde_json::to_vec(value).map_or(0, |json| json.len());
        }
        self.is_complete()
    }
}

#[async_trait::async_trait]
impl<H: HostCalls> HostCalls for RecordingLayer<H> {
    async fn call(&mut self, call: Call) -> CallResult<Reply> {
        if !self.fits(&call) {
            return self.inner.call(call).await;
        }
        // The call is kept before its answer, which never comes if the pass runs out of time.
        self.exchanges.push(Exchange {
            call: call.clone(),
            answer: None,
        });
        let answer = self.inner.call(call).await;
        if let Some(mut last) = self.exchanges.pop().filter(|_| self.fits(&answer)) {
            last.answer = Some(answer.clone());
            self.exchanges.push(last);
        }
        answer
    }

    fn wasi_inputs(&self) -> Option<WasiInputs> {
        Some(self.ambient.clone())
    }
}
