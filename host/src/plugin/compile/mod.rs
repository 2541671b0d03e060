//! Turns the bytes of a plugin into a compiled program.

mod code_cache;
pub mod compiler;
pub mod component;
mod memory_limit;

fn one_line(error: &anyhow::Error) -> String {
    Vec::from_iter(format!("{error:#}").split_whitespace()).join(" ")
}
