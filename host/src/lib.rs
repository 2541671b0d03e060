//! The capwasm host, which runs Cluster API infrastructure providers as sandboxed WebAssembly
//! components.
//!
//! The modules are listed from the top. Each imports only from those below it.

mod cli;

mod operator;

mod author;

mod debug;

mod plugin;

mod reconcile;

mod sandbox;

mod capi;

mod kube;

mod util;

pub use cli::main;

/// What this repository's tests and benchmark use. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::capi::outcome::Outcome;
    pub use crate::debug::record::recording;
    pub use crate::kube::error::CallResult;
    pub use crate::kube::label_selector::LabelSelector;
    pub use crate::plugin::compile::compiler::Compiler;
    pub use crate::plugin::error::Reason;
    pub use crate::plugin::manifest::{FileGrants, Manifest};
    pub use crate::plugin::source::chunks;
    pub use crate::sandbox::Engine;
    pub use crate::sandbox::call::{Call, HostCalls, Reply};
    pub use crate::sandbox::description::Description;
    pub use crate::sandbox::limits::Limits;
    pub use crate::util::digest::Digest;
    pub use crate::util::yaml;
}
