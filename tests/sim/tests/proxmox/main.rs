//! The Proxmox VE simulator refuses what the real server refuses.

mod client;
mod cloning;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod hypervisor;
mod isos;
mod program;
mod vms;
mod wire;
