//! Stores and finds resources of any type by their ID.

use std::any::TypeId;

use super::*;
use crate::cloudstack::error::{Error, Result};

/// A resource that has an ID.
pub trait Entity: Clone + 'static {
    /// The word for this type of resource in error messages.
    const NOUN: &str;
    fn id(&self) -> &str;
    /// Returns the name, which is the path of a domain and the IP of an address.
    fn name(&self) -> String;
    fn all(cloud: &Cloud) -> &[Self];
    fn all_mut(cloud: &mut Cloud) -> &mut Vec<Self>;
}

macro_rules! entities {
    ($($kind:ident in $table:ident by $name:ident: $noun:literal,)*) => {$(
        impl Entity for $kind {
            const NOUN: &str = $noun;

            fn id(&self) -> &str {
                &self.id
            }

            fn name(&self) -> String {
                self.$name.to_string()
            }

            fn all(cloud: &Cloud) -> &[Self] {
                &cloud.$table
            }

            fn all_mut(cloud: &mut Cloud) -> &mut Vec<Self> {
                &mut cloud.$table
            }
        }
    )*};
}

entities! {
    Domain in domains by path: "domain",
    Account in accounts by name: "account",
    User in users by name: "user",
    Project in projects by name: "project",
    Zone in zones by name: "zone",
    ServiceOffering in service_offerings by name: "service offering",
    DiskOffering in disk_offerings by name: "disk offering",
    NetworkOffering in network_offerings by name: "network offering",
    VpcOffering in vpc_offerings by name: "VPC offering",
    Template in templates by name: "template",
    Network in networks by name: "network",
    Vpc in vpcs by name: "VPC",
    Address in addresses by ip: "ip address",
    BalancerRule in balancer_rules by name: "load balancer rule",
    FirewallRule in firewall_rules by id: "firewall rule",
    Vm in vms by name: "virtual machine",
    Volume in volumes by name: "volume",
    AffinityGroup in groups by name: "affinity group",
    KubernetesCluster in kubernetes_clusters by name: "Kubernetes cluster",
}

pub fn new_id() -> Id {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes())
        .into_uuid()
        .to_string()
}

impl Cloud {
    pub(crate) fn insert<T: Entity>(&mut self, entity: T) -> Id {
        let id = entity.id().to_owned();
        self.issued.insert(id.clone(), TypeId::of::<T>());
        T::all_mut(self).push(entity);
        id
    }

    /// Whether a resource of this type has the ID, or once had it.
    pub(crate) fn has_known<T: Entity>(&self, id: &str) -> bool {
        self.issued.get(id) == Some(&TypeId::of::<T>()) || self.get::<T>(id).is_some()
    }

    pub(crate) fn get<T: Entity>(&self, id: &str) -> Option<&T> {
        T::all(self).iter().find(|entity| entity.id() == id)
    }

    pub(crate) fn existing<T: Entity>(&self, id: &str) -> Result<&T> {
        let absent = || Error::invalid(format!("Unable to find {} with id {id}", T::NOUN));
        self.get(id).ok_or_else(absent)
    }

    pub(crate) fn get_mut<T: Entity>(&mut self, id: &str) -> Option<&mut T> {
        T::all_mut(self).iter_mut().find(|entity| entity.id() == id)
    }

    /// Removes a resource and its tags, but nothing that depends on it.
    pub(crate) fn remove<T: Entity>(&mut self, id: &str) {
        T::all_mut(self).retain(|entity| entity.id() != id);
        self.tags.retain(|tag| tag.resource != id);
    }

    pub(super) fn find<T: Entity>(&self, name_or_id: &str) -> Option<&T> {
        T::all(self)
            .iter()
            .find(|entity| entity.id() == name_or_id || entity.name() == name_or_id)
    }
}
