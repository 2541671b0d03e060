//! The byoh plugin in the real host, with stand-ins for Cluster API and for the agents.
//!
//! The plugin's own decisions are tested in `plugins/byoh/tests`.

mod admission;
mod gates;
mod installers;
mod interruptions;
mod lifecycle;
mod moving;
mod nodes;
mod ownership;
mod platform9;
mod resets;
mod selection;
mod templates;
mod tokens;
mod world;
