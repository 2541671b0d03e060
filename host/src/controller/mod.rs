//! Runs one plugin's passes over the objects of one kind.

mod dispatch;
mod pass;
mod queue;
mod report;
mod revision;
mod running;

pub use dispatch::{Reconciler, Turn, dispatch};
pub use queue::{Next, Priority, Queue};
pub use revision::{Capacity, Revision};
pub use running::{Assignment, Controller, Shared};
