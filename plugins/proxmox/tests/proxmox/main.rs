//! What the plugin decides from one look at its objects and at Proxmox, on the SDK's fake host.

mod backend;
mod forgery;
mod hidden_guests;
mod leftover_isos;
mod ownership;
mod pools;
mod secret_cleanup;
mod templates;
mod terminal_failures;
mod world;
