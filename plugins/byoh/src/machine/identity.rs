//! Which hosts are provably a machine's.
//!
//! A host's label only finds the candidates. It holds a name, which may be shortened, and
//! which a later machine can have too.

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Result, pass};

use crate::kinds::{ByoHost, ByoMachine};
use crate::{keys, provider_id};

/// What a host can know a machine by.
pub struct Identity {
    pub mark: String,
    /// The value of [`keys::MACHINE`] on its hosts. It follows from the mark, so it stays the
    /// same when the machine is handed to another namespace.
    pub label: String,
    pub reference: ObjectReference,
    provider_id: String,
}

impl Identity {
    pub fn of(machine: &Object<ByoMachine>) -> Result<Self> {
        let mark = pass::mark()?.text;
        Ok(Self {
            label: label_for(&mark),
            mark,
            reference: machine.reference(),
            provider_id: machine.spec.provider_id.clone(),
        })
    }

    pub fn owns(&self, host: &Object<ByoHost>) -> bool {
        if host.metadata.labels.get(keys::MACHINE) != Some(&self.label) {
            return false;
        }
        self.is_recorded_on(host)
            || mark_on(host).map_or_else(|| self.owns_unmarked(host), |mark| mark == self.mark)
    }

    /// Whether the host's `machineRef` names this very object.
    pub fn is_recorded_on(&self, host: &ByoHost) -> bool {
        let holder = host.status.machine_ref.as_ref();
        holder.is_some_and(|holder| holder.uid == self.reference.uid)
    }

    /// The original provider and earlier releases claim without a mark, in one write that
    /// also names the machine's bootstrap data. Their second write, of `machineRef`, can be
    /// lost or restored from another UID. Then only a provider ID beats a namesake's reference.
    fn owns_unmarked(&self, host: &Object<ByoHost>) -> bool {
        let (namespace, _) = namespace_and_name(&self.mark);
        let secret = host.spec.bootstrap_secret.as_ref();
        let holder = host.status.machine_ref.as_ref();
        let is_namesakes =
            holder.is_some_and(|it| keys::machine_label(&it.namespace, &it.name) == self.label);
        secret.is_some_and(|secret| secret.namespace == namespace)
            && (!is_namesakes || provider_id::names(&self.provider_id, &host.metadata.name))
    }
}

/// The mark of the machine that has claimed the host. One that does not fit the label is left
/// over from before the original provider claimed the host, or an administrator relabelled it.
pub fn mark_on(host: &Object<ByoHost>) -> Option<&str> {
    let mark = host.metadata.annotations.get(keys::MACHINE_MARK)?;
    (host.metadata.labels.get(keys::MACHINE) == Some(&label_for(mark))).then_some(mark)
}

fn label_for(mark: &str) -> String {
    let (namespace, name) = namespace_and_name(mark);
    keys::machine_label(namespace, name)
}

fn namespace_and_name(mark: &str) -> (&str, &str) {
    let mut parts = mark.split('/');
    (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    )
}
