//! Reserves the ID and memory of clones in progress, for other namespaces to see.
//!
//! The machines' annotations have the same data, but anyone can write those, even without a token.
//! So the plugin keeps its own record in the memo. If an entry is lost, that clone counts only as
//! Proxmox shows it, and Proxmox refuses a second clone with its ID.

use std::time::Duration;

use capwasm_sdk::{Result, runtime, secs};
use serde::{Deserialize, Serialize};

use super::Machine;
use super::records::Timestamp;
use crate::api::Proxmox;

/// A guess at the longest that a full clone takes.
const LIFETIME: Duration = secs(60 * 60);

/// The ID and the memory that a machine has asked for.
#[derive(Deserialize, Serialize)]
pub struct Reservation {
    pub id: u64,
    pub node: String,
    pub memory_mib: u64,
    pub made: Timestamp,
    namespace: String,
    machine_uid: String,
}

pub fn of_other_namespaces(machine: &Machine, api: &Proxmox) -> Vec<Reservation> {
    let mut reservations = load(api);
    reservations.retain(|it| it.namespace != machine.metadata.namespace);
    reservations
}

/// Replaces the machine's reservation.
pub fn make(machine: &Machine, api: &Proxmox, id: u64, node: &str, memory_mib: u64) -> Result<()> {
    let mut reservations = load(api);
    reservations.retain(|it| it.machine_uid != machine.metadata.uid && it.id != id);
    reservations.push(Reservation {
        id,
        node: node.to_owned(),
        memory_mib,
        made: Timestamp::now(),
        namespace: machine.metadata.namespace.clone(),
        machine_uid: machine.metadata.uid.clone(),
    });
    store(api, &reservations)
}

pub fn release(machine: &Machine, api: &Proxmox) -> Result<()> {
    let mut reservations = load(api);
    let before = reservations.len();
    reservations.retain(|it| it.machine_uid != machine.metadata.uid);
    if reservations.len() == before {
        return Ok(());
    }
    store(api, &reservations)
}

/// The URL tells servers apart, since any server can repeat another's fingerprint.
fn key(api: &Proxmox) -> String {
    format!("reservations/{}", api.credentials.url)
}

fn load(api: &Proxmox) -> Vec<Reservation> {
    let stored = runtime::memo_get(&key(api)).unwrap_or_default();
    let mut reservations: Vec<Reservation> = serde_json::from_slice(&stored).unwrap_or_default();
    reservations.retain(|it| it.made.age() < LIFETIME);
    reservations
}

fn store(api: &Proxmox, reservations: &[Reservation]) -> Result<()> {
    runtime::memo_set(&key(api), &serde_json::to_vec(reservations)?, LIFETIME);
    Ok(())
}
