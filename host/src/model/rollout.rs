//! What `plugin.yaml` says about when a revision may run: its rivals, and its rollback.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::limits::{Period, Positive};
use super::names::{is_dns_label, is_dns_subdomain};
use super::selection::Key;

/// The leader Lease of a controller that does the same job: `NAME` in any namespace where a
/// provider is installed, or `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rival {
    pub namespace: Option<String>,
    pub name: String,
}

impl Rival {
    /// None unless it names its namespace.
    pub fn key(&self) -> Option<Key> {
        Some(Key::new(self.namespace.as_ref()?, &self.name))
    }

    /// Whether a watch for it sees this Lease.
    pub fn covers(&self, lease: &Key) -> bool {
        self.name == *lease.name
            && (self.namespace.as_deref()).is_none_or(|it| *it == *lease.namespace)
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

/// Those of its keys that differ from the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rollback {
    #[serde(skip_serializing_if = "Option::is_none")]
    enabled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strikes: Option<Positive<usize>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    probation: Option<Positive<Period>>,
}

impl Rollback {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// These, and `other`'s where these say nothing.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.or(other.enabled),
            strikes: self.strikes.or(other.strikes),
            probation: self.probation.or(other.probation),
        }
    }

    /// How many strikes end a revision in a namespace, if any number does. Three take about
    /// three seconds of trapping on a single object.
    pub fn strikes(self) -> Option<usize> {
        (self.enabled != Some(false)).then(|| self.strikes.map_or(3, |set| set.0))
    }

    /// For how long a revision is new. Later, the one before may not understand what it wrote.
    pub fn probation(self) -> Duration {
        self.probation
            .map_or(Duration::from_secs(60 * 60), |set| set.0.0)
    }
}
