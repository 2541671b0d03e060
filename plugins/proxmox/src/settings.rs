//! What a site can choose.

use std::time::Duration;

use capwasm_sdk::time::Period;
use capwasm_sdk::{Result, pass};
use serde::Deserialize;

use crate::kinds::Version;

/// What a site can choose.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// With the next four, the credentials of clusters that have no `credentialsRef`.
    #[serde(alias = "PROXMOX_URL")]
    pub(crate) url: String,
    #[serde(alias = "PROXMOX_TOKEN")]
    pub(crate) token: String,
    #[serde(alias = "PROXMOX_SECRET")]
    pub(crate) secret: String,
    pub(crate) root_ca: String,
    pub(crate) insecure: String,
    /// How often Proxmox is asked about something that is under way.
    poll_period: Period,
    /// Whether all namespaces trust each other. The host then opens every Secret to them.
    pub(crate) cross_namespace: bool,
    /// The version that `capwasm crds` prints. The installed one decides what runs.
    pub(crate) crds: Version,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            url: String::new(),
            token: String::new(),
            secret: String::new(),
            root_ca: String::new(),
            insecure: String::new(),
            poll_period: Period::from_secs(10),
            cross_namespace: false,
            crds: Version::V1Alpha2,
        }
    }
}

pub fn period() -> Result<Duration> {
    Ok(*pass::settings::<Settings>()?.poll_period)
}

/// How often a cluster asks whether Proxmox answers. That is one small request.
pub fn probe_period() -> Result<Duration> {
    Ok(period()? * 3)
}

/// How long a failed task, or a request that went unanswered, is left alone.
pub fn long_period() -> Result<Duration> {
    Ok(period()? * 6)
}

/// How long a deletion waits for a silent node, or for a VM that nothing can place.
pub fn patience() -> Result<Duration> {
    Ok(period()? * 60)
}
