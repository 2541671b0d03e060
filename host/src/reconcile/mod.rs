//! Runs a plugin's passes: the queue, one pass from its gates to its writes, and the host calls.

pub mod calls;
pub mod capacity;
pub mod controller;
pub mod credentials;
pub mod dispatch;
pub mod http;
pub mod layer;
pub mod metrics;
mod outages;
pub mod pass;
pub mod queue;
pub mod reader;
pub mod revision;
pub mod shared;
pub mod sharing;
pub mod supervisor;
