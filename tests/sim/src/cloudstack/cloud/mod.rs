//! The state of a simulated cloud, as plain data.

pub(super) mod entity;
mod model;
mod provision;
pub(super) mod quota;
mod setup;
mod teardown;

use std::{
    any::TypeId,
    collections::{BTreeMap, HashMap},
};

pub use model::*;

/// The resources of a simulated cloud. Each list is in order of creation.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    pub domains: Vec<Domain>,
    pub accounts: Vec<Account>,
    pub users: Vec<User>,
    pub projects: Vec<Project>,
    pub zones: Vec<Zone>,
    pub service_offerings: Vec<ServiceOffering>,
    pub disk_offerings: Vec<DiskOffering>,
    pub network_offerings: Vec<NetworkOffering>,
    pub vpc_offerings: Vec<VpcOffering>,
    pub templates: Vec<Template>,
    pub key_pairs: Vec<KeyPair>,
    pub networks: Vec<Network>,
    pub vpcs: Vec<Vpc>,
    pub addresses: Vec<Address>,
    pub balancer_rules: Vec<BalancerRule>,
    pub firewall_rules: Vec<FirewallRule>,
    pub vms: Vec<Vm>,
    pub volumes: Vec<Volume>,
    pub groups: Vec<AffinityGroup>,
    pub kubernetes_clusters: Vec<KubernetesCluster>,
    pub tags: Vec<Tag>,
    /// Every ID that was issued. The API distinguishes a removed ID from one that never existed.
    issued: HashMap<Id, TypeId>,
    /// The number of VMs so far, which goes into the names of a new VM's volumes.
    vms_recorded: u64,
}

/// A snapshot of everything that a client can create, and so can leak.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holdings {
    pub vms: Vec<Vm>,
    pub volumes: Vec<Volume>,
    pub networks: Vec<Network>,
    pub vpcs: Vec<Vpc>,
    /// The addresses that are allocated.
    pub addresses: Vec<Address>,
    pub balancer_rules: Vec<BalancerRule>,
    pub firewall_rules: Vec<FirewallRule>,
    pub groups: Vec<AffinityGroup>,
    pub kubernetes_clusters: Vec<KubernetesCluster>,
    pub tags: Vec<Tag>,
}

macro_rules! finders {
    ($($finder:ident: $kind:ident,)*) => {$(
        /// Returns the first resource with this name or ID.
        pub fn $finder(&self, name_or_id: &str) -> Option<&$kind> {
            self.find(name_or_id)
        }
    )*};
}

impl Cloud {
    finders! {
        account: Account,
        address: Address,
        disk_offering: DiskOffering,
        domain: Domain,
        group: AffinityGroup,
        network: Network,
        network_offering: NetworkOffering,
        project: Project,
        service_offering: ServiceOffering,
        template: Template,
        user: User,
        vm: Vm,
        volume: Volume,
        vpc: Vpc,
        zone: Zone,
    }

    pub fn tags_of(&self, resource_id: &str) -> BTreeMap<String, String> {
        let tags = self.tags.iter().filter(|tag| tag.resource == resource_id);
        tags.map(|tag| (tag.key.clone(), tag.value.clone()))
            .collect()
    }

    /// Returns the volumes that are attached to the VM with this name or ID.
    pub fn volumes_of(&self, vm: &str) -> Vec<&Volume> {
        let id = self.vm(vm).map_or(vm, |vm| &vm.id);
        let attached = |volume: &&Volume| volume.vm.as_deref() == Some(id);
        self.volumes.iter().filter(attached).collect()
    }

    pub fn holdings(&self) -> Holdings {
        let allocated = |address: &&Address| address.owner.is_some();
        Holdings {
            vms: self.vms.clone(),
            volumes: self.volumes.clone(),
            networks: self.networks.clone(),
            vpcs: self.vpcs.clone(),
            addresses: self.addresses.iter().filter(allocated).cloned().collect(),
            balancer_rules: self.balancer_rules.clone(),
            firewall_rules: self.firewall_rules.clone(),
            groups: self.groups.clone(),
            kubernetes_clusters: self.kubernetes_clusters.clone(),
            tags: self.tags.clone(),
        }
    }

    pub(super) fn tiers(&self, vpc: &str) -> impl Iterator<Item = &Network> {
        let networks = self.networks.iter();
        networks.filter(move |network| network.vpc.as_deref() == Some(vpc))
    }

    /// The domain of an account or a project.
    pub(super) fn domain_of(&self, owner: &str) -> Option<&Domain> {
        let of_account = self.get::<Account>(owner).map(|account| &account.domain);
        let of_project = self.get::<Project>(owner).map(|project| &project.domain);
        self.get(of_account.or(of_project)?)
    }

    /// A domain, its parent, and so on up to `ROOT`.
    pub(super) fn domain_and_ancestors(&self, domain: &str) -> impl Iterator<Item = &Domain> {
        std::iter::successors(self.get::<Domain>(domain), |domain| {
            self.get(domain.parent.as_ref()?)
        })
    }

    /// Whether an account or a project is in this domain or below it.
    pub(super) fn is_under(&self, owner: &str, domain: &str) -> bool {
        self.domain_of(owner).is_some_and(|own| {
            self.domain_and_ancestors(&own.id)
                .any(|above| above.id == domain)
        })
    }

    /// Returns the type, as tags spell it, and the owner of a resource that can be tagged.
    pub(super) fn taggable(&self, id: &str) -> Option<(&'static str, Option<&Id>)> {
        None.or_else(|| Some(("Network", self.get::<Network>(id)?.owner.as_ref())))
            .or_else(|| Some(("PublicIpAddress", self.get::<Address>(id)?.owner.as_ref())))
            .or_else(|| Some(("Vpc", Some(&self.get::<Vpc>(id)?.owner))))
            .or_else(|| Some(("UserVm", Some(&self.get::<Vm>(id)?.owner))))
            .or_else(|| Some(("Volume", Some(&self.get::<Volume>(id)?.owner))))
            .or_else(|| {
                let network: &Network = self.get(&self.get::<FirewallRule>(id)?.network)?;
                Some(("FirewallRule", network.owner.as_ref()))
            })
    }
}
