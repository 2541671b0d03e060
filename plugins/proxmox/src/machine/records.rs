//! Records that a machine saves before a request, so that it can find the result after a crash.
//!
//! They are annotations, because a move loses the status.

use std::time::Duration;

use capwasm_sdk::kube::Object;
use capwasm_sdk::{Result, runtime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::api::storage::{self, FileStamp};
use crate::kinds::ProxmoxMachine;
use crate::names;

/// A value that is stored as JSON in one annotation of a machine.
pub trait Record: Serialize + DeserializeOwned {
    const ANNOTATION: &str;

    fn read(machine: &Object<ProxmoxMachine>) -> Option<Self> {
        serde_json::from_str(machine.metadata.annotations.get(Self::ANNOTATION)?).ok()
    }

    fn write(&self, machine: &mut Object<ProxmoxMachine>) -> Result<()> {
        let text = serde_json::to_string(self)?;
        machine
            .metadata
            .annotations
            .insert(Self::ANNOTATION.to_owned(), text);
        Ok(())
    }

    fn remove(machine: &mut Object<ProxmoxMachine>) {
        machine.metadata.annotations.remove(Self::ANNOTATION);
    }
}

/// The record of a clone request. It is kept until the clone has its ISO.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CloneRecord {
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

impl CloneRecord {
    /// Returns the record, unless the request is known to have created nothing.
    pub fn pending(machine: &Object<ProxmoxMachine>) -> Option<Self> {
        Self::read(machine).filter(|record| !record.refused)
    }
}

impl Record for CloneRecord {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/clone";
}

/// The record of an uploaded ISO. It is kept until the ISO is deleted, as the VM may migrate.
#[derive(Deserialize, Serialize)]
pub struct IsoRecord {
    pub sent: Timestamp,
    pub node: String,
    pub storage: String,
    /// The file's stamp after the upload had finished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<FileStamp>,
}

impl IsoRecord {
    /// Describes the ISO of the VM with this ID, for use in a message.
    pub fn describe(&self, id: u64) -> String {
        let volume = storage::volume(&self.storage, &names::iso(id));
        format!("{volume} on {}", self.node)
    }
}

impl Record for IsoRecord {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/iso";
}

/// A time in milliseconds since the Unix epoch.
#[derive(Deserialize, Serialize)]
pub struct Timestamp(u64);

impl Timestamp {
    pub fn now() -> Self {
        Self(runtime::now().as_millis() as u64)
    }

    pub fn age(&self) -> Duration {
        runtime::now().abs_diff(Duration::from_millis(self.0))
    }
}
