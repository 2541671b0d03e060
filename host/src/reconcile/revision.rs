//! One loaded version of a plugin.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;

use super::calls::environment::Environment;
use super::capacity::{Capacity, Share};
use super::metrics::revision::RevisionMetrics;
use super::repeated_failures::Strikes;
use crate::debug::record::layer::RecordingLayer;
use crate::debug::record::recording::Recording;
use crate::debug::replay::Replay;
use crate::kube::selection::Key;
use crate::sandbox::call::{Call, Reply};
use crate::sandbox::description::Description;
use crate::sandbox::{Ended, Fault, Program};
use crate::util::digest::Digest;
use crate::util::format_version::Format;

/// It never changes. A pass keeps the one that it began with.
pub struct Revision {
    pub plugin: Arc<str>,
    /// The digest of the component.
    pub digest: Digest,
    /// How many strikes in one namespace roll it back there. `None` turns rollbacks off.
    pub failure_limit: Option<usize>,
    pub description: Description,
    pub environment: Arc<Environment>,
    pub strikes: Strikes,
    program: Program,
    pub share: Share,
}

impl Revision {
    pub fn new(
        plugin: Arc<str>,
        digest: Digest,
        failure_limit: Option<usize>,
        (program, description): (Program, Description),
        environment: Environment,
        host: &Arc<Capacity>,
    ) -> Arc<Self> {
        Arc::new(Self {
            share: Share::of(host, &plugin, environment.limits.slots),
            environment: Arc::new(environment),
            strikes: Strikes::default(),
            plugin,
            digest,
            failure_limit,
            description,
            program,
        })
    }

    /// They are exported for as long as they are held.
    pub fn metrics(&self) -> Arc<RevisionMetrics> {
        RevisionMetrics::of(&self.plugin, self.digest.short())
    }

    pub async fn reconcile(
        &self,
        controller: &str,
        witness: RecordingLayer,
    ) -> Ended<RecordingLayer> {
        let namespace = Arc::clone(&witness.live.subject.stored().key.namespace);
        let (limits, budgets) = (self.environment.limits, self.share.budgets(&namespace));
        let ended = self
            .program
            .reconcile(controller, witness, limits, budgets)
            .await;
        self.share.record_peak(&namespace, ended.peak_memory);
        let metrics = &ended.host.live.metrics;
        metrics.passed(
            ended.result.as_ref().ok(),
            ended.cpu_time,
            ended.peak_memory,
        );
        match &ended.result {
            Ok(_) => {}
            Err(Fault::Trap(_)) => _ = metrics.traps.inc(),
            Err(Fault::Limit(_) | Fault::Timeout(_)) => _ = metrics.limits_exceeded.inc(),
            // So that its next try waits for that much room.
            Err(Fault::Crowded { needed, .. }) => self.share.record_peak(&namespace, *needed),
        }
        ended
    }

    /// Whether it faults too, given the answers that another revision's pass got. This has no
    /// effect, and is false if it asks for anything else.
    pub async fn faults_on(&self, mut recording: Recording) -> bool {
        for exchange in &mut recording.exchanges {
            if exchange.call == Call::Settings {
                exchange.answer = Some(Ok(Reply::Json(self.environment.settings.json.clone())));
            }
        }
        let namespace = Key::parse(&recording.object).namespace;
        let (limits, budgets) = (self.environment.limits, self.share.budgets(&namespace));
        let controller = recording.controller.clone();
        let replay = Replay::new(recording);
        let ended = (self.program.reconcile(&controller, replay, limits, budgets)).await;
        ended.host.has_answered_all() && ended.result.is_err_and(|fault| fault.is_own_doing())
    }

    pub fn recording(
        &self,
        began: Timestamp,
        ended: &mut Ended<RecordingLayer>,
    ) -> Option<Recording> {
        let tape = ended.host.tape.take()?;
        let (live, ambient) = (&ended.host.live, tape.ambient.readings());
        let is_crowded = matches!(ended.result, Err(Fault::Crowded { .. }));
        Some(Recording {
            format: Format,
            plugin: self.plugin.to_string(),
            digest: self.digest.clone(),
            limits: self.environment.limits.into(),
            controller: live.subject.binding.spec.name(),
            object: live.subject.stored().key.to_string(),
            began,
            ending: (tape.is_whole() && ambient.are_whole() && !is_crowded).then(|| ended.ending()),
            prelude: Call::STANDING.len(),
            ambient,
            exchanges: tape.exchanges,
            secrets: live.redactor.clone(),
        })
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (version, digest) = (&self.description.version, self.digest.short());
        write!(f, "plugin {} {version} ({digest})", self.plugin)
    }
}
