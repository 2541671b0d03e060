//! Records passes, stores the recordings, and replays them for `capwasm replay`.

pub mod recorder;
pub mod recording;
mod replay;
pub mod replay_report;
pub mod store;
