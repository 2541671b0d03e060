//! Stand-ins for the controllers that a provider lives among.
//!
//! They use only the Kubernetes API, and share no code with any plugin. Each goes
//! over all its objects whenever a watch reports a change, and writes only to the
//! version that it saw. One that met something its original would choke on fails the
//! test when it is dropped.

pub mod byoh;
pub mod capi;
mod conditions;
mod driver;
pub mod ipam;
pub mod kubelets;
pub mod metal;
mod pace;
mod view;

pub use driver::Stopped;
pub use pace::{Hold, Pace};
