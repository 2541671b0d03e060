//! Connections to the outside: Kubernetes API servers, OCI registries, and plugins' HTTP origins.

pub mod api;
pub mod discovery;
pub mod fence;
pub mod http;
pub mod kubeconfig;
pub mod link;
pub mod oci;
pub mod resource;
pub mod throttle;
pub mod tls;
mod transport;

const USER_AGENT: &str = concat!("capwasm/", env!("CARGO_PKG_VERSION"));
