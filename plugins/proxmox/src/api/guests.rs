//! API calls that list guests, read a node's memory and find free VM IDs.

use std::collections::{BTreeMap, BTreeSet};

use capwasm_sdk::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use super::{Form, Proxmox, lenient_numbers, node_path};

/// A VM or a container in a list. Lists leave out what the token may not audit.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Guest {
    #[serde(deserialize_with = "lenient_numbers::lenient")]
    pub vmid: u64,
    pub name: String,
    pub node: String,
    #[serde(rename = "type")]
    pub type_: String,
    /// This is unreliable while the guest is new or its node is offline.
    #[serde(deserialize_with = "lenient_numbers::flag")]
    pub template: bool,
    pub tags: String,
    #[serde(deserialize_with = "lenient_numbers::lenient")]
    pub maxmem: u64,
}

pub fn tag_set(tags: &str) -> BTreeSet<String> {
    let tags = tags.split([';', ',', ' ']).filter(|tag| !tag.is_empty());
    tags.map(str::to_lowercase).collect()
}

impl Proxmox {
    /// Lists the guests of all nodes. For a new guest, only the ID, type and node are up to date.
    pub fn guests(&self) -> Result<Vec<Guest>> {
        self.call("GET", "/cluster/resources", Form::of("type", "vm"))
    }

    pub fn guests_on(&self, node: &str) -> Result<Vec<Guest>> {
        let list = |type_| self.get(&format!("{}/{type_}", node_path(node)));
        let [vms, containers]: [Vec<Guest>; 2] = [list("qemu")?, list("lxc")?];
        Ok(vms.into_iter().chain(containers).collect())
    }

    /// Returns the token's privileges on a path. Any token may ask about itself.
    pub fn privileges(&self, path: &str) -> Result<BTreeSet<String>> {
        let query = Form::of("path", path);
        // A privilege's value only says whether it propagates.
        let paths: BTreeMap<String, BTreeMap<String, Value>> =
            self.call("GET", "/access/permissions", query)?;
        Ok(paths.into_values().flat_map(BTreeMap::into_keys).collect())
    }

    /// Returns the node's total memory in bytes.
    pub fn memory_of(&self, node: &str) -> Result<u64> {
        let status: Value = self.get(&format!("{}/status", node_path(node)))?;
        lenient_numbers::of(&status["memory"]["total"])
            .ok_or_else(|| missing_field("the node's memory"))
    }

    /// Returns the lowest free ID, without reserving it.
    pub fn next_id(&self) -> Result<u64> {
        let id = self.get("/cluster/nextid")?;
        lenient_numbers::of(&id).ok_or_else(|| missing_field("the next ID"))
    }

    /// Whether no guest has this ID. This is the only call whose answer does not depend on the
    /// token's privileges, so only it proves that a VM is gone.
    pub fn is_free(&self, id: u64) -> Result<bool> {
        match self.call::<Value>("GET", "/cluster/nextid", Form::of("vmid", id)) {
            Ok(free) if lenient_numbers::of(&free) == Some(id) => Ok(true),
            Ok(_) => Err(missing_field("the ID that was asked about")),
            // A proxy may have dropped the error's text, but no other parameter can cause a 400.
            Err(error) if error.status() == Some(400) => Ok(false),
            Err(error) => Err(error),
        }
    }
}

pub(super) fn missing_field(what: &str) -> Error {
    Error::new("InvalidResponse", format!("Proxmox's answer lacks {what}"))
}
