//! Runs plugins: each call in a fresh instance, within limits, and with
//! [`HostCalls`](crate::model::call::HostCalls) as its only way out.

mod ambient;
mod bindings;
mod engine;
mod fault;
mod guest;
mod memory;
mod output;
mod program;

#[cfg(test)]
mod tests;

pub use engine::{Engine, precompile};
pub use fault::Fault;
pub use memory::Budget;
pub use program::{Ended, Program};
