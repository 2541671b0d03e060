//! Giving a machine's Node its provider ID, by which Cluster API pairs the two.

use capwasm_sdk::kube::{Condition, Node, Severity};
use capwasm_sdk::{Code, Done, Progress, Result, pass, poll, secs, wait};

pub const PROVIDER_SET: &str = "ProviderSet";

/// The label by which a Node names its Server.
const UUID_LABEL: &str = "metal.sidero.dev/uuid";

enum Obstacle {
    /// It ends with a change that wakes the machine.
    Watched(String),
    /// Nothing tells us when it ends, as with a refusal by the workload cluster.
    Unwatched(String),
}

pub fn set_provider_id(server: &str, provider_id: &str) -> Result<Progress> {
    let (progress, cause) = match patch_node(server, provider_id) {
        Ok(()) => return pass::set_condition(Condition::new(PROVIDER_SET, true)).map(Done),
        Err(Obstacle::Watched(cause)) => (wait("WaitingForNode"), cause),
        Err(Obstacle::Unwatched(cause)) => (poll("WaitingForNode", secs(20)), cause),
    };
    pass::set_condition(
        Condition::new(PROVIDER_SET, false)
            .because("ProviderUpdateFailed", &cause)
            .severity(Severity::Warning),
    )?;
    Ok(progress.because(cause))
}

fn patch_node(server: &str, provider_id: &str) -> Result<(), Obstacle> {
    let api = Node::in_workload().label(UUID_LABEL, server);
    let mut nodes = api.list().map_err(|error| {
        let cause = format!("cannot list the workload cluster's Nodes: {error}");
        match error.code() {
            Some(Code::NotSent) => Obstacle::Watched(cause),
            _ => Obstacle::Unwatched(cause),
        }
    })?;
    let node = match nodes.as_mut_slice() {
        [node] => node,
        [] => {
            return Err(Obstacle::Watched(format!(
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
            return Err(Obstacle::Watched(cause));
        }
    };

    let name = node.metadata.name.clone();
    let current = &node.spec.provider_id;
    if !current.is_empty() && current != provider_id {
        return Err(Obstacle::Watched(format!(
            "Node {name} has the provider ID {current}, which cannot be changed to {provider_id}"
        )));
    }
    provider_id.clone_into(&mut node.spec.provider_id);
    api.update(node).map_err(|error| {
        Obstacle::Unwatched(format!(
            "cannot set the provider ID of Node {name}: {error}"
        ))
    })
}
