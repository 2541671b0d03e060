//! End-to-end tests of the proxmox plugin, with stand-ins for Cluster API and IPAM and a simulator.

mod access;
mod admission;
mod claims;
mod clusters;
mod conversion;
mod copies;
mod crashes;
mod extensions;
mod failures;
mod fleet;
mod gates;
mod iso_reader;
mod lifecycle;
mod network_helpers;
mod networks;
mod outages;
mod schemas;
mod secrets;
mod templates;
mod upgrade;
mod vm_helpers;
mod world;
mod zones;
