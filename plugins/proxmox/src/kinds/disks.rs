//! The disks of a ProxmoxMachine.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PROXMOX_NAME;

/// Changes to the template's disks.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Disks {
    pub boot_volume: Option<BootVolume>,
    /// Empty disks that are added before the first start, and destroyed with the VM.
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["disk"]))]
    pub additional_volumes: Vec<AdditionalVolume>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(self.?ssd.orValue(false) && self.disk.startsWith('virtio')) \
        && !(self.?iothread.orValue(false) && self.disk.startsWith('sata'))",
    "message": "a virtio disk cannot have ssd, and a sata disk cannot have iothread",
}]))]
pub struct AdditionalVolume {
    /// The disk's device, such as `scsi1`, which the template must not have.
    #[schemars(length(max = 8))]
    #[schemars(pattern(r"^(scsi([12]?[0-9]|30)|virtio([0-9]|1[0-5])|sata[0-5])$"))]
    pub disk: String,
    /// The disk's size in GiB.
    #[schemars(range(min = 1))]
    pub size_gb: u64,
    /// The disk's storage. The default is that of the boot disk.
    #[serde(default)]
    #[schemars(length(max = 128), pattern(PROXMOX_NAME))]
    pub storage: String,
    /// The disk's format. The default is the storage's.
    #[serde(default)]
    #[schemars(extend("enum" = ["raw", "qcow2", "vmdk"]))]
    pub format: String,
    /// Whether space that the guest frees goes back to the storage.
    #[serde(default)]
    pub discard: bool,
    /// Whether the disk gets a thread of its own.
    #[serde(default)]
    pub iothread: bool,
    /// Whether the guest sees a solid-state disk.
    #[serde(default)]
    pub ssd: bool,
}

/// A disk that is grown before the first start.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BootVolume {
    /// The disk's device, such as `scsi0`.
    pub disk: String,
    /// The disk's size in GiB. A larger disk stays as it is.
    #[schemars(range(min = 5))]
    pub size_gb: u64,
}
