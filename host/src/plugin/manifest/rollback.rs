//! The `rollback` section of `plugin.yaml`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::{Period, Positive};

/// A key that is left out has its default.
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
    pub const OFF: Self = Self {
        enabled: Some(false),
        strikes: None,
        probation: None,
    };

    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Takes each key that is left out here from `other`.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            enabled: self.enabled.or(other.enabled),
            strikes: self.strikes.or(other.strikes),
            probation: self.probation.or(other.probation),
        }
    }

    /// How many repeated failures roll a revision back in a namespace, or `None` if rollbacks are
    /// off. Three take about three seconds of trapping on a single object.
    pub fn failure_limit(self) -> Option<usize> {
        (self.enabled != Some(false)).then(|| self.strikes.map_or(3, |set| set.0))
    }

    /// How long a rollback is possible. Later, the previous revision may not understand what the
    /// new one wrote.
    pub fn probation(self) -> Duration {
        self.probation
            .map_or(Duration::from_secs(60 * 60), |set| set.0.0)
    }
}
