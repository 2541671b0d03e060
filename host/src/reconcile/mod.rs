//! Runs a plugin's passes: the queue, one pass from its gates to its writes, and the host calls.

pub mod assignment;
pub mod calls;
pub mod capacity;
pub mod controller;
pub mod dispatch;
pub mod held_secrets;
pub mod http;
pub mod layer;
pub mod metrics;
pub mod outages;
pub mod pass;
pub mod queue;
pub mod reader_role;
pub mod repeated_failures;
pub mod revision;
pub mod setting_urls;
pub mod settings;
pub mod shared;
pub mod sharing;
pub mod supervisor;
