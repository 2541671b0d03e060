//! The networks and fixed addresses of a new VM.

use std::net::IpAddr;

use capwasm_sdk::{Error, Result};
use ipnet::IpNet;

use crate::cloud::items::{Network, PublicAddress};
use crate::cloud::lookup::{not_found, same_name};
use crate::cloud::{Call, Cloud, Role};
use crate::kinds::{FailureDomainSpec, MachineSpec, Reference};

/// Adds the machine's networks to a deployment.
pub fn attach(
    mut call: Call,
    spec: &MachineSpec,
    domain: &FailureDomainSpec,
    cloud: &Cloud,
) -> Result<Call> {
    let home = &domain.zone.network;
    let Some(first) = spec.networks.first() else {
        // Users can edit a failure domain, and so put another namespace's network there.
        if cloud.has_borrowed_keys && cloud.network(&domain.zone.id, "", &home.id, "")?.is_none() {
            return Err(not_found::<Network>(&home.id));
        }
        return Ok(call.with("networkids", &home.id));
    };
    let is_home = |Reference { id, name }: &Reference| match &**id {
        "" => same_name(name, &home.name),
        id => id.eq_ignore_ascii_case(&home.id),
    };
    if !is_home(&first.network) {
        let message = format!(
            "networks[0] must be {:?}, the network of failure domain {}",
            home.name, domain.name
        );
        return Err(Error::no_retry("InvalidSpec", message));
    }
    for (index, attachment) in spec.networks.iter().enumerate() {
        let Reference { id, name } = &attachment.network;
        let id = if index == 0 { &home.id } else { id };
        let network = cloud.network(&domain.zone.id, "", id, name)?;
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
            .with_any(format!("iptonetworklist[{index}].ip"), ip);
    }
    Ok(call)
}

fn check_range(network: &Network, ip: &str) -> Result<()> {
    let mut ranges = (network.cidr.split(',')).filter_map(|cidr| cidr.trim().parse::<IpNet>().ok());
    let problem = match ip.parse::<IpAddr>() {
        Ok(ip) if ranges.any(|range| range.contains(&ip)) => return Ok(()),
        Ok(_) => format!(
            "is outside {:?}, the CIDR of network {}",
            network.cidr, network.name
        ),
        Err(_) => "is not an IP address".to_owned(),
    };
    Err(Error::new("InvalidSpec", format!("ip {ip:?} {problem}")))
}

/// Checks that the address is free, or any if none is given.
fn check_free(network: &Network, ip: &str, cloud: &Cloud) -> Result<()> {
    let query = (cloud.query::<PublicAddress>())
        .with("networkid", &network.id)
        .with("allocatedonly", false)
        .with("forvirtualnetwork", false)
        .with("listall", true)
        .with_any("ipaddress", ip);
    let mut addresses: Vec<PublicAddress> = cloud.with_secret_keys().all(query)?;
    addresses.retain(|address| ip.is_empty() || address.ipaddress == ip);
    // Others may be shown none of the free addresses, and leave the verdict to the server.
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
