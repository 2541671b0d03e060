//! The parts of a life.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Create,
    Pause,
    Move,
    Delete,
}
