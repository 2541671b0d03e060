//! The provider ID, by which Cluster API pairs a machine with the Node named like its host.

use capwasm_sdk::kube::{Node, Object};
use capwasm_sdk::{Code, Done, Error, Progress, Result, runtime, wait};

use super::warn_once;
use crate::kinds::ByoMachine;

const SCHEME: &str = "byoh://";
const FAILED: &str = "SetNodeProviderFailed";

/// The host and Node that a provider ID names.
pub fn named_by(provider_id: &str) -> Result<&str> {
    let path = provider_id.strip_prefix(SCHEME);
    match path.and_then(|path| path.split_once('/')) {
        Some((name, suffix)) if !name.is_empty() && !suffix.is_empty() => Ok(name),
        _ => Err(Error::no_retry(
            "InvalidSpec",
            format!("spec.providerID is {provider_id}, and not {SCHEME}<host>/<suffix>"),
        )),
    }
}

/// The Node's provider ID. A Node without one is given the machine's, or else a new one.
pub fn pair(machine: &Object<ByoMachine>, name: &str) -> Result<Progress<String>> {
    let machines_id = Some(machine.spec.provider_id.as_str()).filter(|id| !id.is_empty());
    let failed = |step: &str, error: Error| {
        let error = error.context(format_args!("cannot {step} Node {name}"));
        error.with_reason(FAILED)
    };
    let nodes = Node::in_workload();
    let mut node = match nodes.get(name) {
        Ok(Some(node)) => node,
        Ok(None) => {
            let cause = format!("Node {name} does not exist; its ByoHost's conditions may say why");
            warn_once(machine, FAILED, &cause);
            return Ok(wait("WaitingForNode").because(cause));
        }
        // The machine is woken when the workload cluster answers again.
        Err(error) if error.code() == Some(Code::NotSent) => {
            return Ok(match machines_id {
                // An outage says nothing about a machine that has been paired.
                Some(id) => Done(id.to_owned()),
                None => wait("WaitingForNode").because(failed("read", error).to_string()),
            });
        }
        Err(error) => return Err(failed("read", error)),
    };

    if node.spec.provider_id.is_empty() {
        node.spec.provider_id = machines_id.map_or_else(|| new_id(name), str::to_owned);
        nodes
            .update(&mut node)
            .map_err(|error| failed("set the provider ID of", error))?;
    }
    let id = &node.spec.provider_id;
    let expected = match machines_id {
        Some(expected) if expected != id => expected.to_owned(),
        None if named_by(id) != Ok(name) => format!("{SCHEME}{name}/<suffix>"),
        _ => return Ok(Done(id.clone())),
    };
    Err(Error::no_retry(
        FAILED,
        format!("Node {name} has the provider ID {id}, which cannot be changed to {expected}"),
    ))
}

/// The suffix tells apart the Nodes that one host becomes over time. It is no secret, so
/// the slight bias of the remainder does no harm.
fn new_id(name: &str) -> String {
    const ALPHABET: &[u8] = b"abcdefghijklmnopqrstuvwxyz0123456789";
    let letter = |byte: u8| char::from(ALPHABET[usize::from(byte) % ALPHABET.len()]);
    let suffix: String = runtime::random(6).into_iter().map(letter).collect();
    format!("{SCHEME}{name}/{suffix}")
}
