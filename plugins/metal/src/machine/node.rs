//! Sets the provider ID of a machine's Node. Cluster API pairs Machines with Nodes by that ID.

use capwasm_sdk::kube::{Condition, Node, Severity};
use capwasm_sdk::{Code, Done, Progress, Result, pass, poll, secs, wait};

pub const PROVIDER_SET: &str = "ProviderSet";

/// The label by which a Node names its Server.
const UUID_LABEL: &str = "metal.sidero.dev/uuid";

/// The reason why the Node does not have its provider ID yet.
enum NodeError {
    /// The problem ends with a change that the host watches, so the machine needs no timer.
    Watched(String),
    /// No watch shows when the problem ends, as with a request that the workload cluster refuses.
    Unwatched(String),
}

/// Gives the Server's Node the provider ID, and reports the result in the condition `ProviderSet`.
/// It never changes another provider ID, and waits unless exactly one Node names the Server.
pub fn set_provider_id(server: &str, provider_id: &str) -> Result<Progress> {
    let (progress, cause) = match patch_node(server, provider_id) {
        Ok(()) => return pass::set_condition(Condition::new(PROVIDER_SET, true)).map(Done),
        Err(NodeError::Watched(cause)) => (wait("WaitingForNode"), cause),
        Err(NodeError::Unwatched(cause)) => (poll("WaitingForNode", secs(20)), cause),
    };
    pass::set_condition(
        Condition::new(PROVIDER_SET, false)
            .because("ProviderUpdateFailed", &cause)
            .severity(Severity::Warning),
    )?;
    Ok(progress.because(cause))
}

fn patch_node(server: &str, provider_id: &str) -> Result<(), NodeError> {
    let api = Node::in_workload().label(UUID_LABEL, server);
    let mut nodes = api.list().map_err(|error| {
        let cause = format!("cannot list the workload cluster's Nodes: {error}");
        match error.code() {
            Some(Code::NotSent) => NodeError::Watched(cause),
            _ => NodeError::Unwatched(cause),
        }
    })?;
    let node = match nodes.as_mut_slice() {
        [node] => node,
        [] => {
            return Err(NodeError::Watched(format!(
                "no Node has the label {UUID_LABEL}={server}"
            )));
        }
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|node| node.metadata.name.as_str())
                .collect();
            let cause = format!(
                "several Nodes have the label {UUID_LABEL}={server}: {}",
                names.join(", ")
            );
            return Err(NodeError::Watched(cause));
        }
    };

    let name = node.metadata.name.clone();
    let current = &node.spec.provider_id;
    if !current.is_empty() && current != provider_id {
        return Err(NodeError::Watched(format!(
            "Node {name} has the provider ID {current}, which cannot be changed to {provider_id}"
        )));
    }
    provider_id.clone_into(&mut node.spec.provider_id);
    api.update(node).map_err(|error| {
        NodeError::Unwatched(format!(
            "cannot set the provider ID of Node {name}: {error}"
        ))
    })
}
