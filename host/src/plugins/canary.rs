//! A second revision of a plugin, which serves the subjects of some Clusters.

use std::sync::Arc;

use serde_json::Value;

use super::track::{self, Track};
use crate::controller::Revision;
use crate::load::{Reason, Refusal};
use crate::model::description::ControllerSpec;
use crate::model::label_selector::LabelSelector;
use crate::model::manifest::{Digest, SELECTOR_KEY};
use crate::write::Binding;

#[derive(Default)]
pub struct Canary {
    pub track: Track,
    pub selector: Option<LabelSelector>,
    pub bindings: Vec<Arc<Binding>>,
    pub wanted: Option<Digest>,
    /// Why the wanted revision did not load.
    pub refusal: Option<Refusal>,
}

impl Canary {
    /// A revision was chosen for the Clusters of its selector, so it stops when that changes.
    pub fn select(&mut self, head: &Value) -> Result<(), Refusal> {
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
    ) -> Result<Option<(&Arc<Revision>, &LabelSelector)>, Refusal> {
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
