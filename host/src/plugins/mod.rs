//! The plugins in the plugin namespace: loading, swapping, falling back and status.
//!
//! The registry is a controller like any other, whose subjects are plugins. It too
//! is woken by what it read, be that a chunk, a Secret, a CRD or another's claim.

mod access;
mod audience;
mod binding;
mod canary;
mod candidate;
mod ceilings;
mod census;
mod claims;
mod earlier;
mod history;
mod in_force;
mod installation;
mod last_good;
mod lease_filter;
mod loader;
mod notice;
mod plugin;
mod pull;
mod registry;
mod rivalry;
mod roll;
mod shelf;
mod standby;
mod status;
mod stored;
mod stray_sites;
mod succession;
mod track;
mod wasm_plugin;

pub use candidate::Candidate;
pub use loader::Loader;
pub use registry::Registry;
pub use standby::Standby;
