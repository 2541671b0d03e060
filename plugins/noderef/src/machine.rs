//! Sets a Machine's `status.nodeRef`. Nothing ever corrects that field, so it is
//! written once, and only when there is no doubt.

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
const FAILED: &str = "FailedSetNodeRef";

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
    /// Waiting is no news here, and needs no timer: a provider ID or a Node that
    /// appears changes what the pass has read.
    fn reconcile(machine: &mut Subject<Self>) -> Result<Progress> {
        pair(machine, &pass::settings()?)
            .map(Done)
            .map_err(|error| error.with_reason(FAILED))
    }
}

fn pair(machine: &Object<Machine>, settings: &Settings) -> Result<()> {
    let metadata = &machine.metadata;
    let is_cores = metadata
        .finalizers
        .iter()
        .any(|name| name == CORE_FINALIZER);
    let Some(cluster) = metadata.labels.get(CLUSTER_NAME_LABEL) else {
        return Ok(());
    };
    if machine.status.node_ref.is_some() || (is_cores && !settings.ignore_core_finalizer) {
        return Ok(());
    }
    if capi::cluster(&[])?.is_none() {
        return Err(Error::new(
            FAILED,
            format!("Cluster {cluster} does not exist"),
        ));
    }
    let provider_id = &machine.spec.provider_id;
    if provider_id.is_empty() {
        return Ok(());
    }
    match &nodes::with_provider_id(provider_id, settings.comparison)?[..] {
        [] => Ok(()),
        [node] if nodes::is_current(node)? => record(machine, node),
        // The cache now has the newer Node, and that change wakes the Machine.
        [_] => Ok(()),
        several => {
            let names: Vec<_> = several
                .iter()
                .map(|node| node.metadata.name.as_str())
                .collect();
            let message = format!("several Nodes match {provider_id}: {}", names.join(", "));
            Err(Error::new(FAILED, message))
        }
    }
}

/// Writes it directly, because the host would lay an edit of the subject over a newer
/// Machine, whose provider ID may no longer be this Node's.
fn record(machine: &Object<Machine>, node: &Object<Node>) -> Result<()> {
    let (name, mut paired) = (&node.metadata.name, machine.clone());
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
