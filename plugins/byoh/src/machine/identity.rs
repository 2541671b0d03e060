//! Which hosts are provably a machine's.
//!
//! A host's label only finds the candidates. It holds a name, which may be shortened, and
//! which a later machine can have too. Any tenant can also put it on a host of its own, so it
//! counts only in namespaces that the machine trusts.

use std::collections::BTreeSet;

use capwasm_sdk::kube::{Object, ObjectReference};
use capwasm_sdk::{Result, pass};

use super::selection::Selection;
use crate::kinds::{ByoHost, ByoMachine};
use crate::{Settings, keys, provider_id};

/// What a host can know a machine by.
pub struct Identity {
    pub mark: String,
    /// The value of [`keys::MACHINE`] on its hosts. It follows from the mark, so it stays the
    /// same when the machine is handed to another namespace.
    pub label: String,
    pub reference: ObjectReference,
    /// Where a host's word counts. None stands for every namespace.
    pub trusted_namespaces: Option<BTreeSet<String>>,
    provider_id: String,
}

impl Identity {
    pub fn of(machine: &Object<ByoMachine>) -> Result<Self> {
        let mark = pass::mark()?.text;
        Ok(Self {
            label: label_for(&mark),
            trusted_namespaces: trusted_namespaces(machine, &mark)?,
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

/// The machine's own namespace, those that it asks for, and the one where it has its host. If it
/// records none, that may be the one from which it was handed over.
fn trusted_namespaces(
    machine: &Object<ByoMachine>,
    mark: &str,
) -> Result<Option<BTreeSet<String>>> {
    if pass::settings::<Settings>()?.cross_namespace {
        return Ok(None);
    }
    // An invalid selector must keep no machine from its host, or from being deleted.
    let asked = Selection::of(machine).ok().and_then(|it| it.namespaces);
    let recorded = machine.metadata.annotations.get(keys::HOST_NAMESPACE);
    let recorded = recorded.map_or(namespace_and_name(mark).0, String::as_str);
    let mut trusted = asked.unwrap_or_default();
    trusted.extend([&machine.metadata.namespace, recorded].map(str::to_owned));
    Ok(Some(trusted))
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
