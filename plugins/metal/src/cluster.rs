//! The MetalCluster controller. It has nothing to create or delete, so a cluster is ready at once.

use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::{
    Cluster, ClusterProvider, DeletingCluster, Done, Gone, Infrastructure, Progress, Result,
};

use crate::kinds::MetalCluster;

impl ClusterProvider for MetalCluster {
    fn kind() -> Kind {
        Self::KIND
    }

    fn provision(&self, _: &Cluster) -> Result<Progress<Infrastructure>> {
        Ok(Done(Infrastructure::new()))
    }

    fn delete(&self, _: &DeletingCluster) -> Result<Progress<Gone>> {
        Ok(Done(Gone))
    }
}
