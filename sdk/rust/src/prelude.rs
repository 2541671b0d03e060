//! The items that most providers need, for `use capwasm_sdk::prelude::*`.

pub use crate::ipam::PoolRef;
pub use crate::kube::{Metadata, Secret, SecretRef};
pub use crate::operation::Job;
pub use crate::plugin::{Permissions, Rule, Verb};
pub use crate::{
    Cluster, ClusterProvider, DeletingCluster, DeletingMachine, Done, Error, Gone, Infrastructure,
    Instance, Machine, MachineProvider, Mark, Plugin, Progress, Result, http, operation, pass,
    poll, ready, secs, wait,
};
