//! The Proxmox VE simulator refuses what the real server refuses.

mod access;
mod agent;
mod client;
mod cloning;
#[path = "../common/mod.rs"]
mod common;
mod configuring;
mod faults;
mod ha;
mod hypervisor;
mod isos;
mod program;
mod seeds;
mod statistics;
mod vms;
mod wire;
