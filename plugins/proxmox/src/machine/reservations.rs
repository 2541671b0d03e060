//! Reserves the ID and memory of clones in progress, for other namespaces to see.
//!
//! The machines' states have the same data, but anyone can write those, even without a token.
//! So the plugin keeps its own record in the memo. If an entry is lost, that clone counts only as
//! Proxmox shows it, and Proxmox refuses a second clone with its ID.

use std::collections::BTreeSet;
use std::time::Duration;

use capwasm_sdk::{Result, runtime, secs};
use serde::{Deserialize, Serialize};

use super::state::{Machine, Timestamp};
use crate::api::Proxmox;
use crate::settings;

/// A guess at the longest that a full clone takes.
const LIFETIME: Duration = secs(60 * 60);

/// The ID, the node and the memory that a clone takes.
#[derive(Deserialize, Serialize)]
pub struct Place {
    pub id: u64,
    pub node: String,
    pub memory_mib: u64,
}

#[derive(Deserialize, Serialize)]
struct Reservation {
    place: Place,
    made: Timestamp,
    namespace: String,
    machine_uid: String,
}

/// Nothing releases the reservation of a machine that is paused or removed by force. So one counts
/// only while its ID is among the `listed` guests, or its request may still take effect.
pub fn of_other_namespaces(
    machine: &Machine,
    api: &Proxmox,
    listed: &BTreeSet<u64>,
) -> Result<Vec<Place>> {
    let request_lifetime = settings::long_period()?;
    let mut reservations = load(api);
    reservations.retain(|it| it.namespace != machine.metadata.namespace);
    reservations.retain(|it| listed.contains(&it.place.id) || it.made.age() < request_lifetime);
    Ok(reservations.into_iter().map(|it| it.place).collect())
}

/// Replaces the machine's reservation.
pub fn make(machine: &Machine, api: &Proxmox, place: Place) -> Result<()> {
    let mut reservations = load(api);
    reservations.retain(|it| it.machine_uid != machine.metadata.uid && it.place.id != place.id);
    reservations.push(Reservation {
        place,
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
