//! Answers a plugin's host calls from real clusters, within its grants.

pub mod authority;
pub mod backend;
pub mod credentials;
pub mod environment;
pub mod host_state;
pub mod http;
pub mod kube;
pub mod memo;
pub mod proof;
pub mod protection;
pub mod reader;
pub mod records;
pub mod sharing;
pub mod target;
