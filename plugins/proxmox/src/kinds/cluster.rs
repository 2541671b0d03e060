//! The parts of a ProxmoxCluster that both API versions share.

use capwasm_sdk::SecretRef;
use capwasm_sdk::capi::{Endpoint, FailureDomain};
use capwasm_sdk::kube::{Kind, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::family::Family;
use crate::names::DEFAULT_ZONE;

/// A ProxmoxCluster of either version.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ProxmoxCluster {
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["dnsServers"]))]
pub struct Spec {
    /// Where the API server is reached. Serving it is up to you, as with kube-vip.
    pub control_plane_endpoint: Endpoint,
    /// Whether the control plane runs elsewhere, in which case its provider fills in the endpoint.
    #[schemars(extend("x-default" = false))]
    pub external_managed_control_plane: bool,
    /// The nodes that machines are spread over, unless they name their own.
    pub allowed_nodes: Vec<String>,
    /// Groups of nodes, which are published to Cluster API as failure domains.
    #[schemars(length(max = 100))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub availability_zones: Vec<AvailabilityZone>,
    pub scheduler_hints: SchedulerHints,
    #[serde(flatten)]
    pub pools: ZonePools,
    /// The name servers of every device that has none of its own.
    #[schemars(length(min = 1))]
    pub dns_servers: Vec<String>,
    /// The Secret with `url`, `token` and `secret`. The default is the plugin's settings.
    pub credentials_ref: Option<SecretRef>,
    /// Further pools, which a machine picks with `network.zone`.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["zone"]))]
    pub zone_config: Vec<ZoneConfig>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AvailabilityZone {
    /// What a Machine puts into `failureDomain` to go there.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// The zone's nodes.
    #[schemars(length(min = 1), inner(pattern(r"^[a-zA-Z0-9-]+$")))]
    pub nodes: Vec<String>,
    /// Whether control-plane machines may go there.
    #[serde(default = "yes")]
    pub control_plane: bool,
}

fn yes() -> bool {
    true
}

/// How machines are placed.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulerHints {
    /// The percentage of a node's memory that its guests may be given; 100 by default. With 0, the
    /// memory of existing guests is not counted.
    pub memory_adjustment: Option<u64>,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ZonePools {
    /// The IPv4 addresses that machines get by default.
    ipv4_config: Option<PoolConfig>,
    /// The IPv6 addresses that machines get by default.
    ipv6_config: Option<PoolConfig>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.dhcp) && self.dhcp ? !has(self.addresses) : has(self.prefix)",
    "message": "either addresses and prefix, or dhcp, is needed",
}]))]
pub struct PoolConfig {
    /// Whether machines get their address by DHCP, instead of from a pool.
    #[serde(default)]
    dhcp: bool,
    /// Single addresses, ranges such as `10.0.0.10-10.0.0.99`, and CIDRs.
    #[serde(default)]
    #[schemars(length(min = 1))]
    pub addresses: Vec<String>,
    /// The prefix length of the subnet.
    #[serde(default)]
    #[schemars(range(max = 128))]
    pub prefix: u8,
    /// The subnet's router.
    #[serde(default)]
    pub gateway: String,
    /// The metric of the default route through the gateway.
    #[schemars(extend("default" = 100))]
    pub metric: Option<u32>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ZoneConfig {
    /// The zone's name.
    #[schemars(pattern(r"^[a-zA-Z0-9]([a-zA-Z0-9_.-]{0,61}[a-zA-Z0-9])?$"))]
    pub zone: String,
    #[serde(flatten)]
    pub pools: ZonePools,
    /// This field has no effect.
    #[serde(default)]
    dns_servers: Vec<String>,
}

/// The observed state of the cluster.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The cluster's pools.
    pub in_cluster_ip_pool_ref: Vec<LocalRef>,
    /// The cluster's pools.
    #[serde(rename = "inClusterIPPoolRef")]
    pub pool_refs: Vec<LocalRef>,
    /// The pools of each zone.
    pub in_cluster_zone_ref: Vec<ZoneRef>,
    pub node_locations: NodeLocations,
}

#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct LocalRef {
    /// The name of an object in the same namespace.
    pub name: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ZoneRef {
    /// The zone's name.
    #[schemars(extend("default" = DEFAULT_ZONE))]
    pub zone: String,
    /// The zone's IPv4 pool.
    #[serde(rename = "inClusterIPPoolRefV4")]
    pub v4: Option<LocalRef>,
    /// The zone's IPv6 pool.
    #[serde(rename = "inClusterIPPoolRefV6")]
    pub v6: Option<LocalRef>,
}

/// Which node each machine is on.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeLocations {
    /// The locations of the control-plane machines.
    pub control_plane: Vec<Location>,
    /// The locations of the worker machines.
    pub workers: Vec<Location>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
pub struct Location {
    /// The ProxmoxMachine.
    pub machine: LocalRef,
    /// The machine's Proxmox node.
    pub node: String,
    /// The provider does not fill in this field.
    pub zone: Option<String>,
}

impl Spec {
    pub fn zones(&self) -> impl Iterator<Item = (&str, &ZonePools)> {
        let further = self.zone_config.iter().map(|it| (&*it.zone, &it.pools));
        [(DEFAULT_ZONE, &self.pools)].into_iter().chain(further)
    }

    pub fn failure_domains(&self) -> impl Iterator<Item = FailureDomain> {
        self.availability_zones.iter().map(|zone| {
            let mut domain = FailureDomain::new(&zone.name);
            domain.control_plane = zone.control_plane;
            domain
        })
    }
}

impl ZonePools {
    fn of(&self, family: Family) -> Option<&PoolConfig> {
        family.pick(&self.ipv4_config, &self.ipv6_config).as_ref()
    }

    pub fn is_empty(&self) -> bool {
        self.ipv4_config.is_none() && self.ipv6_config.is_none()
    }

    pub fn uses_dhcp(&self, family: Family) -> bool {
        self.of(family).is_some_and(|config| config.dhcp)
    }

    /// Returns the families that have a pool.
    pub fn configured(&self) -> impl Iterator<Item = (Family, &PoolConfig)> {
        let families = Family::ALL.into_iter().filter(|&it| !self.uses_dhcp(it));
        families.filter_map(|family| Some((family, self.of(family)?)))
    }
}

impl Resource for ProxmoxCluster {
    const KIND: Kind = super::cluster_kind("");
}

/// Returns the validation rules. They are on the root object rather than on `spec`, so that a
/// ClusterClass may leave its template incomplete.
pub(super) fn rules() -> Value {
    json!([{
        "rule": "has(self.spec.ipv4Config) || has(self.spec.ipv6Config)",
        "message": "ipv4Config or ipv6Config is needed",
    }, {
        "rule": "self.spec.?controlPlaneEndpoint.?port.orValue(0) <= 65535",
        "message": "controlPlaneEndpoint.port is above 65535",
    }])
}
