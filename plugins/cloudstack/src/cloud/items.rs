//! The things that CloudStack lists, with the fields that are used, under its own names.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Something with an ID and a name.
pub trait Item: DeserializeOwned {
    /// What a message calls it.
    const NOUN: &str;
    /// The command that lists it.
    const LIST: &str;
    /// Where that command's reply has the items.
    const KEY: &str;
    /// Whether it can belong to a project, and is then listed with that project only.
    const OWNED: bool;

    fn id(&self) -> &str;
    fn name(&self) -> &str;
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
        }
    )*};
}

items! {
    User("user", "listUsers", "user", owned: false) {
        account: String,
        accounttype: u8,
        domainid: String,
        apikey: String,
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
        zoneid: String,
    }
    VpcOffering("VPC offering", "listVPCOfferings", "vpcoffering", owned: false) {
        zoneid: String,
    }
    ServiceOffering("service offering", "listServiceOfferings", "serviceoffering", owned: false) {
        /// Empty if it serves every zone.
        zoneid: String,
        /// None in a custom offering, which takes it from the VM's details.
        cpunumber: Option<i64>,
        memory: Option<i64>,
    }
    DiskOffering("disk offering", "listDiskOfferings", "diskoffering", owned: false) {
        zoneid: String,
        iscustomized: bool,
    }
    Template("template", "listTemplates", "template", owned: true) {
        account: String,
        domainid: String,
        projectid: String,
    }
    #[derive(Serialize)]
    Vm("VM", "listVirtualMachines", "virtualmachine", owned: true) {
        state: String,
        nic: Vec<Nic>,
    }
    Volume("volume", "listVolumes", "volume", owned: true) {
        r#type: String,
    }
    Network("network", "listNetworks", "network", owned: true) {
        r#type: String,
        zoneid: String,
        cidr: String,
        vpcid: String,
        /// Set if the network is routed.
        ip4routing: String,
        egressdefaultpolicy: bool,
    }
    Vpc("VPC", "listVPCs", "vpc", owned: true) {}
    PublicAddress("address", "listPublicIpAddresses", "publicipaddress", owned: true) {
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
    EgressRule("egress rule", "listEgressFirewallRules", "firewallrule", owned: true) {
        protocol: String,
        startport: Option<i32>,
        icmptype: Option<i32>,
    }
    Group("affinity group", "listAffinityGroups", "affinitygroup", owned: true) {
        r#type: String,
    }
}

/// What is left of the limits of an account, a domain or a project, among its other fields.
pub type Limits = BTreeMap<String, serde_json::Value>;

#[derive(Deserialize, Serialize)]
pub struct Nic {
    pub ipaddress: Option<String>,
}

impl Vm {
    pub fn is_running(&self) -> bool {
        self.state == "Running"
    }

    /// Only administrators see such a VM.
    pub fn is_destroyed(&self) -> bool {
        matches!(&*self.state, "Destroyed" | "Expunging")
    }

    /// Whether it will not run again by itself. A state that we do not know may pass.
    pub fn is_down(&self) -> bool {
        let is_off = matches!(&*self.state, "Stopped" | "Shutdown" | "Shutdowned");
        is_off || self.state == "Error" || self.is_destroyed()
    }
}

impl PublicAddress {
    pub fn is_free(&self) -> bool {
        self.allocated.is_empty() && self.state == "Free" && !self.forsystemvms
    }
}
