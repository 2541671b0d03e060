//! Host calls answered by real clusters, within what the plugin is granted.

mod authority;
mod context;
mod environment;
mod http;
mod kube;
mod live;
mod memo;
mod replay;
mod rivals;
mod sight;
mod tape;
mod target;
mod witness;

pub use authority::{Authority, Ceiling};
pub use context::Context;
pub use environment::{Clusters, Environment};
pub use live::Live;
pub use replay::{Deed, Replay, Step, Verdict};
pub use rivals::Rivals;
pub use tape::Tape;
pub use witness::Witness;
