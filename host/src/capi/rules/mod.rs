//! The decisions behind a plugin's edits, operations, addresses and Nodes, without any I/O.
//!
//! The Rust SDK's fake host links to this folder, so nothing here may use the rest of the host.

pub mod address_claim;
pub mod edit;
pub mod node;
pub mod operation;
pub mod state;

use std::time::Duration;

/// Why a plugin's call cannot go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Invalid(String),
    NotOwner(String),
    /// The pass has to wait. Without a delay, it waits for a change in what it has read.
    Pending {
        reason: &'static str,
        message: String,
        delay: Option<Duration>,
    },
    /// An earlier attempt has failed, and the next may be made after the delay.
    Failed {
        reason: String,
        message: String,
        delay: Duration,
    },
}

impl Stop {
    fn until_change(reason: &'static str, message: String) -> Self {
        Self::Pending {
            reason,
            message,
            delay: None,
        }
    }
}

fn check_size(what: &str, text: &str, limit: usize) -> Result<(), Stop> {
    if text.len() > limit {
        return Err(Stop::Invalid(format!("{what} is past {limit} bytes")));
    }
    Ok(())
}
