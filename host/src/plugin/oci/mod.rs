//! Pushes plugins to OCI registries, and pulls them from there.

pub mod artifact;
pub mod client;
pub mod docker_login;
pub mod login;
pub mod pull;
pub mod reference;
