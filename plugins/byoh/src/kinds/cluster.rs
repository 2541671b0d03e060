//! The kind ByoCluster.

use capwasm_sdk::capi::Endpoint;
use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Crd, Role, Template};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A cluster on hosts that you bring. The plugin creates nothing for it: you provide its network
/// and its endpoint.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ByoCluster {
    pub spec: ByoClusterSpec,
}

/// The values that are passed on to the cluster's hosts.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ByoClusterSpec {
    /// The address of the cluster's API server. A port of 0 becomes 6443.
    pub control_plane_endpoint: Option<Endpoint>,
    /// A registry path that each claimed host gets as an annotation, for agents that fetch
    /// bundles by themselves.
    pub bundle_lookup_base_registry: String,
}

impl Resource for ByoCluster {
    const KIND: Kind = super::kind("ByoCluster", "byoclusters");
}

impl ByoCluster {
    pub fn crd() -> Crd {
        Crd::of::<Self>()
            .role(Role::InfraCluster)
            .template(Template::Mutable)
            .short_names(&["byoc"])
    }
}
