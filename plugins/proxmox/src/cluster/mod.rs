//! The controller of ProxmoxClusters, which manages the IP pools and reports whether Proxmox is
//! reachable. A cluster is removed only after its machines.

mod overlap;
mod pools;
mod secret_cleanup;

use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, capi, pass, ready, wait};

use crate::api::Proxmox;
use crate::api::credentials::Credentials;
use crate::kinds::ProxmoxCluster;
use crate::{installation_check, locations, lost_vms, report, settings};

impl Controller for ProxmoxCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        let result = provision(cluster);
        // This comes last, since the host would hold any Secret that is read before a request.
        let cleaned_up = secret_cleanup::run(cluster);
        let result = result.and_then(|progress| cleaned_up.map(|()| progress));
        report::cluster(cluster, result)
    }

    fn delete(cluster: &mut Subject<Self>) -> Result<Progress<Gone>> {
        match release(cluster) {
            Ok(Done(Gone)) => Ok(Done(Gone)),
            result => report::cluster(cluster, result),
        }
    }
}

fn provision(cluster: &mut Subject<ProxmoxCluster>) -> Result<Progress> {
    cluster.status.node_locations = locations::of(cluster)?;
    let endpoint = &cluster.spec.control_plane_endpoint;
    if cluster.spec.external_managed_control_plane
        && (endpoint.host.is_empty() || endpoint.port == 0)
    {
        let message = "controlPlaneEndpoint needs a host and a port from the control plane";
        return Ok(wait("MissingControlPlaneEndpoint").because(message));
    }
    ready!(pools::ensure(cluster)?);
    ready!(overlap::warn(cluster)?);
    pass::set_failure_domains(cluster.spec.failure_domains())?;
    let credentials = Credentials::of(cluster)?;
    pass::set_provisioned()?;
    // Proxmox sends no events and ready machines do not poll it, so the cluster does.
    pass::requeue_after(settings::probe_period()?);
    let api = Proxmox::connect(credentials)?;
    installation_check::check_cluster(cluster, &api)?;
    lost_vms::annotate(cluster, &api).map(Done)
}

fn release(cluster: &mut Subject<ProxmoxCluster>) -> Result<Progress<Gone>> {
    secret_cleanup::run(cluster)?;
    cluster.status.node_locations = locations::of(cluster)?;
    if let Some(owner) = capi::cluster(&[])?.filter(|owner| !owner.metadata.is_deleting()) {
        let message = format!("Cluster {} is not being deleted", owner.metadata.name);
        return Ok(wait("WaitingForClusterDeletion").because(message));
    }
    if locations::machines(cluster).any()? {
        return Ok(wait("WaitingForMachines").because("the Cluster still has ProxmoxMachines"));
    }
    Ok(Done(Gone))
}
