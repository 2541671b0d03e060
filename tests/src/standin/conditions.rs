//! Writes conditions as a Cluster API controller does.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::driver::Result;
use crate::{Api, Object};

/// Replaces the conditions whose status or reason differs, in exactly this version of
/// the object, and keeps the rest.
pub(super) async fn set_conditions(
    api: &Api,
    object: &Object,
    changes: Vec<Value>,
) -> Result<Object> {
    let mut conditions = object.items("/status/conditions").to_vec();
    for mut change in changes {
        let before = object.condition(change["type"].as_str().unwrap_or_default());
        if (&before["status"], &before["reason"]) != (&change["status"], &change["reason"]) {
            change["lastTransitionTime"] = Timestamp::now()
                .strftime("%Y-%m-%dT%H:%M:%SZ")
                .to_string()
                .into();
            conditions.retain(|other| other["type"] != change["type"]);
            conditions.push(change);
        }
    }
    api.try_amend(object, json!({"status": {"conditions": conditions}}))
        .await
}
