//! Derives a machine's addresses from the interfaces that its host's agent has reported.

use std::net::IpAddr;

use capwasm_sdk::capi::{Address, AddressType};
use capwasm_sdk::kube::Object;
use capwasm_sdk::{Result, pass};

use crate::keys;
use crate::kinds::{ByoHost, Interface};

/// The names of the interfaces that container engines, network add-ons and kube-proxy create begin
/// with these. Their addresses lead to Pods and Services, or are the same on every computer.
const VIRTUAL_INTERFACES: [&str; 16] = [
    "br-",
    "cali",
    "cilium",
    "cni",
    "docker",
    "flannel",
    "incusbr",
    "kube-",
    "lxc",
    "lxdbr",
    "nodelocaldns",
    "podman",
    "tunl",
    "veth",
    "virbr",
    "vxlan.calico",
];

/// Cluster API copies the addresses to the Machine, whose list is limited. No computer needs more.
const MAX_IP_ADDRESSES: usize = 64;

/// Reports the host's name and IP addresses, with those of the default route's interface first. A
/// restore can drop the agent's report, and the machine then keeps the addresses that it has.
pub fn report(host: &Object<ByoHost>) -> Result<()> {
    if host.status.network.is_empty() {
        return Ok(());
    }
    let mut interfaces = Vec::from_iter(host.status.network.iter().filter(|it| is_real(it)));
    interfaces.sort_by_key(|interface| !interface.is_default);
    // An agent that starts while kube-vip holds the cluster's endpoint reports that address too,
    // with a prefix of full length. Otherwise the endpoint is the host's own address.
    let endpoint = host.metadata.annotations.get(keys::ENDPOINT_IP);
    let endpoint: Option<IpAddr> = endpoint.and_then(|endpoint| endpoint.parse().ok());
    let of_kube_vip = endpoint.map(|ip| format!("{ip}/{}", if ip.is_ipv4() { 32 } else { 128 }));

    let mut ips: Vec<IpAddr> = Vec::new();
    let reported = interfaces.into_iter().flat_map(|it| &it.ip_addrs);
    let own = reported.filter(|&text| Some(text) != of_kube_vip.as_ref());
    for ip in own.filter_map(|text| text.split('/').next()?.parse().ok()) {
        if is_routable(ip) && !ips.contains(&ip) {
            ips.push(ip);
        }
    }
    let ips = ips.into_iter().take(MAX_IP_ADDRESSES);
    let name = Address::new(AddressType::Hostname, &host.metadata.name);
    pass::set_addresses(
        ips.map(|ip| Address::new(AddressType::InternalIp, ip))
            .chain([name]),
    )
}

fn is_real(interface: &Interface) -> bool {
    let name = &interface.network_interface_name;
    let is_virtual = VIRTUAL_INTERFACES.iter().any(|it| name.starts_with(it));
    interface.is_default || (interface.connected && !is_virtual)
}

fn is_routable(ip: IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    !is_link_local && !ip.is_loopback()
}
