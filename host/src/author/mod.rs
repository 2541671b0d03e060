//! The commands for a plugin's author: `capwasm new`, `build` and `check`.

pub mod check;
pub mod crds;
mod embedded_files;
pub mod language;
pub mod provider_name;
pub mod scaffold;
pub mod toolchain;

/// The folder in a project that holds all that `capwasm build` can make again.
const WORK_FOLDER: &str = ".capwasm";
