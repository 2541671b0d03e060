//! Parses numbers and flags, which Proxmox sends as numbers, strings or booleans.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Parses a number. Anything else counts as 0, as it does in Perl.
pub fn lenient<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    Ok(of(&Value::deserialize(deserializer)?).unwrap_or_default())
}

pub fn flag<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    Ok(lenient(deserializer)? != 0)
}

pub fn of(value: &Value) -> Option<u64> {
    match value {
        Value::Bool(flag) => Some(u64::from(*flag)),
        Value::String(text) => text.trim().parse().ok(),
        _ => value.as_u64().or_else(|| Some(value.as_f64()? as u64)),
    }
}
