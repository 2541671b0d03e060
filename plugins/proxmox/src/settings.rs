//! The plugin's settings, and the intervals that are derived from them.

use std::time::Duration;

use capwasm_sdk::time::Period;
use capwasm_sdk::{Result, pass};
use serde::Deserialize;

use crate::kinds::{MachineSpec, Version};

/// The length of [`long_period`], in poll periods.
pub const LONG_PERIODS: u32 = 6;

/// The settings that an administrator can give the plugin.
#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    /// This field and the next four are the credentials of clusters without a `credentialsRef`.
    #[serde(alias = "PROXMOX_URL")]
    pub(crate) url: String,
    #[serde(alias = "PROXMOX_TOKEN")]
    pub(crate) token: String,
    #[serde(alias = "PROXMOX_SECRET")]
    pub(crate) secret: String,
    pub(crate) root_ca: String,
    pub(crate) insecure: String,
    /// The storage for the ISOs of machines that name none.
    pub(crate) iso_storage: String,
    /// How often Proxmox is polled about work in progress.
    pub(crate) poll_period: Period,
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
            iso_storage: String::new(),
            poll_period: Period::from_secs(10),
            cross_namespace: false,
            crds: Version::V1Alpha2,
        }
    }
}

/// Returns the storage that is named for a machine's ISO, or an empty string if none is.
pub fn iso_storage(spec: &MachineSpec) -> Result<String> {
    if spec.iso_storage.is_empty() {
        Ok(pass::settings::<Settings>()?.iso_storage.trim().to_owned())
    } else {
        Ok(spec.iso_storage.clone())
    }
}

pub fn poll_period() -> Result<Duration> {
    Ok(*pass::settings::<Settings>()?.poll_period)
}

/// How often a cluster checks that Proxmox is reachable, which takes one small request.
pub fn probe_period() -> Result<Duration> {
    Ok(poll_period()? * 3)
}

/// The delay before a failed task or an unanswered request is retried.
pub fn long_period() -> Result<Duration> {
    Ok(poll_period()? * LONG_PERIODS)
}

/// How long to wait for an unreachable node, or for a VM whose installation is not recorded.
pub fn unreachable_timeout() -> Result<Duration> {
    Ok(poll_period()? * 60)
}
