//! Turns the bytes of a plugin into a compiled program.

pub mod compiler;
pub mod component;
mod memory_limit;
