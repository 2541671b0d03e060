//! What the plugin decides from one look at its objects and at Proxmox, on the SDK's fake host.

mod backend;
mod failures;
mod hidden;
mod isos;
mod pools;
mod proof;
mod secret;
mod templates;
mod tenants;
mod world;
