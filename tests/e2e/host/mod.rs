//! The host itself, held to what the documents promise, through the probe plugin.

mod cli;
mod contract;
mod credentials;
mod deletion;
mod grants;
pub mod guest;
mod http;
mod limits;
mod loading;
mod oci;
mod oci_cli;
mod outages;
mod outcomes;
mod ownership;
mod protection;
mod reads;
mod refusals;
pub mod relatives;
mod restore;
mod schemas;
mod scope;
mod swap;
mod watches;
pub mod web;
mod workload;
pub mod world;
mod writes;
