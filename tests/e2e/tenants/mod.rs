//! Two teams share one host at its defaults, and each acts with its own rights.

mod agents;
mod caches;
mod cloud_credentials;
mod cloudstack_account;
mod explain;
mod fairness;
mod pools;
mod proxmox_server;
mod rollouts;
mod secret_names;
mod secrets;
mod world;
