//! Limits how long a deletion waits for something that may never happen.

use std::collections::BTreeMap;

use capwasm_sdk::Result;
use serde::{Deserialize, Serialize};

use super::Machine;
use super::records::{Record, Timestamp};
use crate::settings;

/// The name of the wait for the storage that has the ISO.
pub const ISO: &str = "iso";
/// The name of the wait for the search by mark to succeed.
pub const SEARCH: &str = "search";

/// The start of each wait. The deletion may have been blocked by something else long before.
#[derive(Default, Deserialize, Serialize)]
struct WaitsRecord(BTreeMap<String, Timestamp>);

impl Record for WaitsRecord {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/waits";
}

/// Whether the machine is being deleted and the named wait has timed out. The first call with a
/// name starts that wait.
pub fn has_expired(machine: &mut Machine, wait: &str) -> Result<bool> {
    if !machine.metadata.is_deleting() {
        return Ok(false);
    }
    let mut record = WaitsRecord::read(machine).unwrap_or_default();
    let waited = record
        .0
        .entry(wait.to_owned())
        .or_insert_with(Timestamp::now)
        .age();
    record.write(machine)?;
    Ok(waited > settings::unreachable_timeout()?)
}
