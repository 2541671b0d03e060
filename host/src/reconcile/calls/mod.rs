//! Answers a plugin's host calls from real clusters, within its grants.
//!
//! The calls for [readers](super::reader), [sharing](super::sharing) and
//! [credentials](super::credentials) are in the folders of those features.

mod address_claim;
pub mod backend;
mod edit;
pub mod host_state;
mod http;
pub mod kube;
mod node;
mod operation;
mod ownership;
mod protected_secrets;
pub mod shared;
pub mod target;
