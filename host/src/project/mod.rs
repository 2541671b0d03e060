//! A plugin author's folder: making one, and building what is in it.

pub mod crds;
mod kit;
mod language;
mod name;
pub mod scaffold;
pub mod toolchain;

pub use language::Language;
pub use name::Name;

/// In a project, all that `capwasm build` can make again.
const WORK_FOLDER: &str = ".capwasm";
