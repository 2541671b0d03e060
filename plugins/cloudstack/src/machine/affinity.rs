//! The affinity group that a machine shares with its siblings.

use capwasm_sdk::kube::{Api, Kind, Metadata, Object, OwnerReference};
use capwasm_sdk::{Done, Error, Progress, Result, Subject, wait};

use super::Owner;
use super::placement::Place;
use crate::kinds::{self, AffinityGroup, AffinityGroupSpec, CloudStackMachine};
use crate::{family, names};

/// What makes machines in numbers.
const SETS: [Kind; 3] = [
    Kind::new(
        kinds::CONTROL_PLANES,
        "",
        "KubeadmControlPlane",
        "kubeadmcontrolplanes",
    ),
    Kind::new(kinds::ETCD, "", "EtcdadmCluster", "etcdadmclusters"),
    Kind::new(kinds::CORE, "", "MachineSet", "machinesets"),
];

/// The ID of the group that `spec.affinity` asks for, once it exists.
pub fn group(
    machine: &mut Subject<CloudStackMachine>,
    owner: &Owner,
    place: &Place,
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
        _ => derived_name(owner, place, flavour)?,
    };
    let groups = Api::<AffinityGroup>::new();
    let group = match groups.get(&name.to_lowercase())? {
        Some(group) => group,
        None => match groups.create_if_absent(&new_group(name, type_, machine, place))? {
            Some(group) => group,
            // A sibling was quicker, and its group starts the next pass.
            None => return Ok(wait("WaitingForAffinityGroup")),
        },
    };
    machine.spec.cloudstack_affinity_ref = Some(group.reference());
    if !group.status.ready || group.spec.id.is_empty() || group.metadata.is_deleting() {
        let title = format!("affinity group {}", group.spec.name);
        return Ok(family::wait_for("WaitingForAffinityGroup", &title, &group));
    }
    Ok(Done(Some(group.spec.id.clone())))
}

fn set_of(member: &Metadata) -> Option<&OwnerReference> {
    SETS.iter().find_map(|kind| member.owner(kind))
}

fn derived_name(owner: &Owner, place: &Place, flavour: &str) -> Result<String> {
    let set = set_of(&owner.metadata).ok_or_else(|| {
        let message = "affinity needs a Machine that is owned by a MachineSet, a \
                       KubeadmControlPlane or an EtcdadmCluster, or else cloudstackAffinityRef";
        Error::no_retry("NoAffinityOwner", message)
    })?;
    let set = match &*set.kind {
        "MachineSet" => format!("{}-{}", set.name, set.uid),
        kind => kind.to_owned(),
    };
    let (cluster, domain) = (&place.clusters.core.metadata, &place.domain.spec.name);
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
    place: &Place,
) -> Object<AffinityGroup> {
    let mut group = Object::new(name.to_lowercase(), AffinityGroup::default());
    group.spec = AffinityGroupSpec {
        name,
        id: String::new(),
        type_: type_.to_owned(),
        failure_domain_name: place.domain.spec.name.clone(),
    };
    machine.adopt(&mut group.metadata);
    let owners = &mut group.metadata.owner_references;
    if let Some(set) = set_of(&machine.metadata) {
        *owners = vec![OwnerReference {
            controller: Some(true),
            block_owner_deletion: None,
            ..set.clone()
        }];
    }
    owners.push(place.domain.as_owner());
    group
}
