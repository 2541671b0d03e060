//! Parses durations such as `1h30m`, and parses and formats Kubernetes timestamps.
//!
//! A point in time is a `Duration` since the Unix epoch, as [`runtime::now`](crate::runtime::now)
//! returns it.

use std::ops::Deref;
use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Deserializer};

use crate::{Error, Result};

/// A positive duration in a setting, written like `5s`, `250ms` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(Duration);

impl Period {
    /// The longest period. Callers multiply periods and add them to times, which must not overflow.
    const MAX: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

    /// Creates a period, typically as the default of a setting. Panics if `seconds` is zero.
    pub const fn from_secs(seconds: u32) -> Self {
        assert!(seconds > 0, "a period is above zero");
        Self(Duration::from_secs(seconds as u64))
    }
}

impl Deref for Period {
    type Target = Duration;

    fn deref(&self) -> &Duration {
        &self.0
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let problem = match humantime::parse_duration(text.trim()) {
            Ok(duration) if duration.is_zero() => "it must be above zero".to_owned(),
            Ok(duration) if duration > Self::MAX => "it is over ten years".to_owned(),
            Ok(duration) => return Ok(Self(duration)),
            Err(error) => error.to_string(),
        };
        let message = format!("{text:?} is not a duration such as 5s or 1h30m: {problem}");
        Err(Error::no_retry("InvalidDuration", message))
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// Formats a time in RFC 3339, to the second, as in `2030-01-01T00:00:00Z`.
pub fn format(moment: Duration) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + moment).to_string()
}

/// Parses a timestamp in RFC 3339 and UTC, as the API server writes it.
pub fn parse(timestamp: &str) -> Result<Duration> {
    let time = humantime::parse_rfc3339(timestamp)
        .map_err(|error| Error::from(error).context(format_args!("cannot read {timestamp:?}")))?;
    Ok(time.duration_since(UNIX_EPOCH)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_reads_as_go_and_people_write_it() {
        for (text, millis) in [("250ms", 250), ("1h0m0s", 3_600_000), (" 1.5s\r\n", 1500)] {
            assert_eq!(text.parse::<Period>().unwrap().as_millis(), millis);
        }
    }

    #[test]
    fn a_period_that_is_zero_too_long_or_lacks_a_unit_is_refused() {
        for text in ["0s", "5", "-5s", "", "100years"] {
            let error = text.parse::<Period>().unwrap_err().to_string();
            assert!(error.starts_with(&format!("{text:?} is not a duration")));
        }
    }

    #[test]
    fn a_time_round_trips_through_a_timestamp_to_the_second() {
        let timestamp = format(Duration::from_millis(1_893_456_000_900));
        assert_eq!(timestamp, "2030-01-01T00:00:00Z");
        assert_eq!(parse(&timestamp).unwrap().as_millis(), 1_893_456_000_000);
    }
}
