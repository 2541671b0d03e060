//! The parts of a ProxmoxMachine that both API versions share.

use std::net::IpAddr;

use capwasm_sdk::kube::{Kind, Object, Resource};
use capwasm_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::disks::Disks;
use super::{Network, PROXMOX_NAME, Version, v1alpha1};
use crate::family::Family;
use crate::names::PROVIDER_ID_PREFIX;

const TAG: &str = r"^[a-zA-Z0-9_][a-zA-Z0-9_+.-]*$";

/// A ProxmoxMachine of either version.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ProxmoxMachine {
    pub spec: MachineSpec,
    pub status: MachineStatus<Value>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    /// The node that has the template `templateID`.
    pub source_node: String,
    /// The template to clone. No other kind of VM is cloned.
    #[serde(rename = "templateID")]
    pub template_id: Option<u64>,
    pub template_selector: Option<TemplateSelector>,
    /// The node to clone to, regardless of its free memory.
    pub target: String,
    /// The nodes to choose from, instead of the cluster's.
    pub allowed_nodes: Vec<String>,
    /// Whether the disks are copied, and not linked to the template's.
    #[schemars(extend("default" = true))]
    pub full: Option<bool>,
    /// The format of a full clone's disks.
    #[schemars(extend("enum" = ["raw", "qcow2", "vmdk"]))]
    pub format: String,
    /// The storage for a full clone's disks.
    pub storage: String,
    /// The storage for the ISO with the bootstrap data. The default is the plugin's setting, or
    /// else one of the node's own.
    #[schemars(pattern(PROXMOX_NAME))]
    pub iso_storage: String,
    /// The resource pool that the VM joins.
    pub pool: String,
    /// The snapshot to clone.
    pub snap_name: String,
    /// The VM's notes, instead of the template's. A line with the machine's mark is added.
    pub description: Option<String>,
    #[serde(rename = "vmIDRange")]
    pub vm_id_range: Option<IdRange>,
    /// The VM's ID, which the provider fills in.
    #[serde(rename = "virtualMachineID")]
    pub virtual_machine_id: Option<i64>,
    /// `proxmox://` and the VM's UUID, which the provider fills in. A machine that has one never
    /// clones another VM.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// The number of CPU sockets. The default is the template's.
    #[schemars(range(min = 1))]
    pub num_sockets: u64,
    /// The number of cores in each socket. The default is the template's.
    #[schemars(range(min = 1))]
    pub num_cores: u64,
    /// The memory in MiB. The default is the template's.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    pub disks: Disks,
    /// Tags to add to those that the VM inherits from its template.
    #[schemars(length(max = 256), inner(length(max = 256), pattern(TAG)))]
    pub tags: Vec<String>,
    pub high_availability: HighAvailability,
    pub checks: Checks,
    pub metadata_settings: MetadataSettings,
}

/// Finds the template by its tags, instead of `sourceNode` and `templateID`.
#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateSelector {
    /// The tags, in any case and order.
    #[schemars(length(min = 1), inner(pattern(TAG)))]
    pub match_tags: Vec<String>,
    /// `exact` selects the one template with these tags and no others, `uniqueSubset` the one with
    /// at least these tags, and `bestSubset` the one with these tags and the fewest others.
    #[serde(default)]
    pub match_policy: MatchPolicy,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MatchPolicy {
    #[default]
    Exact,
    UniqueSubset,
    BestSubset,
}

/// The IDs from which the VM gets the lowest free one.
#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.start <= self.end", "message": "end is below start"},
]))]
pub struct IdRange {
    /// The first ID of the range.
    #[schemars(range(min = 100, max = 999_999_999))]
    pub start: u64,
    /// The last ID of the range.
    #[schemars(range(min = 100, max = 999_999_999))]
    pub end: u64,
}

/// The VM's registration with Proxmox's HA manager.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct HighAvailability {
    /// Whether the VM is registered once the machine has joined its cluster.
    pub enabled: bool,
    /// An existing HA group to join, on Proxmox VE 8. The default is a group of the VM's own.
    #[schemars(pattern(PROXMOX_NAME))]
    pub group: String,
    /// An existing HA rule to join, on Proxmox VE 9. The default is a rule of the VM's own.
    #[schemars(pattern(PROXMOX_NAME))]
    pub rule: String,
}

/// The checks that a started VM must pass before the machine is ready.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Checks {
    /// Skips waiting for both the guest agent and cloud-init.
    pub skip_qemu_guest_agent: bool,
    /// Skips waiting for cloud-init, and checking that the guest has read its ISO.
    pub skip_cloud_init_status: bool,
}

/// Settings for cloud-init's `meta-data`.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct MetadataSettings {
    /// Whether to add `provider-id` to `meta-data`.
    #[serde(rename = "providerIDInjection")]
    pub provider_id_injection: bool,
}

/// The observed state of the VM.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus<Addresses: Default> {
    /// The VM's state: `pending`, `ready` or `notfound`.
    pub vm_status: String,
    /// Whether the ISO with the bootstrap data has been attached to the VM.
    pub bootstrap_data_provided: bool,
    /// The addresses of each device.
    pub ip_addresses: Addresses,
    /// The node that has the VM.
    pub proxmox_node: String,
    /// The ID of the Proxmox task that the machine is waiting for.
    pub task_ref: Option<String>,
    /// When the step of a failed task is tried again.
    #[schemars(extend("format" = "date-time"))]
    pub retry_after: Option<String>,
    /// The host adds this field and `failureMessage` to the schemas of the versions that have them.
    #[schemars(skip)]
    pub failure_reason: Option<String>,
    #[schemars(skip)]
    pub failure_message: Option<String>,
    /// The provider does not fill in this field.
    network: Vec<Value>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct DeviceAddresses {
    /// A device, or `default` for the addresses from the zone's pools.
    pub net: String,
    /// The device's IPv4 addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ipv4: Vec<String>,
    /// The device's IPv6 addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ipv6: Vec<String>,
}

impl MachineSpec {
    /// Returns the VM's ID, if one is set. The original provider writes -1 for none.
    pub fn vm_id(&self) -> Option<u64> {
        let id = self.virtual_machine_id.filter(|&id| id > 0);
        id.map(i64::unsigned_abs)
    }

    /// Returns the VM's UUID, if the machine has a provider ID.
    pub fn uuid(&self) -> Option<String> {
        let id = self.provider_id.to_lowercase();
        id.strip_prefix(PROVIDER_ID_PREFIX).map(str::to_owned)
    }
}

impl ProxmoxMachine {
    /// Returns the machine's network in the form of `v1alpha2`, with its default devices flagged.
    pub fn network(machine: &Object<Self>) -> Result<Network> {
        let given = machine.field("spec.network");
        let invalid = |error| Error::no_retry("InvalidSpec", format!("network: {error}"));
        let mut network = match (given, Version::of(machine)) {
            (None, _) => Network::of_template(),
            (Some(given), Version::V1Alpha2) => Network::deserialize(given).map_err(invalid)?,
            (Some(given), Version::V1Alpha1) => v1alpha1::Network::deserialize(given)
                .map_err(invalid)?
                .convert()?,
        };
        network.flag_defaults();
        Ok(network)
    }

    /// Returns the device that has this address according to the status.
    pub fn device_with(&self, address: IpAddr) -> Option<&str> {
        let key = Family::of(address).pick("ipv4", "ipv6");
        let address = Value::from(address.to_string());
        let has_it = |entry: &Value| match &entry[key] {
            Value::Array(addresses) => addresses.contains(&address) && entry["net"] != "default",
            single => *single == address,
        };
        match &self.status.ip_addresses {
            Value::Array(entries) => entries.iter().find(|it| has_it(it))?["net"].as_str(),
            entries => Some(entries.as_object()?.iter().find(|it| has_it(it.1))?.0),
        }
    }

    pub fn set_ip_addresses(machine: &mut Object<Self>, devices: &[DeviceAddresses]) -> Result<()> {
        machine.status.ip_addresses = match Version::of(machine) {
            Version::V1Alpha1 => serde_json::to_value(v1alpha1::ip_addresses(devices))?,
            Version::V1Alpha2 => serde_json::to_value(devices)?,
        };
        Ok(())
    }
}

impl Resource for ProxmoxMachine {
    const KIND: Kind = super::machine_kind("");
}

/// Returns the validation rules. They are on the root object rather than on `spec`, so that a
/// template may be incomplete and may be edited.
pub(super) fn rules() -> Value {
    json!([{
        "rule": "has(self.spec.sourceNode) != has(self.spec.templateSelector) \
            && has(self.spec.templateID) != has(self.spec.templateSelector)",
        "message": "either sourceNode and templateID, or templateSelector, is needed",
    }, {
        "rule": "self.spec.full || !has(self.spec.format) && !has(self.spec.storage)",
        "message": "format and storage need full to be true",
    }, {
        "rule": "(has(self.spec.tags) ? self.spec.tags : []) \
            == (has(oldSelf.spec.tags) ? oldSelf.spec.tags : [])",
        "message": "tags are immutable",
    }, {
        "rule": "!oldSelf.spec.?disks.?bootVolume.hasValue() \
            || self.spec.?disks.?bootVolume.hasValue() \
            && self.spec.disks.bootVolume == oldSelf.spec.disks.bootVolume",
        "message": "disks.bootVolume is immutable",
    }, {
        "rule": "(has(self.spec.disks) && has(self.spec.disks.additionalVolumes) \
            ? self.spec.disks.additionalVolumes : []) \
            == (has(oldSelf.spec.disks) && has(oldSelf.spec.disks.additionalVolumes) \
            ? oldSelf.spec.disks.additionalVolumes : [])",
        "message": "disks.additionalVolumes is immutable",
    }])
}
