//! Reads a machine's addresses from its binding, or from its Node.
//!
//! A Server's own `status.addresses` are no substitute. They date from before its last wipe, so
//! their lease may have gone to another computer, and a move does not carry them.

use capwasm_sdk::Result;
use capwasm_sdk::capi::{Address, AddressType};
use capwasm_sdk::kube::{Api, Node, Resource};
use serde::Deserialize;

use super::node::UUID_LABEL;
use crate::kinds::ServerBinding;

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeWithAddresses {
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<NodeAddress>,
}

#[derive(Deserialize)]
struct NodeAddress {
    r#type: String,
    address: String,
}

/// Returns what the running Server has reported to the metal manager. Talos reports its addresses
/// when they change, so a binding that replaces a lost one can stay without them.
pub fn of_binding(binding: &ServerBinding) -> Vec<Address> {
    let ips = binding.spec.addresses.iter();
    ips.map(|ip| (AddressType::InternalIp, ip))
        .chain([(AddressType::Hostname, &binding.spec.hostname)])
        .filter(|(_, address)| !address.is_empty())
        .map(|(type_, address)| Address::new(type_, address))
        .collect()
}

/// Returns the addresses of the Server's Node, in the types that Cluster API accepts.
pub fn of_node(server: &str) -> Result<Vec<Address>> {
    let nodes = Api::<NodeWithAddresses>::of(Node::KIND)
        .workload()
        .fields(["status.addresses"])
        .label(UUID_LABEL, server)
        .list()?;
    let reported = nodes.iter().flat_map(|node| &node.status.addresses);
    let addresses = reported.filter_map(|reported| {
        let type_ = match reported.r#type.as_str() {
            "Hostname" => AddressType::Hostname,
            "InternalIP" => AddressType::InternalIp,
            "ExternalIP" => AddressType::ExternalIp,
            "InternalDNS" => AddressType::InternalDns,
            "ExternalDNS" => AddressType::ExternalDns,
            _ => return None,
        };
        Some(Address::new(type_, &reported.address))
    });
    Ok(addresses.collect())
}
