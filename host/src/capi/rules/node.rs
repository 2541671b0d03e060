//! Decides whether a Node can be given a machine's provider ID.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Stop;

const WAITING: &str = "WaitingForNode";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeSelector {
    Name(String),
    Labels(BTreeMap<String, String>),
}

impl fmt::Display for NodeSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "the name {name}"),
            Self::Labels(labels) => {
                let pairs = labels.iter().map(|(key, value)| format!("{key}={value}"));
                write!(f, "the label {}", Vec::from_iter(pairs).join(" and "))
            }
        }
    }
}

impl NodeSelector {
    pub fn check(&self, id: &str) -> Result<(), Stop> {
        let problem = match self {
            Self::Labels(labels) if labels.is_empty() => "a Node needs a name or a label",
            _ if !(1..=512).contains(&id.chars().count()) => {
                "a provider ID has 1 to 512 characters"
            }
            _ => return Ok(()),
        };
        Err(Stop::Invalid(problem.into()))
    }

    /// Returns the Node among those `found` that lacks the ID, and the patch that sets it. The API
    /// server lets nobody change a provider ID, so a stale read can overwrite none.
    pub fn patch<'a>(
        &self,
        found: &'a [Value],
        id: &str,
    ) -> Result<Option<(&'a Value, Value)>, Stop> {
        let name_of = |node: &'a Value| node["metadata"]["name"].as_str().unwrap_or_default();
        let node = match found {
            [node] => node,
            [] => return Err(Stop::until_change(WAITING, format!("no Node has {self}"))),
            several => {
                let names = Vec::from_iter(several.iter().map(name_of)).join(", ");
                let message = format!("several Nodes have {self}: {names}");
                return Err(Stop::until_change(WAITING, message));
            }
        };
        match node["spec"]["providerID"].as_str().unwrap_or_default() {
            "" => Ok(Some((node, json!({"spec": {"providerID": id}})))),
            current if current == id => Ok(None),
            other => Err(Stop::NotOwner(format!(
                "Node {} has the provider ID {other}, which cannot be changed to {id}",
                name_of(node)
            ))),
        }
    }
}

/// Returns the wait for an unreachable workload cluster. A machine that is ready gets none, so that
/// it keeps its last known state.
pub fn wait_for_cluster(subject: &Value, cause: &str) -> Option<Stop> {
    let conditions = subject["status"]["conditions"].as_array();
    let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
    let message = format!("cannot read the workload cluster's Nodes: {cause}");
    let is_waiting = !conditions.is_some_and(|all| all.iter().any(is_ready));
    is_waiting.then(|| Stop::until_change(WAITING, message))
}
