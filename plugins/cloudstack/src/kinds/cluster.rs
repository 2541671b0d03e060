//! The CloudStackCluster resource and its validation rules.

use std::collections::BTreeMap;

use capwasm_sdk::capi::Endpoint;
use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Crd, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::FailureDomainSpec;

/// The places in CloudStack where a cluster's machines can run.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct CloudStackCluster {
    pub spec: ClusterSpec,
    pub status: ClusterStatus,
}

/// The cluster's failure domains and its endpoint.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["failureDomains"], "x-kubernetes-validations" = [{
    "rule": "oldSelf.?controlPlaneEndpoint.?host.orValue('') == '' \
        || self.?controlPlaneEndpoint.?host.hasValue() \
        && self.controlPlaneEndpoint.host == oldSelf.controlPlaneEndpoint.host \
        && oldSelf.?controlPlaneEndpoint.?port.orValue(0) \
            in [0, self.?controlPlaneEndpoint.?port.orValue(0)]",
    "message": "controlPlaneEndpoint cannot change once it is set",
}]))]
pub struct ClusterSpec {
    /// Where machines can go. Removing an entry deletes its Machines, one at a time.
    #[schemars(length(min = 1, max = 64), extend(
        "x-kubernetes-list-type" = "map",
        "x-kubernetes-list-map-keys" = ["name"],
        "x-kubernetes-validations" = [{
            "rule": "self.exists(now, oldSelf.exists(before, now.name == before.name))",
            "message": "an update must keep at least one failure domain",
        }],
    ))]
    pub failure_domains: Vec<ListedDomain>,
    /// Where the API server is reached. On an isolated network, an empty host becomes a
    /// free public address.
    pub control_plane_endpoint: Endpoint,
    /// Whether CloudStack's Kubernetes service shows the cluster and its VMs.
    #[serde(rename = "syncWithACS")]
    pub sync_with_acs: bool,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a failure domain cannot change; add one under another name, and remove this one",
}, {
    "rule": "self.zone.network.?name.orValue('') != '' || self.zone.network.?id.orValue('') != ''",
    "message": "a failure domain needs a network name or id",
}, {
    "rule": "self.acsEndpoint.name != '' && self.acsEndpoint.?__namespace__.orValue('') != ''",
    "message": "a failure domain needs the name and the namespace of a Secret in acsEndpoint",
}]))]
pub struct ListedDomain(pub FailureDomainSpec);

/// The observed state of the cluster.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["ready"]))]
pub struct ClusterStatus {
    /// Whether every failure domain has been ready.
    pub ready: bool,
    /// The failure domains by name, for Cluster API.
    failure_domains: BTreeMap<String, PublishedDomain>,
    /// The cluster's ID in CloudStack's Kubernetes service, with `syncWithACS`.
    pub cloud_stack_cluster_id: String,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct PublishedDomain {
    /// Whether control-plane machines may be placed in the failure domain.
    control_plane: bool,
    /// The attribute `MetaHashName` holds the name of the CloudStackFailureDomain.
    attributes: BTreeMap<String, String>,
}

impl ClusterSpec {
    pub fn domains(&self) -> impl Iterator<Item = &FailureDomainSpec> {
        self.failure_domains.iter().map(|listed| &listed.0)
    }

    pub fn lists(&self, domain: &str) -> bool {
        self.domains().any(|listed| listed.name == domain)
    }
}

impl Resource for CloudStackCluster {
    const KIND: Kind = super::kind("CloudStackCluster", "cloudstackclusters");
}

impl CloudStackCluster {
    pub fn crd() -> Crd {
        super::crd::<Self>().role(Role::InfraCluster)
    }
}
