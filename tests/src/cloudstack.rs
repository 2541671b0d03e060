//! The CloudStack provider's kinds. Its cloud is the simulator in `tests/sim`.

use crate::{Kind, Provider};

const CONTRACT: &str = "cluster.x-k8s.io/v1beta1";
const VERSIONS: &str = "v1beta1_v1beta2_v1beta3";

pub const CLOUDSTACK: Provider = Provider {
    plugin: "cloudstack",
    upstream: "cloudstack",
    // Only the kinds that Cluster API refers to are labelled, since CloudStackZone has no v1beta3.
    upstream_labels: &[
        (
            "cloudstackclusters.infrastructure.cluster.x-k8s.io",
            CONTRACT,
            VERSIONS,
        ),
        (
            "cloudstackmachines.infrastructure.cluster.x-k8s.io",
            CONTRACT,
            VERSIONS,
        ),
    ],
};

const fn kind(kind: &'static str, plural: &'static str) -> Kind {
    Kind::namespaced("infrastructure.cluster.x-k8s.io/v1beta3", kind, plural)
}

pub const CS_CLUSTER: Kind = kind("CloudStackCluster", "cloudstackclusters");
pub const CS_MACHINE: Kind = kind("CloudStackMachine", "cloudstackmachines");
pub const CS_TEMPLATE: Kind = kind("CloudStackMachineTemplate", "cloudstackmachinetemplates");
pub const FAILURE_DOMAIN: Kind = kind("CloudStackFailureDomain", "cloudstackfailuredomains");
pub const ISOLATED_NETWORK: Kind = kind("CloudStackIsolatedNetwork", "cloudstackisolatednetworks");
pub const AFFINITY_GROUP: Kind = kind("CloudStackAffinityGroup", "cloudstackaffinitygroups");
pub const CHECKER: Kind = kind(
    "CloudStackMachineStateChecker",
    "cloudstackmachinestatecheckers",
);
