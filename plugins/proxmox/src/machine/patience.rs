//! How long a deletion waits for what may never come.

use std::collections::BTreeMap;

use capwasm_sdk::Result;
use serde::{Deserialize, Serialize};

use super::Machine;
use super::notes::{Moment, Note};
use crate::settings;

/// The wait for the storage that has the ISO.
pub const ISO: &str = "iso";
/// The wait for an answer to the search by mark.
pub const SEARCH: &str = "search";

/// When each wait began. The deletion may have been held up by something else long before.
#[derive(Default, Deserialize, Serialize)]
struct WaitsNote(BTreeMap<String, Moment>);

impl Note for WaitsNote {
    const ANNOTATION: &str = "proxmox.capwasm.cluster.x-k8s.io/waits";
}

/// Whether the machine is being deleted, and this wait has lasted long enough. The first call
/// with a name begins that wait.
pub fn has_run_out(machine: &mut Machine, wait: &str) -> Result<bool> {
    if !machine.metadata.is_deleting() {
        return Ok(false);
    }
    let mut note = WaitsNote::read(machine).unwrap_or_default();
    let waited = note
        .0
        .entry(wait.to_owned())
        .or_insert_with(Moment::now)
        .age();
    note.write(machine)?;
    Ok(waited > settings::patience()?)
}
