//! Sizes, periods and counts as people write them in flags and manifests.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

pub const KI: usize = 1024;
pub const MI: usize = 1024 * KI;
pub const GI: usize = 1024 * MI;

/// This is long enough for any setting, and short enough to add to an instant.
pub const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// A value above zero, read from a string or a number alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Positive<T>(pub T);

impl<T: FromStr<Err: fmt::Display> + Default + PartialEq> FromStr for Positive<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse() {
            Ok(value) if value == T::default() => Err(format!("{text:?} must be above zero")),
            Ok(value) => Ok(Self(value)),
            Err(error) => Err(format!("{text:?}: {error}")),
        }
    }
}

impl<'de, T: FromStr<Err: fmt::Display> + Default + PartialEq> Deserialize<'de> for Positive<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            other => other.to_string().parse(),
        }
        .map_err(de::Error::custom)
    }
}

impl<T: fmt::Display> Serialize for Positive<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.0.to_string();
        match text.parse() {
            Ok(number) => serializer.serialize_u64(number),
            Err(_) => serializer.serialize_str(&text),
        }
    }
}

/// A length of time, written like `90s` or `1m30s`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Period(pub Duration);

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = humantime::parse_duration(text).ok();
        let plausible = parsed.filter(|&duration| duration <= LONGEST_DELAY);
        let period = plausible.map(Self);
        period.ok_or("expected a time with its unit, such as 5s or 2m, of up to a year")
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

/// A number of bytes, written like a Kubernetes quantity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub usize);

const UNITS: [(&str, usize); 7] = [
    ("Gi", GI),
    ("Mi", MI),
    ("Ki", KI),
    ("G", 1_000_000_000),
    ("M", 1_000_000),
    ("k", 1_000),
    ("", 1),
];

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_unit = |&(suffix, unit): &(&str, usize)| {
            let count: usize = text.strip_suffix(suffix)?.trim().parse().ok()?;
            count.checked_mul(unit).map(Self)
        };
        let size = UNITS.iter().find_map(in_unit);
        size.ok_or("expected a whole number of bytes, or of Ki, Mi or Gi")
    }
}

impl Size {
    /// Reads at most one byte more than this size, so that the caller can refuse an endless pipe
    /// too.
    pub fn read_past(self, source: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        source.take(self.0 as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fitting = UNITS.iter().find(|(_, unit)| self.0.is_multiple_of(*unit));
        let (suffix, unit) = fitting.unwrap_or(&("", 1));
        write!(f, "{}{suffix}", self.0 / unit)
    }
}
