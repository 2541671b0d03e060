//! A ProxmoxCluster keeps its pools and its Secret, and outlasts its machines.

pub mod locations;
mod pools;
mod secret;

use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, capi, pass, ready, wait};

use crate::api::credentials::Credentials;
use crate::kinds::ProxmoxCluster;
use crate::report;

impl Controller for ProxmoxCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        let result = provide(cluster);
        report::cluster(cluster, result)
    }

    fn delete(cluster: &mut Subject<Self>) -> Result<Progress<Gone>> {
        match release(cluster) {
            Ok(Done(Gone)) => Ok(Done(Gone)),
            result => report::cluster(cluster, result),
        }
    }
}

fn provide(cluster: &mut Subject<ProxmoxCluster>) -> Result<Progress> {
    cluster.status.node_locations = locations::of(cluster)?;
    let endpoint = &cluster.spec.control_plane_endpoint;
    if cluster.spec.external_managed_control_plane
        && (endpoint.host.is_empty() || endpoint.port == 0)
    {
        let message = "controlPlaneEndpoint needs a host and a port from the control plane";
        return Ok(wait("MissingControlPlaneEndpoint").because(message));
    }
    ready!(pools::keep(cluster)?);
    Credentials::of(cluster)?;
    secret::hold(cluster)?;
    pass::set_provisioned().map(Done)
}

fn release(cluster: &mut Subject<ProxmoxCluster>) -> Result<Progress<Gone>> {
    cluster.status.node_locations = locations::of(cluster)?;
    if let Some(owner) = capi::cluster(&[])?.filter(|owner| !owner.metadata.is_deleting()) {
        let message = format!("Cluster {} is not being deleted", owner.metadata.name);
        return Ok(wait("WaitingForClusterDeletion").because(message));
    }
    if locations::has_machines(cluster)? {
        return Ok(wait("WaitingForMachines").because("the Cluster still has ProxmoxMachines"));
    }
    secret::release_all(cluster)?;
    Ok(Done(Gone))
}
