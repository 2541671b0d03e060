//! The metrics `capwasm_plugin_ready` and `capwasm_plugin_revision_info`.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::capi::Condition;
use crate::plugin::loaded_revision::Revision;
use crate::plugin::rollout::Rollout;
use crate::plugin::rollout::status::Conditions;
use crate::util::metrics::{Source, register};
use crate::util::{Digest, Scrape};

/// The values for one value of the label `track`, which is `stable` or `canary`.
struct Track {
    name: &'static str,
    condition: Condition,
    /// The digest and the version of the revision that serves.
    revision: Option<(Digest, String)>,
}

#[derive(Default)]
pub struct PluginMetrics(Mutex<Vec<Track>>);

impl PluginMetrics {
    pub fn of(plugin: &str) -> Arc<Self> {
        register(&[("plugin", plugin)], Self::default)
    }

    pub fn set(&self, rollout: &Rollout, conditions: &Conditions) {
        let track = |name, condition: &Condition, revision: Option<&Arc<Revision>>| Track {
            name,
            condition: condition.clone(),
            revision: revision
                .map(|it| (it.manifest.digest.clone(), it.description.version.clone())),
        };
        let stable = track("stable", &conditions.ready, rollout.stable_revision());
        let canary = conditions.canary.as_ref();
        let canary = canary.map(|it| track("canary", it, super::serving_canary(rollout)));
        *self.0.lock() = [stable].into_iter().chain(canary).collect();
    }
}

impl Source for PluginMetrics {
    fn report(&self, scrape: &mut Scrape) {
        for track in self.0.lock().iter() {
            let name = ("track", track.name);
            let help = "Whether the wanted revision runs.";
            let value = ConstGauge::new(i64::from(track.condition.status == "True"));
            let labels = [name, ("reason", &track.condition.reason)];
            scrape.add("capwasm_plugin_ready", help, &labels, value);
            if let Some((digest, version)) = &track.revision {
                let help = "The revision that runs.";
                let labels = [name, ("revision", digest.short()), ("version", version)];
                let value = ConstGauge::new(1_i64);
                scrape.add("capwasm_plugin_revision_info", help, &labels, value);
            }
        }
    }
}
