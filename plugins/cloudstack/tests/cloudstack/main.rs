//! Tests of the plugin's own decisions, on the SDK's fake host and the CloudStack simulator.
//!
//! What depends on the real host or on the CRDs is tested in `tests/e2e/cloudstack`.

mod addresses;
mod deletion;
mod deployment_faults;
mod draining;
mod groups;
mod invalid_specs;
mod leftovers;
mod lookups;
mod lost_replies;
mod mirror;
mod network_changes;
mod network_faults;
mod network_sharing;
mod ownership;
mod placement;
mod projects;
mod quotas;
mod roles;
mod rules;
mod server_versions;
mod state_checker;
mod upgrades;
mod world;
