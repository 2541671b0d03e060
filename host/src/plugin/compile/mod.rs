//! Turns the bytes of a plugin into a compiled program.

pub mod compiler;
pub mod component;
pub mod memory_limit;
