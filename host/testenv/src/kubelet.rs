//! A stand-in for the kubelet of a machine that no simulator runs.

use k8s_openapi::api::core::v1::{Node, NodeSpec};
use serde_json::json;

use crate::{Client, GroupKind, Object};

/// Makes sure that a Node has the provider ID of a `v1beta2` Machine, once that is provisioned and
/// until it is deleted. A new Node gets the Machine's name.
pub async fn register_node<C: Client>(workload: &C, machine: &Object) -> Result<(), C::Error> {
    const PROVIDER_ID: &str = "/spec/providerID";
    let is_provisioned = machine.is_true("/status/initialization/infrastructureProvisioned");
    if !is_provisioned || machine.is_terminating() {
        return Ok(());
    }
    let id = machine.text(PROVIDER_ID);
    let nodes = workload.list(GroupKind::NODE).await?;
    if nodes.iter().any(|node| node.text(PROVIDER_ID) == id) {
        return Ok(());
    }
    let spec = NodeSpec {
        provider_id: Some(id.into()),
        ..NodeSpec::default()
    };
    match nodes.iter().find(|node| node.name() == machine.name()) {
        // The API server lets nobody change a Node's provider ID.
        Some(node) if !node.text(PROVIDER_ID).is_empty() => return Ok(()),
        Some(node) => workload.patch(node, json!({"spec": spec})).await?,
        None => {
            let mut node = Node::default();
            node.metadata.name = Some(machine.name().into());
            node.spec = Some(spec);
            workload.create(json!(node)).await?
        }
    };
    Ok(())
}
