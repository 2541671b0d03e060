//! Methods with which a test changes the cloud directly, bypassing the API and its checks.
//!
//! An argument that refers to a resource takes its name or ID, and panics if there is none. A
//! domain's name is its path.

use std::{net::Ipv4Addr, time::SystemTime};

use ipnet::Ipv4Net;

use super::{
    entity::{Entity, new_id},
    *,
};
use crate::cloudstack::world;

impl Keys {
    fn generate() -> Self {
        let key = || (0..86).map(|_| fastrand::alphanumeric()).collect();
        Self {
            api: key(),
            secret: key(),
        }
    }
}

/// A subnet and its gateway.
fn subnet(cidr: &str) -> (Ipv4Net, Ipv4Addr) {
    let cidr: Ipv4Net = cidr.parse().expect("a CIDR");
    (cidr, cidr.hosts().next().expect("room for a gateway"))
}

impl Cloud {
    pub fn add_domain(&mut self, parent: &str, name: &str) -> Id {
        let parent: Domain = self.named(parent);
        self.insert(Domain {
            id: new_id(),
            name: name.into(),
            path: format!("{}/{name}", parent.path),
            parent: Some(parent.id),
            quota: Quota::default(),
        })
    }

    /// Adds an account that has no users yet.
    pub fn add_account(&mut self, domain: &str, name: &str, role: Role) -> Id {
        self.insert(Account {
            id: new_id(),
            name: name.into(),
            domain: self.id_of::<Domain>(domain),
            role,
            quota: Quota::default(),
            denied: Vec::new(),
            allowed: None,
        })
    }

    /// Adds an ordinary account and a user of the same name with keys, and returns the account's
    /// ID.
    pub fn add_tenant(&mut self, domain: &str, name: &str) -> Id {
        let id = self.add_account(domain, name, Role::User);
        self.add_user(&id, name);
        id
    }

    pub fn add_user(&mut self, account: &str, name: &str) -> Id {
        let id = self.add_user_without_keys(account, name);
        self.rotate_keys(&id);
        id
    }

    pub fn add_user_without_keys(&mut self, account: &str, name: &str) -> Id {
        self.insert(User {
            id: new_id(),
            name: name.into(),
            account: self.id_of::<Account>(account),
            keys: None,
            enabled: true,
        })
    }

    /// Adds a project in the account's domain, with the account as its first member.
    pub fn add_project(&mut self, account: &str, name: &str) -> Id {
        let account: Account = self.named(account);
        self.insert(Project {
            id: new_id(),
            name: name.into(),
            domain: account.domain,
            members: vec![account.id],
            quota: Quota::default(),
        })
    }

    /// Adds a zone whose public addresses are .10 to .29 of the subnet.
    pub fn add_zone(&mut self, name: &str, public_cidr: &str) -> Id {
        let id = self.insert(Zone {
            id: new_id(),
            name: name.into(),
        });
        self.add_range(&id, None, subnet(public_cidr).0, 20);
        id
    }

    pub fn add_service_offering(
        &mut self,
        name: &str,
        zone: Option<&str>,
        size: Option<Size>,
    ) -> Id {
        self.insert(ServiceOffering {
            id: new_id(),
            name: name.into(),
            zone: zone.map(|zone| self.id_of::<Zone>(zone)),
            domain: None,
            size,
        })
    }

    pub fn add_disk_offering(
        &mut self,
        name: &str,
        zone: Option<&str>,
        size_gb: Option<u64>,
    ) -> Id {
        self.insert(DiskOffering {
            id: new_id(),
            name: name.into(),
            zone: zone.map(|zone| self.id_of::<Zone>(zone)),
            domain: None,
            size_gb,
        })
    }

    /// Adds a template. With an owner it is private, and without one it is a public system
    /// template.
    pub fn add_template(&mut self, name: &str, zone: Option<&str>, owner: Option<&str>) -> Id {
        self.insert(Template {
            id: new_id(),
            name: name.into(),
            owner: owner.map(|owner| self.owner(owner)).unwrap_or_default(),
            public: owner.is_none(),
            shared_with: Vec::new(),
            ready: true,
            zone: zone.map(|zone| self.id_of::<Zone>(zone)),
        })
    }

    pub fn share_template(&mut self, template: &str, with: &str) {
        let user = self.owner(with);
        self.named_mut::<Template>(template).shared_with.push(user);
    }

    pub fn add_key_pair(&mut self, owner: &str, name: &str) {
        self.key_pairs.push(KeyPair {
            name: name.into(),
            owner: self.owner(owner),
        });
    }

    /// Adds a shared network whose range is .10 to .59 of the subnet.
    pub fn add_shared_network(&mut self, zone: &str, name: &str, cidr: &str) -> Id {
        let zone = self.id_of::<Zone>(zone);
        let (cidr, gateway) = subnet(cidr);
        let id = self.insert(Network {
            id: new_id(),
            name: name.into(),
            display_text: name.into(),
            zone: zone.clone(),
            kind: NetworkKind::Shared,
            owner: None,
            offering: None,
            cidr,
            gateway,
            vpc: None,
            routed: false,
            egress_allowed: false,
            created: SystemTime::now(),
        });
        self.add_range(&zone, Some(&id), cidr, 50);
        id
    }

    /// Adds an isolated network with the subnet 10.1.1.0/24.
    pub fn add_isolated_network(
        &mut self,
        owner: &str,
        zone: &str,
        name: &str,
        offering: &str,
    ) -> Id {
        let owner = self.owner(owner);
        let zone = self.id_of::<Zone>(zone);
        self.create_network(name, &owner, &zone, &self.named(offering), None, None)
    }

    /// Adds a started VPC, which therefore has its source NAT address.
    pub fn add_vpc(&mut self, owner: &str, zone: &str, name: &str, cidr: &str) -> Id {
        let id = self.insert(Vpc {
            id: new_id(),
            name: name.into(),
            display_text: name.into(),
            zone: self.id_of::<Zone>(zone),
            owner: self.owner(owner),
            offering: self.id_of::<VpcOffering>(world::VPC_OFFERING),
            cidr: subnet(cidr).0,
            created: SystemTime::now(),
        });
        self.ensure_source_nat(&id).expect("a free public address");
        id
    }

    pub fn add_vpc_network(&mut self, vpc: &str, name: &str, cidr: &str) -> Id {
        let vpc: Vpc = self.named(vpc);
        let offering = self.named(world::VPC_NETWORK_OFFERING);
        let subnet = Some(subnet(cidr));
        self.create_network(name, &vpc.owner, &vpc.zone, &offering, subnet, Some(vpc.id))
    }

    /// Associates the first free public address with the network, or with its VPC.
    pub fn add_address(&mut self, network: &str) -> Id {
        let network: Network = self.named(network);
        self.associate(&network.vpc.unwrap_or(network.id))
            .expect("a free public address")
    }

    pub fn reserve_address(&mut self, owner: &str, ip: &str) {
        self.reserve(&self.id_of::<Address>(ip), &self.owner(owner));
    }

    /// Adds a rule that lets the whole network out with this protocol, and returns it.
    pub fn add_egress_rule(&mut self, network: &str, protocol: &str) -> &mut FirewallRule {
        let network: Network = self.named(network);
        let id = self.insert(FirewallRule {
            id: new_id(),
            network: network.id,
            routing: false,
            traffic_type: "Egress".into(),
            protocol: protocol.into(),
            ports: None,
            icmp: (protocol == "icmp").then_some((-1, -1)),
            sources: vec![network.cidr],
            destinations: Vec::new(),
        });
        self.named_mut(&id)
    }

    /// Adds a small VM that is running.
    pub fn add_vm(&mut self, owner: &str, network: &str, name: &str) -> Id {
        let network: Network = self.named(network);
        let offering: ServiceOffering = self.named(world::SMALL);
        let vm = Vm {
            id: new_id(),
            name: name.into(),
            display_name: name.into(),
            created: SystemTime::now(),
            owner: self.owner(owner),
            offering: offering.id,
            template: self.id_of::<Template>(world::TEMPLATE),
            size: offering.size.expect("a fixed size"),
            state: VmState::Starting,
            user_data: None,
            key_pair: None,
            details: BTreeMap::new(),
            nics: vec![self.plan_nic(&network, None).expect("a free address")],
            groups: Vec::new(),
            zone: network.zone,
        };
        let id = self.record_vm(vm, None);
        self.start_vm(&id).expect("a free public address");
        id
    }

    pub fn add_group(&mut self, owner: &str, name: &str, kind: &str) -> Id {
        self.insert(AffinityGroup {
            id: new_id(),
            name: name.into(),
            description: None,
            owner: self.owner(owner),
            kind: kind.into(),
        })
    }

    pub fn add_tag(&mut self, resource_id: &str, key: &str, value: &str) {
        let (resource_type, owner) = self
            .taggable(resource_id)
            .unwrap_or_else(|| panic!("nothing that takes tags has the ID {resource_id}"));
        self.tags.push(Tag {
            resource: resource_id.into(),
            resource_type: resource_type.into(),
            key: key.into(),
            value: value.into(),
            owner: owner.cloned().unwrap_or_else(|| self.owner(world::ADMIN)),
        });
    }

    /// Attaches a new data volume to a VM, as a storage driver would.
    pub fn attach_volume(&mut self, vm: &str, name: &str, disk_offering: &str) -> Id {
        let vm: Vm = self.named(vm);
        let offering: DiskOffering = self.named(disk_offering);
        self.insert(Volume {
            id: new_id(),
            name: name.into(),
            owner: vm.owner,
            kind: VolumeKind::Data,
            offering: Some(offering.id),
            size_gb: offering.size_gb.unwrap_or(1),
            vm: Some(vm.id),
            destroyed: false,
        })
    }

    pub fn set_vm_state(&mut self, vm: &str, state: VmState) {
        self.named_mut::<Vm>(vm).state = state;
    }

    /// Expunges a VM. Its data volumes are detached and kept.
    pub fn remove_vm(&mut self, vm: &str) {
        self.expunge_vm(&self.id_of::<Vm>(vm));
    }

    /// Sets the quota of an account, a project or a domain.
    pub fn set_quota(&mut self, holder: &str, quota: Quota) {
        if self.account(holder).is_some() {
            self.named_mut::<Account>(holder).quota = quota;
        } else if self.project(holder).is_some() {
            self.named_mut::<Project>(holder).quota = quota;
        } else {
            self.named_mut::<Domain>(holder).quota = quota;
        }
    }

    pub fn rotate_keys(&mut self, user: &str) {
        self.named_mut::<User>(user).keys = Some(Keys::generate());
    }

    pub fn set_keys(&mut self, user: &str, api: &str, secret: &str) {
        let api = api.into();
        let secret = secret.into();
        self.named_mut::<User>(user).keys = Some(Keys { api, secret });
    }

    pub fn set_enabled(&mut self, user: &str, enabled: bool) {
        self.named_mut::<User>(user).enabled = enabled;
    }

    /// Removes a command from the account's role.
    pub fn deny(&mut self, account: &str, command: &str) {
        self.named_mut::<Account>(account)
            .denied
            .push(command.into());
    }

    /// Gives the account a role that allows only these commands.
    pub fn allow_only(&mut self, account: &str, commands: &[&str]) {
        let commands = commands.iter().map(|&command| command.into());
        self.named_mut::<Account>(account).allowed = Some(commands.collect());
    }

    pub fn remove_group(&mut self, group: &str) {
        self.delete_group(&self.id_of::<AffinityGroup>(group));
    }

    fn add_range(&mut self, zone: &str, shared_network: Option<&Id>, cidr: Ipv4Net, size: usize) {
        for ip in cidr.hosts().skip(9).take(size) {
            self.insert(Address {
                id: new_id(),
                ip,
                zone: zone.into(),
                shared_network: shared_network.cloned(),
                owner: None,
                network: None,
                vpc: None,
                source_nat: false,
                allocating: false,
                reserved: false,
                allocated: SystemTime::now(),
            });
        }
    }

    fn named<T: Entity>(&self, name_or_id: &str) -> T {
        let found = self.find(name_or_id).cloned();
        found.unwrap_or_else(|| panic!("there is no {} {name_or_id:?}", T::NOUN))
    }

    fn named_mut<T: Entity>(&mut self, name_or_id: &str) -> &mut T {
        let id = self.id_of::<T>(name_or_id);
        self.get_mut(&id).expect("it was just found")
    }

    fn id_of<T: Entity>(&self, name_or_id: &str) -> Id {
        self.named::<T>(name_or_id).id().into()
    }

    fn owner(&self, account_or_project: &str) -> Id {
        match self.project(account_or_project) {
            Some(project) => project.id.clone(),
            None => self.id_of::<Account>(account_or_project),
        }
    }
}
