//! The ByoCluster controller. A cluster is ready at once, and its deletion waits for its machines.

use capwasm_sdk::capi::CLUSTER_NAME_LABEL;
use capwasm_sdk::kube::Api;
use capwasm_sdk::{Controller, Done, Gone, Progress, Result, Subject, pass, wait};

use crate::kinds::{ByoCluster, ByoMachine};

const DEFAULT_PORT: u16 = 6443;

impl Controller for ByoCluster {
    fn reconcile(cluster: &mut Subject<Self>) -> Result<Progress> {
        let endpoint = cluster.spec.control_plane_endpoint.get_or_insert_default();
        if endpoint.port == 0 {
            endpoint.port = DEFAULT_PORT;
        }
        pass::set_provisioned().map(Done)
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
