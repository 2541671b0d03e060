//! Runs passes without sending their writes, for `capwasm diff`.

pub mod request_pattern;
pub mod run;
