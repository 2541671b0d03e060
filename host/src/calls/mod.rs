//! Host calls answered by real clusters, within what the plugin is granted.

mod authority;
mod backend;
mod context;
mod credentials;
mod environment;
mod http;
mod kube;
mod live;
mod memo;
mod ownership;
mod proof;
mod protection;
mod reader;
mod records;
mod replay;
mod rivals;
mod sharing;
mod sight;
mod tape;
mod target;
mod witness;

pub use authority::{Authority, Ceiling};
pub use context::Context;
pub use credentials::hold_for;
pub use environment::{Clusters, Environment};
pub use live::Live;
pub use ownership::{Ownership, Refusal};
pub use reader::remove_role_of_deleted;
pub use records::create_records;
pub use replay::{Deed, Replay, Step, Verdict};
pub use rivals::{Rivals, is_long_over};
pub use sharing::Borrower;
pub use tape::Tape;
pub use witness::Witness;
