//! The plugin's settings, and the intervals that are derived from them.

use std::time::Duration;

use capwasm_sdk::time::Period;
use capwasm_sdk::{Result, pass, secs};
use serde::Deserialize;

/// How many poll periods make a long period.
const LONG: u32 = 12;

/// The settings that an administrator can give the plugin.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// How often VMs are polled. The other intervals are derived from it.
    poll_period: Period,
    /// How long a VM may run without becoming a Node. There is no limit by default.
    pub(crate) node_timeout: Option<Period>,
    /// Whether all namespaces trust each other. The host then opens every Secret to them.
    pub(crate) cross_namespace: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            poll_period: Period::from_secs(5),
            node_timeout: None,
            cross_namespace: false,
        }
    }
}

impl Settings {
    /// Returns the poll period and the long period, within the host's limits for operations.
    pub(crate) fn operation_periods(&self) -> (Duration, Duration) {
        let limit = |period: Duration| period.clamp(Duration::from_millis(10), secs(24 * 60 * 60));
        (limit(*self.poll_period), limit(*self.poll_period * LONG))
    }
}

/// Whether namespaces may use each other's networks, addresses and groups.
pub fn cross_namespace() -> Result<bool> {
    Ok(pass::settings::<Settings>()?.cross_namespace)
}

/// How often VMs and jobs are polled.
pub fn poll_period() -> Result<Duration> {
    Ok(*pass::settings::<Settings>()?.poll_period)
}

/// How often other resources are polled, and the delay before a failed call is retried.
pub fn long_period() -> Result<Duration> {
    Ok(poll_period()? * LONG)
}
