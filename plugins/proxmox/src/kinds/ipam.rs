//! Cluster API's IPAM resources, and the pools of its in-cluster IPAM provider.

use capwasm_sdk::Result;
use capwasm_sdk::kube::{Api, Kind, Object, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::LocalRef;
use crate::network::Family;

pub const GROUP: &str = "ipam.cluster.x-k8s.io";
const GLOBAL_POOL: Kind = Kind::new(
    GROUP,
    "v1alpha2",
    "GlobalInClusterIPPool",
    "globalinclusterippools",
)
.cluster_scoped();

/// An InClusterIPPool of this namespace, or a GlobalInClusterIPPool.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolRef {
    /// The pool's API group.
    #[serde(default)]
    #[schemars(extend("enum" = [GROUP]))]
    api_group: String,
    /// The pool's kind.
    #[schemars(extend("enum" = ["InClusterIPPool", "GlobalInClusterIPPool"]))]
    pub kind: String,
    /// The pool's name.
    pub name: String,
    /// The pool's IP family, if the spec has a separate field for each family.
    #[serde(skip)]
    pub family: Option<Family>,
}

impl PoolRef {
    pub fn local(name: String) -> Self {
        Self {
            kind: Pool::KIND.name().to_owned(),
            name,
            ..Self::default()
        }
    }

    pub fn of_family(mut self, family: Family) -> Self {
        self.family = Some(family);
        self
    }

    /// Returns the reference with its API group filled in, as a claim requires.
    pub fn with_group(&self) -> Self {
        Self {
            api_group: GROUP.to_owned(),
            ..self.clone()
        }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name
    }

    /// Reads the pool without its status, which changes with every claim.
    pub fn read(&self) -> Result<Option<Object<Pool>>> {
        let kind = if self.kind == GLOBAL_POOL.name() {
            GLOBAL_POOL
        } else {
            Pool::KIND
        };
        Api::of(kind).fields(Pool::FIELDS).get(&self.name)
    }
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Pool {
    pub spec: PoolSpec,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolSpec {
    pub addresses: Vec<String>,
    pub prefix: u8,
    pub gateway: Option<String>,
    pub address_reuse_grace_period_seconds: Option<u32>,
}

impl Pool {
    pub const FIELDS: [&str; 4] = [
        "metadata.labels",
        "metadata.annotations",
        "metadata.ownerReferences",
        "spec",
    ];

    pub fn family(&self) -> Option<Family> {
        let is_v6 = self.spec.addresses.first()?.contains(':');
        Some(if is_v6 { Family::V6 } else { Family::V4 })
    }
}

impl Resource for Pool {
    const KIND: Kind = Kind::new(GROUP, "v1alpha2", "InClusterIPPool", "inclusterippools");
}

/// An IPAddressClaim, with the fields that `v1beta1` and `v1beta2` have in common.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Claim {
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub cluster_name: Option<String>,
    pub pool_ref: PoolRef,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub address_ref: LocalRef,
}

impl Resource for Claim {
    const KIND: Kind = Kind::new(GROUP, "", "IPAddressClaim", "ipaddressclaims");
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IpAddress {
    pub spec: IpAddressSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IpAddressSpec {
    pub address: String,
    pub prefix: u8,
    pub gateway: String,
    pub pool_ref: PoolRef,
}

impl Resource for IpAddress {
    const KIND: Kind = Kind::new(GROUP, "", "IPAddress", "ipaddresses");
}
