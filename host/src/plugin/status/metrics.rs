//! The metrics `capwasm_plugin_ready` and `capwasm_plugin_revision_info`.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::capi::conditions::Condition;
use crate::plugin::revision::Revision;
use crate::util::metrics::{Sheet, Source, enlist};

/// The values for one value of the label `track`, which is `stable` or `canary`.
pub struct TrackMetrics {
    track: &'static str,
    condition: Condition,
    /// The short digest and the version of the revision that serves.
    revision: Option<(String, String)>,
}

impl TrackMetrics {
    pub fn new(
        track: &'static str,
        condition: &Condition,
        revision: Option<&Arc<Revision>>,
    ) -> Self {
        let labels = |it: &Arc<Revision>| {
            (
                it.manifest.digest.short().into(),
                it.description.version.clone(),
            )
        };
        Self {
            track,
            condition: condition.clone(),
            revision: revision.map(labels),
        }
    }
}

#[derive(Default)]
pub struct PluginMetrics(Mutex<Vec<TrackMetrics>>);

impl PluginMetrics {
    pub fn of(plugin: &str) -> Arc<Self> {
        enlist(&[("plugin", plugin)], Self::default)
    }

    pub fn set(&self, tracks: Vec<TrackMetrics>) {
        *self.0.lock() = tracks;
    }
}

impl Source for PluginMetrics {
    fn report(&self, sheet: &mut Sheet) {
        for TrackMetrics {
            track,
            condition,
            revision,
        } in self.0.lock().iter()
        {
            let track = ("track", *track);
            let help = "Whether the wanted revision runs.";
            let value = ConstGauge::new(i64::from(condition.status == "True"));
            let labels = [track, ("reason", &condition.reason)];
            sheet.add("capwasm_plugin_ready", help, &labels, value);
            if let Some((revision, version)) = revision {
                let help = "The revision that runs.";
                let labels = [track, ("revision", revision), ("version", version)];
                sheet.add(
                    "capwasm_plugin_revision_info",
                    help,
                    &labels,
                    ConstGauge::new(1_i64),
                );
            }
        }
    }
}
