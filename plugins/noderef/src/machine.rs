//! The Machine controller, which sets `status.nodeRef`. Nothing ever corrects that field, so the
//! plugin writes it once, and only when exactly one Node matches.

use capwasm_sdk::capi::{self, CLUSTER_NAME_LABEL};
use capwasm_sdk::kube::{Api, Kind, Node, Object, Resource};
use capwasm_sdk::runtime::{self, EventType};
use capwasm_sdk::{Controller, Done, Error, Progress, Result, Subject, pass, secs};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Settings;
use crate::nodes;

const CORE_FINALIZER: &str = "machine.cluster.x-k8s.io";
/// The host shows a failure as a Warning event with its reason.
const FAILURE_REASON: &str = "FailedSetNodeRef";

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Machine {
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    node_ref: Option<Value>,
}

impl Resource for Machine {
    const KIND: Kind = Kind::new("cluster.x-k8s.io", "v1beta2", "Machine", "machines");
}

impl Controller for Machine {
    /// A Machine that waits gets neither an event nor a timer. When its provider ID or its Node
    /// appears, something that the pass has read changes, and the host runs another pass.
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        pair(machine, &pass::settings()?)
            .map(Done)
            .map_err(|error| error.with_reason(FAILURE_REASON))
    }
}

fn pair(machine: &Object<Machine>, settings: &Settings) -> Result<()> {
    let metadata = &machine.metadata;
    let has_core_finalizer = metadata
        .finalizers
        .iter()
        .any(|name| name == CORE_FINALIZER);
    let Some(cluster) = metadata.labels.get(CLUSTER_NAME_LABEL) else {
        return Ok(());
    };
    if machine.status.node_ref.is_some() || (has_core_finalizer && !settings.ignore_core_finalizer)
    {
        return Ok(());
    }
    if capi::cluster(&[])?.is_none() {
        return Err(Error::new(
            FAILURE_REASON,
            format!("Cluster {cluster} does not exist"),
        ));
    }
    let provider_id = &machine.spec.provider_id;
    if provider_id.is_empty() {
        return Ok(());
    }
    match &nodes::with_provider_id(provider_id, settings.comparison)?[..] {
        [] => Ok(()),
        [node] if nodes::is_current(node)? => write_node_ref(machine, node),
        // The cache now has the newer Node, and that change wakes the Machine.
        [_] => Ok(()),
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|node| node.metadata.name.as_str())
                .collect();
            let message = format!("several Nodes match {provider_id}: {}", names.join(", "));
            Err(Error::new(FAILURE_REASON, message))
        }
    }
}

/// Writes `nodeRef` only if the Machine is unchanged. The host would apply an edit of the subject
/// to a newer Machine too, whose provider ID may no longer be this Node's.
fn write_node_ref(machine: &Object<Machine>, node: &Object<Node>) -> Result<()> {
    let name = &node.metadata.name;
    let mut paired = machine.clone();
    paired.status.node_ref = Some(match machine.api_version() {
        "cluster.x-k8s.io/v1beta1" => {
            json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.metadata.uid})
        }
        _ => json!({"name": name}),
    });
    let machines = Api::of(Kind::from_api_version(machine.api_version(), "Machine"));
    match machines.if_unchanged().update(&mut paired) {
        Ok(()) => runtime::event(EventType::Normal, "SuccessfulSetNodeRef", name),
        // The change wakes the Machine at once, unless it has been undone again.
        Err(error) if error.is_conflict() || error.is_not_found() => pass::requeue_after(secs(1)),
        Err(error) => return Err(error.context(format_args!("cannot record Node {name}"))),
    }
    Ok(())
}
