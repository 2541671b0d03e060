//! Computes the resource usage of accounts, projects and domains, and enforces their quotas.

use super::*;
use crate::cloudstack::error::{Error, Result};

#[derive(Clone, Copy)]
pub enum Resource {
    Cpus,
    Memory,
    Vms,
    Networks,
    Addresses,
}

impl Resource {
    pub const ALL: [Self; 5] = [
        Self::Cpus,
        Self::Memory,
        Self::Vms,
        Self::Networks,
        Self::Addresses,
    ];

    /// Returns the prefix of the resource's fields in a reply, and its name in errors.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Cpus => ("cpu", "cpu"),
            Self::Memory => ("memory", "memory"),
            Self::Vms => ("vm", "user_vm"),
            Self::Networks => ("network", "network"),
            Self::Addresses => ("ip", "public_ip"),
        }
    }
}

impl Cloud {
    /// The limit of an account, a project or a domain.
    pub(crate) fn limit(&self, holder: &str, resource: Resource) -> Option<u64> {
        let quota = if let Some(account) = self.get::<Account>(holder) {
            (account.role != Role::RootAdmin).then_some(account.quota)
        } else if let Some(domain) = self.get::<Domain>(holder) {
            domain.parent.is_some().then_some(domain.quota)
        } else {
            self.get::<Project>(holder).map(|project| project.quota)
        }?;
        match resource {
            Resource::Cpus => quota.cpus,
            Resource::Memory => quota.memory,
            Resource::Vms => quota.vms,
            Resource::Networks => quota.networks,
            Resource::Addresses => quota.addresses,
        }
    }

    pub(crate) fn usage(&self, holder: &str, resource: Resource) -> u64 {
        use VmState::{Destroyed, Error, Expunging};
        let holds = |owner: &&Id| *owner == holder || self.is_under(owner, holder);
        let vms = self
            .vms
            .iter()
            .filter(|vm| holds(&&vm.owner) && !matches!(vm.state, Destroyed | Error | Expunging));
        match resource {
            Resource::Cpus => vms.map(|vm| vm.size.cpus).sum(),
            Resource::Memory => vms.map(|vm| vm.size.memory).sum(),
            Resource::Vms => vms.count() as u64,
            Resource::Networks => {
                let owners = self.networks.iter().flat_map(|network| &network.owner);
                owners.filter(holds).count() as u64
            }
            Resource::Addresses => {
                let public = self.addresses.iter().filter(|a| a.shared_network.is_none());
                public.flat_map(|a| &a.owner).filter(holds).count() as u64
            }
        }
    }

    /// Refuses what would take the owner, or a domain above it, over its limit.
    pub(crate) fn check_quota(&self, owner: &str, resource: Resource, wanted: u64) -> Result<()> {
        let domain = self.domain_of(owner).map_or("", |domain| &domain.id);
        let domains = self
            .domain_and_ancestors(domain)
            .map(|domain| domain.id.as_str());
        for holder in std::iter::once(owner).chain(domains) {
            let used = self.usage(holder, resource);
            if let Some(limit) = self.limit(holder, resource)
                && used + wanted > limit
            {
                let (_, kind) = resource.names();
                return Err(Error::new(
                    535,
                    format!(
                        "Maximum amount of resources of Type = '{kind}' for {holder} is exceeded: \
                         limit {limit}, in use {used}, requested {wanted}"
                    ),
                ));
            }
        }
        Ok(())
    }
}
