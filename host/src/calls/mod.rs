//! Host calls answered by real clusters, within what the plugin is granted.

mod authority;
mod context;
mod http;
mod kube;
mod live;
mod memo;
mod rivals;
mod sight;
mod target;

pub use authority::{Authority, Ceiling};
pub use context::Context;
pub use live::{Clusters, Environment, Live};
pub use rivals::Rivals;
