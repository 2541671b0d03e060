//! Runs one plugin's passes over the objects of one kind.

mod capacity;
mod dispatch;
mod pass;
mod queue;
mod report;
mod revision;
mod running;
mod strikes;

pub use capacity::Capacity;
pub use dispatch::{Reconciler, Turn, dispatch};
pub use queue::{Next, Priority, Queue, backoff};
pub use revision::Revision;
pub use running::{Assignment, Controller, Shared};
