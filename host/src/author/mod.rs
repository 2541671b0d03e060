//! What the author of a plugin runs: `capwasm new`, `build` and `check`.

pub mod check;
pub mod crds;
pub mod kit;
pub mod language;
pub mod name;
pub mod scaffold;
pub mod toolchain;

/// The folder in a project that holds all that `capwasm build` can make again.
const WORK_FOLDER: &str = ".capwasm";
