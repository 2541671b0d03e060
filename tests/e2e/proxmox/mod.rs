//! The proxmox plugin, between stand-ins for Cluster API and IPAM and simulated servers.

mod access;
mod admission;
mod adoption;
mod booting;
mod claims;
mod cloning;
mod clusters;
mod fleet;
mod gates;
mod identity;
mod lifecycle;
mod lost_replies;
mod networks;
mod observing;
mod placement;
mod published;
mod races;
mod removal;
mod schemas;
mod secrets;
mod seed;
mod servers;
mod setbacks;
mod wiring;
mod world;
mod zones;
