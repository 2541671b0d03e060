//! Decides whether a host belongs to a machine.
//!
//! A host's label only finds the candidates. It holds a name, which may be shortened, and which a
//! later machine can have too. Any tenant can also put the label on a host of its own, so it
//! counts only in namespaces that the machine trusts.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Result, pass};

use super::selection::Selection;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys, provider_id};

/// The values by which a host can refer to a machine.
pub struct Identity {
    pub mark: String,
    /// The values that [`keys::MACHINE_NAME`] can have on the machine's hosts. They are derived from
    /// the mark, so they stay the same when the machine is handed to another namespace.
    pub labels: BTreeSet<String>,
    pub reference: ObjectReference,
    /// The namespaces in which a host's label and mark are believed. `None` means all of them.
    pub trusted_namespaces: Option<BTreeSet<String>>,
    provider_id: String,
}

impl Identity {
    pub fn of(machine: &Object<ByoMachine>) -> Result<Self> {
        let mark = pass::mark()?.text;
        Ok(Self {
            labels: labels_for(&mark),
            trusted_namespaces: trusted_namespaces(machine, &mark)?,
            mark,
            reference: machine.reference(),
            provider_id: machine.spec.provider_id.clone(),
        })
    }

    /// Returns the value of [`keys::MACHINE_NAME`] with which the machine claims a host.
    pub fn label(&self) -> String {
        let (namespace, name) = namespace_and_name(&self.mark);
        keys::machine_label(namespace, name)
    }

    /// Whether the host has the machine's label, and also its UID, its mark or an unmarked claim.
    pub fn owns(&self, host: &Object<ByoHost>) -> bool {
        if !has_label_in(host, &self.labels) {
            return false;
        }
        self.is_recorded_on(host)
            || machine_mark(host).map_or_else(|| self.owns_unmarked(host), |mark| mark == self.mark)
    }

    /// Whether the host's `machineRef` has this machine's UID.
    pub fn is_recorded_on(&self, host: &ByoHost) -> bool {
        let holder = host.status.machine_ref.as_ref();
        holder.is_some_and(|holder| holder.uid == self.reference.uid)
    }

    /// Whether a claim without a mark is this machine's. The original provider and earlier
    /// releases claim in one write that also names the machine's bootstrap data. Their second
    /// write, of `machineRef`, can be lost, or restored with an old UID. If `machineRef` has this
    /// machine's name but another UID, the machine must also have the host's provider ID.
    fn owns_unmarked(&self, host: &Object<ByoHost>) -> bool {
        let (namespace, _) = namespace_and_name(&self.mark);
        let secret = host.spec.bootstrap_secret.as_ref();
        let holder = host.status.machine_ref.as_ref();
        let refers_to_same_name = holder.is_some_and(|it| {
            has_label_in(host, &keys::known_machine_labels(&it.namespace, &it.name))
        });
        secret.is_some_and(|secret| secret.namespace == namespace)
            && (!refers_to_same_name
                || provider_id::names_host(&self.provider_id, &host.metadata.name))
    }
}

/// Returns the machine's own namespace, those that its selector names, and the one in which it has
/// recorded its host. Without such a record, the last is the namespace in the mark, from which the
/// machine may have been handed over.
fn trusted_namespaces(
    machine: &Object<ByoMachine>,
    mark: &str,
) -> Result<Option<BTreeSet<String>>> {
    if pass::settings::<Settings>()?.cross_namespace {
        return Ok(None);
    }
    // An invalid selector must not stop a machine from finding its host, or from being deleted.
    let selected = Selection::of(machine).ok().and_then(|it| it.namespaces);
    let recorded = machine.metadata.annotations.get(keys::HOST_NAMESPACE);
    let recorded = recorded.map_or(namespace_and_name(mark).0, String::as_str);
    let mut trusted = selected.unwrap_or_default();
    trusted.extend([&machine.metadata.namespace, recorded].map(str::to_owned));
    Ok(Some(trusted))
}

/// Returns the mark of the machine that has claimed the host. A mark that does not match the
/// host's label is ignored: the original provider has claimed the host since, or an administrator
/// has relabelled it.
pub fn machine_mark(host: &Object<ByoHost>) -> Option<&str> {
    let mark = host.metadata.annotations.get(keys::MACHINE_MARK)?;
    has_label_in(host, &labels_for(mark)).then_some(mark)
}

fn has_label_in(host: &Object<ByoHost>, labels: &BTreeSet<String>) -> bool {
    let label = host.metadata.labels.get(keys::MACHINE_NAME);
    label.is_some_and(|label| labels.contains(label))
}

fn labels_for(mark: &str) -> BTreeSet<String> {
    let (namespace, name) = namespace_and_name(mark);
    keys::known_machine_labels(namespace, name)
}

fn namespace_and_name(mark: &str) -> (&str, &str) {
    let mut parts = mark.split('/');
    (
        parts.next().unwrap_or_default(),
        parts.next().unwrap_or_default(),
    )
}
