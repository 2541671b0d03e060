//! Brings plugins from their ConfigMaps or OCI registries to running revisions, and reports their
//! status.
//!
//! `registry` is the controller. It observes a plugin, asks `rollout` what to do, and does that
//! with the help of the other modules.

mod checks;
pub mod compile;
pub mod error;
pub mod load;
mod loaded_revision;
pub mod manifest;
pub mod oci;
mod plugin_store;
pub mod registry;
mod rivals;
mod rollout;
pub mod source;
pub mod status;
