//! The end-to-end tests. They are one binary, so that they share control planes.

mod byoh;
mod cloudstack;
mod debugging;
mod demo;
mod differences;
mod enrolment;
mod faults;
mod hand_written_files;
mod host;
mod image;
mod languages;
mod metal;
mod noderef;
mod operations;
mod originals;
mod proxmox;
mod proxmox_ve;
mod release;
mod several_plugins;
mod telemetry;
mod tenants;
mod testbed;
