//! The resource types of a cloud. An `owner` is the ID of an account or of a project.

use std::{collections::BTreeMap, net::Ipv4Addr, time::SystemTime};

use ipnet::Ipv4Net;

pub type Id = String;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domain {
    pub id: Id,
    pub name: String,
    pub parent: Option<Id>,
    /// The full path, such as `ROOT/a/b`.
    pub path: String,
    /// The quota, which covers subdomains too. It has no effect on `ROOT`.
    pub quota: Quota,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub id: Id,
    pub name: String,
    pub domain: Id,
    pub role: Role,
    /// The quota, which has no effect on a root admin.
    pub quota: Quota,
    /// The commands that the account's role may not use.
    pub denied: Vec<String>,
    /// The only commands that the account's role may use, unless it is a default role.
    pub allowed: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    RootAdmin,
    DomainAdmin,
    User,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub id: Id,
    pub name: String,
    pub account: Id,
    pub keys: Option<Keys>,
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    pub api: String,
    pub secret: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Project {
    pub id: Id,
    pub name: String,
    pub domain: Id,
    /// The IDs of the member accounts.
    pub members: Vec<Id>,
    pub quota: Quota,
}

/// Resource limits, in which `None` means unlimited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    pub cpus: Option<u64>,
    /// The memory in MiB.
    pub memory: Option<u64>,
    pub vms: Option<u64>,
    pub networks: Option<u64>,
    pub addresses: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zone {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub cpus: u64,
    /// The memory in MiB.
    pub memory: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceOffering {
    pub id: Id,
    pub name: String,
    /// The zone, or `None` for every zone. The other offerings and templates use it the same way.
    pub zone: Option<Id>,
    /// The domain that it is confined to, with its subdomains. A disk offering has the same.
    pub domain: Option<Id>,
    /// The size, or `None` for a custom offering, whose size a deployment gives in `details`.
    pub size: Option<Size>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskOffering {
    pub id: Id,
    pub name: String,
    pub zone: Option<Id>,
    pub domain: Option<Id>,
    /// The size, or `None` for a custom offering, whose size a deployment gives in `size`.
    pub size_gb: Option<u64>,
}

/// An offering of isolated networks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetworkOffering {
    pub id: Id,
    pub name: String,
    pub zone: Option<Id>,
    pub for_vpc: bool,
    pub routed: bool,
    pub egress_allowed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VpcOffering {
    pub id: Id,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template {
    pub id: Id,
    pub name: String,
    /// The owner, which is empty for a system template.
    pub owner: Id,
    pub public: bool,
    /// The accounts and projects that the owner lets use it.
    pub shared_with: Vec<Id>,
    pub ready: bool,
    pub zone: Option<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPair {
    pub name: String,
    pub owner: Id,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    pub id: Id,
    pub name: String,
    pub display_text: String,
    pub zone: Id,
    pub kind: NetworkKind,
    /// The owner. A shared network has none, and is open to all.
    pub owner: Option<Id>,
    pub offering: Option<Id>,
    pub cidr: Ipv4Net,
    pub gateway: Ipv4Addr,
    pub vpc: Option<Id>,
    pub routed: bool,
    pub egress_allowed: bool,
    pub created: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NetworkKind {
    Shared,
    Isolated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vpc {
    pub id: Id,
    pub name: String,
    pub display_text: String,
    pub zone: Id,
    pub owner: Id,
    pub offering: Id,
    pub cidr: Ipv4Net,
    pub created: SystemTime,
}

/// A public address, or one in the range of a shared network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub id: Id,
    pub ip: Ipv4Addr,
    pub zone: Id,
    pub shared_network: Option<Id>,
    /// The owner, or `None` while the address is free.
    pub owner: Option<Id>,
    /// The isolated network that it is associated with.
    pub network: Option<Id>,
    pub vpc: Option<Id>,
    pub source_nat: bool,
    /// Whether the address has an owner, but its job has not yet attached it to a network.
    pub allocating: bool,
    /// Whether its owner keeps it for later, on no network.
    pub reserved: bool,
    /// When it was last given an owner.
    pub allocated: SystemTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BalancerRule {
    pub id: Id,
    pub name: String,
    pub address: Id,
    pub network: Id,
    pub algorithm: String,
    pub protocol: String,
    pub public_port: u16,
    pub private_port: u16,
    /// The IDs of the VMs behind the rule.
    pub members: Vec<Id>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FirewallRule {
    pub id: Id,
    pub network: Id,
    /// Whether it came from `createRoutingFirewallRule`.
    pub routing: bool,
    /// The direction: `Egress` or `Ingress`.
    pub traffic_type: String,
    pub protocol: String,
    /// The first and the last port.
    pub ports: Option<(u16, u16)>,
    /// The ICMP type and code.
    pub icmp: Option<(i32, i32)>,
    pub sources: Vec<Ipv4Net>,
    /// The destinations. An egress rule that has none covers all.
    pub destinations: Vec<Ipv4Net>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vm {
    pub id: Id,
    pub name: String,
    pub display_name: String,
    /// When the VM was created, by the server's clock.
    pub created: SystemTime,
    pub owner: Id,
    pub zone: Id,
    pub offering: Id,
    pub template: Id,
    pub size: Size,
    pub state: VmState,
    /// The user data in base64, as it was sent.
    pub user_data: Option<String>,
    pub key_pair: Option<String>,
    pub details: BTreeMap<String, String>,
    /// The NICs, starting with the default one.
    pub nics: Vec<Nic>,
    pub groups: Vec<Id>,
}

impl Vm {
    pub fn is_on(&self, network_id: &str) -> bool {
        self.nics.iter().any(|nic| nic.network == network_id)
    }

    pub fn is_destroyed(&self) -> bool {
        matches!(self.state, VmState::Destroyed | VmState::Expunging)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VmState {
    Stopped,
    Starting,
    Running,
    Stopping,
    Migrating,
    Error,
    Destroyed,
    Expunging,
    Unknown,
    /// Old releases spell it `Shutdowned`.
    Shutdown,
    Restoring,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    pub id: Id,
    pub network: Id,
    pub mac: String,
    pub ip: Ipv4Addr,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub id: Id,
    pub name: String,
    pub owner: Id,
    pub kind: VolumeKind,
    pub offering: Option<Id>,
    pub size_gb: u64,
    pub vm: Option<Id>,
    /// Whether it only waits to be cleaned up.
    pub destroyed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeKind {
    Root,
    Data,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AffinityGroup {
    pub id: Id,
    pub name: String,
    pub description: Option<String>,
    pub owner: Id,
    /// The group's type, such as `host anti-affinity`.
    pub kind: String,
}

/// The Kubernetes service's record of a cluster that something else manages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KubernetesCluster {
    pub id: Id,
    pub name: String,
    pub owner: Id,
    pub zone: Id,
    pub network: Option<Id>,
    pub endpoint: Option<String>,
    /// Whether each VM is a control node, by the VM's ID.
    pub nodes: BTreeMap<Id, bool>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub resource: Id,
    /// The resource's type, such as `Network`, `PublicIpAddress` or `Vpc`.
    pub resource_type: String,
    pub key: String,
    pub value: String,
    pub owner: Id,
}
