//! Turns a manifest and its component into a revision that is ready to run.

mod loader;
mod standalone;
mod task;

pub use loader::Loader;
pub use standalone::StandalonePlugin;
pub(super) use task::{Load, Polled};
