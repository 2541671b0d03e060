//! Finds the other objects of the same Cluster, and passes failures up from one to another.

use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::{Api, Kind, Metadata, Object, Operator, Resource};
use capwasm_sdk::runtime::EventType;
use capwasm_sdk::{Done, Error, Progress, Result, wait};
use serde_json::Value;

use crate::cloud::lookup::same_name;
use crate::cloud::response_types::Vm;
use crate::cloud::{Cloud, failure};
use crate::kinds::{
    AffinityGroup, CloudStackCluster, CloudStackMachine, FailureDomain, FailureDomainSpec,
    IsolatedNetwork,
};
use crate::{account_check, jobs, names};

const API_SERVER_PORT: &str = "spec.clusterNetwork.apiServerPort";

/// The subject's Cluster, and its CloudStackCluster.
pub struct Clusters {
    pub core: Object<capi::Cluster>,
    pub infra: Object<CloudStackCluster>,
}

impl Clusters {
    pub fn read() -> Result<Progress<Self>> {
        let Some(core) = capi::cluster(&[API_SERVER_PORT])? else {
            return Ok(wait("WaitingForCluster").because("the Cluster does not exist"));
        };
        let name = core.infrastructure_name(&CloudStackCluster::KIND);
        let clusters = Api::new().fields([
            "metadata.deletionTimestamp",
            "spec",
            "status.ready",
            "status.cloudStackClusterId",
        ]);
        Ok(match name.map(|name| clusters.get(name)).transpose()? {
            Some(Some(infra)) => Done(Self { core, infra }),
            _ => wait("WaitingForCluster")
                .because("the Cluster's infrastructureRef leads to no CloudStackCluster"),
        })
    }

    /// Returns the port on which the API servers listen, if the Cluster sets one.
    pub fn api_server_port(&self) -> Option<u64> {
        self.core.field(API_SERVER_PORT)?.as_u64()
    }
}

/// Whether the CloudStackCluster, read live from the API server, does not list this failure domain.
pub fn is_unlisted(cluster: &Metadata, domain: &str) -> Result<bool> {
    let clusters = Api::<CloudStackCluster>::new().live().fields(["spec"]);
    let now = clusters.get(&cluster.name)?;
    Ok(now.is_some_and(|now| now.metadata.uid == cluster.uid && !now.spec.lists(domain)))
}

pub fn cluster_name(member: &Metadata) -> &str {
    member.cluster_name().unwrap_or_default()
}

/// Selects the objects of a kind that are in the same Cluster as `member`.
pub fn in_same_cluster<T: Resource>(member: &Metadata) -> Api<T> {
    Api::new().label(CLUSTER_NAME_LABEL, cluster_name(member))
}

/// Returns the failure domain with this name in the same Cluster as `member`.
pub fn find_domain(member: &Metadata, name: &str) -> Result<Option<Object<FailureDomain>>> {
    let cluster = cluster_name(member);
    let fields = [
        "metadata.annotations",
        "metadata.labels",
        "metadata.ownerReferences",
        "metadata.deletionTimestamp",
        "spec",
        "status.ready",
    ];
    let domain = Api::new()
        .fields(fields)
        .get(&names::failure_domain(name, cluster))?;
    // `a` of Cluster `bc` has the same hash as `ab` of Cluster `c`.
    Ok(domain.filter(|domain| cluster_name(&domain.metadata) == cluster))
}

/// Calls [`find_domain`], and fails if the failure domain does not exist.
pub fn domain(member: &Metadata, name: &str) -> Result<Object<FailureDomain>> {
    find_domain(member, name)?.ok_or_else(|| {
        let message = format!("failure domain {name:?} has no CloudStackFailureDomain");
        Error::no_retry("FailureDomainNotFound", message)
    })
}

/// Lists the machines, networks and groups that record a CloudStack ID. It covers this failure
/// domain and the cluster's other failure domains that act as the same user.
pub fn resource_holders(domain: &Metadata, spec: &FailureDomainSpec) -> Result<Vec<Metadata>> {
    let mut names = vec![Value::from(&*spec.name)];
    for other in in_same_cluster::<FailureDomain>(domain)
        .fields(["spec"])
        .list()?
    {
        if other.spec.has_same_user(spec, &domain.namespace) {
            names.push(Value::from(&*other.spec.name));
        }
    }
    let mut holders = Vec::new();
    for (kind, id) in [
        (CloudStackMachine::KIND, "spec.instanceID"),
        (IsolatedNetwork::KIND, "spec.id"),
        (AffinityGroup::KIND, "spec.id"),
    ] {
        let objects = Api::untyped(kind)
            .label(CLUSTER_NAME_LABEL, cluster_name(domain))
            .where_field("spec.failureDomainName", Operator::In, &names)
            .fields(["metadata.annotations", id]);
        for object in objects.list()? {
            if object.field(id).is_some_and(|id| id != "") {
                holders.push(object.metadata);
            }
        }
    }
    Ok(holders)
}

/// Deletes an object unless it is already being deleted.
pub fn delete(kind: Kind, object: &Metadata) -> Result<()> {
    if !object.is_deleting() {
        Api::untyped(kind).delete(object)?;
    }
    Ok(())
}

/// Waits for a child object, and repeats the message of its `Ready`. `title` names the child.
pub fn wait_for<T, U>(reason: &str, title: &str, child: &Object<T>) -> Progress<U> {
    let state = if child.metadata.is_deleting() {
        "is being deleted"
    } else {
        "is not ready"
    };
    let cause = child.condition("Ready").filter(|ready| !ready.is_true());
    wait(reason).because(match cause {
        Some(cause) => format!("{title} {state}: {}", cause.message),
        None => format!("{title} {state}"),
    })
}

/// Waits while one of these machines has a VM or has requested one.
pub fn wait_for_vms(machines: Api<CloudStackMachine>) -> Result<Progress> {
    let mut users = machines.clone().fields(["spec.instanceID"]).list()?;
    users.retain(|machine| !machine.spec.instance_id.is_empty());
    for key in jobs::ANNOTATIONS {
        let deploying = machines.clone().with_annotation(key);
        users.extend(deploying.names_only().limit(1).list()?);
    }
    Ok(users.first().map_or(Done(()), wait_for_user))
}

/// Waits while a VM that matches a filter, such as `networkid`, is one that the plugin will destroy:
/// its machine is in the same Cluster as `member`, or is being deleted. Such a VM is no reason to
/// leave a resource behind, although its machine may name neither the resource nor the VM.
///
/// Call it before any check that takes the VMs for others', as they may go between the two.
pub fn wait_for_own_vms(
    member: &Metadata,
    cloud: &Cloud,
    filter: &str,
    id: &str,
) -> Result<Progress> {
    let fields = [
        "metadata.labels",
        "metadata.deletionTimestamp",
        "spec.instanceID",
    ];
    // Read the machines first, because a machine goes only after its VM.
    let mut machines = Api::<CloudStackMachine>::new().fields(fields).list()?;
    machines.retain(|machine| {
        machine.metadata.is_deleting() || cluster_name(&machine.metadata) == cluster_name(member)
    });
    if machines.is_empty() {
        return Ok(Done(()));
    }
    let vms = cloud.live_vms(filter, id)?;
    let has_vm = |machine: &&Object<CloudStackMachine>| vms.iter().any(|vm| may_own(machine, vm));
    Ok(machines.iter().find(has_vm).map_or(Done(()), wait_for_user))
}

/// A restored machine may not have found its VM yet. The name is no proof, but enough to wait.
fn may_own(machine: &Object<CloudStackMachine>, vm: &Vm) -> bool {
    match &*machine.spec.instance_id {
        "" => same_name(&vm.name, &machine.metadata.name),
        id => id.eq_ignore_ascii_case(&vm.id),
    }
}

fn wait_for_user(machine: &Object<CloudStackMachine>) -> Progress {
    let message = format!("CloudStackMachine {} still uses it", machine.metadata.name);
    wait("WaitingForMachines").because(message)
}

/// Reports a failure on the CloudStackCluster, since few people look at its child objects.
///
/// An outage affects every object that `was_ready`, so the host reports it once for all of them.
pub fn report_on_cluster<T>(title: &str, was_ready: bool, result: Result<T>) -> Result<T> {
    let Err(error) = &result else {
        return result;
    };
    if was_ready && failure::is_unavailability(error) {
        account_check::report_unavailable()?;
    } else if let Ok(Done(Clusters { infra, .. })) = Clusters::read() {
        let message = format!("{title}: {error}");
        let clusters = Api::<CloudStackCluster>::new();
        // Return the original failure even if the event cannot be recorded.
        let _ = clusters.event(
            &infra.metadata,
            EventType::Warning,
            error.reason(),
            &message,
        );
    }
    result
}
