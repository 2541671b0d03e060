//! The endpoints, failure domains and addresses that a provider reports to Cluster API.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a cluster's API server is reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct Endpoint {
    /// A DNS name or an IP address.
    pub host: String,
    /// A TCP port.
    pub port: u16,
}

/// A place where machines can go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FailureDomain {
    /// What a Machine puts in `spec.failureDomain` to go there.
    pub name: String,
    /// Whether control-plane machines may go there.
    #[serde(default)]
    pub control_plane: bool,
    /// Anything else that the provider wants to say about it.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

impl FailureDomain {
    /// Creates a failure domain that is only for worker machines.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Allows control-plane machines in this failure domain too.
    #[must_use]
    pub fn control_plane(mut self) -> Self {
        self.control_plane = true;
        self
    }

    /// Adds an attribute.
    #[must_use]
    pub fn attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.attributes.insert(key.into(), value.into());
        self
    }
}

/// A machine's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub(crate) type_: AddressType,
    pub(crate) address: String,
}

impl Address {
    /// Creates an address of the given type.
    pub fn new(type_: AddressType, address: impl ToString) -> Self {
        Self {
            type_,
            address: address.to_string(),
        }
    }
}

/// The type of an [`Address`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressType {
    /// The name that the machine gives itself.
    Hostname,
    /// An IP address that works inside the cluster.
    InternalIp,
    /// An IP address that works from outside.
    ExternalIp,
    /// A DNS name that works inside the cluster.
    InternalDns,
    /// A DNS name that works from outside.
    ExternalDns,
}

impl AddressType {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Hostname => "Hostname",
            Self::InternalIp => "InternalIP",
            Self::ExternalIp => "ExternalIP",
            Self::InternalDns => "InternalDNS",
            Self::ExternalDns => "ExternalDNS",
        }
    }
}
