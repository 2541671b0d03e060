//! The metal plugin in the real host, with stand-ins for Cluster API and Sidero's metal manager.
//!
//! The plugin's own decisions are tested in `plugins/metal/tests`.

mod allocation;
mod bookkeeping;
mod classes;
mod deletion;
mod gates;
pub mod installing;
mod interruptions;
mod lifecycle;
mod moving;
mod nodes;
mod ownership;
mod settling;
mod templates;
mod world;
