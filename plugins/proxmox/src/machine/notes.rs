//! What a machine stores before a request whose effect it must be able to find again.
//!
//! These are annotations, since a move loses the status.

use std::time::Duration;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Result, runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::storage::{self, FileStamp};
use crate::kinds::ProxmoxMachine;
use crate::names;

pub trait Note: Serialize + DeserializeOwned {
    const ANNOTATION: &str;

    fn read(machine: &Object<ProxmoxMachine>) -> Option<Self> {
        serde_json::from_str(machine.metadata.annotations.get(Self::ANNOTATION)?).ok()
    }

    fn write(&self, machine: &mut Object<ProxmoxMachine>) -> Result<()> {
        let text = serde_json::to_string(self)?;
        (machine.metadata.annotations).insert(Self::ANNOTATION.to_owned(), text);
        Ok(())
    }

    fn remove(machine: &mut Object<ProxmoxMachine>) {
        machine.metadata.annotations.remove(Self::ANNOTATION);
    }
}

/// Stands from the request for a clone until that has its ISO.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CloneNote {
    pub sent: Moment,
    /// Tells machines on the same Proxmox from others. The original provider does not record it.
    pub server: String,
    /// What the VM will have, which Proxmox does not show until it is configured.
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u64,
    /// Nothing came of it. The note then spaces out the tries, and shows who chose the ID.
    #[serde(default)]
    pub refused: bool,
    /// The request carried the machine's mark, so no VM without one has come of it.
    #[serde(default)]
    pub marked: bool,
}

impl CloneNote {
    /// The note, if there may be a VM for it.
    pub fn pending(machine: &Object<ProxmoxMachine>) -> Option<Self> {
        Self::read(machine).filter(|note| !note.refused)
    }
}

impl Note for CloneNote {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/clone";
}

/// Stands from the upload until the ISO is deleted. The VM may have migrated by then.
#[derive(Deserialize, Serialize)]
pub struct IsoNote {
    pub sent: Moment,
    pub node: String,
    pub storage: String,
    /// The file as it was once the upload had finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileStamp>,
}

impl IsoNote {
    /// Names the ISO of the VM with this ID in a message.
    pub fn place(&self, id: u64) -> String {
        let volume = storage::volume(&self.storage, &names::iso(id));
        format!("{volume} on {}", self.node)
    }
}

impl Note for IsoNote {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/iso";
}

/// In milliseconds since the Unix epoch.
#[derive(Deserialize, Serialize)]
pub struct Moment(u64);

impl Moment {
    pub fn now() -> Self {
        Self(runtime::now().as_millis() as u64)
    }

    pub fn age(&self) -> Duration {
        runtime::now().abs_diff(Duration::from_millis(self.0))
    }
}
