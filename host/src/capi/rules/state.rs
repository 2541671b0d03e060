//! The state that a plugin keeps on its subject.

use serde_json::{Map, Value};

use super::{Stop, check_size};

pub const ANNOTATION: &str = "capwasm.cluster.x-k8s.io/state";
/// The field of the status that shows the state to users.
pub const STATUS_FIELD: &str = "providerState";
/// All annotations of an object may have 256 KiB together.
const MAX_BYTES: usize = 16 * 1024;

pub fn of(subject: &Value) -> Result<Value, Stop> {
    let text = subject["metadata"]["annotations"][ANNOTATION].as_str();
    let members = serde_json::from_str::<Map<_, _>>(text.unwrap_or("{}"));
    let invalid = |error| Stop::Invalid(format!("the annotation {ANNOTATION} is damaged: {error}"));
    members.map(Value::Object).map_err(invalid)
}

/// Returns the annotation's text, or `None` for an empty state. Null members count as absent.
pub fn encode(state: Value) -> Result<Option<String>, Stop> {
    if !state.is_object() {
        return Err(Stop::Invalid("the state must be a JSON object".into()));
    }
    let mut without_nulls = Value::Null;
    json_patch::merge(&mut without_nulls, &state);
    let text = without_nulls.to_string();
    check_size("the state", &text, MAX_BYTES)?;
    Ok((text != "{}").then_some(text))
}
