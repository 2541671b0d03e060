//! Pairing a machine with its Node, which Cluster API will drain and delete with it.
//!
//! The Node is named like the host, but so may another computer's be. It counts as the
//! host's only once the agent has joined, which kubeadm refuses beside a ready namesake.

use capwasm_sdk::kube::{Api, Node, Object};
use capwasm_sdk::{Code, Done, Error, Progress, Result, pass, wait};

use super::identity::{Identity, mark_on};
use super::warn_once;
use crate::kinds::{ByoHost, ByoMachine};
use crate::provider_id::{self, SCHEME};
use crate::reset;

const FAILED: &str = "SetNodeProviderFailed";
const WAITING: &str = "WaitingForNode";

/// The provider ID of a new machine's Node. A Node without one is given one.
pub fn pair(
    machine: &Object<ByoMachine>,
    identity: &Identity,
    host: &Object<ByoHost>,
) -> Result<Progress<String>> {
    let name = &host.metadata.name;
    if !reset::has_joined(host) {
        return Ok(not_joined(name));
    }
    let mut node = match read(name) {
        Ok(Some(node)) => node,
        Ok(None) => return Ok(missing(machine, name)),
        // The machine is woken when the workload cluster answers again.
        Err(error) if error.code() == Some(Code::NotSent) => {
            return Ok(wait(WAITING).because(error.to_string()));
        }
        Err(error) => return Err(error),
    };
    let own = provider_id::for_mark(&identity.mark, name);
    fill_in(&mut node, &own)?;
    let id = &node.spec.provider_id;
    if !provider_id::names(id, name) {
        return Err(mismatch(&node, &format!("{SCHEME}{name}/<suffix>")));
    }
    // Taking it would make this machine a copy, whose host is never released.
    if *id != own
        && Api::<ByoMachine>::new()
            .field("spec.providerID", id.as_str())
            .any()?
    {
        let cause = format!("Node {name} has the provider ID {id}, which another ByoMachine holds");
        return Ok(wait(WAITING).because(cause));
    }
    Ok(Done(id.clone()))
}

/// Gives a provisioned machine's ID back to a Node that has registered again.
pub fn keep_paired(machine: &Object<ByoMachine>, host: &Object<ByoHost>) -> Result<Progress> {
    let name = &host.metadata.name;
    let mut node = match read(name) {
        Ok(Some(node)) => node,
        Ok(None) => return Ok(missing(machine, name)),
        // After a move or a restore there is no status to keep, and this pass must write one.
        Err(_) if machine.field("status.ready") != Some(&true.into()) => return Ok(Done(())),
        Err(error) => {
            pass::report_backend_unavailable();
            return Err(error.with_reason("WorkloadClusterUnavailable"));
        }
    };
    if node.spec.provider_id.is_empty() && !reset::has_joined(host) {
        return Ok(not_joined(name));
    }
    fill_in(&mut node, &machine.spec.provider_id)?;
    if node.spec.provider_id != machine.spec.provider_id {
        return Err(mismatch(&node, &machine.spec.provider_id));
    }
    Ok(Done(()))
}

/// Whether the computer has joined for a machine that has no provider ID, as it can have
/// after a restore from a backup that was made before the two were paired.
pub fn has_joined_unrecorded(identity: &Identity, host: &Object<ByoHost>) -> Result<bool> {
    let name = &host.metadata.name;
    match read(name) {
        Ok(None) => Ok(false),
        Ok(Some(node)) if mark_on(host).is_none() => {
            Ok(provider_id::names(&node.spec.provider_id, name))
        }
        Ok(Some(node)) => Ok(node.spec.provider_id == provider_id::for_mark(&identity.mark, name)),
        Err(error) if host.status.hostinfo.is_empty() => Err(error.context(format_args!(
            "ByoHost {name} has no status, and may be a running Node; restart its agent if it is not"
        ))),
        // A cluster cannot answer before its first machine has joined.
        Err(_) => Ok(false),
    }
}

fn read(name: &str) -> Result<Option<Object<Node>>> {
    let node = Node::in_workload().get(name);
    node.map_err(|error| failed("read", name, error))
}

/// The API server lets nobody change a provider ID, so a stale read can overwrite none.
fn fill_in(node: &mut Object<Node>, id: &str) -> Result<()> {
    if !node.spec.provider_id.is_empty() {
        return Ok(());
    }
    id.clone_into(&mut node.spec.provider_id);
    let written = Node::in_workload().update(node);
    written.map_err(|error| failed("set the provider ID of", &node.metadata.name, error))
}

fn not_joined<T>(name: &str) -> Progress<T> {
    let cause = format!("ByoHost {name} has not joined the cluster; its conditions may say why");
    wait(WAITING).because(cause)
}

fn missing<T>(machine: &Object<ByoMachine>, name: &str) -> Progress<T> {
    let cause = format!("Node {name} does not exist; its ByoHost's conditions may say why");
    warn_once(machine, FAILED, &cause);
    wait(WAITING).because(cause)
}

fn mismatch(node: &Object<Node>, expected: &str) -> Error {
    let (name, id) = (&node.metadata.name, &node.spec.provider_id);
    Error::no_retry(
        FAILED,
        format!("Node {name} has the provider ID {id}, which cannot be changed to {expected}"),
    )
}

fn failed(step: &str, name: &str, error: Error) -> Error {
    let error = error.context(format_args!("cannot {step} Node {name}"));
    error.with_reason(FAILED)
}
