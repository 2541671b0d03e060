//! What a plugin's status says.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::util::metrics::{Sheet, Source, enlist};

/// How the stable revision or the canary is doing.
pub struct Standing {
    pub track: &'static str,
    pub is_ready: bool,
    pub reason: String,
    /// The short digest and the version of what serves.
    pub revision: Option<(String, String)>,
}

#[derive(Default)]
pub struct PluginMetrics(Mutex<Vec<Standing>>);

impl PluginMetrics {
    pub fn of(plugin: &str) -> Arc<Self> {
        enlist(&[("plugin", plugin)], Self::default)
    }

    pub fn set(&self, tracks: Vec<Standing>) {
        *self.0.lock() = tracks;
    }
}

impl Source for PluginMetrics {
    fn report(&self, sheet: &mut Sheet) {
        for standing in self.0.lock().iter() {
            let track = ("track", standing.track);
            let (name, help) = ("capwasm_plugin_ready", "Whether the wanted revision runs.");
            let value = ConstGauge::new(i64::from(standing.is_ready));
            sheet.add(name, help, &[track, ("reason", &standing.reason)], value);
            if let Some((revision, version)) = &standing.revision {
                let (name, help) = ("capwasm_plugin_revision_info", "The revision that runs.");
                let labels = [track, ("revision", revision), ("version", version)];
                sheet.add(name, help, &labels, ConstGauge::new(1_i64));
            }
        }
    }
}
