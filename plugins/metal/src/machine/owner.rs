//! Decides whether a binding belongs to a machine. The machine's name in a binding is no proof,
//! because a later machine can have the same name.

use std::collections::BTreeSet;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Error, Result, pass};

use super::provider_id;
use crate::kinds::{MetalMachine, ServerBinding};

/// The annotation in which a binding carries the mark of its machine.
pub const MACHINE_MARK: &str = "metal.capwasm.cluster.x-k8s.io/machine-mark";

/// The annotation that names the machine to which the plugin has handed a binding over. It
/// distinguishes a handover from a manual edit of `metalMachineRef`, after which the mark no
/// longer proves ownership.
pub const HANDED_OVER_TO: &str = "metal.capwasm.cluster.x-k8s.io/handed-over-to";

/// The machine that the current pass is about, with its mark.
pub struct Owner<'a> {
    pub machine: &'a Object<MetalMachine>,
    pub mark: String,
}

impl<'a> Owner<'a> {
    pub fn of(machine: &'a Object<MetalMachine>) -> Result<Self> {
        let mark = pass::mark()?.text;
        Ok(Self { machine, mark })
    }

    /// Returns each namespace and name by which a binding may refer to the machine: its own, and
    /// after a handover the one in its mark.
    pub fn names(&self) -> BTreeSet<(&str, &str)> {
        let metadata = &self.machine.metadata;
        let mut parts = self.mark.split('/');
        let mut names = BTreeSet::from([(metadata.namespace.as_str(), metadata.name.as_str())]);
        names.extend(parts.next().zip(parts.next()));
        names
    }

    /// Whether the binding names the machine, and has its mark or its UID. A binding without a
    /// mark also counts if the machine already has the Server's provider ID.
    pub fn owns(&self, binding: &Object<ServerBinding>) -> Result<bool> {
        let mark = machine_mark(binding);
        let holder = &binding.spec.metal_machine_ref;
        if !self.is_named_by(binding) {
            // After several handovers, the binding names the machine that received the previous
            // one.
            let recipient = binding.metadata.annotations.get(HANDED_OVER_TO);
            return Ok(mark == Some(&self.mark) && recipient == Some(&binding.holder()));
        }
        if holder.uid == self.machine.metadata.uid {
            return Ok(true);
        }
        let server = &binding.metadata.name;
        let what = format!("the ServerBinding {server}");
        pass::owns(&what, mark, Some(&provider_id::of(server)))
    }

    /// Returns the error for a binding that the machine does not own. It does not reveal the
    /// machines of other namespaces.
    pub fn refusal(&self, binding: &Object<ServerBinding>) -> Error {
        let server = &binding.metadata.name;
        let holder = binding.holder();
        let is_in_same_namespace =
            binding.spec.metal_machine_ref.namespace == self.machine.metadata.namespace;
        let bound = if is_in_same_namespace || self.is_named_by(binding) {
            format!("Server {server} is bound to MetalMachine {holder}")
        } else {
            format!("Server {server} is bound to another machine")
        };
        if !self.is_named_by(binding) {
            return Error::no_retry("ServerTaken", bound);
        }
        let message = format!(
            "{bound}, but to an earlier one of that name; if this is the same machine, set the \
             ServerBinding's spec.metalMachineRef.uid to {}, and otherwise delete the \
             ServerBinding, which has the Server wiped",
            self.machine.metadata.uid
        );
        Error::no_retry("NotOwner", message)
    }

    pub fn is_named_by(&self, binding: &ServerBinding) -> bool {
        let holder = &binding.spec.metal_machine_ref;
        self.names()
            .contains(&(holder.namespace.as_str(), holder.name.as_str()))
    }
}

pub fn machine_mark(binding: &Object<ServerBinding>) -> Option<&str> {
    let mark = binding.metadata.annotations.get(MACHINE_MARK);
    mark.map(String::as_str)
}
