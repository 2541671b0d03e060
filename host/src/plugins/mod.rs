//! The plugins in the plugin namespace: loading, swapping, falling back and status.
//!
//! The registry is a controller like any other, whose subjects are plugins. It too
//! is woken by what it read, be that a chunk, a Secret, a CRD or another's claim.

mod binding;
mod claims;
mod last_good;
mod loader;
mod plugin;
mod pull;
mod registry;
mod shelf;
mod status;

pub use registry::Registry;
