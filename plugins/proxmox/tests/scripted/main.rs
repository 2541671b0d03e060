//! Tests of what single passes decide, on the SDK's fake host and a Proxmox with scripted answers.

mod backend;
mod forgery;
mod hidden_guests;
mod leftover_isos;
mod locks;
mod migration;
mod ownership;
mod pools;
mod secret_cleanup;
mod templates;
mod terminal_failures;
mod world;
