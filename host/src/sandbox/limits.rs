//! How much of the host one plugin may use.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::util::units::{GI, KI, MI};
use crate::util::{Period, Positive, Size};

/// The limits in force. `docs/reference/settings.md` says what each one bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub cpu_time: Duration,
    pub wall_time: Duration,
    pub memory: Size,
    pub host_calls: usize,
    pub body_size: Size,
    pub subscriptions: usize,
    pub log_volume: Size,
    pub slots: usize,
    pub memo_size: Size,
    pub cache_size: Size,
}

impl Default for Limits {
    fn default() -> Self {
        LimitOverrides::default().resolve()
    }
}

/// The `limits` of a manifest: those that differ from the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LimitOverrides {
    cpu_time: Option<Positive<Period>>,
    wall_time: Option<Positive<Period>>,
    memory: Option<Positive<Size>>,
    host_calls: Option<Positive<usize>>,
    body_size: Option<Positive<Size>>,
    subscriptions: Option<Positive<usize>>,
    log_volume: Option<Positive<Size>>,
    slots: Option<Positive<usize>>,
    memo_size: Option<Positive<Size>>,
    cache_size: Option<Positive<Size>>,
}

impl LimitOverrides {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes each limit from `self`, or from `other` if `self` does not set it.
    #[must_use]
    pub fn or(self, other: Self) -> Self {
        Self {
            cpu_time: self.cpu_time.or(other.cpu_time),
            wall_time: self.wall_time.or(other.wall_time),
            memory: self.memory.or(other.memory),
            host_calls: self.host_calls.or(other.host_calls),
            body_size: self.body_size.or(other.body_size),
            subscriptions: self.subscriptions.or(other.subscriptions),
            log_volume: self.log_volume.or(other.log_volume),
            slots: self.slots.or(other.slots),
            memo_size: self.memo_size.or(other.memo_size),
            cache_size: self.cache_size.or(other.cache_size),
        }
    }

    /// Fills in the defaults. They are generous guesses, meant to stop a runaway plugin and not to
    /// tune one.
    pub fn resolve(self) -> Limits {
        Limits {
            cpu_time: self.cpu_time.map_or(Duration::from_secs(5), |set| set.0.0),
            wall_time: self.wall_time.map_or(Duration::from_mins(2), |set| set.0.0),
            memory: self.memory.map_or(Size(256 * MI), |set| set.0),
            host_calls: self.host_calls.map_or(10_000, |set| set.0),
            body_size: self.body_size.map_or(Size(32 * MI), |set| set.0),
            subscriptions: self.subscriptions.map_or(2_000, |set| set.0),
            log_volume: self.log_volume.map_or(Size(64 * KI), |set| set.0),
            slots: self.slots.map_or(32, |set| set.0),
            memo_size: self.memo_size.map_or(Size(8 * MI), |set| set.0),
            cache_size: self.cache_size.map_or(Size(GI), |set| set.0),
        }
    }
}

/// Sets every limit, so that a later change of a default does not affect them.
impl From<Limits> for LimitOverrides {
    fn from(limits: Limits) -> Self {
        Self {
            cpu_time: Some(Positive(Period(limits.cpu_time))),
            wall_time: Some(Positive(Period(limits.wall_time))),
            memory: Some(Positive(limits.memory)),
            host_calls: Some(Positive(limits.host_calls)),
            body_size: Some(Positive(limits.body_size)),
            subscriptions: Some(Positive(limits.subscriptions)),
            log_volume: Some(Positive(limits.log_volume)),
            slots: Some(Positive(limits.slots)),
            memo_size: Some(Positive(limits.memo_size)),
            cache_size: Some(Positive(limits.cache_size)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::yaml;

    fn limits(text: &str) -> Result<Limits, String> {
        yaml::read(text).map(LimitOverrides::resolve)
    }

    #[test]
    fn numbers_read_the_same_with_quotes_and_units() {
        let plain = limits("{slots: 4, memory: 1048576, wallTime: 90s}").unwrap();
        let quoted = limits("{slots: '4', memory: ' 1Mi', wallTime: 1m30s}").unwrap();
        assert_eq!(plain, quoted);
        assert_eq!((plain.slots, plain.memory), (4, Size(MI)));
        assert_eq!(plain.cpu_time, Limits::default().cpu_time);
    }

    #[test]
    fn an_invalid_limit_is_refused_with_the_reason() {
        for (text, expected) in [
            ("slots: 0", "above zero"),
            ("slots: -1", "\"-1\""),
            ("memory: 1MB", "Ki, Mi or Gi"),
            ("memory: 99999999999999999Gi", "Ki, Mi or Gi"),
            ("wallTime: 30", "such as 5s"),
            ("wallTime: 99999999999y", "up to a year"),
            ("walltime: 30s", "walltime"),
        ] {
            let error = limits(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
