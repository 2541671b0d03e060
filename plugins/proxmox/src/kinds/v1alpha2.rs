//! The schemas of `v1alpha2`.
#![expect(dead_code, reason = "some types only give a schema")]

use capwasm_sdk::capi::FailureDomain;
use capwasm_sdk::kube::{Kind, Resource};
use schemars::JsonSchema;

use super::machine::{self, MachineStatus};
use super::{DeviceAddresses, MachineSpec, Network, cluster, without};

/// The fields of the shared types that only `v1alpha1` has.
const OTHER_VERSION_FIELDS: &[&str] = &["inClusterIpPoolRef", "target"];

/// The IP pools and the credentials that a cluster's machines share.
#[derive(JsonSchema)]
#[schemars(
    transform = without(OTHER_VERSION_FIELDS),
    extend("x-kubernetes-validations" = cluster::rules()),
)]
pub struct Cluster {
    /// The pools, the credentials and the nodes.
    spec: cluster::Spec,
    status: Option<ClusterStatus>,
}

/// The observed state of the cluster.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ClusterStatus {
    #[serde(flatten)]
    common: cluster::Status,
    /// The availability zones.
    failure_domains: Option<Vec<FailureDomain>>,
}

/// A VM that is cloned from a template.
#[derive(JsonSchema)]
#[schemars(
    transform = without(OTHER_VERSION_FIELDS),
    extend("x-kubernetes-validations" = machine::rules()),
)]
pub struct Machine {
    spec: Spec,
    status: Option<MachineStatus<Vec<DeviceAddresses>>>,
}

/// What to clone, and what to change in the clone.
#[derive(JsonSchema)]
struct Spec {
    #[serde(flatten)]
    common: MachineSpec,
    network: Network,
}

impl Resource for Cluster {
    const KIND: Kind = super::cluster_kind("v1alpha2");
}

impl Resource for Machine {
    const KIND: Kind = super::machine_kind("v1alpha2");
}
