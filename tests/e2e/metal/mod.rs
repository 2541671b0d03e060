//! The metal plugin, between stand-ins for Cluster API and Sidero's metal manager.

mod allocation;
mod bookkeeping;
mod classes;
mod deletion;
mod gates;
mod interruptions;
mod lifecycle;
mod moving;
mod nodes;
mod ownership;
mod settling;
mod templates;
mod world;
