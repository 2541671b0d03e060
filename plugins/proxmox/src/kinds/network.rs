//! A machine's network configuration in the form of `v1alpha2`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ZonePools;
use super::ipam::PoolRef;
use crate::family::Family;
use crate::names::DEFAULT_ZONE;

/// The VM's NICs, and how its guest uses them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["networkDevices"]))]
pub struct Network {
    /// The cluster's zone whose pools provide the default addresses, instead of its top-level
    /// pools.
    pub zone: String,
    /// The NICs, which become `eth0`, `eth1` and so on in this order.
    #[schemars(length(max = 32), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "size(self.filter(device, device.?defaultIPv4.orValue(false))) <= 1 \
                && size(self.filter(device, device.?defaultIPv6.orValue(false))) <= 1",
            "message": "more than one device is the default for a family",
        }],
    ))]
    pub network_devices: Vec<Device>,
    /// The VRFs, each of which is a routing table with its own devices.
    #[schemars(length(max = 32))]
    pub vrfs: Vec<Vrf>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [policy_rule()]))]
pub struct Device {
    /// The device's name in Proxmox. The names count up from `net0`.
    #[schemars(pattern(r"^net[0-9]+$"), extend("default" = "net0"))]
    pub name: String,
    #[serde(flatten)]
    pub nic: Nic,
    /// The number of the device's packet queues.
    #[schemars(range(min = 1, max = 65535))]
    pub queues: Option<u32>,
    /// Whether the device gets an address from the zone's IPv4 pool. The default is the first
    /// device, unless that says `false` and has a pool of its own.
    #[serde(rename = "defaultIPv4")]
    pub default_ipv4: Option<bool>,
    /// Whether the device gets an address from the zone's IPv6 pool. The default is the first
    /// device, unless that says `false` and has a pool of its own.
    #[serde(rename = "defaultIPv6")]
    pub default_ipv6: Option<bool>,
    /// Pools that each give the device one more address.
    #[schemars(length(max = 64))]
    pub ip_pool_ref: Vec<PoolRef>,
    /// The MTU that the guest sets.
    #[schemars(range(min = 1280, max = 65520))]
    pub link_mtu: Option<u32>,
    #[serde(flatten)]
    pub routing: Routing,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Nic {
    /// The bridge on the node.
    #[schemars(length(min = 1))]
    pub bridge: String,
    /// The hardware that the guest sees.
    #[schemars(extend("enum" = ["e1000", "virtio", "rtl8139", "vmxnet3"], "default" = "virtio"))]
    pub model: String,
    /// The NIC's MTU, or 1 for the bridge's.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self == 1 || self >= 1280 && self <= 65520",
        "message": "mtu must be 1, or from 1280 to 65520",
    }]))]
    pub mtu: Option<u32>,
    /// The VLAN tag.
    #[schemars(range(min = 1, max = 4094))]
    pub vlan: Option<u32>,
    /// Whether the device gets an IPv4 address by DHCP, instead of from the cluster's pool.
    pub dhcp4: bool,
    /// Whether the device gets an IPv6 address by DHCP, instead of from the cluster's pool.
    pub dhcp6: bool,
    /// The device's name servers, instead of the cluster's.
    pub dns_servers: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Routing {
    /// Routes besides those through the pools' gateways.
    pub routes: Vec<Route>,
    /// Rules that send traffic to other tables.
    #[schemars(length(max = 256))]
    pub routing_policy: Vec<Policy>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Route {
    /// The destination: a CIDR, an address, or `default`.
    pub to: String,
    /// The router.
    pub via: String,
    /// The route's metric. The lowest one wins.
    pub metric: Option<u32>,
    /// The routing table.
    pub table: Option<u32>,
    /// Whether `default` means IPv6, if `via` does not show the family.
    pub is6: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Policy {
    /// The destination: a CIDR, an address, or `all`.
    pub to: String,
    /// The source: a CIDR, an address, or `all`.
    pub from: String,
    /// The routing table to use.
    pub table: Option<u32>,
    /// The rule's priority. Lower numbers are evaluated first.
    #[schemars(range(min = 1, max = 4_294_967_295_u32))]
    pub priority: Option<u32>,
    /// Whether `all` means IPv6, if the other address does not show the family.
    pub is6: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.table != 254 && self.table != 255",
    "message": "the tables 254 and 255 are the kernel's",
}]))]
pub struct Vrf {
    /// The VRF's name in the guest.
    #[schemars(length(min = 3))]
    pub name: String,
    /// The VRF's routing table.
    #[schemars(range(min = 1, max = 4_294_967_295_u32))]
    pub table: u32,
    /// The VRF's devices, by their names in Proxmox.
    #[serde(default)]
    pub interfaces: Vec<String>,
    #[serde(flatten)]
    pub routing: Routing,
}

pub(super) fn policy_rule() -> serde_json::Value {
    serde_json::json!({
        "rule": "!has(self.routingPolicy) || self.routingPolicy.all(policy, has(policy.table))",
        "message": "a device's routingPolicy needs a table",
    })
}

impl Network {
    /// Returns a network with one NIC, which stays as the template has it.
    pub(super) fn of_template() -> Self {
        Self {
            network_devices: vec![Device::default()],
            ..Self::default()
        }
    }

    pub(super) fn flag_defaults(&mut self) {
        if self.zone.is_empty() {
            DEFAULT_ZONE.clone_into(&mut self.zone);
        }
        let [has_v4, has_v6] = Family::ALL.map(|family| self.has_default(family));
        let devices = &mut self.network_devices;
        if let Some(first) = devices.first_mut() {
            let may_decline = !first.ip_pool_ref.is_empty();
            let flags = [&mut first.default_ipv4, &mut first.default_ipv6];
            for (flag, is_taken) in flags.into_iter().zip([has_v4, has_v6]) {
                if !is_taken && (flag.is_none() || !may_decline) {
                    *flag = Some(true);
                }
            }
        }
        for device in devices.iter_mut().filter(|device| device.name.is_empty()) {
            "net0".clone_into(&mut device.name);
        }
    }

    /// Turns DHCP on for the devices that would get an address from a zone that uses it.
    pub fn inherit_dhcp(&mut self, zone: &ZonePools) {
        for device in &mut self.network_devices {
            for family in Family::ALL {
                // In `v1alpha1`, a device's own pool replaces the zone's.
                let has_own = device
                    .ip_pool_ref
                    .iter()
                    .any(|it| it.family == Some(family));
                if zone.uses_dhcp(family) && device.is_default(family) && !has_own {
                    *family.pick(&mut device.nic.dhcp4, &mut device.nic.dhcp6) = true;
                }
            }
        }
    }

    pub fn has_default(&self, family: Family) -> bool {
        self.network_devices.iter().any(|it| it.is_default(family))
    }

    pub fn uses_dhcp(&self) -> bool {
        self.network_devices.iter().any(|it| it.nic.uses_dhcp())
    }
}

impl Device {
    pub fn is_default(&self, family: Family) -> bool {
        family.pick(self.default_ipv4, self.default_ipv6) == Some(true)
    }

    pub fn uses_dhcp(&self, family: Family) -> bool {
        family.pick(self.nic.dhcp4, self.nic.dhcp6)
    }
}

impl Nic {
    pub fn uses_dhcp(&self) -> bool {
        self.dhcp4 || self.dhcp6
    }
}
