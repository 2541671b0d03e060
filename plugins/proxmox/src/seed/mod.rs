//! Builds the NoCloud seed image, which gives a VM its identity, network and bootstrap data.

mod ignition;
mod iso;

use capwasm_sdk::capi::Bootstrap;
use capwasm_sdk::{Error, Result};
use serde_json::{Value, json};

use crate::names::PROVIDER_ID_PREFIX;
use crate::network::{Lease, NetworkConfig, netplan};

/// Makes cloud-init rely on its cache once the ISO is gone. Otherwise it can take the next boot for
/// a new machine's, and replace the static addresses with DHCP.
/// The key belongs in cloud-init's own configuration, and is not valid in a `#cloud-config`.
const VENDOR_DATA: &str = "#!/bin/sh
echo 'manual_cache_clean: true' >/etc/cloud/cloud.cfg.d/90-capwasm.cfg
";

pub struct Seed<'a> {
    pub hostname: &'a str,
    pub uuid: &'a str,
    pub kubernetes_version: Option<&'a str>,
    pub injects_provider_id: bool,
    pub network_config: NetworkConfig,
    pub leases: &'a [Lease],
}

enum Format {
    CloudConfig,
    Ignition,
}

impl Format {
    fn of(bootstrap: &Bootstrap) -> Result<Self> {
        match bootstrap.format.as_deref().unwrap_or_default().trim() {
            "" | "cloud-config" => Ok(Self::CloudConfig),
            "ignition" => Ok(Self::Ignition),
            other => {
                let message =
                    format!("the bootstrap format is {other:?}, not cloud-config or ignition");
                Err(Error::no_retry("UnknownBootstrapFormat", message))
            }
        }
    }
}

/// Fails if no image can be built from this bootstrap data.
pub fn check(bootstrap: &Bootstrap) -> Result<()> {
    match Format::of(bootstrap)? {
        Format::CloudConfig => Ok(()),
        Format::Ignition => ignition::parse(bootstrap).map(drop),
    }
}

pub fn is_ignition(bootstrap: &Bootstrap) -> bool {
    matches!(Format::of(bootstrap), Ok(Format::Ignition))
}

impl Seed<'_> {
    pub fn image(&self, bootstrap: &Bootstrap) -> Result<Vec<u8>> {
        let (user_data, network) = match Format::of(bootstrap)? {
            Format::CloudConfig => (bootstrap.to_vec(), netplan::document(&self.network_config)),
            Format::Ignition => (
                ignition::extend(bootstrap, self)?,
                json!({"version": 1, "config": []}),
            ),
        };
        // JSON is valid YAML, and its quotes keep an address or a MAC from being read as a number.
        let [meta_data, network] = [self.meta_data(), network].map(|value| format!("{value:#}\n"));
        let files = [
            ("meta-data", meta_data.as_bytes()),
            ("network-config", network.as_bytes()),
            ("user-data", &user_data),
            ("vendor-data", VENDOR_DATA.as_bytes()),
        ];
        Ok(iso::image("cidata", &files))
    }

    fn provider_id(&self) -> String {
        format!("{PROVIDER_ID_PREFIX}{}", self.uuid)
    }

    fn meta_data(&self) -> Value {
        let mut data = json!({
            "instance-id": self.uuid,
            "local-hostname": self.hostname,
            "hostname": self.hostname,
        });
        if let Some(version) = self.kubernetes_version.filter(|it| !it.is_empty()) {
            data["kubernetes-version"] = version.into();
        }
        if self.injects_provider_id {
            data["provider-id"] = self.provider_id().into();
        }
        data
    }
}
