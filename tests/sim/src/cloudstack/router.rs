//! What CloudStack configures on the virtual router of a network.

use std::{
    collections::BTreeMap,
    net::{Ipv4Addr, SocketAddrV4},
};

use base64::prelude::*;
use bytes::Bytes;

use super::{
    Address, Cloud, FirewallRule, Network, NetworkKind, ServiceOffering, Vm, VmState, Zone,
};

/// A network's virtual router, which runs while a VM on the network does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Router {
    pub network: Network,
    pub firewall_rules: Vec<FirewallRule>,
    /// The running members of each balancer rule, by the rule's public address and port.
    pub balancers: BTreeMap<SocketAddrV4, Vec<SocketAddrV4>>,
    data_by_client: BTreeMap<Ipv4Addr, VmData>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct VmData {
    metadata: BTreeMap<&'static str, String>,
    user_data: Bytes,
}

impl Router {
    /// Returns the router of a network, or `None` if no VM runs on it.
    pub(super) fn of(cloud: &Cloud, network: &Network) -> Option<Self> {
        let running = cloud.vms.iter().filter(|vm| vm.state == VmState::Running);
        let clients: Vec<(&Vm, Ipv4Addr)> = running
            .filter_map(|vm| {
                let nic = vm.nics.iter().find(|nic| nic.network == network.id)?;
                Some((vm, nic.ip))
            })
            .collect();
        if clients.is_empty() {
            return None;
        }
        let rules = cloud.balancer_rules.iter();
        let balancers = rules
            .filter(|rule| rule.network == network.id)
            .filter_map(|rule| {
                let public = cloud.get::<Address>(&rule.address)?.ip;
                let members = clients
                    .iter()
                    .filter(|(vm, _)| rule.members.contains(&vm.id))
                    .map(|(_, ip)| SocketAddrV4::new(*ip, rule.private_port));
                Some((
                    SocketAddrV4::new(public, rule.public_port),
                    members.collect(),
                ))
            });
        let mut firewall_rules = cloud.firewall_rules.clone();
        firewall_rules.retain(|rule| rule.network == network.id);
        let data = clients
            .iter()
            .map(|&(vm, ip)| (ip, VmData::of(cloud, network, vm, ip)));
        Some(Self {
            network: network.clone(),
            firewall_rules,
            balancers: balancers.collect(),
            data_by_client: data.collect(),
        })
    }

    /// Returns what the router's web server has at `path` for the VM with the address `client`.
    pub fn serve(&self, client: Ipv4Addr, path: &str) -> Option<Bytes> {
        let data = self.data_by_client.get(&client)?;
        let path = path.strip_prefix("/latest/")?;
        match path.strip_suffix('/').unwrap_or(path) {
            "user-data" => Some(data.user_data.clone()),
            "meta-data" => {
                let lines = data.metadata.keys().map(|key| format!("{key}\n"));
                Some(String::from_iter(lines).into())
            }
            path => {
                let value = data.metadata.get(path.strip_prefix("meta-data/")?)?;
                Some(value.clone().into())
            }
        }
    }
}

impl VmData {
    fn of(cloud: &Cloud, network: &Network, vm: &Vm, ip: Ipv4Addr) -> Self {
        let offering = cloud.name_of::<ServiceOffering>(&vm.offering);
        let zone = cloud.name_of::<Zone>(&vm.zone);
        let installation = &cloud.domains[0].id;
        let mut metadata = BTreeMap::from([
            ("service-offering", offering.unwrap_or_default()),
            ("availability-zone", zone.unwrap_or_default()),
            ("local-ipv4", ip.to_string()),
            ("local-hostname", vm.name.clone()),
            ("instance-id", vm.id.clone()),
            ("vm-id", vm.id.clone()),
            // The simulator's key pairs have only names.
            ("public-keys", String::new()),
            ("cloud-identifier", format!("CloudStack-{{{installation}}}")),
        ]);
        if network.kind == NetworkKind::Shared {
            metadata.insert("public-ipv4", ip.to_string());
            metadata.insert("public-hostname", vm.name.clone());
        } else if let Some(public) = cloud.source_nat(network.vpc.as_ref().unwrap_or(&network.id)) {
            metadata.insert("public-ipv4", public.ip.to_string());
            metadata.insert("public-hostname", public.ip.to_string());
        }
        let user_data = BASE64_STANDARD.decode(vm.user_data.as_deref().unwrap_or_default());
        Self {
            metadata,
            user_data: user_data.expect("a deployment takes only base64").into(),
        }
    }
}
