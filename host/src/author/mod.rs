//! The commands for a plugin's author: `capwasm new`, `dev`, `build` and `check`.

pub mod check;
mod crds;
pub mod dev;
mod embedded_files;
pub mod language;
pub mod progress;
pub mod project;
pub mod provider_name;
pub mod scaffold;
mod signals;
mod test_cluster;
pub mod toolchain;

/// The folder in a project that holds all that `capwasm build` can make again.
const WORK_FOLDER: &str = ".capwasm";
