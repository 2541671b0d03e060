//! What the host counts.
//!
//! Series belong to whatever they describe: it holds their source, counts without a
//! look-up, and takes them with it when it is dropped.

mod controller;
mod plugin;
mod process;
mod requests;
mod revision;
mod roster;

pub use controller::{ControllerMetrics, Ending};
pub use plugin::{PluginMetrics, Standing};
pub use process::{Leadership, ProcessMetrics};
pub use requests::RequestMetrics;
pub use revision::RevisionMetrics;
pub use roster::{CONTENT_TYPE, render};
