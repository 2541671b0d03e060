//! What `plugin.yaml` says about when a revision may run: its rivals, and its rollback.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::units::{Period, Positive};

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
