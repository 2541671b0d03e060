//! Finds or creates the affinity group that the machines of one MachineSet or control plane share.

use capwasm_sdk::kube::{Api, Kind, Metadata, Object, OwnerReference};
use capwasm_sdk::{Done, Error, Progress, Result, Subject, wait};

use super::Owner;
use super::placement::Placement;
use crate::kinds::{self, AffinityGroup, AffinityGroupSpec, CloudStackMachine};
use crate::{cluster_objects, mark, names};

/// The kinds that own a set of Machines.
const MACHINE_SET_KINDS: [Kind; 3] = [
    Kind::new(
        kinds::CONTROL_PLANES,
        "",
        "KubeadmControlPlane",
        "kubeadmcontrolplanes",
    ),
    Kind::new(kinds::ETCD, "", "EtcdadmCluster", "etcdadmclusters"),
    Kind::new(kinds::CORE, "", "MachineSet", "machinesets"),
];

/// Returns the ID of the group that `spec.affinity` asks for, and waits until it exists.
pub fn group(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
    placement: &Placement,
) -> Result<Progress<Option<String>>> {
    let (flavour, type_) = match &*machine.spec.affinity.to_lowercase() {
        "" | "no" => return Ok(Done(None)),
        "pro" => ("Pro", "host affinity"),
        "anti" => ("Anti", "host anti-affinity"),
        other => {
            let message = format!("affinity is {other:?}, and must be pro, anti or no");
            return Err(Error::no_retry("InvalidSpec", message));
        }
    };
    let name = match &machine.spec.cloudstack_affinity_ref {
        Some(reference) if !reference.name.is_empty() => reference.name.clone(),
        _ => derived_name(owner, placement, flavour)?,
    };
    let groups = Api::<AffinityGroup>::new();
    let group = match groups.get(&name.to_lowercase())? {
        Some(group) => group,
        None => match groups.create_if_absent(&new_group(name, type_, machine, placement))? {
            Some(group) => group,
            // Another machine created it first, and that group triggers the next pass.
            None => return Ok(wait("WaitingForAffinityGroup")),
        },
    };
    machine.spec.cloudstack_affinity_ref = Some(group.reference());
    if !group.status.ready || group.spec.id.is_empty() || group.metadata.is_deleting() {
        let title = format!("affinity group {}", group.spec.name);
        return Ok(cluster_objects::wait_for(
            "WaitingForAffinityGroup",
            &title,
            &group,
        ));
    }
    Ok(Done(Some(group.spec.id.clone())))
}

fn set_of(member: &Metadata) -> Option<&OwnerReference> {
    MACHINE_SET_KINDS.iter().find_map(|kind| member.owner(kind))
}

fn derived_name(owner: &Owner, placement: &Placement, flavour: &str) -> Result<String> {
    let set = set_of(&owner.metadata).ok_or_else(|| {
        let message = "affinity needs a Machine that is owned by a MachineSet, a \
                       KubeadmControlPlane or an EtcdadmCluster, or else cloudstackAffinityRef";
        Error::no_retry("NoAffinityOwner", message)
    })?;
    let set = match &*set.kind {
        "MachineSet" => format!("{}-{}", set.name, set.uid),
        kind => kind.to_owned(),
    };
    let cluster = &placement.clusters.core.metadata;
    let domain = &placement.domain.spec.name;
    Ok(names::affinity_group(
        &cluster.name,
        &cluster.uid,
        flavour,
        &set,
        domain,
    ))
}

fn new_group(
    name: String,
    type_: &str,
    machine: &Object<CloudStackMachine>,
    placement: &Placement,
) -> Object<AffinityGroup> {
    let mut group = Object::new(name.to_lowercase(), AffinityGroup::default());
    group.spec = AffinityGroupSpec {
        name,
        id: String::new(),
        type_: type_.to_owned(),
        failure_domain_name: placement.domain.spec.name.clone(),
    };
    mark::derive_from_cluster(&mut group.metadata, &placement.clusters.core.metadata);
    machine.adopt(&mut group.metadata);
    let owners = &mut group.metadata.owner_references;
    if let Some(set) = set_of(&machine.metadata) {
        *owners = vec![OwnerReference {
            controller: Some(true),
            block_owner_deletion: None,
            ..set.clone()
        }];
    }
    owners.push(placement.domain.as_owner());
    group
}
