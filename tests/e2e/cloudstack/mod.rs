//! The cloudstack plugin, between a stand-in for Cluster API and a simulated cloud.

mod admission;
mod credentials;
mod draining;
mod failure_domains;
mod fleet;
mod gates;
mod groups;
mod identities;
mod inputs;
mod interruptions;
mod lifecycle;
mod lost_replies;
mod network_faults;
mod network_kinds;
mod network_sharing;
mod networks;
mod rearranging;
mod removal;
mod servers;
mod templates;
mod topology;
mod watching;
mod whole_cluster;
pub mod world;
