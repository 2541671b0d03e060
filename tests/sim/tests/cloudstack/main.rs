//! The CloudStack simulator refuses what the real server refuses.

mod access;
mod client;
mod faults;
mod lists;
mod networks;
mod program;
mod rules;
mod signing;
mod vms;
