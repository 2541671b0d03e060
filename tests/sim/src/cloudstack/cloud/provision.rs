//! Creates networks, addresses and VMs, both for API commands and for test setup.

use std::{collections::HashSet, net::Ipv4Addr, time::SystemTime};

use ipnet::Ipv4Net;

use super::{entity::new_id, *};
use crate::cloudstack::error::{Error, Result};

const ROOT_DISK_GB: u64 = 20;

impl Cloud {
    /// Creates an isolated network. Without a subnet and gateway, it gets the zone's defaults.
    pub(crate) fn create_network(
        &mut self,
        name: &str,
        owner: &str,
        zone: &str,
        offering: &NetworkOffering,
        subnet: Option<(Ipv4Net, Ipv4Addr)>,
        vpc: Option<Id>,
    ) -> Id {
        let usual = Ipv4Addr::new(10, 1, 1, 1);
        let (cidr, gateway) = subnet.unwrap_or((Ipv4Net::new_assert(usual, 24).trunc(), usual));
        self.insert(Network {
            id: new_id(),
            name: name.into(),
            display_text: name.into(),
            zone: zone.into(),
            kind: NetworkKind::Isolated,
            owner: Some(owner.into()),
            offering: Some(offering.id.clone()),
            cidr,
            gateway,
            vpc,
            routed: offering.routed,
            egress_allowed: offering.egress_allowed,
            created: SystemTime::now(),
        })
    }

    /// Takes a free public address, or a wanted one that the owner has reserved. It is on no
    /// network yet.
    pub(crate) fn allocate(
        &mut self,
        zone: &str,
        owner: &str,
        wanted: Option<Ipv4Addr>,
    ) -> Result<Id> {
        let address = self
            .addresses
            .iter_mut()
            .filter(|address| address.zone == zone && address.shared_network.is_none())
            .filter(|address| wanted.is_none_or(|ip| ip == address.ip))
            .find(|address| match &address.owner {
                Some(holder) => address.reserved && holder == owner && wanted.is_some(),
                None => true,
            })
            .ok_or_else(|| Error::new(533, "Insufficient address capacity"))?;
        address.owner = Some(owner.into());
        address.allocating = true;
        address.reserved = false;
        address.allocated = SystemTime::now();
        Ok(address.id.clone())
    }

    pub(crate) fn reserve(&mut self, id: &str, owner: &str) {
        if let Some(address) = self.get_mut::<Address>(id) {
            address.owner = Some(owner.into());
            address.reserved = true;
            address.allocated = SystemTime::now();
        }
    }

    /// Gives an allocated address to a VPC or to a network outside one. The first is its
    /// source NAT.
    pub(crate) fn attach_address(&mut self, id: &str, target: &str) -> Result<()> {
        self.zone_and_owner_of(target)?;
        let source_nat = self.source_nat(target).is_none();
        let is_vpc = self.vpc(target).is_some();
        let address = self
            .get_mut::<Address>(id)
            .filter(|address| address.allocating);
        let address = address.ok_or_else(|| Error::internal("The address has been released"))?;
        address.network = (!is_vpc).then(|| target.into());
        address.vpc = is_vpc.then(|| target.into());
        address.source_nat = source_nat;
        address.allocating = false;
        Ok(())
    }

    /// Allocates the first free address, and attaches it.
    pub(super) fn associate(&mut self, target: &str) -> Result<Id> {
        let (zone, owner) = self.zone_and_owner_of(target)?;
        let id = self.allocate(&zone, &owner, None)?;
        self.attach_address(&id, target)?;
        Ok(id)
    }

    pub(crate) fn ensure_source_nat(&mut self, target: &str) -> Result<()> {
        if self.source_nat(target).is_none() {
            self.associate(target)?;
        }
        Ok(())
    }

    /// The zone and the owner of a VPC or of an isolated network.
    fn zone_and_owner_of(&self, target: &str) -> Result<(Id, Id)> {
        match (self.get(target), self.get(target)) {
            (
                Some(Network {
                    zone,
                    owner: Some(owner),
                    ..
                }),
                _,
            )
            | (_, Some(Vpc { zone, owner, .. })) => Ok((zone.clone(), owner.clone())),
            _ => Err(Error::invalid(format!(
                "Unable to find network or VPC {target}"
            ))),
        }
    }

    /// Returns the source NAT address of a VPC or of a network outside one.
    pub(crate) fn source_nat(&self, target: &str) -> Option<&Address> {
        self.addresses.iter().find(|address| {
            let mut holders = address.network.iter().chain(&address.vpc);
            address.source_nat && holders.any(|holder| holder == target)
        })
    }

    /// Picks an address, which is not taken until the VM is recorded.
    pub(crate) fn plan_nic(&self, network: &Network, wanted: Option<Ipv4Addr>) -> Result<Nic> {
        let fits = |ip: &Ipv4Addr| wanted.is_none_or(|wanted| wanted == *ip);
        let ip = match network.kind {
            NetworkKind::Shared => self
                .addresses
                .iter()
                .filter(|address| address.shared_network.as_ref() == Some(&network.id))
                .filter(|address| address.owner.is_none())
                .map(|address| address.ip)
                .find(fits),
            NetworkKind::Isolated => {
                let nics = self.vms.iter().flat_map(|vm| &vm.nics);
                let ips = nics
                    .filter(|nic| nic.network == network.id)
                    .map(|nic| nic.ip);
                let taken: HashSet<_> = ips.chain([network.gateway]).collect();
                network
                    .cidr
                    .hosts()
                    .filter(fits)
                    .find(|ip| !taken.contains(ip))
            }
        };
        let full = || format!("Unable to acquire Guest IP address for {}", network.id);
        let [a, b, c, d] = fastrand::u32(..).to_be_bytes();
        Ok(Nic {
            id: new_id(),
            network: network.id.clone(),
            mac: format!("02:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}"),
            ip: ip.ok_or_else(|| Error::new(533, full()))?,
        })
    }

    /// Stores a VM with its root volume and, given an offering and a size, a data volume.
    pub(crate) fn record_vm(&mut self, vm: Vm, data_disk: Option<(Id, u64)>) -> Id {
        for nic in &vm.nics {
            if let Some(address) = self.shared_address_mut(nic) {
                address.owner = Some(vm.owner.clone());
            }
        }
        self.vms_recorded += 1;
        let number = self.vms_recorded;
        let root = (VolumeKind::Root, "ROOT", None, ROOT_DISK_GB);
        let data = data_disk.map(|(id, size)| (VolumeKind::Data, "DATA", Some(id), size));
        for (kind, prefix, offering, size_gb) in std::iter::once(root).chain(data) {
            self.insert(Volume {
                id: new_id(),
                name: format!("{prefix}-{number}"),
                owner: vm.owner.clone(),
                kind,
                offering,
                size_gb,
                vm: Some(vm.id.clone()),
                destroyed: false,
            });
        }
        self.insert(vm)
    }

    /// Starts a VM. A network with NAT allocates a public address when its first VM starts.
    pub(crate) fn start_vm(&mut self, id: &str) -> Result<()> {
        let translating: Vec<_> = self
            .networks
            .iter()
            .filter(|network| network.kind == NetworkKind::Isolated && !network.routed)
            .filter(|network| self.get::<Vm>(id).is_some_and(|vm| vm.is_on(&network.id)))
            .map(|network| network.vpc.as_ref().unwrap_or(&network.id).clone())
            .collect();
        for target in translating {
            self.ensure_source_nat(&target)?;
        }
        self.transition_vm(id, VmState::Starting, VmState::Running);
        Ok(())
    }

    /// Changes a VM's state, unless a test has put it into a state other than `from` meanwhile.
    pub(crate) fn transition_vm(&mut self, id: &str, from: VmState, to: VmState) {
        if let Some(vm) = self.get_mut::<Vm>(id).filter(|vm| vm.state == from) {
            vm.state = to;
        }
    }

    pub(super) fn shared_address_mut(&mut self, nic: &Nic) -> Option<&mut Address> {
        self.addresses.iter_mut().find(|address| {
            address.shared_network.as_ref() == Some(&nic.network) && address.ip == nic.ip
        })
    }
}
