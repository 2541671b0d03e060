//! The byoh plugin, between stand-ins for Cluster API and for the agents.

mod admission;
mod gates;
mod installers;
mod interruptions;
mod lifecycle;
mod moving;
mod nodes;
mod ownership;
mod resets;
mod selection;
mod templates;
mod world;
