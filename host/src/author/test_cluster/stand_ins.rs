//! Hands each object to the stand-in for Cluster API, IPAM or a kubelet that looks after it.

use capwasm_testenv::cluster_api::{CLUSTER, Controllers, MACHINE, Version, WorkloadCluster};
use capwasm_testenv::clusterctl_move::defines;
use capwasm_testenv::ipam::{CLAIM, GLOBAL_POOL, Ipam, POOL};
use capwasm_testenv::{GroupKind, Object, Outcome, kubelet};
use serde_json::Value;

use super::objects::Objects;
use crate::kube::CallResult;

/// The kinds that have a stand-in, in the order in which to reconcile them.
pub const IPAM_KINDS: [GroupKind; 3] = [POOL, GLOBAL_POOL, CLAIM];
pub const CLUSTER_API_KINDS: [GroupKind; 2] = [CLUSTER, MACHINE];

pub struct StandIns<'a> {
    pub objects: &'a Objects,
    pub ipam: &'a Ipam,
    pub crds: &'a [Value],
    /// An administrator's kubeconfig, which also serves as that of each workload cluster.
    pub kubeconfig: &'a str,
    /// Says whether the workload cluster of a Cluster or a Machine comes up.
    pub has_workload_cluster: &'a dyn Fn(&Object) -> bool,
}

impl StandIns<'_> {
    /// Takes every step that is due for an object.
    pub async fn reconcile(&self, object: &Object) -> CallResult<Outcome> {
        let objects = self.objects;
        let crds = self.crds;
        let workload = WorkloadCluster {
            client: objects,
            kubeconfig: self.kubeconfig,
        };
        let controllers = Controllers {
            client: objects,
            version: Version::V1Beta2,
            workload: (self.has_workload_cluster)(object).then_some(workload),
            sets_node_refs: true,
            contract_of: &|infrastructure| contract_of(crds, infrastructure),
            allows: &|_, _| true,
        };
        match object.group_kind() {
            POOL | GLOBAL_POOL => {
                // An invalid pool matters only once it has a claim, whose outcome then says so.
                self.ipam.reconcile_pool(objects, object).await?;
                Ok(Outcome::Done)
            }
            CLAIM => self.ipam.reconcile_claim(objects, object, &|_| true).await,
            CLUSTER => controllers.reconcile_cluster(object).await,
            MACHINE => {
                if let Some(workload) = &controllers.workload {
                    kubelet::register_node(workload.client, object).await?;
                }
                controllers.reconcile_machine(object).await
            }
            _ => Ok(Outcome::Done),
        }
    }
}

fn contract_of(crds: &[Value], infrastructure: &Object) -> Version {
    let crd = crds.iter().find(|crd| defines(crd, infrastructure));
    match crd.and_then(|crd| Version::V1Beta2.contract_with(crd)) {
        Some((contract, _)) => contract,
        // A CRD from a provider's source tree gets its contract label only in a release.
        None if Version::V1Beta2.is_provisioned(infrastructure) => Version::V1Beta2,
        None => Version::V1Beta1,
    }
}
