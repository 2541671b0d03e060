//! The table of the API's commands and their handlers.

mod access;
mod addresses;
mod balancers;
mod catalogue;
mod context;
mod deploy;
mod firewall;
mod groups;
mod identity;
mod kubernetes;
mod listing;
mod networks;
mod system;
mod tags;
mod vms;
mod volumes;
mod vpcs;

use serde_json::{Value, json};

pub use self::context::Context;
use self::{
    Handler::{Change, Job, Read},
    listing::{Names, matches_filter},
};
use super::{
    Release,
    auth::Caller,
    cloud::{entity::new_id, quota::Resource, *},
    error::{Error, Result, require},
    jobs::Work,
    params::{missing, parse},
};

pub struct Command {
    name: &'static str,
    pub handler: Handler,
}

#[derive(Clone, Copy)]
pub enum Handler {
    Read(fn(&Context) -> Result<Value>),
    Change(fn(&mut Context) -> Result<Value>),
    /// The handler validates the call, records what it creates, and leaves the rest to a job.
    Job(fn(&mut Context) -> Result<Work>),
}

macro_rules! commands {
    ($($name:ident: $handler:expr,)*) => {
        &[$(Command { name: stringify!($name), handler: $handler },)*]
    };
}

const COMMANDS: &[Command] = commands! {
    listCapabilities: Read(system::capabilities),
    queryAsyncJobResult: Read(system::job_result),
    listUsers: Read(identity::users),
    getUserKeys: Read(identity::keys),
    listDomains: Read(identity::domains),
    listAccounts: Read(identity::accounts),
    listProjects: Read(identity::projects),
    listZones: Read(catalogue::zones),
    listServiceOfferings: Read(catalogue::service_offerings),
    listDiskOfferings: Read(catalogue::disk_offerings),
    listNetworkOfferings: Read(catalogue::network_offerings),
    listVPCOfferings: Read(catalogue::vpc_offerings),
    listTemplates: Read(catalogue::templates),
    listVirtualMachines: Read(vms::list),
    listVirtualMachinesMetrics: Read(vms::list),
    deployVirtualMachine: Job(deploy::deploy),
    destroyVirtualMachine: Job(vms::destroy),
    startVirtualMachine: Job(vms::start),
    listVolumes: Read(volumes::list),
    deleteVolume: Change(volumes::delete),
    listNetworks: Read(networks::list),
    createNetwork: Change(networks::create),
    deleteNetwork: Job(networks::delete),
    listVPCs: Read(vpcs::list),
    createVPC: Job(vpcs::create),
    deleteVPC: Job(vpcs::delete),
    listPublicIpAddresses: Read(addresses::list),
    associateIpAddress: Job(addresses::associate),
    disassociateIpAddress: Job(addresses::disassociate),
    reserveIpAddress: Change(addresses::reserve),
    listLoadBalancerRules: Read(balancers::list),
    createLoadBalancerRule: Job(balancers::create),
    deleteLoadBalancerRule: Job(balancers::delete),
    listLoadBalancerRuleInstances: Read(balancers::members),
    assignToLoadBalancerRule: Job(balancers::assign),
    removeFromLoadBalancerRule: Job(balancers::remove_members),
    listEgressFirewallRules: Read(firewall::list_egress),
    createEgressFirewallRule: Job(firewall::create_egress),
    deleteEgressFirewallRule: Job(firewall::delete),
    listRoutingFirewallRules: Read(firewall::list_routing),
    createRoutingFirewallRule: Job(firewall::create_routing),
    deleteRoutingFirewallRule: Job(firewall::delete),
    listAffinityGroups: Read(groups::list),
    createAffinityGroup: Job(groups::create),
    deleteAffinityGroup: Job(groups::delete),
    listTags: Read(tags::list),
    createTags: Job(tags::create),
    deleteTags: Job(tags::delete),
    listKubernetesClusters: Read(kubernetes::list),
    createKubernetesCluster: Job(kubernetes::create),
    deleteKubernetesCluster: Job(kubernetes::delete),
    addVirtualMachinesToKubernetesCluster: Change(kubernetes::add_vms),
    removeVirtualMachinesFromKubernetesCluster: Change(kubernetes::remove_vms),
};

const ONLY_FOR_ADMINS: [&str; 1] = ["listDomains"];
/// Old releases lack the commands whose names contain one of these.
const ONLY_IN_NEW_RELEASES: [&str; 3] =
    ["RoutingFirewall", "KubernetesCluster", "reserveIpAddress"];

/// Finds a command by its case-sensitive name, if this release has it.
pub fn find(name: &str, release: Release) -> Option<&'static Command> {
    let exists =
        release == Release::New || !ONLY_IN_NEW_RELEASES.iter().any(|it| name.contains(it));
    COMMANDS
        .iter()
        .find(|command| exists && command.name == name)
}

impl Command {
    pub fn is_changing(&self) -> bool {
        !matches!(self.handler, Read(_))
    }

    pub fn is_open_to(&self, caller: &Caller) -> bool {
        (caller.is_admin() || !ONLY_FOR_ADMINS.contains(&self.name)) && !caller.is_denied(self.name)
    }
}

/// Merges the fields of two JSON objects.
fn merged(mut first: Value, second: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut first, second) {
        fields.extend(more);
    }
    first
}
