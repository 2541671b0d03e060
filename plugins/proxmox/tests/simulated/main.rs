//! Tests of the plugin's own decisions over many passes, on the SDK's fake host and the Proxmox
//! simulator.
//!
//! What depends on the real host or on the CRDs is tested in `tests/e2e/proxmox`.

mod addresses;
mod booting;
mod clone_races;
mod cloning;
mod deletion;
mod dhcp;
mod disks;
mod external_changes;
mod failure_domains;
mod guest_agent;
mod high_availability;
mod identity;
mod inheritance;
mod iso_storage;
mod local_storage;
mod lost_replies;
mod manual;
mod placement;
mod provisioning_failures;
mod server_versions;
mod world;
