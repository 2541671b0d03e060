//! Runs plugins: each call in a fresh instance, within limits, and with
//! [`HostCalls`](crate::sandbox::call::HostCalls) as its only way out.

pub mod ambient;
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
mod wasi_ambient;

#[cfg(test)]
mod tests;

pub use engine::{Engine, precompile};
pub use fault::{Ending, Fault};
pub use memory::Budget;
pub use program::{Ended, Program};
