//! Stand-ins for the other controllers that a provider works with.
//!
//! They use only the Kubernetes API, and share no code with any plugin. Each makes a pass over its
//! objects whenever a watch reports a change, and writes only to the version that it saw. If one
//! finds something that the real controller would fail on, which is called a violation, it fails
//! the test when it is dropped.

pub mod byoh;
mod cached_client;
pub mod capi;
mod conditions;
mod driver;
pub mod ipam;
pub mod kubelets;
pub mod metal;
mod pace;
mod reflector;

pub use driver::Stopped;
pub use pace::{Hold, Pace};
