//! Tells the user that a signing request stands in the way of its host's next one.
//!
//! An agent always gives its request the same name, and gives up if a request of that name has
//! another key or came from another token. The plugin never sees that attempt.

use std::fmt::Display;

use capwasm_sdk::Error;

pub const BLOCKS_OTHERS: &str =
    "this request blocks any other for the host, so delete it before the agent asks anew";

/// Returns the error for a request that stays pending.
pub fn because(reason: &str, problem: impl Display) -> Error {
    Error::no_retry(reason, format!("{problem}; {BLOCKS_OTHERS}"))
}
