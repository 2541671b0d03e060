//! Keeps a plugin idle while another controller does its job.

pub mod installation;
pub mod lease_filter;
pub mod leases;
pub mod sight;
pub mod watcher;
