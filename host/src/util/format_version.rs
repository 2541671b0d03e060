//! The `format` key of the documents that users store.

use serde::{Deserialize, Serialize};

use super::units::Positive;

/// The version of a document's format. There is one so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Positive<u32>", into = "u32")]
pub struct Format;

impl TryFrom<Positive<u32>> for Format {
    type Error = String;

    fn try_from(Positive(number): Positive<u32>) -> Result<Self, String> {
        match number {
            1 => Ok(Self),
            _ => Err(format!("format {number} needs a newer capwasm")),
        }
    }
}

impl From<Format> for u32 {
    fn from(_: Format) -> Self {
        1
    }
}
