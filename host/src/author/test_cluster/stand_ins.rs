//! Runs the stand-ins for Cluster API, IPAM and kubelets over all objects, in a fixed order.

use capwasm_testenv::cluster_api::{CLUSTER, Controllers, MACHINE, Version, WorkloadCluster};
use capwasm_testenv::clusterctl_move::defines;
use capwasm_testenv::ipam::{CLAIM, GLOBAL_POOL, POOL};
use capwasm_testenv::{Client, Object, Outcome, kubelet};

use super::setup::Check;
use crate::kube::CallResult;

impl Check {
    /// Reconciles each pool and claim once. It returns a line for each claim on an invalid pool.
    pub(super) async fn run_ipam(&self) -> CallResult<Vec<String>> {
        for kind in [POOL, GLOBAL_POOL] {
            for pool in self.objects.list(kind).await? {
                self.ipam.reconcile_pool(&self.objects, &pool).await?;
            }
        }
        let mut pending = Vec::new();
        for claim in self.objects.list(CLAIM).await? {
            let outcome = self.ipam.reconcile_claim(&self.objects, &claim, &|_| true);
            pending.extend(problem(outcome.await?));
        }
        Ok(pending)
    }

    /// Reconciles each Cluster and Machine once. It returns what Cluster API still waits for.
    pub(super) async fn run_cluster_api(&self) -> CallResult<Vec<String>> {
        let contract_of = |infrastructure: &Object| self.contract_of(infrastructure);
        let controllers_for = |object: &Object| Controllers {
            client: &self.objects,
            version: Version::V1Beta2,
            // A twin's workload cluster never comes up, because it would share the first one's Nodes.
            workload: (!self.twins.include(object)).then_some(WorkloadCluster {
                client: &self.objects,
                kubeconfig: &self.kubeconfig,
            }),
            sets_node_refs: true,
            contract_of: &contract_of,
            allows: &|_, _| true,
        };
        let mut pending = Vec::new();
        for cluster in self.objects.list(CLUSTER).await? {
            let controllers = controllers_for(&cluster);
            pending.extend(problem(controllers.reconcile_cluster(&cluster).await?));
        }
        for machine in self.objects.list(MACHINE).await? {
            let controllers = controllers_for(&machine);
            if let Some(workload) = &controllers.workload {
                kubelet::register_node(workload.client, &machine).await?;
            }
            pending.extend(problem(controllers.reconcile_machine(&machine).await?));
        }
        Ok(pending)
    }

    fn contract_of(&self, infrastructure: &Object) -> Version {
        let mut crds = self.manifests.crds.iter();
        let crd = crds.find(|crd| defines(crd, infrastructure));
        match crd.and_then(|crd| Version::V1Beta2.contract_with(crd)) {
            Some((contract, _)) => contract,
            // A CRD from a provider's source tree gets its contract label only in a release.
            None if Version::V1Beta2.is_provisioned(infrastructure) => Version::V1Beta2,
            None => Version::V1Beta1,
        }
    }
}

fn problem(outcome: Outcome) -> Option<String> {
    match outcome {
        Outcome::Waiting(problem) | Outcome::Invalid(problem) => Some(problem),
        Outcome::Done | Outcome::RequeueAfter(_) => None,
    }
}
