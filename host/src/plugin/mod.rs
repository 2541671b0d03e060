//! Brings plugins from their ConfigMaps or OCI registries to running revisions, and reports their
//! status.
//!
//! `registry` is the controller. It observes a plugin, asks `rollout` what to do, and does that
//! with the help of the other modules.

mod checks;
pub mod compile;
pub mod error;
pub mod load;
pub mod manifest;
pub mod oci;
pub mod registry;
mod revision;
mod rivals;
mod rollout;
pub mod source;
mod status;
mod store;
