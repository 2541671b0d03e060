//! Whether a binding is a machine's. The name in a binding is no proof, since a later machine
//! can have the same.

use std::collections::BTreeSet;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Error, Result, pass};

use super::provider_id;
use crate::kinds::{MetalMachine, ServerBinding};

/// The annotation in which a binding carries the mark of its machine.
pub const MACHINE_MARK: &str = "metal.capwasm.cluster.x-k8s.io/machine-mark";

/// The annotation that names the machine to which the plugin has handed a binding over. It
/// tells a handover from an edit of `metalMachineRef` by hand, which ends the mark's claim.
pub const HANDED_OVER_TO: &str = "metal.capwasm.cluster.x-k8s.io/handed-over-to";

/// The machine that a pass is about, with its mark.
pub struct Owner<'a> {
    pub machine: &'a Object<MetalMachine>,
    pub mark: String,
}

impl<'a> Owner<'a> {
    pub fn of(machine: &'a Object<MetalMachine>) -> Result<Self> {
        let mark = pass::mark()?.text;
        Ok(Self { machine, mark })
    }

    /// The namespaces and names under which bindings may know the machine: its own, and after
    /// a handover those in its mark.
    pub fn names(&self) -> BTreeSet<(&str, &str)> {
        let metadata = &self.machine.metadata;
        let mut parts = self.mark.split('/');
        let mut names = BTreeSet::from([(metadata.namespace.as_str(), metadata.name.as_str())]);
        names.extend(parts.next().zip(parts.next()));
        names
    }

    /// Whether the binding names the machine, and has its mark or its UID. One without a mark
    /// also counts if the machine already has the provider ID.
    pub fn owns(&self, binding: &Object<ServerBinding>) -> Result<bool> {
        let (mark, holder) = (mark_of(binding), &binding.spec.metal_machine_ref);
        if !self.is_named_by(binding) {
            // It names an earlier heir if the machine has been handed over more than once.
            let heir = binding.metadata.annotations.get(HANDED_OVER_TO);
            return Ok(mark == Some(&self.mark) && heir == Some(&binding.holder()));
        }
        if holder.uid == self.machine.metadata.uid {
            return Ok(true);
        }
        let server = &binding.metadata.name;
        let what = format!("the ServerBinding {server}");
        pass::owns(&what, mark, Some(&provider_id::of(server)))
    }

    /// Why the machine cannot have a binding that it does not own.
    pub fn refusal(&self, binding: &Object<ServerBinding>) -> Error {
        let (server, holder) = (&binding.metadata.name, binding.holder());
        let is_near = binding.spec.metal_machine_ref.namespace == self.machine.metadata.namespace;
        let bound = if is_near || self.is_named_by(binding) {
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

pub fn mark_of(binding: &Object<ServerBinding>) -> Option<&str> {
    let mark = binding.metadata.annotations.get(MACHINE_MARK);
    mark.map(String::as_str)
}
