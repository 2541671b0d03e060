//! Implements `syncWithACS`, which shows a cluster in CloudStack's Kubernetes service.
//!
//! The *mirror* is only a record with a list of VMs, so its failures are warnings that keep no
//! cluster or machine from turning ready.

use capwasm_sdk::Subject;
use capwasm_sdk::kube::{Api, Kind, Object};
use capwasm_sdk::operation::State;
use capwasm_sdk::prelude::*;
use capwasm_sdk::runtime::{self, EventType};

use crate::cloud::response_types::Mirror;
use crate::cloud::{Call, Cloud};
use crate::cluster_objects::{self, Clusters};
use crate::kinds::{CloudStackCluster, CloudStackMachine, FailureDomain};
use crate::{account_check, jobs, settings};

/// This annotation holds the mirror's ID: on a cluster because a move loses the status, and on a
/// machine once the mirror has its VM.
const MIRROR: &str = "cloudstack.capwasm.cluster.x-k8s.io/mirror";
/// The type of a mirror. Deleting a cluster of the other type would destroy its VMs.
const CLUSTER_TYPE: &str = "ExternalManaged";

/// Finds or creates the mirror with the credentials of `domain`, if the cluster asks for one.
pub fn ensure(
    cluster: &mut Subject<CloudStackCluster>,
    domain: &Object<FailureDomain>,
) -> Result<Progress> {
    if !cluster.spec.sync_with_acs {
        return Ok(Done(()));
    }
    pass::requeue_after(settings::long_period()?);
    let result = find_or_create(cluster, domain);
    // A pass that is done would make the host forget a call that may yet create a mirror.
    let is_unanswered = operation::last()?.is_some_and(|it| it.state == State::Unanswered);
    match result {
        Err(error) if !is_unanswered => warn(&error).map(Done),
        result => result,
    }
}

fn find_or_create(
    cluster: &mut Subject<CloudStackCluster>,
    domain: &Object<FailureDomain>,
) -> Result<Progress> {
    let cloud = Cloud::of(domain)?;
    if let Some(found) = ready!(find(cluster, &cloud)?) {
        cluster.status.cloud_stack_cluster_id.clone_from(&found.id);
        cluster
            .metadata
            .annotations
            .insert(MIRROR.to_owned(), found.id);
        return Ok(Done(()));
    }
    let name = name(&cluster.metadata);
    let endpoint = &cluster.spec.control_plane_endpoint.host;
    let call = cloud
        .call("createKubernetesCluster")
        .with("clustertype", CLUSTER_TYPE)
        .with("name", &name)
        .with("description", &name)
        .with("zoneid", cloud.zone_id())
        .with("networkid", &domain.spec.zone.network.id)
        .with_non_empty("externalloadbalanceripaddress", endpoint);
    jobs::start(&cloud, "create the cluster's mirror", &call)
}

/// Deletes the mirror, if the cluster has one or has asked for one.
pub fn delete(
    cluster: &mut Subject<CloudStackCluster>,
    domain: &Object<FailureDomain>,
) -> Result<Progress> {
    if recorded_id(cluster).is_empty() && !jobs::has_operation(&cluster.metadata) {
        return Ok(Done(()));
    }
    let cloud = Cloud::of(domain)?;
    let step = "delete the cluster's mirror";
    let deleted = find(cluster, &cloud).and_then(|found| {
        let Some(found) = ready!(found) else {
            return Ok(Done(()));
        };
        let call = Call::new("deleteKubernetesCluster").with("id", found.id);
        jobs::start_repeatable(&cloud, step, &call)
    });
    match deleted {
        // A server whose Kubernetes service is off answers as it does to wrong keys.
        Err(error) if error.status() == Some(401) && cloud.current_owner().is_ok() => warn(&error)?,
        deleted => ready!(jobs::if_allowed(step, deleted)?),
    }
    cluster.status.cloud_stack_cluster_id.clear();
    cluster.metadata.annotations.remove(MIRROR);
    Ok(Done(()))
}

/// Waits for the last job, and then looks for the mirror by its recorded ID or else its name.
fn find(cluster: &Object<CloudStackCluster>, cloud: &Cloud) -> Result<Progress<Option<Mirror>>> {
    let id = recorded_id(cluster);
    ready!(jobs::follow(&cluster.metadata, id, cloud)?);
    // The ID can be forged, and the rest of the name changes with a move.
    let stem = name_stem(&cluster.metadata);
    let is_own = |it: &Mirror| it.clustertype == CLUSTER_TYPE && it.name.starts_with(&stem);
    if !id.is_empty() {
        match cloud.get(id)?.filter(is_own) {
            None => account_check::confirm(&cluster.metadata, cloud)?,
            found => return Ok(Done(found)),
        }
    }
    let found = cloud.named(cloud.query::<Mirror>(), &name(&cluster.metadata), is_own)?;
    Ok(Done(found.filter(is_own)))
}

fn recorded_id(cluster: &Object<CloudStackCluster>) -> &str {
    let annotation = cluster.metadata.annotations.get(MIRROR);
    annotation.unwrap_or(&cluster.status.cloud_stack_cluster_id)
}

/// Returns the name that the original provider would give the mirror.
fn name(cluster: &Metadata) -> String {
    name_stem(cluster) + &cluster.uid
}

fn name_stem(cluster: &Metadata) -> String {
    format!(
        "{} - {} - ",
        cluster_objects::cluster_name(cluster),
        cluster.name
    )
}

/// Adds the subject's VM to its cluster's mirror, once.
pub fn add_vm(
    machine: &Metadata,
    vm_id: &str,
    is_control_plane: bool,
    cluster: &CloudStackCluster,
    domain: &Object<FailureDomain>,
) -> Result<()> {
    let id = &cluster.status.cloud_stack_cluster_id;
    if id.is_empty() || machine.annotations.get(MIRROR) == Some(id) {
        return Ok(());
    }
    let call = Call::new("addVirtualMachinesToKubernetesCluster")
        .with("id", id)
        .with("virtualmachineids", vm_id)
        .with("iscontrolnode", is_control_plane);
    if let Err(error) = Cloud::of(domain).and_then(|cloud| cloud.session.change(&call)) {
        return warn(&error);
    }
    pass::edit(|machine: &mut Subject<CloudStackMachine>| {
        machine
            .metadata
            .annotations
            .insert(MIRROR.to_owned(), id.clone());
        Ok(())
    })
}

/// Removes a VM from its cluster's mirror. CloudStack would keep counting it after it is gone.
pub fn remove_vm(vm_id: &str, cloud: &Cloud) -> Result<()> {
    let id = match Clusters::read()? {
        Done(clusters) => clusters.infra.status.cloud_stack_cluster_id.clone(),
        Progress::Waiting(_) => String::new(),
    };
    if id.is_empty() {
        return Ok(());
    }
    let call = Call::new("removeVirtualMachinesFromKubernetesCluster")
        .with("id", id)
        .with("virtualmachineids", vm_id);
    match cloud.session.change(&call) {
        Err(error) if error.status().is_some() => warn(&error),
        result => result.map(drop),
    }
}

/// Removes the finalizer with which the original provider guards a mirror, and ends the pass. The
/// plugin's own finalizer does that work, and so the plugin never adds this one: the host would not
/// release it from a copy of the object.
pub fn drop_finalizer(kind: Kind, subject: &Metadata, finalizer: &str) -> Result<Progress> {
    if !subject.finalizers.iter().any(|it| it == finalizer) {
        return Ok(Done(()));
    }
    let objects = Api::untyped(kind).live().fields(["metadata.finalizers"]);
    if let Some(mut object) = objects.get(&subject.name)? {
        objects.modify(&mut object, |object| {
            object.metadata.finalizers.retain(|it| it != finalizer);
            true
        })?;
    }
    jobs::look_again(format!("the finalizer {finalizer} has been removed"))
}

fn warn(error: &Error) -> Result<()> {
    let message =
        format!("cannot update the cluster's mirror in CloudStack's Kubernetes service: {error}");
    runtime::event(EventType::Warning, "MirrorFailed", &message);
    pass::requeue_after(settings::long_period()?);
    Ok(())
}
