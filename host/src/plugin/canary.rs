//! A second revision of a plugin, which serves the subjects of some Clusters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::error::{LoadError, Reason};
use super::manifest::SELECTOR_KEY;
use super::track::{self, Track};
use crate::capi::controller_spec::ControllerSpec;
use crate::capi::subject::Binding;
use crate::kube::label_selector::LabelSelector;
use crate::plugin::loader::Revision;
use crate::reconcile::calls::authority::Ceiling;
use crate::util::digest::Digest;

/// How long its Clusters wait for a canary's first load. It is a guess at a slow pull.
const PATIENCE: Duration = Duration::from_secs(2 * 60);

#[derive(Default)]
pub struct Canary {
    pub track: Track,
    pub selector: Option<LabelSelector>,
    pub bindings: Vec<Arc<Binding>>,
    pub wanted: Option<Digest>,
    /// Why the wanted revision did not load.
    pub refusal: Option<LoadError>,
    /// Set while nothing serves its Clusters.
    awaited_until: Option<Instant>,
}

impl Canary {
    /// An awaited one may have been serving its Clusters on the last host. They wait for it, as
    /// the plugin's own revision may not understand what it wrote.
    pub fn new(ceiling: &Arc<Ceiling>, is_awaited: bool) -> Self {
        Self {
            track: Track::within(ceiling),
            awaited_until: is_awaited.then(|| Instant::now() + PATIENCE),
            ..Self::default()
        }
    }

    /// None unless its Clusters are waiting.
    pub fn patience_left(&self) -> Option<Duration> {
        (self.awaited_until).map(|until| until.saturating_duration_since(Instant::now()))
    }

    /// Takes in how a try at loading ended. The wait goes on only if that has decided nothing.
    pub fn conclude(&mut self, refusal: Option<LoadError>) {
        let reason = refusal.as_ref().map(|refusal| refusal.reason);
        let is_undecided = matches!(reason, Some(Reason::Pulling | Reason::Unavailable));
        (self.awaited_until).take_if(|until| !is_undecided || *until <= Instant::now());
        self.refusal = refusal;
    }

    /// A revision was chosen for the Clusters of its selector, so it stops when that changes.
    pub fn select(&mut self, head: &Value) -> Result<(), LoadError> {
        let selector = track::file(head, SELECTOR_KEY).and_then(|text| {
            let invalid =
                |error| Reason::InvalidManifest.because(format!("{SELECTOR_KEY}: {error}"));
            text.parse().map_err(invalid)
        });
        if self.selector.as_ref() != selector.as_ref().ok() {
            (self.track.running, self.selector) = (None, selector.clone().ok());
        }
        selector.map(drop)
    }

    /// What serves whom beside `stable`. It is an error if a loaded revision cannot.
    pub fn beside(
        &self,
        stable: Option<&Revision>,
    ) -> Result<Option<(&Arc<Revision>, &LabelSelector)>, LoadError> {
        let Some((own, selector)) = self.track.revision().zip(self.selector.as_ref()) else {
            return Ok(None);
        };
        let Some(stable) = stable else {
            return Err(
                Reason::CanaryMismatch.because("the plugin has no running revision of its own")
            );
        };
        let mut controllers = own.description.controllers.iter();
        let is_covered = |spec| {
            stable
                .description
                .controllers
                .iter()
                .any(|other| can_share(spec, other))
        };
        match controllers.find(|spec| !is_covered(spec)) {
            None => Ok(Some((own, selector))),
            Some(spec) => Err(Reason::CanaryMismatch.because(format!(
                "{stable} has no controller for {} with the same versions, role and finalizer",
                spec.name()
            ))),
        }
    }
}

/// Whether subjects can pass from either to the other, in one queue.
fn can_share(one: &ControllerSpec, other: &ControllerSpec) -> bool {
    let terms = |spec: &ControllerSpec| {
        let claim = (spec.role, spec.finalizer.clone(), spec.is_in_charge());
        (spec.name(), spec.versions.clone(), claim)
    };
    terms(one) == terms(other)
}
