//! The interface through which a test gives each VM a real guest.

use std::{pin::Pin, sync::Arc};

use anyhow::Result;
use bytes::Bytes;

use super::{Datacenter, Power};

pub type Pending<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// Runs the guests of VMs, which it knows by their IDs.
pub trait Hypervisor: Send + Sync {
    /// Does to the guest what a call did to its VM. The call's task ends when this does, and
    /// fails if this fails.
    fn apply(self: Arc<Self>, vm: u32, change: Change) -> Pending<Result<()>>;

    /// Runs a command as the guest agent would, and fails if no agent would answer.
    fn run(self: Arc<Self>, vm: u32, command: Vec<String>) -> Pending<Result<Exit>>;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Change {
    Start {
        /// The MAC address of each NIC, from `net0` on.
        macs: Vec<String>,
        iso: Option<Bytes>,
    },
    /// The drive of a running VM now holds this ISO, or none.
    SwapIso(Option<Bytes>),
    Stop,
    /// The VM is gone. It may never have been started.
    Destroy,
}

/// How a command in a guest ended.
#[derive(Debug)]
pub struct Exit {
    pub code: i32,
    pub output: String,
}

/// The parts of a VM that its guest notices.
pub(super) struct Hardware {
    is_on: bool,
    macs: Vec<String>,
    iso: Option<Bytes>,
}

impl Hardware {
    pub fn of(dc: &Datacenter, id: u32) -> Option<Self> {
        let vm = dc.guests.get(&id)?;
        let macs = (0..32).filter_map(|index| vm.mac(&format!("net{index}")));
        let iso = vm.drives().find_map(|(_, it)| dc.iso(&vm.node, &it.file));
        Some(Self {
            is_on: vm.power != Power::Stopped,
            macs: macs.map(String::from).collect(),
            iso: iso.map(|iso| iso.bytes.clone()),
        })
    }

    /// Returns what must happen to a guest when this hardware becomes `new`.
    pub fn change_to(self, new: Option<Self>) -> Option<Change> {
        let Some(Self { is_on, macs, iso }) = new else {
            return Some(Change::Destroy);
        };
        match (self.is_on, is_on) {
            (false, true) => Some(Change::Start { macs, iso }),
            (true, false) => Some(Change::Stop),
            (true, true) if iso != self.iso => Some(Change::SwapIso(iso)),
            _ => None,
        }
    }
}
