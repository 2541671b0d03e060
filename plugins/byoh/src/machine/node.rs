//! Pairs a machine with its Node, which Cluster API later drains and deletes with the machine.
//!
//! The Node has the host's name, but another computer's Node can have that name too. So the Node
//! counts as the host's only once the agent has joined: kubeadm refuses to join while a ready Node
//! of the same name exists.

use capwasm_sdk::kube::{Api, Node, Object};
use capwasm_sdk::{Code, Done, Error, Progress, Result, pass, ready, wait};

use super::identity::{Identity, machine_mark};
use super::warn_once;
use crate::kinds::{ByoHost, ByoMachine};
use crate::provider_id::{self, SCHEME};
use crate::reset;

const FAILURE_REASON: &str = "SetNodeProviderFailed";
const WAIT_REASON: &str = "WaitingForNode";

/// Returns the provider ID of a new machine's Node, and first gives the Node one if it has none.
/// Fails if the Node's ID does not name the host.
pub fn pair(identity: &Identity, host: &Object<ByoHost>) -> Result<Progress<String>> {
    let name = &host.metadata.name;
    if !reset::has_joined(host) {
        return Ok(wait_for_join(name));
    }
    let node = match read_node(name) {
        Ok(Some(node)) => node,
        // This is no failure: `kubeadm join` can end before the kubelet has registered.
        Ok(None) => return Ok(wait(WAIT_REASON).because(describe_absence(name))),
        // The machine is woken when the workload cluster answers again.
        Err(error) if error.code() == Some(Code::NotSent) => {
            return Ok(wait(WAIT_REASON).because(error.to_string()));
        }
        Err(error) => return Err(error),
    };
    let own_id = provider_id::for_mark(&identity.mark, name);
    let id = &node.spec.provider_id;
    if id.is_empty() {
        ready!(set_id(name, &own_id)?);
        return Ok(Done(own_id));
    }
    if !provider_id::names_host(id, name) {
        let expected = format!("{SCHEME}{name}/<suffix>");
        let message =
            format!("Node {name} has the provider ID {id}, which cannot be changed to {expected}");
        return Err(Error::no_retry(FAILURE_REASON, message));
    }
    // With another machine's ID, this one would count as a copy, and never release its host.
    if *id != own_id
        && Api::<ByoMachine>::new()
            .field("spec.providerID", id.as_str())
            .any()?
    {
        let cause = format!("Node {name} has the provider ID {id}, which another ByoMachine holds");
        return Ok(wait(WAIT_REASON).because(cause));
    }
    Ok(Done(id.clone()))
}

/// Gives a provisioned machine's ID back to a Node that has registered again.
pub fn restore_provider_id(
    machine: &Object<ByoMachine>,
    host: &Object<ByoHost>,
) -> Result<Progress> {
    let name = &host.metadata.name;
    let node = match read_node(name) {
        Ok(Some(node)) => node,
        Ok(None) => {
            let cause = describe_absence(name);
            warn_once(machine, FAILURE_REASON, &cause);
            return Ok(wait(WAIT_REASON).because(cause));
        }
        // After a move or a restore there is no status to keep, and this pass must write one.
        Err(_) if machine.field("status.ready") != Some(&true.into()) => return Ok(Done(())),
        Err(error) => {
            pass::report_backend_unavailable();
            return Err(error.with_reason("WorkloadClusterUnavailable"));
        }
    };
    if node.spec.provider_id.is_empty() && !reset::has_joined(host) {
        return Ok(wait_for_join(name));
    }
    set_id(name, &machine.spec.provider_id)
}

/// Whether the computer has already joined for a machine that has no provider ID. This happens
/// after a restore from a backup that was made before the two were paired.
pub fn has_joined_unrecorded(identity: &Identity, host: &Object<ByoHost>) -> Result<bool> {
    let name = &host.metadata.name;
    match read_node(name) {
        Ok(None) => Ok(false),
        Ok(Some(node)) if machine_mark(host).is_none() => {
            Ok(provider_id::names_host(&node.spec.provider_id, name))
        }
        Ok(Some(node)) => Ok(node.spec.provider_id == provider_id::for_mark(&identity.mark, name)),
        Err(error) if host.status.hostinfo.is_empty() => Err(error.context(format_args!(
            "ByoHost {name} has no status, and may be a running Node; restart its agent if it is not"
        ))),
        // A cluster cannot answer before its first machine has joined.
        Err(_) => Ok(false),
    }
}

fn read_node(name: &str) -> Result<Option<Object<Node>>> {
    let node = Node::in_workload().get(name);
    node.map_err(|error| failed("read", name, error))
}

fn set_id(name: &str, id: &str) -> Result<Progress> {
    pass::set_node_provider_id(name, id).map_err(|error| match error.code() {
        Some(Code::NotOwner) => Error::no_retry(FAILURE_REASON, error.to_string()),
        _ => failed("set the provider ID of", name, error),
    })
}

fn wait_for_join<T>(name: &str) -> Progress<T> {
    let cause = format!("ByoHost {name} has not joined the cluster; its conditions may say why");
    wait(WAIT_REASON).because(cause)
}

fn describe_absence(name: &str) -> String {
    format!("Node {name} does not exist; its ByoHost's conditions may say why")
}

fn failed(step: &str, name: &str, error: Error) -> Error {
    let error = error.context(format_args!("cannot {step} Node {name}"));
    error.with_reason(FAILURE_REASON)
}
