//! The end-to-end tests. They are one binary, so that they share control planes.

mod byoh;
mod cloudstack;
mod debugging;
mod demo;
mod enrolment;
mod faults;
mod host;
mod languages;
mod metal;
mod noderef;
mod operations;
mod ordinary;
mod originals;
mod proxmox;
mod release;
mod telemetry;
mod tenants;
mod testbed;
mod together;
