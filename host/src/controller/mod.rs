//! Runs one plugin's passes over the objects of one kind.

mod assignment;
mod capacity;
mod credentials;
mod directory;
mod dispatch;
mod inquiries;
mod journal;
mod outages;
mod pass;
mod pool;
mod queue;
mod ready;
mod recordings;
mod rehearse;
mod report;
mod revision;
mod running;
mod shared;
mod strikes;
mod threads;
mod workers;

pub use assignment::{Assignment, Fallback};
pub use capacity::Capacity;
pub use credentials::HeldSecrets;
pub use dispatch::{Reconciler, Turn, dispatch};
pub use inquiries::Inquiries;
pub use pass::Memory;
pub use queue::{Next, Priority, Queue, backoff};
pub use rehearse::{Rehearsed, rehearse, single_pass};
pub use revision::Revision;
pub use running::Controller;
pub use shared::Shared;
