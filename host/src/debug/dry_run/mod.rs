//! Runs passes without sending their writes, for `capwasm diff`.

mod layer;
mod planned_writes;
pub mod report;
pub mod request_pattern;
pub mod run;
