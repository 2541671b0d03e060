//! The schemas of `v1alpha1`, and the conversion of its network configuration to `v1alpha2`.
#![expect(dead_code, reason = "some types only give a schema")]

use std::collections::BTreeMap;

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::{Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ipam::PoolRef;
use super::machine::{self, MachineStatus};
use super::network::{Nic, policy_rule};
use super::{Device, DeviceAddresses, MachineSpec, Routing, Vrf, cluster, without};
use crate::family::Family;

/// The fields of the shared types that only `v1alpha2` has.
const OTHER_VERSION_FIELDS: &[&str] = &[
    "zone",
    "zoneConfig",
    "inClusterIPPoolRef",
    "inClusterZoneRef",
    "matchPolicy",
    "is6",
];

/// The IP pools and the credentials that a cluster's machines share.
#[derive(JsonSchema)]
#[schemars(
    transform = without(OTHER_VERSION_FIELDS),
    extend("x-kubernetes-validations" = cluster::rules()),
)]
pub struct Cluster {
    spec: ClusterSpec,
    status: Option<ClusterStatus>,
}

/// The observed state of the cluster.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClusterStatus {
    #[serde(flatten)]
    common: cluster::Status,
    /// The availability zones, by their names.
    failure_domains: Option<BTreeMap<String, FailureDomain>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FailureDomain {
    /// Whether control-plane machines may go there.
    control_plane: Option<bool>,
}

/// The pools, the credentials and the nodes.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClusterSpec {
    #[serde(flatten)]
    common: cluster::Spec,
    /// This field has no effect.
    clone_spec: Option<Value>,
}

/// A VM that is cloned from a template.
#[derive(JsonSchema)]
#[schemars(
    transform = without(OTHER_VERSION_FIELDS),
    extend("x-kubernetes-validations" = machine::rules()),
)]
pub struct Machine {
    spec: Spec,
    status: Option<MachineStatus<BTreeMap<String, Addresses>>>,
}

/// What to clone, and what to change in the clone.
#[derive(JsonSchema)]
struct Spec {
    #[serde(flatten)]
    common: MachineSpec,
    network: Option<Network>,
}

/// The VM's NICs, and how its guest uses them. Without it, the template's `net0` is used.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["default"]))]
pub struct Network {
    /// The device `net0`, which becomes `eth0`. It takes its addresses from the cluster's pools,
    /// unless it names its own.
    default: Option<BaseDevice>,
    /// Further NICs, which become `eth1`, `eth2` and so on in this order.
    #[schemars(length(max = 31))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    additional_devices: Vec<AdditionalDevice>,
    /// The VRFs, each of which is a routing table with its own devices.
    #[schemars(length(max = 32))]
    vrfs: Vec<Vrf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["bridge"]))]
struct BaseDevice {
    #[serde(flatten)]
    nic: Nic,
    /// The pool of the device's IPv4 address.
    ipv4_pool_ref: Option<PoolRef>,
    /// The pool of the device's IPv6 address.
    ipv6_pool_ref: Option<PoolRef>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [policy_rule(), {
    "rule": "has(self.ipv4PoolRef) || has(self.ipv6PoolRef) \
        || self.?dhcp4.orValue(false) || self.?dhcp6.orValue(false)",
    "message": "an additional device needs ipv4PoolRef, ipv6PoolRef, dhcp4 or dhcp6",
}]))]
struct AdditionalDevice {
    /// The device's name in Proxmox, from `net1` on.
    #[schemars(pattern(r"^net[1-9][0-9]*$"))]
    name: String,
    #[serde(flatten)]
    base: BaseDevice,
    /// The MTU that the guest sets.
    #[schemars(range(min = 1280, max = 65520))]
    link_mtu: Option<u32>,
    #[serde(flatten)]
    routing: Routing,
}

#[derive(Serialize, JsonSchema)]
pub struct Addresses {
    /// The device's IPv4 address.
    ipv4: Option<String>,
    /// The device's IPv6 address.
    ipv6: Option<String>,
}

impl Network {
    pub fn convert(self) -> Result<super::Network> {
        let first = self
            .default
            .ok_or_else(|| Error::no_retry("InvalidSpec", "network.default is missing"))?;
        let first = Device {
            link_mtu: first.nic.mtu.filter(|&mtu| mtu != 1),
            ..first.convert()
        };
        let further = self.additional_devices.into_iter().map(|device| Device {
            name: device.name,
            link_mtu: device.link_mtu,
            routing: device.routing,
            ..device.base.convert()
        });
        Ok(super::Network {
            zone: String::new(),
            network_devices: [first].into_iter().chain(further).collect(),
            vrfs: self.vrfs,
        })
    }
}

impl BaseDevice {
    fn convert(self) -> Device {
        let pools = Family::ALL
            .into_iter()
            .zip([self.ipv4_pool_ref, self.ipv6_pool_ref]);
        let pools = pools.filter_map(|(family, pool)| Some(pool?.of_family(family)));
        Device {
            nic: self.nic,
            ip_pool_ref: pools.collect(),
            ..Device::default()
        }
    }
}

pub fn ip_addresses(devices: &[DeviceAddresses]) -> BTreeMap<&str, Addresses> {
    let devices = devices.iter().filter(|device| device.net != "default");
    let first = |device: &DeviceAddresses| Addresses {
        ipv4: device.ipv4.first().cloned(),
        ipv6: device.ipv6.first().cloned(),
    };
    devices
        .map(|device| (&*device.net, first(device)))
        .collect()
}

impl Resource for Cluster {
    const KIND: Kind = super::cluster_kind("v1alpha1");
}

impl Resource for Machine {
    const KIND: Kind = super::machine_kind("v1alpha1");
}
