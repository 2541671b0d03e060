//! The CloudStackIsolatedNetwork resource.

use capwasm_sdk::capi::Endpoint;
use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Readiness, VpcSpec};

/// A cluster's use of an isolated network: the network, a public address and a balancer rule.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct IsolatedNetwork {
    pub spec: IsolatedNetworkSpec,
    pub status: IsolatedNetworkStatus,
}

/// The network to find or create.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IsolatedNetworkSpec {
    /// The network's name.
    pub name: String,
    /// The network's ID, once it is found or created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The failure domain whose zone and credentials are used.
    pub failure_domain_name: String,
    /// The public address and the port of the balancer rule.
    pub control_plane_endpoint: Endpoint,
    /// The gateway to use if the network is created. Only a root administrator may give one for a
    /// routed network outside a VPC.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub gateway: String,
    /// The netmask to use if the network is created. Without a gateway, CloudStack picks a subnet
    /// of this size for a routed network.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub netmask: String,
    /// The offering to use if the network is created, instead of CloudStack's default.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub offering: String,
    pub vpc: Option<VpcSpec>,
}

/// What has been set up on the network.
#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["ready"]))]
pub struct IsolatedNetworkStatus {
    #[serde(flatten)]
    pub readiness: Readiness,
    /// The ID of the public address.
    #[serde(rename = "publicIPID")]
    pub public_ip_id: String,
    /// The ID of the rule in front of the control plane.
    #[serde(rename = "loadBalancerRuleID")]
    pub load_balancer_rule_id: String,
    /// The mode of a routed network, `Static` or `Dynamic`. It has no address and no rule.
    pub routing_mode: String,
    /// Whether the firewall rules that the cluster needs have been created.
    pub firewall_rules_opened: bool,
}

impl IsolatedNetworkSpec {
    pub fn vpc(&self) -> Option<&VpcSpec> {
        self.vpc.as_ref().filter(|vpc| vpc.is_given())
    }
}

impl Resource for IsolatedNetwork {
    const KIND: Kind = super::kind("CloudStackIsolatedNetwork", "cloudstackisolatednetworks");
}

impl IsolatedNetwork {
    /// Whether this public address has been allocated for the network.
    pub fn holds(&self, ip: &str) -> bool {
        self.spec.control_plane_endpoint.host == ip && !self.status.public_ip_id.is_empty()
    }

    pub fn crd() -> Crd {
        let endpoint = Column::string("Endpoint", ".spec.controlPlaneEndpoint.host");
        super::child_crd::<Self>().column(endpoint)
    }
}
