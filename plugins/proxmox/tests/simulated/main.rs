//! Tests of the plugin's own decisions over many passes, on the SDK's fake host and the Proxmox
//! simulator.
//!
//! What depends on the real host or on the CRDs is tested in `tests/e2e/proxmox`.

mod booting;
mod clone_races;
mod cloning;
mod deletion;
mod external_changes;
mod identity;
mod lost_replies;
mod placement;
mod provisioning_failures;
mod server_versions;
mod world;
