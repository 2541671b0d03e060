//! What the host writes on a plugin's behalf: its subject, and events.

mod event_queue;
mod events;
mod staged;
mod subject;

pub use events::{Notice, Recorder, Reference, Repeat};
pub use subject::{Binding, Subject};
