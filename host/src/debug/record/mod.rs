//! Records passes, and stores the recordings.

pub mod layer;
pub mod recorder;
pub mod recording;
pub mod store;
