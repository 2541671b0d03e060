//! Connections to the outside: Kubernetes API servers, OCI registries, and plugins' HTTP origins.

pub mod api;
pub mod discovery;
mod dns;
pub mod fence;
pub mod http;
pub mod kubeconfig;
pub mod link;
pub mod oci;
pub mod origins;
pub mod reach;
pub mod resource;
pub mod tenant;
pub mod throttle;
pub mod tls;
mod transport;
pub mod wakers;

const USER_AGENT: &str = concat!("capwasm/", env!("CARGO_PKG_VERSION"));
