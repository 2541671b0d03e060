//! What a site can choose.

use std::time::Duration;

use capwasm_sdk::time::Period;
use capwasm_sdk::{Result, pass};
use serde::Deserialize;

/// What a site can choose.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// How often VMs are looked at. The other delays follow from it.
    poll_period: Period,
    /// How long a VM may run without becoming a Node, if there is to be a limit.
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

/// Whether namespaces may use each other's networks, addresses and groups.
pub fn cross_namespace() -> Result<bool> {
    Ok(pass::settings::<Settings>()?.cross_namespace)
}

/// How often VMs and jobs are looked at.
pub fn period() -> Result<Duration> {
    Ok(*pass::settings::<Settings>()?.poll_period)
}

/// How often the rest is looked at, and how long a call that went wrong is left alone.
pub fn long_period() -> Result<Duration> {
    Ok(period()? * 12)
}
