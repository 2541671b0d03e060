//! The name of a rival, as a plugin's description and its manifest give it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::kube::Key;
use crate::kube::names::{is_dns_label, is_dns_subdomain};

/// The leader Lease of a controller that does the same job: `NAME` in any namespace where a
/// provider is installed, or `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rival {
    pub namespace: Option<String>,
    pub name: String,
}

impl Rival {
    /// The key of the Lease, if the rival names its namespace.
    pub fn key(&self) -> Option<Key> {
        Some(Key::new(self.namespace.as_ref()?, &self.name))
    }

    /// Whether `lease` matches this rival.
    pub fn covers(&self, lease: &Key) -> bool {
        let namespace = self.namespace.as_deref();
        self.name == *lease.name && namespace.is_none_or(|it| *it == *lease.namespace)
    }
}

impl TryFrom<String> for Rival {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (namespace, name) = match text.trim().split_once('/') {
            Some((namespace, name)) => (Some(namespace), name),
            None => (None, text.trim()),
        };
        if !namespace.is_none_or(is_dns_label) || !is_dns_subdomain(name) {
            return Err(format!(
                "a rival is a Lease's NAME or NAMESPACE/NAME, not {text:?}"
            ));
        }
        Ok(Self {
            namespace: namespace.map(Into::into),
            name: name.into(),
        })
    }
}

impl From<Rival> for String {
    fn from(rival: Rival) -> Self {
        rival.to_string()
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{namespace}/{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
