//! Validates the networks and fixed addresses of a new VM, and adds them to the deploy call.

use std::net::IpAddr;

use capwasm_sdk::{Error, Result};

use crate::cloud::lookup::{not_found, same_name};
use crate::cloud::response_types::{Network, PublicAddress, parse_cidrs};
use crate::cloud::{Call, Cloud, Role};
use crate::kinds::{MachineSpec, Reference};

/// Adds the machine's networks to a deployment.
pub fn attach(mut call: Call, spec: &MachineSpec, cloud: &Cloud) -> Result<Call> {
    let domain = &cloud.domain;
    let primary = &domain.zone.network;
    let Some(first) = spec.networks.first() else {
        // Users can edit a failure domain, and so put another namespace's network there.
        if cloud.has_borrowed_keys && cloud.network("", &primary.id, "")?.is_none() {
            return Err(not_found::<Network>(&primary.id));
        }
        return Ok(call.with("networkids", &primary.id));
    };
    let is_primary = |Reference { id, name }: &Reference| match &**id {
        "" => same_name(name, &primary.name),
        id => id.eq_ignore_ascii_case(&primary.id),
    };
    if !is_primary(&first.network) {
        let message = format!(
            "networks[0] must be {:?}, the network of failure domain {}",
            primary.name, domain.name
        );
        return Err(Error::no_retry("InvalidSpec", message));
    }
    for (index, attachment) in spec.networks.iter().enumerate() {
        let Reference { id, name } = &attachment.network;
        let id = if index == 0 { &primary.id } else { id };
        // CloudStack refuses another owner's network, unless that owner has shared it.
        let network = cloud.network_where(id, name, |_| true)?;
        let network =
            network.ok_or_else(|| not_found::<Network>(if id.is_empty() { name } else { id }))?;
        let ip = attachment.ip.trim();
        if !ip.is_empty() {
            check_range(&network, ip)?;
        }
        if network.r#type == "Shared" {
            check_free(&network, ip, cloud)?;
        }
        call = call
            .with(format!("iptonetworklist[{index}].networkid"), &network.id)
            .with_non_empty(format!("iptonetworklist[{index}].ip"), ip);
    }
    Ok(call)
}

fn check_range(network: &Network, ip: &str) -> Result<()> {
    let ranges = parse_cidrs(&network.cidr);
    let problem = match ip.parse::<IpAddr>() {
        Ok(ip) if ranges.iter().any(|range| range.contains(&ip)) => return Ok(()),
        Ok(_) => format!(
            "is outside {:?}, the CIDR of network {}",
            network.cidr, network.name
        ),
        Err(_) => "is not an IP address".to_owned(),
    };
    Err(Error::new("InvalidSpec", format!("ip {ip:?} {problem}")))
}

/// Checks that `ip` is free or, if it is empty, that the network has any free address.
fn check_free(network: &Network, ip: &str, cloud: &Cloud) -> Result<()> {
    let query = cloud
        .query::<PublicAddress>()
        .with("networkid", &network.id)
        .with("allocatedonly", false)
        .with("forvirtualnetwork", false)
        .with("listall", true)
        .with_non_empty("ipaddress", ip);
    let mut addresses: Vec<PublicAddress> = cloud.with_secret_keys().all(query)?;
    addresses.retain(|address| ip.is_empty() || address.ipaddress == ip);
    // Other roles may not be shown the free addresses, so for them the server decides.
    let sees_all = cloud.identity.secret_role == Role::RootAdmin;
    let is_certain = sees_all || (!ip.is_empty() && !addresses.is_empty());
    if !is_certain || addresses.iter().any(|address| address.state == "Free") {
        return Ok(());
    }
    let message = match ip {
        "" => format!("network {} has no free address", network.name),
        _ => format!("address {ip} is not free on network {}", network.name),
    };
    Err(Error::new("AddressUnavailable", message))
}
