//! Pushes plugins to OCI registries, and pulls them from there.

mod artifact;
mod client;
mod login;
mod pull;
mod push;
mod reference;

pub use client::read_ca;
pub use pull::OciSource;
pub(super) use pull::Pull;
pub use push::push;
pub use reference::{Pinned, Reference};
