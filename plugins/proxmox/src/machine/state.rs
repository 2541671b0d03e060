//! A machine during a pass, and what it must remember for longer than one operation.
//!
//! Whoever can edit the machine can forge its state and its operation.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use capwasm_sdk::{Result, Subject, pass, runtime};
use serde::{Deserialize, Serialize};

use crate::api::Proxmox;
use crate::api::storage::FileStamp;
use crate::kinds::ProxmoxMachine;
use crate::{names, settings};

/// A ProxmoxMachine with its state. It dereferences to the object, whose spec and status have the
/// fields that the original provider prescribes.
pub struct Machine<'a> {
    subject: &'a mut Subject<ProxmoxMachine>,
    pub state: State,
}

/// The provider's state, which the host keeps across a move and a restore.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// This is kept until the clone has its ISO.
    pub clone_request: Option<CloneRequest>,
    /// This is kept until the ISO is deleted, as the VM may migrate.
    pub iso: Option<Iso>,
    /// This is kept for as long as the plugin may have something in HA's configuration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ha: Option<HaState>,
    /// The start of each of a deletion's limited waits. The deletion may have been blocked by
    /// something else long before.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waits: BTreeMap<String, Timestamp>,
}

#[derive(Deserialize, Serialize)]
pub struct CloneRequest {
    pub sent: Timestamp,
    /// The URL that the request was sent to. It is empty for a clone by the original provider.
    pub server: String,
    /// The memory that the VM will have, which Proxmox does not show until it is configured.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    /// Whether the request created nothing. The record then delays the retry, and shows that this
    /// machine chose the ID.
    #[serde(default)]
    pub refused: bool,
    /// Whether the request carried the machine's mark, so that it cannot have created an unmarked
    /// VM.
    #[serde(default)]
    pub marked: bool,
}

/// Where the machine has uploaded its ISO.
#[derive(Clone, PartialEq, Eq, Deserialize, Serialize)]
pub struct Iso {
    pub node: String,
    pub storage: String,
    /// The UUID in the file's name, if that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uuid: Option<String>,
    /// The stamp by which earlier releases tell a file without a UUID from a later one.
    pub file: Option<FileStamp>,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum HaState {
    /// Some of the VM's entries may exist.
    Requested,
    Registered,
}

/// A time in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Timestamp(pub u64);

impl Machine<'_> {
    /// Runs `steps` on the subject of the pass, and stages their changes even if they fail.
    pub fn edit<R>(steps: impl FnOnce(&mut Machine) -> Result<R>) -> Result<R> {
        pass::edit(|subject| {
            let state = pass::state()?;
            let mut machine = Machine { subject, state };
            let result = steps(&mut machine);
            pass::set_state(&machine.state).and(result)
        })
    }

    /// Hands the changes so far to the host, which writes them with its next save.
    pub fn stage(&mut self) -> Result<()> {
        pass::set_state(&self.state)?;
        self.subject.stage()
    }

    pub fn save(&mut self) -> Result<()> {
        pass::set_state(&self.state)?;
        self.subject.save()
    }

    /// Whether the machine has, or has had, a finished VM.
    pub fn had_vm(&self) -> bool {
        !self.spec.provider_id.is_empty()
    }

    /// Whether the machine has had a VM, or has requested one.
    pub fn may_have_vm(&self) -> bool {
        self.had_vm() || self.state.pending_clone().is_some()
    }

    /// Whether the machine is being deleted, and has waited long enough for something that may
    /// never happen. The first call with a name starts that wait.
    pub fn has_given_up_on(&mut self, wait: &str) -> Result<bool> {
        if !self.metadata.is_deleting() {
            return Ok(false);
        }
        let start = self.state.waits.entry(wait.to_owned());
        Ok(start.or_insert_with(Timestamp::now).age() > settings::unreachable_timeout()?)
    }
}

impl Deref for Machine<'_> {
    type Target = Subject<ProxmoxMachine>;

    fn deref(&self) -> &Self::Target {
        self.subject
    }
}

impl DerefMut for Machine<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.subject
    }
}

impl State {
    /// Returns the clone request, unless it is known to have created nothing.
    pub fn pending_clone(&self) -> Option<&CloneRequest> {
        self.clone_request.as_ref().filter(|it| !it.refused)
    }

    /// Notes that the clone request has created nothing.
    pub fn refuse_clone(&mut self) {
        if let Some(request) = &mut self.clone_request {
            request.refused = true;
        }
    }
}

impl Iso {
    pub fn at(node: &str, storage: &str, uuid: Option<String>) -> Self {
        Self {
            node: node.to_owned(),
            storage: storage.to_owned(),
            uuid,
            file: None,
        }
    }

    /// Returns the volume, given the ID of the VM.
    pub fn volume(&self, id: u64) -> String {
        format!("{}:iso/{}", self.storage, names::iso(id, &self.uuid))
    }

    /// Returns the file's present stamp, or `None` if there is no such file.
    pub fn stamp(&self, api: &Proxmox, id: u64) -> Result<Option<FileStamp>> {
        let mut files = api.isos(&self.node, &self.storage)?;
        Ok(files.remove(&self.volume(id)))
    }

    /// Describes the ISO of the VM with this ID, for use in a message.
    pub fn describe(&self, id: u64) -> String {
        format!("{} on {}", self.volume(id), self.node)
    }
}

impl Timestamp {
    pub fn now() -> Self {
        Self(runtime::now().as_millis() as u64)
    }

    pub fn age(self) -> Duration {
        runtime::now().abs_diff(Duration::from_millis(self.0))
    }
}
