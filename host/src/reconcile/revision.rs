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
use crate::plugin::manifest::Manifest;
use crate::sandbox::call::{Call, Reply};
use crate::sandbox::description::Description;
use crate::sandbox::rival::Rival;
use crate::sandbox::{Ended, Fault, Program};
use crate::util::format_version::Format;

/// It never changes. A pass keeps the one that it began with.
pub struct Revision {
    pub plugin: Arc<str>,
    pub manifest: Manifest,
    pub description: Description,
    pub environment: Arc<Environment>,
    pub strikes: Strikes,
    program: Program,
    pub share: Share,
}

impl Revision {
    pub fn new(
        plugin: Arc<str>,
        manifest: Manifest,
        (program, description): (Program, Description),
        environment: Environment,
        host: &Arc<Capacity>,
    ) -> Arc<Self> {
        Arc::new(Self {
            share: Share::of(host, &plugin, environment.limits.slots),
            environment: Arc::new(environment),
            strikes: Strikes::default(),
            plugin,
            manifest,
            description,
            program,
        })
    }

    /// Whether running `other` instead would change nothing.
    pub fn is_same(&self, other: &Self) -> bool {
        self.manifest == other.manifest && self.environment.settings == other.environment.settings
    }

    /// Whether it is the same component with the same settings, grants and limits, from wherever.
    pub fn does_the_same_as(&self, other: &Self) -> bool {
        self.manifest.digest == other.manifest.digest
            && self.manifest.grants.is_like(&other.manifest.grants)
            && self.manifest.limits == other.manifest.limits
            && self.environment.settings == other.environment.settings
    }

    /// They are exported for as long as they are held.
    pub fn metrics(&self) -> Arc<RevisionMetrics> {
        RevisionMetrics::of(&self.plugin, self.manifest.digest.short())
    }

    pub fn rivals(&self) -> &[Rival] {
        (self.manifest.rivals.as_ref()).unwrap_or(&self.description.rivals)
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
            digest: self.manifest.digest.clone(),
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
        let (version, digest) = (&self.description.version, self.manifest.digest.short());
        write!(f, "plugin {} {version} ({digest})", self.plugin)
    }
}
