//! Runs plugins. Each call gets a fresh instance, runs within limits, and can reach the world only
//! through [`HostCalls`](call::HostCalls).

mod bindings;
pub mod call;
pub mod description;
mod engine;
mod fault;
pub mod grants;
mod guest;
pub mod limits;
mod memory;
mod output;
mod program;
pub mod rival;
mod wasi_http;
pub mod wasi_inputs;

#[cfg(test)]
mod tests;

pub use call::{
    Call, ClientCertificate, HostCalls, HttpRequest, HttpResponse, Query, Reader, Reply,
};
pub use description::Description;
pub use engine::{Engine, precompile};
pub use fault::Fault;
pub use grants::origin::{Origin, OriginPattern};
pub use grants::reader_scope::ReaderScope;
pub use grants::{Grants, Place, Verb};
pub use limits::LimitOverrides;
pub use memory::Budget;
pub use program::{Ending, Program, RunResult};
pub use rival::Rival;
pub use wasi_inputs::{WasiInputs, WasiReadings};
