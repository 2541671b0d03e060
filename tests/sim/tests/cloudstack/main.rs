//! The CloudStack simulator refuses what the real server refuses.

mod access;
mod client;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod hypervisor;
mod lists;
mod networks;
mod program;
mod rules;
mod signing;
mod vms;
