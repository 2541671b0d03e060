//! End-to-end tests of the cloudstack plugin, with a Cluster API stand-in and a simulated cloud.

mod admission;
mod copies;
pub mod copying;
mod crashes;
mod credentials;
mod deletion;
mod deletion_order;
mod draining;
mod failure_domains;
mod gates;
mod groups;
mod identities;
mod inputs;
mod lifecycle;
mod mirror;
mod moving;
mod network_kinds;
mod networks;
mod outages;
mod ownership;
mod polling_cost;
mod state_checker;
mod templates;
mod topology;
mod whole_cluster;
pub mod world;
