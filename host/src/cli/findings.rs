//! What the commands that look into a plugin's work share: formats, exit codes and words.

use std::process::ExitCode;

use clap::ValueEnum;
use serde::Serialize;
use serde_json::{Value, json};

use crate::util::json_diff::Change;
use crate::util::text::shorten;

#[derive(Clone, Copy, ValueEnum)]
pub enum Output {
    Text,
    Json,
}

impl Output {
    pub fn print<T: Serialize>(
        self,
        report: &T,
        text: impl FnOnce(&T) -> String,
    ) -> anyhow::Result<()> {
        super::print(&match self {
            // A plugin wrote some of this, and must not write to the user's terminal.
            Self::Text => text(report).replace(|c: char| c.is_control() && c != '\n', "?"),
            Self::Json => format!("{:#}\n", json!(report)),
        })
    }
}

/// From the least to the most worth a look. 1 is a failure of the command, and 2 of its usage.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    #[default]
    Nothing,
    Incomplete,
    Something,
}

impl From<Finding> for ExitCode {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Nothing => Self::SUCCESS,
            Finding::Something => 3.into(),
            Finding::Incomplete => 4.into(),
        }
    }
}

pub fn change(Change { path, from, to }: &Change) -> String {
    let show = |value: &Value| shorten(value.to_string(), 200);
    match (from, to) {
        (Value::Null, _) => format!("+ {path}: {}", show(to)),
        (_, Value::Null) => format!("- {path}: {}", show(from)),
        _ => format!("~ {path}: {} → {}", show(from), show(to)),
    }
}

pub fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}
