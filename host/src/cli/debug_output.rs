//! The output formats, exit codes and phrases that the debugging commands share.

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

pub use crate::debug::Finding;
use crate::util::json_diff::Change;
use crate::util::text::shorten;

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print<T: Serialize>(self, report: &T, text: impl FnOnce(&T) -> String) -> Result<()> {
        super::print(&match self {
            // A plugin wrote some of this, and must not write to the user's terminal.
            Self::Text => text(report).replace(|c: char| c.is_control() && c != '\n', "?"),
            Self::Json => format!("{:#}\n", json!(report)),
        })
    }
}

/// Exit code 1 is for a failure of the command, and 2 for wrong usage.
impl From<Finding> for ExitCode {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Nothing => Self::SUCCESS,
            Finding::Something => 3.into(),
            Finding::Incomplete => 4.into(),
        }
    }
}

/// Formats a change as one indented line of a diff.
pub fn change(Change { path, from, to }: &Change) -> String {
    let show = |value: &Value| shorten(value.to_string(), 200);
    match (from, to) {
        (Value::Null, _) => format!("    + {path}: {}", show(to)),
        (_, Value::Null) => format!("    - {path}: {}", show(from)),
        _ => format!("    ~ {path}: {} → {}", show(from), show(to)),
    }
}

/// Formats a count with its noun, as in "1 pass" and "2 passes".
pub fn counted(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}
