//! Compares a simulator's answer with a real server's.

use std::collections::BTreeSet;

use serde_json::Value;

/// Describes each field in which two answers differ.
pub fn differences_between(simulated: &Value, real: &Value, path: &str) -> Vec<String> {
    let mut found = Vec::new();
    match (simulated, real) {
        _ if simulated == real => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for key in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
                let [ours, theirs] =
                    [ours, theirs].map(|it| it.get(key).cloned().unwrap_or("(absent)".into()));
                found.extend(differences_between(
                    &ours,
                    &theirs,
                    &format!("{path}/{key}"),
                ));
            }
        }
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                found.extend(differences_between(
                    ours,
                    theirs,
                    &format!("{path}/{index}"),
                ));
            }
        }
        _ => found.push(format!("{path}: simulated {simulated}, real {real}")),
    }
    found
}
