//! The ByoCluster controller. A cluster is ready at once, and its deletion waits for its machines.

use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::Api;
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, wait};

use crate::keys;
use crate::kinds::{ByoCluster, ByoMachine, K8sInstallerConfig};

const DEFAULT_PORT: u16 = 6443;

impl Controller for ByoCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        let endpoint = cluster.spec.control_plane_endpoint.get_or_insert_default();
        if endpoint.port == 0 {
            endpoint.port = DEFAULT_PORT;
        }
        pass::set_provisioned()?;
        give_templates_to_cluster().map(Done)
    }

    fn delete(cluster: &mut Subject<Self>) -> Result<Progress<Gone>> {
        let Some(name) = cluster.metadata.cluster_name() else {
            return Ok(Done(Gone));
        };
        let machines = Api::<ByoMachine>::new().label(CLUSTER_NAME_LABEL, name);
        if !machines.clone().any()? && !machines.live().any()? {
            return Ok(Done(Gone));
        }
        Ok(wait("WaitingForMachines").because(format!("Cluster {name} still has ByoMachines")))
    }
}

/// Makes the Cluster an owner of the installer templates that ask for it, so that they are deleted
/// with it. Cluster API does this only for the kinds of template that it knows.
fn give_templates_to_cluster() -> Result<()> {
    let Some(cluster) = capi::cluster(&[])? else {
        return Ok(());
    };
    let templates = Api::untyped(K8sInstallerConfig::TEMPLATE_KIND);
    let labelled = templates
        .clone()
        .label(keys::OWNER_CLUSTER, &cluster.metadata.name);
    for mut template in labelled.fields(["metadata.ownerReferences"]).list()? {
        let owners = &mut template.metadata.owner_references;
        if owners.iter().all(|owner| owner.uid != cluster.metadata.uid) {
            owners.push(cluster.as_owner());
            templates.update(&mut template)?;
        }
    }
    Ok(())
}
