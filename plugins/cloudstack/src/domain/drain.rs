//! Deletes the machines of a removed failure domain without taking the cluster down.

use capwasm_sdk::capi::{CLUSTER, MACHINE};
use capwasm_sdk::kube::{Api, Kind, Object, OwnerReference};
use capwasm_sdk::{Done, Progress, Result, capi, wait};
use serde_json::Value;

use super::isolated_network;
use crate::cluster_objects::{self, Clusters};
use crate::kinds::{CloudStackMachine, FailureDomain};
use crate::names;

/// Waits while this is the last failure domain on the network that has a live cluster's endpoint.
pub fn wait_while_serving_endpoint(domain: &Object<FailureDomain>) -> Result<Progress> {
    let (Done(Clusters { core, infra }), Some(network)) =
        (Clusters::read()?, isolated_network::of(domain)?)
    else {
        return Ok(Done(()));
    };
    let endpoint = &infra.spec.control_plane_endpoint.host;
    let is_live = !core.metadata.is_deleting() && !infra.metadata.is_deleting();
    let others = isolated_network::other_users(&network, domain)?;
    let has_other_domain = others.iter().any(|other| !other.metadata.is_deleting());
    if !is_live || has_other_domain || !network.holds(endpoint) {
        return Ok(Done(()));
    }
    Ok(wait("HoldsEndpoint").because(format!(
        "the cluster's endpoint {endpoint} is on network {}; \
         list a failure domain of another name there, or delete the Cluster",
        network.spec.name
    )))
}

fn members(domain: &Object<FailureDomain>) -> Api<CloudStackMachine> {
    Api::new().label(names::DOMAIN_LABEL, &domain.metadata.name)
}

/// Deletes the domain's Machines one at a time, each after the previous one has been replaced.
pub fn machines(domain: &Object<FailureDomain>) -> Result<Progress> {
    let fields = ["metadata.ownerReferences", "metadata.deletionTimestamp"];
    let members = members(domain).fields(fields).list()?;
    let machines = Api::untyped(MACHINE).fields(fields);
    let mut remaining = Vec::new();
    for member in &members {
        let owner = member.metadata.owner(&MACHINE);
        let machine = owner.map(|owner| machines.get(&owner.name)).transpose()?;
        match machine.flatten() {
            Some(machine) if !machine.metadata.is_deleting() && !member.metadata.is_deleting() => {
                remaining.push((member, machine));
            }
            _ => return Ok(wait_for(member)),
        }
    }
    let Some((first, machine)) = remaining.first() else {
        return Ok(Done(()));
    };

    let mut owners = Vec::new();
    for (member, machine) in &remaining {
        let direct = member.metadata.owner_references.iter();
        for owner in direct.chain(machine.metadata.controller()) {
            let is = |kind: Kind| kind.is(&owner.api_version, &owner.kind);
            if !is(MACHINE) && !is(CLUSTER) && !owners.contains(&owner) {
                owners.push(owner);
            }
        }
    }
    if let Some(cause) = blocker(domain, &owners)? {
        let message = format!("Machine {} stays while {cause}", machine.metadata.name);
        return Ok(wait("WaitingForHealthyCluster").because(message));
    }
    if is_member_now(first, domain)? {
        machines.delete(&machine.metadata)?;
    }
    Ok(wait_for(first))
}

/// Checks with the API server that the machine is still in this domain, as the cache may be stale.
fn is_member_now(
    member: &Object<CloudStackMachine>,
    domain: &Object<FailureDomain>,
) -> Result<bool> {
    let members = Api::<CloudStackMachine>::new().fields(["metadata.labels"]);
    let now = members.live().get(&member.metadata.name)?;
    Ok(now.is_some_and(|now| {
        now.metadata.uid == member.metadata.uid
            && now.metadata.labels.get(names::DOMAIN_LABEL) == Some(&domain.metadata.name)
    }))
}

fn wait_for(member: &Object<CloudStackMachine>) -> Progress {
    let message = format!("CloudStackMachine {} is not gone yet", member.metadata.name);
    wait("WaitingForMachines").because(message)
}

/// Returns why the cluster cannot lose a machine now, or `None` if it can.
fn blocker(domain: &Object<FailureDomain>, owners: &[&OwnerReference]) -> Result<Option<String>> {
    let cluster = capi::cluster(&["status.conditions"])?;
    let Some(cluster) = cluster.filter(|cluster| !cluster.metadata.is_deleting()) else {
        return Ok(None);
    };
    // Newer Clusters have no `Ready`.
    let health = cluster
        .condition("Ready")
        .or_else(|| cluster.condition("Available"));
    if let Some(health) = health.filter(|health| health.status == "False") {
        return Ok(Some(format!("the Cluster is not {}", health.type_)));
    }
    // Domains that drained in parallel would each take a machine from the same healthy owner. One
    // that holds the endpoint does not drain.
    let domains: Vec<Object<FailureDomain>> =
        cluster_objects::in_same_cluster(&domain.metadata).list()?;
    for other in domains.iter().filter(|other| other.metadata.is_deleting()) {
        if other.spec.name < domain.spec.name
            && members(other).any()?
            && matches!(wait_while_serving_endpoint(other)?, Done(()))
        {
            return Ok(Some(format!("failure domain {} drains", other.spec.name)));
        }
    }
    for owner in owners {
        let kind = Kind::from_api_version(&owner.api_version, &owner.kind);
        let fields = [
            "spec.replicas",
            "status.replicas",
            "status.readyReplicas",
            "status.ready",
        ];
        let api = Api::untyped(Kind::in_group(kind.group(), kind.name())).fields(fields);
        if let Some(problem) = api
            .live()
            .get(&owner.name)?
            .and_then(|owner| replica_problem(&owner))
        {
            return Ok(Some(format!("{} {} {problem}", owner.kind, owner.name)));
        }
    }
    Ok(None)
}

fn replica_problem(owner: &Value) -> Option<String> {
    let spec = &owner["spec"];
    let status = &owner["status"];
    let [desired, current, ready] = [
        &spec["replicas"],
        &status["replicas"],
        &status["readyReplicas"],
    ]
    .map(|count| count.as_u64().unwrap_or_default());
    if status["ready"] == false {
        Some("is not ready".to_owned())
    } else if desired < 2 {
        Some("has fewer than 2 replicas".to_owned())
    } else if current != desired || ready != desired {
        Some(format!(
            "wants {desired} replicas, and has {current} with {ready} ready"
        ))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_is_deleted_only_if_its_owner_has_two_or_more_replicas_all_ready() {
        for (desired, current, ready, flag, is_blocked) in [
            (3, 3, 3, json!(true), false),
            (2, 2, 2, Value::Null, false),
            (3, 3, 3, json!(false), true),
            (1, 1, 1, json!(true), true),
            (3, 4, 3, json!(true), true),
            (3, 3, 2, json!(true), true),
        ] {
            let status = json!({"replicas": current, "readyReplicas": ready, "ready": flag});
            let owner = json!({"spec": {"replicas": desired}, "status": status});
            assert_eq!(replica_problem(&owner).is_some(), is_blocked, "{owner}");
        }
    }
}
