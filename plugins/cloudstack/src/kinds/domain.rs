//! The CloudStackFailureDomain resource.

use capwasm_sdk::SecretRef;
use capwasm_sdk::kube::{Kind, Resource};
use capwasm_sdk::plugin::{Column, Crd};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Readiness;

/// One failure domain of a CloudStackCluster, with its names resolved to IDs.
#[derive(Deserialize, Serialize, JsonSchema)]
pub struct FailureDomain {
    pub spec: FailureDomainSpec,
    #[serde(default)]
    pub status: Readiness,
}

/// A network in a zone, and the credentials and account to use there.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureDomainSpec {
    /// The name by which a Machine selects this failure domain in `spec.failureDomain`.
    #[schemars(
        length(max = 253),
        pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub name: String,
    /// The Secret with `api-url`, `api-key` and `secret-key`.
    pub acs_endpoint: SecretRef,
    /// The account to act as. The default is the account of the Secret's keys.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub account: String,
    /// The account's domain, as a path under `ROOT`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub domain: String,
    /// The project that owns the resources which the provider creates.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub project: String,
    pub zone: ZoneSpec,
}

/// A zone, by its ID or else its name.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
pub struct ZoneSpec {
    /// The zone's ID.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The zone's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub network: NetworkSpec,
}

/// A network, by its ID or else its name. If no network has the name, an isolated one is created.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkSpec {
    /// The network's ID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The network's name.
    pub name: String,
    /// The network's type, which the provider fills in: `Shared`, `Isolated` or `L2`.
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    pub type_: String,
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
    /// The mode of a routed network, which the provider fills in: `Static` or `Dynamic`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub routing_mode: String,
    pub vpc: Option<VpcSpec>,
}

/// The network's VPC, by its ID or else its name. If no VPC has the name, one is created.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct VpcSpec {
    /// The VPC's ID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The VPC's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The CIDR to use if the VPC is created.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cidr: String,
    /// The offering to use if the VPC is created, instead of CloudStack's default.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub offering: String,
}

impl FailureDomainSpec {
    /// Whether two failure domains of `namespace` have the same Secret, account and project.
    pub fn has_same_user(&self, other: &Self, namespace: &str) -> bool {
        let secret = &self.acs_endpoint;
        let other_secret = &other.acs_endpoint;
        secret.name == other_secret.name
            && secret.namespace_or(namespace) == other_secret.namespace_or(namespace)
            && self.account == other.account
            && self.domain == other.domain
            && self.project == other.project
    }
}

impl NetworkSpec {
    pub fn is_isolated(&self) -> bool {
        self.type_ == "Isolated"
    }
}

impl VpcSpec {
    /// Whether a VPC is named. Go clients write an empty object when there is none.
    pub fn is_given(&self) -> bool {
        !self.id.is_empty() || !self.name.is_empty()
    }
}

impl Resource for FailureDomain {
    const KIND: Kind = super::kind("CloudStackFailureDomain", "cloudstackfailuredomains");
}

impl FailureDomain {
    pub fn crd() -> Crd {
        super::child_crd::<Self>()
            .column(Column::string("Domain", ".spec.name"))
            .column(Column::string("Zone", ".spec.zone.name"))
            .column(Column::string("Network", ".spec.zone.network.name"))
    }
}
