//! Static addresses from the pools of Cluster API's IPAM. They need
//! [`Permissions::addresses`](crate::plugin::Permissions::addresses).

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Done, Progress, Result, host, ready};

/// A pool of IP addresses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PoolRef {
    /// The pool's name.
    pub name: String,
    /// The pool's kind. The default is InClusterIPPool.
    #[serde(default)]
    pub kind: String,
    /// The API group of that kind. The default is ipam.cluster.x-k8s.io.
    #[serde(default)]
    pub api_group: String,
}

/// An address that IPAM has reserved for the subject, until the subject is gone.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Allocation {
    /// The address.
    pub address: IpAddr,
    /// The length of the network's prefix, in bits.
    pub prefix: u8,
    /// The network's gateway.
    pub gateway: Option<IpAddr>,
    /// The name of the IPAddress object.
    pub name: String,
    /// The pool that the claim names.
    pub pool: PoolRef,
    /// The claim's annotations.
    pub annotations: BTreeMap<String, String>,
}

impl Allocation {
    /// Returns the address with its prefix, as in `10.0.0.5/24`.
    pub fn cidr(&self) -> String {
        format!("{}/{}", self.address, self.prefix)
    }
}

/// An IPAddressClaim of the subject.
#[derive(Clone, Debug, Default, Serialize)]
#[must_use]
pub struct AddressClaim {
    name: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

impl AddressClaim {
    /// The name must be unique in the namespace, so start it with the subject's.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Adds a label to the claim, if it has to be created.
    pub fn label(mut self, key: &str, value: impl Into<String>) -> Self {
        self.labels.insert(key.to_owned(), value.into());
        self
    }

    /// Adds an annotation to the claim, if it has to be created.
    pub fn annotation(mut self, key: &str, value: impl Into<String>) -> Self {
        self.annotations.insert(key.to_owned(), value.into());
        self
    }

    /// Creates the claim if necessary, and waits until it has an address from this pool. For a
    /// subject that is provisioned or being deleted, it waits instead of creating one, because the
    /// new address would not be the one in use.
    pub fn obtain(&self, pool: &PoolRef) -> Result<Progress<Allocation>> {
        let allocation = ready!(self.request(Some(pool))?);
        Ok(Done(allocation.expect("a claim with a pool is created")))
    }

    /// Waits until the claim has an address from any pool. Returns `None` if there is no such claim.
    pub fn existing(&self) -> Result<Progress<Option<Allocation>>> {
        self.request(None)
    }

    fn request(&self, pool: Option<&PoolRef>) -> Result<Progress<Option<Allocation>>> {
        let mut request = json!(self);
        request["pool"] = json!(pool);
        let found = ready!(Progress::of(host::with(
            |host| host.claim_address(&request)
        ))?);
        Ok(Done(found.map(serde_json::from_value).transpose()?))
    }
}
