//! The items that CloudStack's list commands return, with the fields that the plugin uses.

use std::collections::BTreeMap;
use std::time::Duration;

use capwasm_sdk::kube::Metadata;
use capwasm_sdk::{secs, time};
use ipnet::IpNet;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::mark;

/// The largest difference that is tolerated between CloudStack's clock and the host's.
const MAX_CLOCK_SKEW: Duration = secs(5 * 60);

/// A listed item that has an ID and a name.
pub trait Item: DeserializeOwned {
    /// The word for this type of item in messages.
    const NOUN: &str;
    /// The command that lists this type of item.
    const LIST: &str;
    /// The key that holds the items in that command's reply.
    const KEY: &str;
    /// Whether the list depends on the project, and so needs its ID.
    const OWNED: bool;

    fn id(&self) -> &str;
    fn name(&self) -> &str;
    /// Returns the ID of the item's zone, which is empty if it is not bound to one.
    fn zone_id(&self) -> &str;
}

macro_rules! items {
    ($(
        $(#[$attribute:meta])*
        $item:ident($noun:literal, $list:literal, $key:literal, owned: $owned:literal) {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty,)*
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Deserialize)]
        pub struct $item {
            pub id: String,
            #[serde(default)]
            pub name: String,
            #[serde(default, skip_serializing)]
            pub zoneid: String,
            $($(#[$field_attribute])* #[serde(default)] pub $field: $type,)*
        }

        impl Item for $item {
            const NOUN: &str = $noun;
            const LIST: &str = $list;
            const KEY: &str = $key;
            const OWNED: bool = $owned;

            fn id(&self) -> &str {
                &self.id
            }

            fn name(&self) -> &str {
                &self.name
            }

            fn zone_id(&self) -> &str {
                &self.zoneid
            }
        }
    )*};
}

items! {
    User("user", "listUsers", "user", owned: false) {
        account: String,
        accounttype: u8,
        domainid: String,
        apikey: String,
        state: String,
    }
    Domain("domain", "listDomains", "domain", owned: false) {
        path: String,
        #[serde(flatten)]
        limits: Limits,
    }
    Account("account", "listAccounts", "account", owned: false) {
        #[serde(flatten)]
        limits: Limits,
    }
    Project("project", "listProjects", "project", owned: false) {
        domainid: String,
        #[serde(flatten)]
        limits: Limits,
    }
    Zone("zone", "listZones", "zone", owned: false) {}
    NetworkOffering("network offering", "listNetworkOfferings", "networkoffering", owned: false) {
        networkmode: String,
    }
    VpcOffering("VPC offering", "listVPCOfferings", "vpcoffering", owned: false) {}
    ServiceOffering("service offering", "listServiceOfferings", "serviceoffering", owned: true) {
        /// The number of CPUs. A custom offering has none, and takes it from the VM's details.
        cpunumber: Option<i64>,
        memory: Option<i64>,
    }
    DiskOffering("disk offering", "listDiskOfferings", "diskoffering", owned: true) {
        iscustomized: bool,
    }
    Template("template", "listTemplates", "template", owned: true) {
        #[serde(flatten)]
        owner: Owner,
    }
    #[derive(Serialize)]
    Vm("VM", "listVirtualMachines", "virtualmachine", owned: true) {
        state: String,
        nic: Vec<Nic>,
        // Only the fields above are shared between checkers.
        #[serde(skip_serializing)]
        details: BTreeMap<String, serde_json::Value>,
        #[serde(skip_serializing)]
        displayname: String,
        #[serde(skip_serializing)]
        created: String,
        #[serde(skip_serializing)]
        templateid: String,
        #[serde(skip_serializing)]
        templatename: String,
        #[serde(skip_serializing)]
        serviceofferingid: String,
        #[serde(skip_serializing)]
        serviceofferingname: String,
    }
    Volume("volume", "listVolumes", "volume", owned: true) {
        r#type: String,
        state: String,
        virtualmachineid: String,
        vmname: String,
        vmstate: String,
    }
    Network("network", "listNetworks", "network", owned: true) {
        #[serde(flatten)]
        owner: Owner,
        r#type: String,
        displaytext: String,
        created: String,
        cidr: String,
        vpcid: String,
        /// The routing mode, or empty if the network is not routed.
        ip4routing: String,
        egressdefaultpolicy: bool,
    }
    Vpc("VPC", "listVPCs", "vpc", owned: true) {
        #[serde(flatten)]
        owner: Owner,
        displaytext: String,
        created: String,
    }
    PublicAddress("address", "listPublicIpAddresses", "publicipaddress", owned: true) {
        #[serde(flatten)]
        owner: Owner,
        ipaddress: String,
        state: String,
        allocated: String,
        associatednetworkid: String,
        vpcid: String,
        issourcenat: bool,
        forsystemvms: bool,
    }
    BalancerRule("balancer rule", "listLoadBalancerRules", "loadbalancerrule", owned: true) {
        publicport: String,
    }
    FirewallRule("firewall rule", "listEgressFirewallRules", "firewallrule", owned: true) {
        /// `Ingress` or `Egress`. Old servers leave it out, and list only egress rules.
        traffictype: String,
        protocol: String,
        startport: Option<i32>,
        endport: Option<i32>,
        icmptype: Option<i32>,
        cidrlist: String,
        destcidrlist: String,
    }
    Group("affinity group", "listAffinityGroups", "affinitygroup", owned: true) {
        description: String,
        r#type: String,
    }
    Mirror("Kubernetes cluster", "listKubernetesClusters", "kubernetescluster", owned: true) {
        clustertype: String,
    }
}

/// The account or the project that a resource belongs to.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub account: String,
    pub domainid: String,
    pub projectid: String,
}

/// The remaining fields of an account, a domain or a project, which include its available quota.
pub type Limits = BTreeMap<String, serde_json::Value>;

#[derive(Deserialize, Serialize)]
pub struct Nic {
    pub ipaddress: Option<String>,
    #[serde(default, skip_serializing)]
    pub networkid: String,
}

impl Vm {
    pub fn is_running(&self) -> bool {
        self.state == "Running"
    }

    /// Whether the VM is destroyed. Only administrators can list such a VM.
    pub fn is_destroyed(&self) -> bool {
        matches!(&*self.state, "Destroyed" | "Expunging")
    }

    pub fn is_on(&self, network_id: &str) -> bool {
        let mut nics = self.nic.iter();
        nics.any(|nic| nic.networkid.eq_ignore_ascii_case(network_id))
    }

    pub fn mark(&self) -> Option<&str> {
        self.details.get(mark::VM_DETAIL)?.as_str()
    }

    pub fn created_at(&self) -> Option<Duration> {
        parse_time(&self.created)
    }
}

/// Reads a time such as `2030-01-01T05:30:00+0530`.
pub fn parse_time(text: &str) -> Option<Duration> {
    let (local, offset) = text.split_at_checked(19)?;
    let local = time::parse(&format!("{local}Z")).ok()?;
    let offset: i64 = offset.parse().ok()?;
    let hours = offset.unsigned_abs() / 100;
    let minutes = offset.unsigned_abs() % 100;
    let shift = secs(hours.checked_mul(3600)? + minutes * 60);
    if offset < 0 {
        local.checked_add(shift)
    } else {
        local.checked_sub(shift)
    }
}

/// Whether the object already existed at the time `created_at`, so that a resource from that time
/// can have been created for it. Users can forge an object's annotations, but not its age.
pub fn existed_at(object: &Metadata, created_at: Duration) -> bool {
    let created = object.creation_timestamp.as_deref().map(time::parse);
    matches!(created, Some(Ok(created)) if created <= created_at + MAX_CLOCK_SKEW)
}

/// Reads a comma-separated list of CIDRs.
pub fn parse_cidrs(list: &str) -> Vec<IpNet> {
    let cidrs = list.split(',').filter_map(|cidr| cidr.trim().parse().ok());
    cidrs.collect()
}

impl Volume {
    /// Whether the volume is attached to a VM that is not destroyed.
    pub fn has_live_vm(&self) -> bool {
        !matches!(&*self.vmstate, "" | "Destroyed" | "Expunging")
    }
}

impl Network {
    pub fn is_routed(&self) -> bool {
        !self.ip4routing.is_empty()
    }
}

impl PublicAddress {
    pub fn is_free(&self) -> bool {
        self.allocated.is_empty() && self.state == "Free" && !self.forsystemvms
    }
}
