//! Sends requests to one API server.

pub mod address_guard;
pub mod api;
pub mod circuit_breaker;
pub mod discovery;
pub mod kubeconfig;
mod metrics;
mod reply;
mod request;
pub mod resource;
pub mod throttle;
mod transport;
mod trust;

pub const USER_AGENT: &str = concat!("capwasm/", env!("CARGO_PKG_VERSION"));
