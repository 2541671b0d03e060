//! The addresses that a guest has, from its seed and from DHCP.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, Ipv6Addr},
};

use serde_json::Value;

use crate::proxmox::Guest;

const FIRST_LEASE: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 10);

/// The site's DHCP server.
#[derive(Clone, Debug, Default)]
pub struct Dhcp {
    /// The bridges on which it answers.
    pub bridges: BTreeSet<String>,
    /// The address of each MAC, in upper case. A NIC gets one when the agent is first asked. Its
    /// IPv6 address ends in the same bits.
    pub leases: BTreeMap<String, Ipv4Addr>,
}

/// A seed's settings for one NIC.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub mac: String,
    /// The static addresses, with their prefixes.
    pub addresses: Vec<String>,
    pub dhcp4: bool,
    pub dhcp6: bool,
}

pub struct Interface {
    pub name: String,
    pub mac: String,
    pub addresses: Vec<String>,
}

impl Link {
    /// Reads the NICs that a netplan document in JSON matches by MAC.
    pub(super) fn from_netplan(document: &str) -> Vec<Self> {
        let document: Value = serde_json::from_str(document).unwrap_or_default();
        let ethernets = document.get("network").unwrap_or(&document)["ethernets"].as_object();
        let link = |settings: &Value| {
            let addresses = settings["addresses"].as_array().into_iter().flatten();
            Some(Self {
                mac: settings["match"]["macaddress"].as_str()?.into(),
                addresses: addresses
                    .filter_map(Value::as_str)
                    .map(From::from)
                    .collect(),
                dhcp4: settings["dhcp4"] == true,
                dhcp6: settings["dhcp6"] == true,
            })
        };
        let ethernets = ethernets.into_iter().flat_map(|it| it.values());
        ethernets.filter_map(link).collect()
    }

    pub(super) fn from_networkd(unit: &str) -> Option<Self> {
        let values = |key| unit.lines().filter_map(move |it| it.strip_prefix(key));
        let dhcp = values("DHCP=").next_back().unwrap_or_default();
        Some(Self {
            mac: values("MACAddress=").next()?.into(),
            addresses: values("Address=").map(String::from).collect(),
            dhcp4: ["yes", "true", "ipv4"].contains(&dhcp),
            dhcp6: ["yes", "true", "ipv6"].contains(&dhcp),
        })
    }
}

impl Dhcp {
    fn lease(&mut self, mac: &str) -> Ipv4Addr {
        let highest = self.leases.values().max();
        let next = highest.map_or(FIRST_LEASE, |it| Ipv4Addr::from_bits(it.to_bits() + 1));
        *self.leases.entry(mac.into()).or_insert(next)
    }
}

impl Guest {
    /// The loopback interface, each NIC, and the interfaces that only `other_addresses` names.
    pub(in crate::proxmox) fn interfaces(&self, dhcp: &mut Dhcp) -> Vec<Interface> {
        let virtual_one = |name: &str, addresses| Interface {
            name: name.into(),
            mac: "00:00:00:00:00:00".into(),
            addresses,
        };
        let loopback = vec!["127.0.0.1/8".into(), "::1/128".into()];
        let mut all = vec![virtual_one("lo", loopback)];
        all.extend((0..32).filter_map(|index| self.nic(index, dhcp)));
        for (name, address) in &self.other_addresses {
            match all.iter_mut().find(|it| it.name == *name) {
                Some(interface) => interface.addresses.push(address.clone()),
                None => all.push(virtual_one(name, vec![address.clone()])),
            }
        }
        all
    }

    fn nic(&self, index: u8, dhcp: &mut Dhcp) -> Option<Interface> {
        let option = format!("net{index}");
        let mac = self.mac(&option)?;
        let links = self.seed().map_or(&[][..], |seed| &seed.links);
        // A guest that is told nothing asks for an address on its first NIC.
        let default = Link {
            dhcp4: links.is_empty() && index == 0,
            ..Link::default()
        };
        let link = links.iter().find(|it| it.mac.eq_ignore_ascii_case(mac));
        let link = link.unwrap_or(&default);
        let bridge = self.property(&option, "bridge").unwrap_or_default();
        let is_served = dhcp.bridges.contains(bridge);
        let mut addresses = link.addresses.clone();
        if link.dhcp4 && is_served {
            addresses.push(format!("{}/24", dhcp.lease(mac)));
        }
        if link.dhcp6 && is_served {
            let bits = 0x2001_0db8_000d << 80 | u128::from(dhcp.lease(mac).to_bits());
            addresses.push(format!("{}/128", Ipv6Addr::from_bits(bits)));
        }
        let bits = u128::from_str_radix(&mac.replace(':', ""), 16).unwrap_or(1);
        addresses.push(format!("{}/64", Ipv6Addr::from_bits(0xfe80 << 112 | bits)));
        Some(Interface {
            name: format!("eth{index}"),
            mac: mac.to_lowercase(),
            addresses,
        })
    }
}
