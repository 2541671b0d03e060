//! Finds or creates the affinity group that the machines of one MachineSet or control plane share.

use capwasm_sdk::kube::{Api, Kind, Object, OwnerReference};
use capwasm_sdk::prelude::*;

use super::{PlacedMachine, adopt, edit};
use crate::kinds::{AffinityGroup, CONTROL_PLANES, CORE, ETCD};
use crate::{cluster_objects, mark, names};

const WAITING: &str = "WaitingForAffinityGroup";

impl PlacedMachine<'_> {
    /// Returns the ID of the group that `spec.affinity` asks for, and waits until it exists. The ID
    /// is empty if the spec asks for none.
    pub fn affinity_group(&self) -> Result<Progress<String>> {
        let (flavour, type_) = match &*self.spec.affinity.to_lowercase() {
            "" | "no" => return Ok(Done(String::new())),
            "pro" => ("Pro", "host affinity"),
            "anti" => ("Anti", "host anti-affinity"),
            other => {
                let message = format!("affinity is {other:?}, and must be pro, anti or no");
                return Err(Error::no_retry("InvalidSpec", message));
            }
        };
        let name = match &self.spec.cloudstack_affinity_ref {
            Some(reference) if !reference.name.is_empty() => reference.name.clone(),
            _ => self.group_name(flavour)?,
        };
        let group = match Api::<AffinityGroup>::new().get(&name.to_lowercase())? {
            None => self.create_group(name, type_)?,
            found => found,
        };
        let Some(group) = group else {
            // Another machine created it first, and that group triggers the next pass.
            return Ok(wait(WAITING));
        };
        edit(|machine| {
            Ok(machine
                .spec
                .cloudstack_affinity_ref
                .replace(group.reference()))
        })?;
        if !group.status.ready || group.spec.id.is_empty() || group.metadata.is_deleting() {
            let title = format!("affinity group {}", group.spec.name);
            return Ok(cluster_objects::wait_for(WAITING, &title, &group));
        }
        Ok(Done(group.spec.id.clone()))
    }

    /// Returns the name that the original provider would give the group.
    fn group_name(&self, flavour: &str) -> Result<String> {
        let set = set_of(&self.owner.metadata).ok_or_else(|| {
            let message = "affinity needs a Machine that is owned by a MachineSet, a \
                           KubeadmControlPlane or an EtcdadmCluster, or else cloudstackAffinityRef";
            Error::no_retry("NoAffinityOwner", message)
        })?;
        let set = match &*set.kind {
            "MachineSet" => format!("{}-{}", set.name, set.uid),
            kind => kind.to_owned(),
        };
        let Metadata { name, uid, .. } = &self.placement.clusters.core.metadata;
        let domain = &self.placement.domain.spec.name;
        let name = format!("{name}-{uid}-{flavour}Affinity-{set}-{domain}");
        Ok(names::fit(&name))
    }

    fn create_group(&self, name: String, type_: &str) -> Result<Option<Object<AffinityGroup>>> {
        let placement = &self.placement;
        let mut group = Object::new(name.to_lowercase(), AffinityGroup::default());
        group.spec.name = name;
        group.spec.type_ = type_.to_owned();
        group.spec.failure_domain_name = placement.domain.spec.name.clone();
        mark::derive_from_cluster(&mut group.metadata, &placement.clusters.core.metadata);
        adopt(&mut group.metadata)?;
        let owners = &mut group.metadata.owner_references;
        if let Some(set) = set_of(self.metadata) {
            *owners = vec![OwnerReference {
                controller: Some(true),
                block_owner_deletion: None,
                ..set.clone()
            }];
        }
        owners.push(placement.domain.as_owner());
        Api::new().create_if_absent(&group)
    }
}

/// Returns the owner that stands for a set of Machines.
fn set_of(member: &Metadata) -> Option<&OwnerReference> {
    let kinds = [
        Kind::in_group(CONTROL_PLANES, "KubeadmControlPlane"),
        Kind::in_group(ETCD, "EtcdadmCluster"),
        Kind::in_group(CORE, "MachineSet"),
    ];
    kinds.iter().find_map(|kind| member.owner(kind))
}
