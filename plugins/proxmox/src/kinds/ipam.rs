//! Cluster API's IPAM resources, and the pools of its in-cluster IPAM provider.

use capwasm_sdk::kube::{Api, Kind, Object, Resource};
use capwasm_sdk::{Result, ipam};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::family::Family;

pub const GROUP: &str = "ipam.cluster.x-k8s.io";
pub const CLAIM: Kind = Kind::new(GROUP, "", "IPAddressClaim", "ipaddressclaims");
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

    /// Returns the reference in the form that a claim takes.
    pub fn target(&self) -> ipam::PoolRef {
        ipam::PoolRef {
            name: self.name.clone(),
            kind: self.kind.clone(),
            api_group: GROUP.to_owned(),
        }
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

    /// Reads a pool without its status, which changes with every claim.
    pub fn read(reference: &ipam::PoolRef) -> Result<Option<Object<Self>>> {
        let is_global = reference.kind == GLOBAL_POOL.name();
        let kind = if is_global { GLOBAL_POOL } else { Self::KIND };
        Api::of(kind).fields(Self::FIELDS).get(&reference.name)
    }

    pub fn family(&self) -> Option<Family> {
        Some(Family::v6_if(self.spec.addresses.first()?.contains(':')))
    }
}

impl Resource for Pool {
    const KIND: Kind = Kind::new(GROUP, "v1alpha2", "InClusterIPPool", "inclusterippools");
}
