//! The ConfigMaps that hold a plugin: those that people apply, and the host's own last good copy.

pub mod bundle;
pub mod chunks;
pub(super) mod config_maps;
pub(super) mod last_good;
